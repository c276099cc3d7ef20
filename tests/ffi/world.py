"""A small object of each kind, made on demand, to give any function arguments that it accepts."""

import shutil
from functools import cached_property

import numpy as np
import onnx
import onnx.parser
from library import DECLARED, call, constant, ffi, lib, struct
from safetensors.numpy import save_file

import header

NULL = ffi.NULL
F32 = constant("DTYPE_F32")
MODEL = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17], metadata_props: ["key": "value"]>
    network (float[1, 1, 1, 1] x) => (float loss) <float[1, 1, 1, 1] w = {2}> {
        y = Conv(x, w)
        loss = ReduceSum <keepdims = 0> (y)
    }
""")


def write_files(folder):
    onnx.save(MODEL, folder / "model.onnx")
    shutil.copy(header.ROOT / "tests/c/paddle_scale.json", folder / "paddle.json")
    factors = bytes(16) + bytes([4, 0, 0, 0, 8, 5, 16, 3]) + np.ones(3, np.float32).tobytes()
    (folder / "paddle.pdiparams").write_bytes(factors)
    save_file({"w": np.ones(1, np.float32)}, folder / "weights.safetensors")
    np.save(folder / "indptr.npy", np.array([0, 1, 2]))
    np.save(folder / "indices.npy", np.array([1, 0]))
    (folder / "edges.txt").write_text("0 1\n1 0\n")


class World:
    """Each handle is the attribute that is named after its type."""

    def __init__(self, folder):
        self.folder = folder
        self.kept = []

    def close(self):
        for item in self.kept:
            kind = ffi.typeof(item).cname.removeprefix("struct ").removesuffix(" *")
            if DECLARED.is_handle(kind):
                getattr(lib, f"{kind}_destroy")(item)

    def keep(self, item):
        self.kept.append(item)
        return item

    def make(self, name, *arguments):
        out = ffi.new(DECLARED.functions[f"tenon_{name}"].parameters[-1].type)
        call(name, *arguments, out)
        return self.keep(out[0])

    def path(self, name):
        return bytes(self.folder / name)

    def text(self, content):
        return self.keep(ffi.new("char[]", content))

    def zeros(self, *shape, dtype=F32):
        return self.make("tensor_create", NULL, dtype, shape, len(shape))

    def map_of(self, **tensors):
        made = self.make("tensor_map_create")
        for name, tensor in tensors.items():
            call("tensor_map_set", made, name.encode(), tensor)
        return made

    def ids(self, *values):
        tensor, data = self.zeros(len(values), dtype=constant("DTYPE_I64")), ffi.new("void **")
        call("tensor_data", tensor, constant("DTYPE_I64"), data, ffi.new("size_t *"))
        ffi.cast("int64_t *", data[0])[0 : len(values)] = values
        return tensor

    @cached_property
    def context(self):
        return self.make("context_create", NULL)

    @cached_property
    def tensor(self):
        return self.zeros(1, 1, 1, 1)

    @cached_property
    def buffer(self):
        return self.make("buffer_create", NULL, NULL)

    @cached_property
    def tensor_map(self):
        made = self.map_of(x=self.tensor)
        call("tensor_map_set_metadata", made, b"x", b"value")
        return made

    @cached_property
    def sample_queue(self):
        queue = self.make("sample_queue_create", NULL, 4, 1 << 16)
        call("sample_queue_send", queue, self.tensor_map, 0)
        return queue

    @property
    def queue_id(self):
        info = struct("tenon_sample_queue_info")
        call("sample_queue_describe", self.sample_queue, info)
        return info.id

    @cached_property
    def node(self):
        node = self.make("node_create", b"Relu", NULL)
        call("node_set_inputs", node, [self.text(b"x")], 1)
        call("node_set_outputs", node, [self.text(b"z")], 1)
        return node

    @cached_property
    def graph(self):
        return self.make("graph_load_onnx", NULL, self.path("model.onnx"))

    @cached_property
    def session(self):
        options = struct("tenon_session_options", reuse_memory=0, collect_shape_ranges=1)
        session = self.make("session_create", NULL, self.graph, options)
        self.make("session_run", session, self.tensor_map)
        return session

    @cached_property
    def cancel_token(self):
        return self.make("cancel_token_create")

    @cached_property
    def profile(self):
        return self.make("session_profile", self.session, self.tensor_map)

    @cached_property
    def scheduler(self):
        options = struct("tenon_scheduler_options", training=1, timing=1)
        scheduler = self.make("scheduler_create", NULL, self.graph, options)
        self.make("scheduler_forward", scheduler, self.tensor_map, NULL)
        return scheduler

    @cached_property
    def optimizer(self):
        return self.make("optimizer_create_sgd", NULL)

    @cached_property
    def problem(self):
        sizes = ["height", "width", "channels", "filters", "filter_height", "filter_width"]
        return struct("tenon_conv_problem", **dict.fromkeys(sizes, 1))

    @cached_property
    def conv_plan(self):
        return self.make("conv_plan_create", NULL, self.problem, NULL)

    @cached_property
    def conv_weights(self):
        return self.make("conv_plan_pack_weights", self.conv_plan, self.tensor)

    @cached_property
    def csr(self):
        return self.make("csr_create", NULL, self.ids(0, 1, 2), self.ids(1, 0), NULL)

    @cached_property
    def neighbor_sampler(self):
        return self.make("neighbor_sampler_create", NULL, self.csr, [1], 1, NULL)

    @cached_property
    def hetero_csr(self):
        made = self.make("hetero_csr_create")
        call("hetero_csr_add", made, b"cites", b"paper", b"paper", self.csr)
        return made

    @cached_property
    def hetero_sampler(self):
        return self.make("neighbor_sampler_from_hetero_csr", NULL, self.hetero_csr, [1], 1, NULL)

    @cached_property
    def negative_sampler(self):
        return self.make("negative_sampler_create", NULL, self.csr, NULL)

    @cached_property
    def inducer(self):
        inducer = self.make("inducer_create", NULL)
        self.make("inducer_start", inducer, self.ids(0))
        return inducer

    @cached_property
    def hetero_inducer(self):
        inducer = self.make("hetero_inducer_create", NULL)
        self.make("hetero_inducer_start", inducer, self.map_of(paper=self.ids(0)))
        return inducer

    @cached_property
    def feature_table(self):
        return self.make("feature_table_create", NULL, [self.zeros(2, 1)], 1, NULL)

    @cached_property
    def loader(self):
        return self.make("loader_create", self.neighbor_sampler, self.ids(0), NULL)

    @cached_property
    def epoch(self):
        return self.make("epoch_create", self.loader)
