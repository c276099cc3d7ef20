"""Segment sums, dropout and losses, forward: against numpy, and with bad input."""

import numpy as np
import pytest

import tenon

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def one_node(op_type, inputs, constants=(), outputs=("y",), **attributes):
    """A graph and its feeds. `inputs` has the node's in order, of which some are constants."""
    graph, feeds = tenon.Graph(opset=18), {}
    for name, value in inputs.items():
        if name in constants:
            graph.add_constant(name, np.asarray(value))
        else:
            feeds[name] = np.asarray(value)
            graph.add_input(name, feeds[name].dtype, feeds[name].shape)
    graph.add_node(op_type, list(inputs), outputs, name="tested", **attributes)
    for name in outputs:
        graph.add_output(name)
    return graph, feeds


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize("row", [(), (0,), (3,), (16,), (5, 8), (127,), (255,)])
@pytest.mark.parametrize("gathers", [False, True])
def test_segments_match_numpy(row, gathers, isa):
    x, ids = floats(50 if gathers else 300, *row), RANDOM.integers(1, 40, 300)
    inputs = {"x": x, "ids": ids, "count": [42]}
    if gathers:
        inputs["sources"] = RANDOM.integers(0, 50, 300, np.int32)
    sums = np.zeros((42, *row), np.float32)
    np.add.at(sums, ids, x[inputs["sources"]] if gathers else x)
    sizes = np.maximum(np.bincount(ids, minlength=42), 1)

    def run(op_type):
        graph, feeds = one_node(op_type, inputs, ["count"])
        return tenon.Session(graph, threads=2, isa=isa).run(feeds)["y"]

    # Both add the rows in the order given.
    np.testing.assert_array_equal(run("tenon.SegmentSum"), sums)
    np.testing.assert_allclose(run("tenon.SegmentMean"), (sums.T / sizes).T, rtol=1e-6)


def test_ids_that_threads_share_keep_their_order_and_report_the_first_fault():
    x, ids = floats(40_000, 3), RANDOM.integers(0, 50, 40_000)
    sums = np.zeros((50, 3), np.float32)
    np.add.at(sums, ids, x)
    graph, feeds = one_node("tenon.SegmentSum", {"x": x, "ids": ids, "count": 50}, ["count"])
    session = tenon.Session(graph, threads=3)
    np.testing.assert_array_equal(session.run(feeds)["y"], sums)
    ids[[20_000, 30_000]] = 77, 66
    with pytest.raises(tenon.InvalidArgumentError, match="id 77 "):
        session.run(feeds)


@pytest.mark.parametrize("shape", [(), (3, 5), (3, 9001)])
def test_squared_errors_match_numpy(shape):
    x, target = floats(*shape), floats(*shape)
    squares = (x - target).astype(np.float64) ** 2
    for how, expected in [("none", squares), ("sum", squares.sum()), ("mean", squares.mean())]:
        graph, feeds = one_node("tenon.MeanSquaredError", {"x": x, "t": target}, reduction=how)
        loss = tenon.Session(graph).run(feeds)["y"]
        assert loss.shape == expected.shape
        np.testing.assert_allclose(loss, expected, rtol=1e-6)


def dropout(ratio, constants=("ratio", "mode"), **options):
    inputs = {"x": floats(100, 1001), "ratio": np.float32(ratio), "mode": True}
    graph, feeds = one_node("Dropout", inputs, constants, ["y", "mask"])
    return tenon.Scheduler(graph, training=True, poison=True, variables=["x"], **options), feeds


@pytest.mark.parametrize("ratio", [0, 0.1, 0.5, 0.9])
def test_dropout_keeps_its_share_and_backward_uses_the_same_mask(ratio):
    (scheduler, feeds), seed = dropout(ratio), floats(100, 1001)
    y, mask = scheduler.forward(feeds).values()
    assert mask.dtype == bool and mask.mean() == pytest.approx(1 - ratio, abs=0.006)
    np.testing.assert_allclose(y, feeds["x"] * mask / (1 - ratio), rtol=1e-6)
    gradient = scheduler.backward({"y": seed})["x"]
    np.testing.assert_allclose(gradient, seed * mask / (1 - ratio), rtol=1e-6)


