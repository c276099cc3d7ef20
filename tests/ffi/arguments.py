"""Arguments that each function accepts. Most follow from a parameter's type or name."""

from library import DECLARED, constant, ffi, lib, struct
from world import F32, MODEL, NULL

MODEL_BYTES = MODEL.SerializeToString()
ELEMENT = ffi.new("float[16]")
ELEMENT_ADDRESS = int(ffi.cast("uintptr_t", ELEMENT))
ONES = ffi.new("int64_t[]", [1] * 4)
SUCCEED = ffi.callback("tenon_operator_fn", lambda user_data, call: 0)

BY_TYPE = {
    "tenon_device_type": constant("DEVICE_CPU"),
    "tenon_dtype": F32,
    "tenon_log_level": constant("LOG_WARNING"),
    "tenon_isa": constant("ISA_PORTABLE"),
    "const char *": b"x",
    "const int64_t *": ONES,
    "const float *": ELEMENT,
    "const void *": ELEMENT,
    "float": 1.0,
    "double": 1.0,
    "size_t": 1,
    "int64_t": 1,
}

BY_NAME = {
    "index": lambda world: 0,
    "step": lambda world: 0,
    "opset": lambda world: 17,
    "op_type": lambda world: b"Relu",
    "buffer_bytes": lambda world: 1 << 16,
    "id": lambda world: world.queue_id,
    "problem": lambda world: world.problem,
    "path": lambda world: world.path("saved"),
    "indptr": lambda world: world.ids(0, 1),
    "counts": lambda world: world.ids(1),
    "table": lambda world: world.zeros(2, 1),
    "rows": lambda world: world.zeros(1, 1),
    "d": lambda world: world.zeros(1, 1, 1, 1),
    "times": lambda world: NULL,
    "id_map": lambda world: NULL,
    "arena": lambda world: world.zeros(1024),
    "workspace_bytes": lambda world: 0,
    **dict.fromkeys(
        ["indices", "sources", "targets", "seeds", "nodes", "neighbors", "ids"],
        lambda world: world.ids(0),
    ),
    **dict.fromkeys(
        ["probabilities", "seed_probabilities", "source_probabilities"],
        lambda world: world.zeros(2),
    ),
}

FIELDS = {
    "tenon_tensor_info": lambda world: {"data": ELEMENT, "dtype": F32, "shape": ONES, "rank": 1},
    "tenon_custom_operator": lambda world: {"forward": SUCCEED},
    "tenon_conv_arguments": lambda world: {"a": world.tensor, "b": world.tensor},
}


def paddle_bytes(world):
    files = {"model": "paddle.json", "parameters": "paddle.pdiparams"}
    contents = {name: (world.folder / file).read_bytes() for name, file in files.items()}
    return contents | {f"{name}_bytes": len(content) for name, content in contents.items()}


def hops(world):
    paper, ids = world.text(b"paper"), world.ids(0)
    hop = struct("tenon_hetero_hop", source_type=paper, target_type=paper, counts=world.ids(1))
    hop.sources = hop.neighbors = ids
    return {"hops": [world.keep(hop)]}


def parts(world):
    part = world.map_of(neighbors=world.ids(0), counts=world.ids(1), positions=world.ids(0))
    return {"parts": [part]}


def exported(name):
    return lambda world: {"managed": world.make(name, world.tensor)}


def file(name):
    return lambda world: {"path": world.path(name)}


def new_name(world):
    return {"name": b"new"}


def seeds_by_type(world):
    return {"seeds": world.map_of(paper=world.ids(0))}


def weight(parameter):
    return lambda world: {parameter: world.map_of(w=world.zeros(1, 1, 1, 1))}


