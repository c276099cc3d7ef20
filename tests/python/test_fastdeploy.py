"""tenon.compat.fastdeploy: each option's effect. test_paddle.py runs Paddle's models through it."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tenon
import tenon.compat.fastdeploy as fd


def network():
    random = np.random.default_rng(0)
    shapes = {"w": (32, 3, 3, 3), "v": (32, 32, 3, 3), "u": (8, 32, 1, 1)}
    weights = {name: random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    weights["s"] = random.uniform(0.5, 1.5, 32)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["a", "s", "s", "s", "s"], ["b"]),
        helper.make_node("Relu", ["b"], ["c"]),
        helper.make_node("Conv", ["c", "v"], ["d"], pads=[1] * 4),
        helper.make_node("Conv", ["d", "v"], ["e"], pads=[1] * 4),
        helper.make_node("Conv", ["e", "u"], ["y"]),
        helper.make_node("GlobalMaxPool", ["y"], ["top"]),
    ]
    values = {"x": ["n", 3, "h", "w"], "y": ["n", 8, "h", "w"], "top": ["n", 8, 1, 1]}
    x, *outputs = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, values[n]) for n in values
    )
    constants = [numpy_helper.from_array(weights[name].astype("f"), name) for name in weights]
    graph = helper.make_graph(nodes, "network", [x], outputs, constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


MODEL = network()


def image(size=8, batch=1):
    return {"x": np.random.default_rng(size).normal(size=(batch, 3, size, size)).astype("f")}


def option_with(**fields):
    option = fd.RuntimeOption()
    option.set_model_buffer(MODEL, model_format=fd.ModelFormat.ONNX)
    for name, value in fields.items():
        ipu = option.paddle_infer_option.ipu_option
        setattr(ipu if name.startswith("ipu_") else option.paddle_infer_option, name, value)
    return option


def on_ipu(**fields):
    option = option_with(**fields)
    option.device = fd.Device.IPU
    return fd.Runtime(option)


def assert_right(runtime, data, tolerance=1e-4):
    expected = onnxruntime.InferenceSession(MODEL).run(None, data)
    for result, answer in zip(runtime.infer(data), expected, strict=True):
        np.testing.assert_allclose(result, answer, 0, tolerance * np.abs(answer).max(), strict=True)


def steps(runtime, field, **size):
    return {getattr(step, field) for step in runtime.session.profile(image(**size))}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_defaults_run_quietly(tmp_path, caplog, capfd):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    option = fd.RuntimeOption()
    option.set_model_path(str(tmp_path / "model.onnx"), "", fd.ModelFormat.ONNX)
    option.use_cpu()
    option.use_paddle_backend()
    option.set_cpu_thread_num(3)
    runtime = fd.Runtime(option)
    assert_right(runtime, {"x": image()["x"].transpose(0, 1, 3, 2)})
    assert (runtime.num_inputs(), runtime.num_outputs(), runtime.session.context.threads) == (
        1,
        2,
        3,
    )
    assert runtime.get_input_info(0) == fd.TensorInfo("x", [-1, 3, -1, -1], fd.FDDataType.FP32)
    assert runtime.get_output_info(1).name == "top"
    assert (caplog.messages, capfd.readouterr().err) == ([], "")


def test_enable_mkldnn_chooses_the_kernels():
    runtime = fd.Runtime(option_with(enable_mkldnn=False))
    assert_right(runtime, image(4))
    assert any("reference" in kernel for kernel in steps(runtime, "kernel", size=4))
    assert not any("reference" in kernel for kernel in steps(fd.Runtime(option_with()), "kernel"))


@pytest.mark.parametrize(("size", "kept"), [(2, 2), (-1, 16), (0, 16)])
def test_mkldnn_cache_size_bounds_the_plans(size, kept, caplog):
    runtime = fd.Runtime(option_with(mkldnn_cache_size=size))
    for batch in range(1, 19):
        runtime.infer(image(1, batch))
    assert runtime.session.statistics().plans_kept == kept
    assert ("mkldnn_cache_size is 0" in caplog.text) == (size == 0)


def test_enable_memory_optimize_shares_the_arena():
    shared, apart = (fd.Runtime(option_with(enable_memory_optimize=on)) for on in (True, False))
    assert_right(shared, image())
    assert_right(apart, image())
    assert shared.session.memory_plan().peak_bytes < apart.session.memory_plan().peak_bytes
    assert "d" in apart.session.intermediates(image())


def test_enable_log_info_prints_the_passes(capfd):
    fd.Runtime(option_with(enable_log_info=True))
    assert "fold_batch_norm" in capfd.readouterr().err


def test_enable_fixed_size_opt_plans_again_for_a_new_shape(caplog):
    runtime = fd.Runtime(option_with(enable_fixed_size_opt=True))
    assert_right(runtime, image(8))
    with pytest.raises(tenon.InvalidArgumentError, match=r"float32 \[3\]"):
        runtime.infer({"x": np.zeros(3, "f")})
    with pytest.raises(tenon.InvalidArgumentError, match="fixed"):
        runtime.session.run(image(6))
    for size in (8, 6, 8, 5):
        assert_right(runtime, image(size))
    assert caplog.text.count("the shapes changed") == 1


@pytest.mark.parametrize(
    ("name", "revived"),
    [
        ("conv_bn_fuse_pass", "BatchNormalization"),
        ("conv_eltwiseadd_bn_fuse_pass", "BatchNormalization"),
        ("fold_batch_norm", "BatchNormalization"),
        ("conv_activation_mkldnn_fuse_pass", "Relu"),
        ("conv_bias_mkldnn_fuse_pass", "Relu"),
        ("conv_elementwise_add_mkldnn_fuse_pass", "Relu"),
        ("fc_fuse_pass", "Relu"),
        ("constant_folding_pass", None),
        ("layer_norm_fuse_pass", None),
    ],
)
def test_delete_pass_maps_paddles_names(name, revived, caplog):
    option = option_with()
    option.paddle_infer_option.delete_pass(name)
    runtime = fd.Runtime(option)
    assert_right(runtime, image())
    leading = {fused.split("+")[0] for fused in steps(runtime, "op_type")}
    assert leading & {"BatchNormalization", "Relu"} == {revived} - {None}
    assert not caplog.messages


def test_collect_trt_shape_saves_the_ranges_for_a_later_load(tmp_path):
    option = option_with(collect_trt_shape=True)
    option.trt_option.set_shape("x", [1, 3, 2, 2], [2, 3, 4, 4], [4, 3, 8, 8])
    first, second = fd.Runtime(option), fd.Runtime(option)
    assert first.shape_ranges_path.parent == tmp_path / "cache/tenon"
    ranges = {"name": "x", "min": [1, 3, 2, 2], "opt": [2, 3, 4, 4], "max": [4, 3, 8, 8]}
    assert json.loads(first.shape_ranges_path.read_text())["inputs"] == [ranges]
    assert second.session.statistics() == tenon.SessionStatistics(0, 3, 3)
    assert_right(second, image(9))

    first.shape_ranges_path.write_text("{")
    with pytest.raises(tenon.InvalidDataError, match=first.shape_ranges_path.name):
        fd.Runtime(option)
    option.trt_option.set_shape("x", [1, 3, 2, 2])
    assert fd.Runtime(option).shape_ranges_path != first.shape_ranges_path
    option.trt_option.serialize_file = str(tmp_path / "engines/model.trt")
    assert fd.Runtime(option).shape_ranges_path.parent == tmp_path / "engines"


def test_a_fixed_size_neither_spoils_the_ranges_nor_is_ended_by_them(caplog):
    option = option_with(collect_trt_shape=True, enable_fixed_size_opt=True)
    option.trt_option.set_shape("x", [1, 3, 2, 2], [2, 3, 4, 4], [4, 3, 8, 8])
    for runtime in (fd.Runtime(option), fd.Runtime(option)):
        ranges = {"name": "x", "min": [1, 3, 2, 2], "opt": [2, 3, 4, 4], "max": [4, 3, 8, 8]}
        assert json.loads(runtime.shape_ranges_path.read_text())["inputs"] == [ranges]
        assert_right(runtime, image(5))
        with pytest.raises(tenon.InvalidArgumentError, match="fixed"):
            runtime.session.run(image(6))
    assert not caplog.text

    runtime = fd.Runtime(option_with(collect_trt_shape=True, enable_fixed_size_opt=True))
    for size in (7, 4):
        runtime.infer(image(size))
    [ranges] = json.loads(runtime.shape_ranges_path.read_text())["inputs"]
    assert (ranges["min"], ranges["max"]) == ([1, 3, 4, 4], [1, 3, 7, 7])


def test_collect_trt_shape_with_no_ranges_records_the_runs():
    runtime = fd.Runtime(option_with(collect_trt_shape=True))
    path = runtime.shape_ranges_path
    for size in (4, 4, 7):
        runtime.infer(image(size))
    assert json.loads(path.read_text())["inputs"][0]["max"] == [1, 3, 4, 4]
    del runtime
    gc.collect()
    assert json.loads(path.read_text())["inputs"][0]["max"] == [1, 3, 7, 7]
    assert fd.Runtime(option_with(collect_trt_shape=True)).session.statistics().plans_kept == 2


def test_set_shape_tries_the_shapes_with_the_data_given():
    rows = numpy_helper.from_array(np.zeros(1, "f"), "rows")
    ids = helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["n"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n"])
    graph = helper.make_graph(
        [helper.make_node("Gather", ["rows", "ids"], ["y"])], "g", [ids], [y], [rows]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    option = fd.RuntimeOption()
    option.set_model_buffer(model.SerializeToString(), "", fd.ModelFormat.ONNX)
    option.trt_option.set_shape("ids", [1], [], [3])
    with pytest.raises(tenon.InvalidArgumentError, match="Gather"):  # There is no row 1.
        fd.Runtime(option)
    option.trt_option.set_input_data("ids", [0])
    with pytest.raises(tenon.InvalidArgumentError, match="the 3 values of 'ids'"):
        fd.Runtime(option)
    option.set_trt_input_data("ids", [0], None, [0, 0, 0])
    assert fd.Runtime(option).session.statistics().plans_kept == 2


def test_use_ipu_makes_stages_and_micro_batches(caplog):
    option = option_with()
    option.use_ipu(device_num=2, micro_batch_size=2, enable_pipelining=True, batches_per_step=3)
    assert option.paddle_infer_option.ipu_option == fd.IpuOption(2, 2, True, 3)
    runtime = fd.Runtime(option)
    assert_right(runtime, image(batch=6))
    assert (steps(runtime, "stage", batch=6), steps(runtime, "micro_batch", batch=6)) == (
        {0, 1},
        {0, 1, 2},
    )
    assert "no Graphcore back end" in caplog.text
    assert "each of 2 stages holds one" in caplog.text


def test_pipelining_keeps_that_many_micro_batches_in_flight():
    def live_bytes(**fields):
        runtime = on_ipu(ipu_device_num=3, **fields)
        runtime.infer(image(batch=4))
        return runtime.session.memory_statistics().peak_bytes

    two = live_bytes(ipu_enable_pipelining=True, ipu_batches_per_step=2)
    assert live_bytes() < two < live_bytes(ipu_enable_pipelining=True)


def test_ipu_replica_num_shares_out_the_batch():
    runtime = on_ipu(ipu_replica_num=2)
    assert_right(runtime, image(batch=4))
    assert steps(runtime, "replica", batch=4) == {0, 1}


def test_ipu_fp16_halves_the_weights_and_then_rounds_the_sums():
    halves = {"ipu_enable_fp16": True}
    full, half, partial = on_ipu(), on_ipu(**halves), on_ipu(**halves, ipu_enable_half_partial=True)
    for runtime in (full, half, partial):
        assert_right(runtime, image(3), tolerance=1e-2)
    assert half.session.memory_plan().weight_bytes < 0.6 * full.session.memory_plan().weight_bytes
    assert not np.array_equal(half.infer(image(3))[0], partial.infer(image(3))[0])


def test_ipu_available_memory_proportion_caps_the_workspace():
    free, capped = on_ipu(), on_ipu(ipu_available_memory_proportion=0.2)
    assert_right(free, image(32))
    assert_right(capped, image(32))
    assert capped.session.memory_plan().workspace_bytes < free.session.memory_plan().workspace_bytes


@pytest.mark.parametrize(
    ("call", "arguments", "notice"),
    [
        ("enable_paddle_to_trt", [], "enable_trt is True, which has no effect without use_gpu"),
        (
            "disable_paddle_trt_ops",
            [["conv2d", "reshape2", "elementwise_add"]],
            "['Add', 'Conv', 'Reshape']",
        ),
        ("disable_paddle_trt_ops", [["conv9d"]], "no operator of Tenon's matches 'conv9d'"),
        (
            "delete_paddle_backend_pass",
            ["conv_bn_fues_pass"],
            "no pass matches 'conv_bn_fues_pass'",
        ),
        ("enable_trt_fp16", [], "enable_fp16 is True"),
        ("set_trt_max_batch_size", [8], "max_batch_size is 8"),
        ("set_trt_max_workspace_size", [99], "max_workspace_size is 99"),
        ("set_trt_cache_file", ["model.trt"], "serialize_file has no effect"),
        ("enable_pinned_memory", [], "enable_pinned_memory is True"),
        ("set_external_raw_stream", [64], "set_external_raw_stream is 64"),
        ("set_ipu_config", [True], "ipu_enable_fp16 has no effect without use_ipu"),
        ("use_ort_backend", [], "the back end is ORT"),
        ("use_openvino_backend", [], "the back end is OPENVINO"),
    ],
)
def test_what_cannot_apply_draws_one_notice(call, arguments, notice, caplog):
    option = option_with()
    getattr(option, call)(*arguments)
    assert_right(fd.Runtime(option), image(2))
    assert [notice in message for message in caplog.messages] == [True]


def test_use_gpu_fails_where_the_device_is_absent():
    option = option_with()
    option.use_trt_backend()
    with pytest.raises(tenon.InvalidArgumentError, match="use_trt_backend needs use_gpu"):
        fd.Runtime(option)
    option.use_gpu(99)
    with pytest.raises(tenon.DeviceError):
        fd.Runtime(option)


def test_the_deprecated_calls_set_the_fields():
    option = fd.RuntimeOption()
    option.set_paddle_mkldnn(False)
    option.set_paddle_mkldnn_cache_size(5)
    option.enable_paddle_log_info()
    option.enable_paddle_trt_collect_shape()
    option.set_ipu_config(True, 2, 0.5, True)
    ipu = fd.IpuOption(1, 1, False, 1, True, 2, 0.5, True)
    assert option.paddle_infer_option == fd.PaddleBackendOption(
        True, False, 5, collect_trt_shape=True, ipu_option=ipu
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("enable_mkldnn", "no"),
        ("enable_trt", 2),
        ("mkldnn_cache_size", 1.5),
        ("gpu_mem_init_size", -1),
        ("ipu_device_num", 0),
        ("ipu_micro_batch_size", -1),
        ("ipu_batches_per_step", 2),
        ("ipu_replica_num", 2**64),
        ("ipu_available_memory_proportion", float("nan")),
        ("ipu_enable_half_partial", True),
    ],
)
def test_a_bad_value_is_an_error_of_both_kinds(name, value):
    with pytest.raises(AssertionError, match=name) as raised:
        fd.Runtime(option_with(**{name: value}))
    assert isinstance(raised.value, tenon.InvalidArgumentError)


def test_mistakes_are_errors_and_leave_the_runtime_usable(tmp_path):
    option = fd.RuntimeOption()
    with pytest.raises(tenon.InvalidArgumentError, match="there is no model"):
        fd.Runtime(option)
    option.set_model_path(tmp_path / "absent.pdmodel")
    with pytest.raises(tenon.FileError, match="absent"):
        fd.Runtime(option)
    with pytest.raises(AttributeError, match="enable_mkldnn"):
        option.paddle_infer_option.enable_mkl = False
    with pytest.raises(tenon.InvalidArgumentError, match="min <= opt <= max"):
        option.set_trt_input_shape("x", [4], [2], [8])
    option = option_with()
    runtime = fd.Runtime(option)
    option.set_trt_input_shape("z", [1])
    for mistake, message in [
        (lambda: fd.Runtime(option), "names 'z'"),
        (lambda: runtime.infer({}), '"x"'),
        (lambda: runtime.infer(3), "expected a dict"),
        (lambda: runtime.get_input_info(1), "less than 1"),
        (lambda: runtime.bind_input_tensor("y", fd.FDTensor()), r"one of \['x'\]"),
        (lambda: runtime.get_output_tensor("y"), "until zero_copy_infer"),
        (lambda: fd.FDTensor().numpy(), "is empty"),
    ]:
        with pytest.raises(AssertionError, match=message):
            mistake()
    assert_right(runtime, image())


def test_bound_tensors_are_read_and_written_in_place():
    runtime, x, y = fd.Runtime(option_with()), image()["x"], np.zeros((1, 8, 8, 8), "f")
    source, target, top = fd.FDTensor(), fd.FDTensor(), fd.FDTensor()
    source.from_numpy(x, True)
    target.from_numpy(y, share_buffer=True)
    runtime.bind_input_tensor("x", source)
    runtime.bind_output_tensor("y", target)
    runtime.bind_output_tensor("top", top)
    x *= 2
    runtime.zero_copy_infer()
    expected = runtime.infer({"x": x})
    np.testing.assert_array_equal(y, expected[0])
    np.testing.assert_array_equal(top.numpy(), expected[1])
    assert runtime.get_output_tensor("top").shape == [1, 8, 1, 1]
    source.name = "x"
    assert [tensor.name for tensor in runtime.infer([source])] == ["y", "top"]


def test_clones_share_a_session_and_bind_apart():
    runtime = fd.Runtime(option_with(enable_fixed_size_opt=True))

    def serve(size):
        clone, tensor = runtime.clone(), fd.FDTensor()
        tensor.from_numpy(image(size)["x"])
        clone.bind_input_tensor("x", tensor)
        clone.zero_copy_infer()
        return clone.get_output_tensor("y").numpy()

    with ThreadPoolExecutor(4) as pool:
        for size, y in enumerate(pool.map(serve, range(1, 9)), 1):
            np.testing.assert_array_equal(y, runtime.infer(image(size))[0])
    assert runtime.clone().session is runtime.session
