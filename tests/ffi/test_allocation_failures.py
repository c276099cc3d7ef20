"""Fails the nth allocation of a whole job, for every n.

The call that meets the failure must say so, and succeed when it is made again. The job must then
end with the results that it has without a failure, and with every block given back.
"""

import itertools
import threading
from contextlib import closing

import numpy as np
import onnx
import onnx.parser
import pytest
from library import DECLARED, call, constant, ffi, last_error, lib, name_of, struct
from safetensors.numpy import save_file
from world import F32, NULL, World

NETWORK = """
    <ir_version: 8, opset_import: ["": 17]>
    network (float[N, 16, 12, 12] x) => (float loss, int64[2, M] found) {
        a = Conv <pads = [1, 1, 1, 1]> (x, full)
        b = BatchNormalization(a, scale, shift, shift, scale)
        c = Relu(b)
        d = Conv <group = 16, strides = [2, 2]> (c, depthwise)
        e = GlobalAveragePool(d)
        f = Flatten(e)
        g = MatMul(f, matrix)
        h = Softmax(g)
        loss = ReduceL2 <keepdims = 0> (h)
        kept = Relu(g)
        found = NonZero(kept)
    }
"""
WEIGHTS = {"full": (16, 16, 3, 3), "depthwise": (16, 1, 3, 3), "matrix": (16, 8)}


class Allocator:
    def __init__(self, failing):
        self.failing, self.count, self.live, self.lock = failing, 0, {}, threading.Lock()
        self.allocate = ffi.callback("tenon_allocate_fn", self._allocate)
        self.deallocate = ffi.callback("tenon_deallocate_fn", self._deallocate)

    def _allocate(self, user_data, size, alignment):
        with self.lock:
            self.count += 1
            if self.count == self.failing:
                return NULL
            block = np.full(size + alignment, 0xFF, np.uint8)
            address = block.ctypes.data + -block.ctypes.data % alignment
            self.live[address, size] = block
            return ffi.cast("void *", address)

    def _deallocate(self, user_data, block, size):
        with self.lock:
            del self.live[int(ffi.cast("uintptr_t", block)), size]


class Job(World):
    def __init__(self, folder, allocator):
        super().__init__(folder)
        self.refusals, self.results = 0, []
        given = struct("tenon_allocator", allocate=allocator.allocate)
        given.deallocate = allocator.deallocate
        options = struct("tenon_context_options", threads=2, allocator=given)
        self.context = self.make("context_create", options)

    def succeeds(self, name, *arguments):
        status = name_of(getattr(lib, f"tenon_{name}")(*arguments))
        assert status in ("OK", "OUT_OF_MEMORY"), last_error()
        self.refusals += status != "OK"
        return status == "OK"

    def call(self, name, *arguments):
        if not self.succeeds(name, *arguments):
            call(name, *arguments)

    def make(self, name, *arguments):
        out = ffi.new(DECLARED.functions[f"tenon_{name}"].parameters[-1].type)
        self.call(name, *arguments, out)
        return self.keep(out[0])

    def record(self, tensors):
        path = self.folder / "result.safetensors"
        self.call("tensor_map_save_safetensors", tensors, bytes(path))
        self.results.append(path.read_bytes())

    def inputs(self, batch):
        path, access = self.path(f"batch {batch}.safetensors"), constant("ACCESS_COPY")
        return self.make("tensor_map_load_safetensors", self.context, path, access)


def serving(job, **options):
    model = (job.folder / "served.onnx").read_bytes()
    graph = job.make("graph_load_onnx_bytes", job.context, model, len(model))
    options = struct("tenon_session_options", **options)
    session = job.make("session_create", job.context, graph, options)
    for batch in [1, 3, 1]:
        job.record(job.make("session_run", session, job.inputs(batch)))


def serving_halves(job):
    serving(job, half_storage=1, reuse_memory=0)


def training(job):
    graph = job.make("graph_load", job.context, job.path("trained.onnx"))
    options = struct("tenon_scheduler_options", training=1)
    scheduler = job.make("scheduler_create", job.context, graph, options)
    optimizer = job.make("optimizer_create_adam", NULL)
    for batch in [1, 3]:
        job.record(job.make("scheduler_forward", scheduler, job.inputs(batch), NULL))
        job.call(
            "optimizer_step", optimizer, scheduler, job.make("scheduler_backward", scheduler, NULL)
        )
        # Snapshots that are still held make the next step copy.
        weights, state = (
            job.make("scheduler_weights", scheduler),
            job.make("optimizer_state", optimizer),
        )
    job.call("scheduler_load_weights", scheduler, weights)
    job.call("optimizer_load_state", optimizer, scheduler, state)
    job.record(job.make("scheduler_weights", scheduler))
    job.record(job.make("optimizer_state", optimizer))


