"""Aidge's own schedulers on the backend "tenon", against its CPU backend and ONNX Runtime."""

import importlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenon

aidge = pytest.importorskip("aidge_core")
pytest.importorskip("aidge_backend_cpu")
aidge_onnx = pytest.importorskip("aidge_onnx")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from aidge_cases import (  # noqa: E402
    IMAGES,
    OTHER_RANKS,
    SHAPE,
    TO_CHANNELS_LAST,
    model,
    normal,
    step,
)

PACKAGE = Path(__file__).parents[2] / "bindings" / "aidge"
SCHEDULERS = [aidge.SequentialScheduler, aidge.ParallelScheduler]
in_both_layouts = pytest.mark.parametrize("start", [[], [TO_CHANNELS_LAST]], ids=["NCHW", "NHWC"])


@pytest.fixture(scope="module", autouse=True)
def backend(tmp_path_factory):
    """The installed package, or else one that pip builds now, which takes a minute or two."""
    if not importlib.util.find_spec("aidge_backend_tenon"):
        folder = str(tmp_path_factory.mktemp("packages"))
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder]
        subprocess.run([*pip, PACKAGE], check=True)
        sys.path.append(folder)
    return importlib.import_module("aidge_backend_tenon")


def imported(proto, backend):
    view = aidge_onnx.onnx_import.convert_onnx_to_aidge(proto)
    view.set_backend(backend)
    return view


def forward(scheduler, x):
    return np.array(scheduler.forward(data=[aidge.Tensor(x)])[0])


def run(view, x):
    view.forward_dtype([aidge.Tensor(x).dtype])
    return forward(aidge.SequentialScheduler(view), x)


def on_onnxruntime(proto, x):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def assert_close(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


def backends_of(view):
    return {node.type(): node.get_operator().backend() for node in view.get_nodes()}


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "efficientnet_b0", "squeezenet1_1"])
def test_networks_match_the_cpu_backend_under_both_schedulers(name, tmp_path):
    pytest.importorskip("torchvision")
    proto = onnx.load(importlib.import_module("models").exported(name, tmp_path))
    cpu, view = aidge.SequentialScheduler(imported(proto, "cpu")), imported(proto, "tenon")
    left_to_aidge = {op for op, backend in backends_of(view).items() if backend != "tenon"}
    assert left_to_aidge <= {"Flatten", "Identity", "Producer"}
    for scheduler in SCHEDULERS:
        x = normal(1, 3, 224, 224)
        assert_close(forward(scheduler(view), x), forward(cpu, x))


def test_the_manuals_code_runs(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torchvision")
    proto = onnx.load(importlib.import_module("models").exported("resnet18", tmp_path))
    monkeypatch.chdir(tmp_path)
    onnx.save(proto, "resnet18.onnx")
    manual = (PACKAGE.parents[1] / "docs/aidge-backend.md").read_text()
    image = normal(1, 3, 224, 224)
    exec(manual.split("```python")[1].split("```")[0], {"image": image})
    assert capsys.readouterr().out.split()[-1] == str(on_onnxruntime(proto, image).argmax())


@in_both_layouts
@pytest.mark.parametrize("name", IMAGES)
def test_operators_match_both_references(name, start):
    proto, x = model([*start, *IMAGES[name]]), normal(*SHAPE)
    found = run(imported(proto, "tenon"), x)
    assert_close(found, on_onnxruntime(proto, x))
    # The CPU backend ignores a Dropout's input for the mode, and drops.
    if name != "Dropout":
        assert_close(found, run(imported(proto, "cpu"), x))


@pytest.mark.parametrize("name", OTHER_RANKS)
def test_windows_of_one_and_three_axes(name):
    shape, steps = OTHER_RANKS[name]
    proto, x = model(steps, shape), normal(*shape)
    assert_close(run(imported(proto, "tenon"), x), on_onnxruntime(proto, x))


@in_both_layouts
def test_a_pool_gives_the_indices_of_its_maxima(start):
    view = imported(model([*start, *IMAGES["MaxPool"]]), "tenon")
    pool = view.get_node(f"node{len(start)}").get_operator()
    run(view, normal(*SHAPE))
    for x in normal(2, *SHAPE):
        maxima = run(view, x)
        pool.get_input(0).zeros()
        np.testing.assert_array_equal(x.ravel()[np.array(pool.get_output(1))], maxima)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.int64])