# What neither the type nor the name settles, for each function without its prefix.
BY_FUNCTION = {
    "tensor_from_dlpack": exported("tensor_to_dlpack"),
    "tensor_from_dlpack_legacy": exported("tensor_to_dlpack_legacy"),
    "tensor_load_npy": file("indptr.npy"),
    "tensor_map_load_safetensors": file("weights.safetensors"),
    "sample_queue_send_packed": lambda world: {
        "layouts": [ELEMENT_ADDRESS, F32, 0],
        "layout_count": 3,
        "names_bytes": 2,
    },
    "graph_load": file("model.onnx"),
    "graph_load_onnx": file("model.onnx"),
    "graph_load_onnx_bytes": lambda world: {"model": MODEL_BYTES, "model_bytes": len(MODEL_BYTES)},
    "graph_load_paddle": lambda world: {"path": world.path("paddle.json"), "parameters_path": NULL},
    "graph_load_paddle_bytes": paddle_bytes,
    "graph_add_input": new_name,
    "graph_add_constant": new_name,
    "graph_replace_constants": weight("tensors"),
    "scheduler_backward": lambda world: {"loss_gradients": NULL},
    "scheduler_backward_into": lambda world: {"loss_gradients": NULL, **weight("gradients")(world)},
    "scheduler_load_weights": weight("weights"),
    "optimizer_step": weight("gradients"),
    "optimizer_load_state": lambda world: {"state": world.map_of()},
    "conv_deinterleave": lambda world: {"source": world.zeros(1, 1, 1, 1, 1)},
    "conv_reorder_filters": lambda world: {"source": world.zeros(1, 1, 1, 32, 32)},
    "csr_load": file(""),
    "csr_save": file("saved graph"),
    "csr_read_edges": file("edges.txt"),
    "neighbor_sampler_sample_by_type": lambda world: {
        "sampler": world.hetero_sampler,
        "times": NULL,
        **seeds_by_type(world),
    },
    "stitch": parts,
    "hetero_inducer_start": seeds_by_type,
    "hetero_inducer_induce": hops,
    "feature_table_create": lambda world: {"parts": [world.tensor]},
    "loader_add_features": lambda world: {"ids": b"nodes"},
    "call_count": lambda world: {"call": NULL},
    "call_describe": lambda world: {"call": NULL},
    "call_data": lambda world: {"call": NULL},
    "call_set_output": lambda world: {"call": NULL},
}


def accepted_by(function, world):
    """The arguments by name, in order."""
    special = BY_FUNCTION.get(function.name.removeprefix("tenon_"), lambda world: {})(world)
    return {
        parameter.name: special[parameter.name]
        if parameter.name in special
        else usual(parameter, world)
        for parameter in function.parameters
    }


def usual(parameter, world):
    name, base = parameter.name, parameter.base
    if name.startswith("out_") and not DECLARED.is_growable(base):
        return ffi.new(ffi.getctype(ffi.typeof(parameter.type).item, "[4]"))
    if name in BY_NAME and (base == "tenon_tensor" or not DECLARED.is_handle(base)):
        return BY_NAME[name](world)
    if DECLARED.is_growable(base):
        return struct(base, **FIELDS.get(base, lambda world: {})(world))
    if DECLARED.is_handle(base):
        return getattr(world, base.removeprefix("tenon_"))
    if parameter.type == "const char * const *":
        return [world.text(b"x")]
    if base == "tenon_ipc_handle":
        return ffi.new("tenon_ipc_handle *")
    return BY_TYPE.get(parameter.type, NULL if parameter.is_pointer else 0)


def inside_a_callback(world, action):
    """Gives `action` the tenon_call of a running operator, as it infers and as it computes."""

    @ffi.callback("tenon_operator_fn")
    def infer(user_data, call):
        action(call, "infer")
        return lib.tenon_call_set_output(call, 0, F32, ONES, 4)

    @ffi.callback("tenon_operator_fn")
    def forward(user_data, call):
        action(call, "forward")
        return 0

    callbacks = struct("tenon_custom_operator", infer=infer, forward=forward)
    assert lib.tenon_node_set_custom_operator(world.node, callbacks) == 0
    assert lib.tenon_graph_add_node(world.graph, world.node) == 0
    assert lib.tenon_graph_add_output(world.graph, b"z") == 0
    assert world.session