def test_masks_follow_the_seed_and_are_otherwise_unrelated():
    def masks(**options):
        scheduler, feeds = dropout(0.5, **options)
        return [scheduler.forward(feeds)["mask"].ravel() for _ in range(2)]

    first, second = masks(seed=1)
    for isa in tenon.isas():
        np.testing.assert_array_equal(masks(seed=1, isa=isa), [first, second])
    for other in [second, masks(seed=2)[0], *[np.roll(first, by) for by in [1, 2, 16, 8192]]]:
        assert (first == other).mean() == pytest.approx(0.5, abs=0.006)


def test_dropout_is_off_in_inference_and_when_its_mode_says_so():
    scheduler, feeds = dropout(0.5, constants=[])
    off = {**feeds, "mode": np.array(False)}
    for outputs in [scheduler.forward(feeds, inference=True), scheduler.forward(off)]:
        np.testing.assert_array_equal(outputs["y"], feeds["x"])
        assert outputs["mask"].all()
    assert not scheduler.forward(feeds)["mask"].all()
    with pytest.raises(tenon.InvalidArgumentError, match='"tested": ratio is 1'):
        scheduler.forward({**feeds, "ratio": np.ones((), np.float32)})


def test_a_session_refuses_dropout_that_trains():
    inputs = {"x": floats(3), "ratio": np.float32(0.5), "mode": True}
    with pytest.raises(tenon.UnsupportedError, match='"tested": training_mode'):
        tenon.Session(one_node("Dropout", inputs, ["mode"])[0])


X, GOOD = floats(2, 3), np.array([1, 0])


@pytest.mark.parametrize(
    ("op_type", "inputs", "bad", "message"),
    [
        ("tenon.SegmentSum", {"i": GOOD, "count": [2]}, 2, "id 2 is out of range for 2 segments"),
        ("tenon.SegmentMean", {"i": GOOD, "count": [2]}, -1, "id -1 is out of range"),
        ("tenon.SegmentSum", {"ids": GOOD, "count": [2], "i": GOOD}, 2, "source 2 is out of range"),
        ("Gather", {"i": GOOD}, -3, "index -3 is out of range"),
        ("ScatterND", {"i": GOOD[:, None], "u": X}, 2, "index 2 is out of range"),
        ("ScatterElements", {"i": GOOD[:, None], "u": X[:, :1]}, 2**62, "index 46116.* is out of"),
        ("SoftmaxCrossEntropyLoss", {"i": GOOD}, 3, "label 3 is out of range for 3 classes"),
        ("NegativeLogLikelihoodLoss", {"i": GOOD}, -1, "label -1 is out of range"),
    ],
)
def test_an_index_out_of_range_names_the_node(op_type, inputs, bad, message):
    graph, feeds = one_node(op_type, {"x": X, **inputs}, ["count"])
    scheduler = tenon.Scheduler(graph, training=True, variables=["x"])
    before = scheduler.forward(feeds)["y"]
    with pytest.raises(tenon.InvalidArgumentError, match=f'"tested": {message}'):
        scheduler.forward({**feeds, "i": np.where(feeds["i"] == 0, bad, 1)})
    np.testing.assert_array_equal(scheduler.forward(feeds)["y"], before)


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("tenon.SegmentSum", {"ids": [0, 0, 0], "count": [2]}, r"the ids have shape \[3\]"),
        ("tenon.SegmentSum", {"ids": floats(2), "count": [2]}, "the ids are float32"),
        ("tenon.SegmentSum", {"ids": GOOD, "count": [-1]}, r"the number of segments is \[-1\]"),
        ("tenon.SegmentSum", {"ids": GOOD, "count": [0]}, "there are ids, but no segments"),
        ("tenon.SegmentSum", {"ids": GOOD, "count": [2], "s": [[0, 1]]}, "the sources have shape"),
        ("tenon.MeanSquaredError", {"t": floats(3)}, r"the target has shape \[3\]"),
        ("SoftmaxCrossEntropyLoss", {"labels": [0, 1, 2]}, "the scores have shape"),
        ("SoftmaxCrossEntropyLoss", {"labels": GOOD, "w": floats(2)}, "the weights are"),
        ("ScatterElements", {"i": [[0] * 4], "u": floats(1, 4)}, "indices .* do not fit"),
    ],
)
def test_inputs_that_do_not_fit_name_the_node(op_type, inputs, message):
    graph, feeds = one_node(op_type, {"x": X, **inputs}, ["count"])
    with pytest.raises(tenon.InvalidArgumentError, match=f'"tested": {message}'):
        tenon.Session(graph).run(feeds)