def test_tensor_arithmetic_keeps_its_dtype(dtype):
    arrays = [(10 * normal(3, 4)).astype(dtype) for _ in range(2)]
    left, right = map(aidge.Tensor, arrays)
    left.to_backend("tenon")
    right.to_backend("tenon")
    np.testing.assert_array_equal(np.array(left - right), arrays[0] - arrays[1], strict=True)


class Twins:
    """A small network on both backends. The same edits must give the same results."""

    def __init__(self):
        proto = model(
            [
                step("Conv", normal(8, 6, 3, 3), normal(8), pads=[1, 1, 1, 1]),
                step("LeakyRelu", alpha=0.1),
                step("Conv", normal(4, 8, 1, 1), normal(4)),
                step("GlobalAveragePool"),
                step("Flatten"),
                step("Gemm", normal(3, 4), normal(3), transB=1),
            ]
        )
        self.view, self.cpu = self.views = [imported(proto, name) for name in ("tenon", "cpu")]
        self.x = normal(*SHAPE)

    def operators(self, name):
        return [view.get_node(name).get_operator() for view in self.views]

    def outputs(self, name):
        return [operator.get_output(0) for operator in self.operators(name)]

    def check(self):
        found, expected = (run(view, self.x) for view in self.views)
        assert_close(found, expected)
        return found


@pytest.fixture
def twins():
    return Twins()


@pytest.fixture
def sessions_made():
    """Counts the sessions made since it was last called, by a line that each one logs."""
    lines = []

    def count():
        made = sum(line.startswith("pass fold_batch_norm") for line in lines)
        lines.clear()
        return made

    tenon.set_log_callback(lambda _, line: lines.append(line))
    yield count
    tenon.set_log_callback(None)


def assign(operator, values):
    np.asarray(operator.get_output(0))[...] = values


def set_one(operator, values):
    operator.get_output(0)[1] = float(values.flat[1])


EDITS = {
    "numpy": assign,
    "one element": set_one,
    "ones": lambda operator, _: operator.get_output(0).ones(),
    "copy_from": lambda operator, values: operator.get_output(0).copy_from(aidge.Tensor(values)),
    "set_output": lambda operator, values: operator.set_output(0, aidge.Tensor(values, "tenon")),
}


@pytest.mark.parametrize("weight", ["w0", "w1", "w4"])
@pytest.mark.parametrize("edit", EDITS)
def test_changed_weights_are_used(twins, edit, weight):
    before = twins.check()
    values = normal(*twins.outputs(weight)[0].dims)
    for operator in twins.operators(weight):
        EDITS[edit](operator, values)
    assert not np.allclose(twins.check(), before)


def test_a_view_of_weights_may_be_kept_and_written_at_any_time(twins):
    arrays = [np.asarray(tensor) for tensor in twins.outputs("w0")]
    for index in (0, 100, -1):
        before = twins.check()
        for array in arrays:
            array.flat[index] += 5
        assert not np.allclose(twins.check(), before)


def test_changed_attributes_are_used(twins):
    first = twins.check()
    for operator in twins.operators("node1"):
        operator.attr.negative_slope = 0.7
    second = twins.check()
    for operator in twins.operators("node0"):
        parts = {node.type(): node for node in operator.get_micro_graph().get_nodes()}
        parts["Conv2D"].get_operator().attr.stride_dims = [2, 1]
        parts["Pad"].get_operator().attr.pads = [0, 2, 1, 0]
    assert not np.allclose(first, second)
    assert not np.allclose(second, twins.check())


def test_weights_are_packed_again_only_when_they_change(twins, sessions_made):
    twins.check()
    assert sessions_made() == 5
    # Aidge's own Flatten took the address of the pool's output, which is NCHW from now on.
    twins.check()
    assert sessions_made() == 1
    for shape in (SHAPE, (1, 6, 20, 7), (3, 6, 5, 5), SHAPE):
        twins.x = normal(*shape)
        twins.check()
    assert sessions_made() == 0
    weights = [np.asarray(tensor) for tensor in twins.outputs("w0")]
    twins.check()
    twins.check()
    assert sessions_made() == 1
    for array in weights:
        array *= 2
    twins.check()
    twins.check()
    assert sessions_made() == 1


