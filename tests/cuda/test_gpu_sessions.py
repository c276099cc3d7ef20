"""Where a session on a GPU puts its tensors, what it copies, and how it serves."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
from gpu import GPU, IS_EMULATED, IS_SMALL, on_host
from gpu_sessions import Layers, agree, assert_close, built, copies, mobilenet, on_cpu, on_gpu
from model_builder import Builder

import tenon

MODEL, FEEDS = built(mobilenet, (1, 3, 6, 6))


@pytest.fixture(scope="module")
def expected():
    return tenon.Session(MODEL).run(FEEDS)


def image(side, batch=1):
    return {"x0": np.random.default_rng(side).standard_normal((batch, 3, side, side), np.float32)}


def test_outputs_land_where_the_inputs_are(expected):
    session = tenon.Session(MODEL, device=GPU)
    assert all(isinstance(y, np.ndarray) for y in session.run(FEEDS).values())
    there = session.run(on_gpu(FEEDS))
    assert [y.device for y in there.values()] == [GPU]
    assert_close(there, expected)
    assert not copies(session.profile(on_gpu(FEEDS)))


@pytest.mark.parametrize("inputs_there", [False, True])
@pytest.mark.parametrize("outputs_there", [False, True])
def test_bound_outputs_may_be_on_either_side(expected, inputs_there, outputs_there):
    session, feeds = tenon.Session(MODEL, device=GPU), [FEEDS, on_gpu(FEEDS)]
    bound = session.allocate_outputs(feeds[outputs_there])
    session.run(feeds[inputs_there], outputs=bound)
    assert_close(bound, expected)


def test_strided_and_misaligned_inputs_on_the_gpu(expected):
    x, session = FEEDS["x0"], tenon.Session(MODEL, device=GPU)
    padded = on_gpu({"x": np.concatenate([[np.float32(0)], x.ravel()])})["x"]
    turned = on_gpu({"x": x.transpose(0, 2, 3, 1).copy()})["x"]
    for address, strides in [(padded.address + 4, None), (turned.address, [108, 1, 18, 3])]:
        view = tenon.Tensor.from_address(address, x.shape, "float32", strides=strides, device=GPU)
        assert_close(session.run({"x0": view}), expected)


@pytest.mark.two_gpus
def test_a_tensor_of_another_gpu_is_refused():
    with pytest.raises(tenon.InvalidArgumentError, match='"x0" is on cuda:0; expected cuda:1'):
        tenon.Session(MODEL, device="cuda:1").run(on_gpu(FEEDS))


def test_a_value_crosses_once_however_many_read_it():
    b = Layers((1, 4, 5, 5))
    x = b.conv(b.x, 4)
    up = b.having(4, b.Mul(b.Sin(x), b.Cos(x)))
    there = b.having(4, b.Floor(up))
    model, feeds = b.model(b.Add(b.conv(there, 4), b.conv(there, 4))), on_gpu(b.feeds)
    steps = agree(model, b.feeds).profile(feeds)
    # The product has only the CPU's steps around it, and stays with them.
    assert sorted(on_cpu(steps)) == ["Cos", "Floor", "Mul", "Sin"]
    assert copies(steps) == {"Upload": 1, "Download": 1}


def test_an_input_that_only_the_cpu_reads_is_not_uploaded():
    b = Builder()
    model = b.model(b.Relu(b.Sin(b.input((3, 4)))))
    assert not copies(agree(model, b.feeds).profile(b.feeds))


def test_the_cpu_writes_its_part_of_a_concatenation():
    b = Layers((1, 4, 5, 5))
    parts = [b.conv(b.x, 4), b.MaxPool(b.x, kernel_shape=[3, 3], pads=[1] * 4), b.conv(b.x, 3)]
    model = b.model(b.conv(b.having(11, b.Concat(*parts, axis=1)), 2))
    for excluded in (["MaxPool"], ["Concat"], ["Conv"]):
        agree(model, b.feeds, excluded, excluded_operators=excluded)


@pytest.mark.parametrize("place", [dict, on_gpu])
def test_branches_loops_and_shapes_that_depend_on_values(place):
    flow = pytest.importorskip("test_control_flow", reason="its models need ONNX Runtime")
    x, flag = flow.floats(6, 4), np.asarray
    requests = [
        (flow.RESHAPE, {"x": x.ravel(), "shape": np.array([3, 8])}),
        (flow.COMPUTED_SIZES, {"x": x, "share": np.array([0.5], np.float32)}),
        *[
            (flow.BRANCHES, {"x": x[:, :2], "first": flag(first), "second": flag(not first)})
            for first in (False, True)
        ],
        *[(flow.LOOP, flow.loop_inputs(trips)) for trips in (0, 3)],
    ]
    for model, feeds in requests:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        session = tenon.Session(model, device=GPU, cuda_graphs=True)
        for _ in range(3):
            assert_close(session.run(place(feeds)), tenon.Session(model).run(feeds))


def test_a_loop_uploads_its_state_and_what_it_captures_once():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
    g (float[4, 4] x, float[4, 4] w, int64 trips) => (float[] y) {
        y = Loop(trips, , x) <body = b (int64 i, bool go, float[4, 4] h) => (bool on, float[] k) {
            on = Identity(go)
            k = MatMul(h, w)
        }>
    }""").SerializeToString()
    x, w = np.random.default_rng(0).standard_normal((2, 4, 4), np.float32)
    feeds = {"x": x, "w": w, "trips": np.array(5)}
    steps = agree(model, feeds).profile(feeds)
    assert sorted(step.name for step in steps if step.op_type == "Upload") == ["h", "w"]