def convolving(job):
    sizes = {"height": 9, "width": 9, "channels": 16, "filters": 16, "stride_height": 2}
    problem = struct("tenon_conv_problem", filter_height=3, filter_width=3, **sizes)
    for operator in range(3):
        options = struct("tenon_conv_options", op=operator)
        plan = job.make("conv_plan_create", job.context, problem, options)
        info = struct("tenon_conv_plan_info")
        call("conv_plan_describe", plan, info)
        a, b = job.zeros(*info.a_shape[0:4]), job.zeros(*info.b_shape[0:4])
        d = job.make("conv_plan_run", plan, struct("tenon_conv_arguments", a=a, b=b))
        job.record(job.map_of(d=d))


def read_csr(job):
    options = struct("tenon_csr_read_options", weight_column=job.text(b"2"), undirected=1)
    return job.make("csr_read_edges", job.context, job.path("weighted.txt"), options)


def sampling(job):
    csr, seeds = read_csr(job), job.ids(3, 1, 4, 1, 5)
    for options in [{}, {"weighted": 1}, {"disjoint": 1}]:
        options = struct("tenon_neighbor_sampler_options", **options)
        sampler = job.make("neighbor_sampler_create", job.context, csr, [3, 2], 2, options)
        job.record(job.make("neighbor_sampler_sample", sampler, seeds, NULL))
        job.record(job.make("neighbor_sampler_draw", sampler, seeds, NULL, 2))
    negative = job.make("negative_sampler_create", job.context, csr, NULL)
    job.record(job.make("negative_sampler_sample", negative, 9, NULL))
    job.record(job.make("csr_subgraph", job.context, csr, seeds, 0))
    inducer = job.make("inducer_create", job.context)
    job.make("inducer_start", inducer, seeds)
    job.record(job.make("inducer_induce", inducer, job.ids(3), job.ids(*range(99)), job.ids(99)))
    features = job.make("tensor_create", job.context, F32, [50, 4], 2)
    job.record(job.map_of(rows=job.make("gather", job.context, features, seeds)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("jobs"), np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in {**WEIGHTS, "scale": (16,), "shift": (16,)}.items():
        weights = random.uniform(0 if name == "scale" else -0.5, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, folder / "served.onnx")
    del model.graph.node[-2:], model.graph.output[-1]
    onnx.save(model, folder / "trained.onnx")
    for batch in [1, 3]:
        x = random.standard_normal((batch, 16, 12, 12), np.float32)
        save_file({"x": x}, folder / f"batch {batch}.safetensors")
    np.savetxt(folder / "weighted.txt", random.integers(0, 50, (400, 3)), "%d")
    return folder


def run(work, folder, failing):
    allocator = Allocator(failing)
    with closing(Job(folder, allocator)) as job:
        work(job)
    assert allocator.live == {}
    return job, allocator.count


@pytest.mark.parametrize("work", [serving, serving_halves, training, convolving, sampling])
def test_any_allocation_may_fail(work, files):
    expected, _ = run(work, files, failing=None)
    refusals = 0
    for failing in itertools.count(1):
        job, count = run(work, files, failing)
        if count < failing:
            break
        # A block with room to grow is asked for again without it, and then nothing is refused.
        assert job.refusals <= 1 and job.results == expected.results, failing
        refusals += job.refusals
    assert refusals > 5


def test_a_loader_loses_only_the_batch_that_it_reports(files):
    def loading(job):
        sampler = job.make("neighbor_sampler_create", job.context, read_csr(job), [3], 1, NULL)
        options = struct("tenon_loader_options", batch_size=4, workers=2, shuffle=1)
        loader = job.make("loader_create", sampler, job.ids(*range(16)), options)
        epoch, batch = job.make("epoch_create", loader), ffi.new("tenon_tensor_map **")
        for _ in range(4):
            if job.succeeds("epoch_next", epoch, batch):
                job.record(job.keep(batch[0]))
        call("epoch_next", epoch, batch)
        assert batch[0] == NULL

    expected, count = run(loading, files, failing=None)
    for failing in range(1, count + 1):
        job, _ = run(loading, files, failing)
        assert job.refusals <= 1
        assert set(job.results) <= set(expected.results) and len(job.results) >= 4 - job.refusals