def test_the_parallel_scheduler_does_not_wait_for_a_log_callback(twins, sessions_made):
    forward(aidge.ParallelScheduler(twins.view), twins.x)
    assert sessions_made() == 0
    Twins().check()
    assert sessions_made() == 5


def test_every_output_can_be_read_and_a_view_follows_later_forwards(twins):
    twins.check()
    pairs = [[np.asarray(tensor) for tensor in twins.outputs(f"node{n}")] for n in range(6)]
    for _ in range(2):
        for found, expected in pairs:
            assert_close(found, expected)
        twins.x = normal(*SHAPE)
        twins.check()


def test_an_image_that_is_reshaped_keeps_its_order(twins):
    twins.check()
    for tensor in (tensors := twins.outputs("node1")):
        tensor.resize([2, 8, 11, 9])
    assert_close(*map(np.array, tensors))


def test_a_graph_moves_between_backends(twins):
    expected = twins.check()
    twins.view.set_backend("cpu")
    assert set(backends_of(twins.view).values()) <= {"cpu", ""}
    assert_close(*map(np.array, twins.outputs("node1")))
    twins.view.set_backend("tenon")
    assert_close(run(twins.view, twins.x), expected)
    assert_close(run(twins.view.clone(), twins.x), expected)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_branches_on_both_backends_read_one_image(scheduler):
    proto = model([TO_CHANNELS_LAST, step("Tanh"), step("Sub", "y2"), step("Relu")])
    proto.graph.node[2].input[1] = "other"
    proto.graph.node.insert(1, onnx.helper.make_node("Sigmoid", ["y0"], ["other"], "on cpu"))
    view = imported(proto, "tenon")
    view.get_node("on cpu").get_operator().set_backend("cpu")
    mixed = scheduler(view)
    for x in normal(5, *SHAPE):
        assert_close(forward(mixed, x), on_onnxruntime(proto, x))


def test_a_recurrent_layer_runs_part_by_part():
    sequence, weights = normal(5, 2, 3), {}

    def last_state(backend):
        lstm, pop = aidge.LSTM(3, 4, 5), aidge.Pop()
        for index, parent in enumerate(lstm.get_parents()):
            if parent:
                values = weights.setdefault(
                    index, normal(*parent.get_operator().get_output(0).dims)
                )
                parent.get_operator().set_output(0, aidge.Tensor(values))
        aidge.Producer(aidge.Tensor(sequence)).add_child(pop, 0, 0)
        pop.add_child(lstm, 0, 0)
        for state in (17, 18):
            aidge.Producer(aidge.Tensor(np.zeros((2, 4), np.float32))).add_child(lstm, 0, state)
        view = aidge.get_connected_graph_view(lstm)
        view.set_backend(backend)
        aidge.SequentialScheduler(view).forward()
        return np.array(lstm.get_operator().get_output(0))

    assert_close(last_state("tenon"), last_state("cpu"))


def test_a_part_of_a_tensor_is_an_input():
    x = normal(*SHAPE)
    whole = aidge.Tensor(x, "tenon")
    relu = aidge.ReLUOp()
    relu.associate_input(0, whole.extract([1, 2, 3, 4], [1, 3, 4, 5]))
    relu.set_backend("tenon")
    relu.forward()
    assert_close(np.array(relu.get_output(0)), np.maximum(x[1:, 2:5, 3:7, 4:9], 0))


def test_threads_can_change_between_forwards(backend, twins):
    default, expected = backend.get_threads(), twins.check()
    for threads in (1, 3, None):
        backend.set_threads(threads)
        assert backend.get_threads() == (threads or default)
        assert_close(twins.check(), expected)
    with pytest.raises(tenon.InvalidArgumentError, match="threads is 0"):
        backend.set_threads(0)


def behind_producer(x, node):
    view = aidge.sequential([aidge.Producer(aidge.Tensor(x)), node])
    view.set_datatype(aidge.Tensor(x).dtype)
    view.set_backend("tenon")
    return view