def test_weights_are_uploaded_once_for_all_shapes():
    b = Builder()
    weights = b.normal(256, 256)
    model = b.model(b.MatMul(b.input((1, 256)), weights))
    session = tenon.Session(model, device=GPU, plan_cache_size=2)
    for rows in (1, 2, 3, 4):
        session.run({"x0": b.normal(rows, 256)})
    session.release_unused_memory()
    assert session.memory_statistics("device").live_bytes == weights.nbytes


def test_many_threads_share_a_session():
    session, peer = tenon.Session(MODEL, device=GPU, cuda_graphs=True), tenon.Session(MODEL)
    requests = [image(2 + index % 3) for index in range(12 if IS_SMALL else 600)]
    with ThreadPoolExecutor(4) as pool:
        for found, feeds in zip(pool.map(session.run, requests), requests):
            assert_close(found, peer.run(feeds))


def test_a_limit_and_a_cancel_leave_it_usable(expected):
    session = tenon.Session(MODEL, device=GPU, memory_limit_bytes=1 << 20)
    with pytest.raises(tenon.OutOfMemoryError, match="memory_limit_bytes"):
        session.run(image(400))
    token = tenon.CancelToken()
    token.cancel()
    with pytest.raises(tenon.CancelledError):
        session.run(FEEDS, cancel_token=token)
    assert_close(session.run(FEEDS), expected)
    assert session.statistics().runs == 1


def test_intermediates_are_the_cpus():
    options = {"reuse_memory": False}
    found = tenon.Session(MODEL, device=GPU, **options).intermediates(on_gpu(FEEDS))
    wanted = tenon.Session(MODEL, **options).intermediates(FEEDS)
    assert len(wanted) > 5
    assert_close({name: on_host(found[name]) for name in wanted}, wanted)


def test_a_profile_has_the_gpus_own_times():
    steps = tenon.Session(MODEL, device=GPU).profile(on_gpu(FEEDS))
    assert sum(step.flops for step in steps) == sum(
        step.flops for step in tenon.Session(MODEL, winograd_budget_bytes=0).profile(FEEDS)
    )
    # The emulator's clock stands still, though the host's does not.
    assert all((step.seconds == 0) == IS_EMULATED for step in steps)