REFUSED = {
    "Conv2D: .*float64": (np.float64, lambda: aidge.Conv2D(6, 2, [3, 3])),
    "Erf: .*int32": (np.int32, aidge.Erf),
    "ReLU: Tenon has no dtype complex64": (np.complex64, aidge.ReLU),
    "GlobalAveragePooling: it needs floats, not int32": (np.int32, aidge.GlobalAveragePooling),
    "Dropout: its training_mode must be off": (np.float32, aidge.Dropout),
    "PaddedConv2D: .*int32": (np.int32, lambda: aidge.PaddedConv2D(6, 2, [3, 3])),
    "Erf: .*int16": (np.int16, lambda: aidge.meta_operator("Own", aidge.sequential([aidge.Erf()]))),
    "Resize: its padding_mode must be edge": (
        np.float32,
        lambda: aidge.Resize(scale=[1, 1, 2, 2], padding_mode="constant"),
    ),
}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("message", REFUSED)
def test_a_form_without_a_kernel_is_refused(message, scheduler):
    dtype, make = REFUSED[message]
    view = behind_producer(np.ones(SHAPE, dtype), make())
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"the tenon backend cannot run {message}"):
            scheduler(view).forward()


def test_the_parallel_scheduler_raises_the_first_error_and_then_goes_on_working():
    steps = [step("BatchNormalization", *np.exp(normal(4, 6))), step("Flatten"), step("Relu")]
    proto, x = model(steps), normal(*SHAPE)
    view = imported(proto, "tenon")
    scheduler, attributes = (
        aidge.ParallelScheduler(view),
        view.get_node("node0").get_operator().attr,
    )
    for _ in range(2):
        attributes.training_mode = True
        with pytest.raises(RuntimeError, match="BatchNorm2D: its training_mode must be off"):
            forward(scheduler, x)
        attributes.training_mode = False
        assert_close(forward(scheduler, x), on_onnxruntime(proto, x))


def test_an_operator_without_a_kernel_is_refused():
    with pytest.raises(RuntimeError, match=r'"tenon".*Hardmax'):
        imported(model([step("Hardmax")]), "tenon")


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_node_that_aidge_could_not_import_is_refused(scheduler):
    grouped = step("Conv", normal(4, 3, 1, 1), group=2)
    view = imported(model([step("Relu"), grouped]), "tenon")
    with pytest.raises(RuntimeError, match=r"implement.* Conv|Conv: .* no implementation"):
        forward(scheduler(view), normal(*SHAPE))


def test_images_declared_nhwc_are_refused():
    view = behind_producer(normal(*SHAPE), aidge.MaxPooling2D([2, 2]))
    view.set_dataformat(aidge.dformat.nchw)
    view.set_dataformat(aidge.dformat.nhwc)
    with pytest.raises(RuntimeError, match=r"needs channels first.*NHWC"):
        aidge.SequentialScheduler(view).forward()


def test_shapes_that_are_out_of_date_are_refused(twins):
    twins.check()
    twins.operators("node2")[0].attr.stride_dims = [2, 2]
    with pytest.raises(RuntimeError, match=r"cannot run Conv2D: .*is float32 \[.*\]; expected"):
        aidge.SequentialScheduler(twins.view).forward(False)


def test_backward_and_other_devices_are_refused(twins):
    twins.check()
    with pytest.raises(RuntimeError, match="it has no backward"):
        aidge.SequentialScheduler(twins.view).backward()
    with pytest.raises(RuntimeError, match="only device 0"):
        Twins().cpu.set_backend("tenon", 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.modules['aidge_core'] = None", "aidge-core is not installed"),
        ("importlib.metadata.version = lambda _: '0.9.1'", "aidge-core is version 0.9.1"),
    ],
)
def test_a_missing_or_other_aidge_is_named(backend, fault, message):
    folder = str(Path(backend.__file__).parents[1])
    script = f"import sys, importlib.metadata; sys.path.append({folder!r}); {fault}; "
    command = [sys.executable, "-c", script + "import aidge_backend_tenon"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"{message}; run: pip install 'aidge-core==0.10.1'" in errors
