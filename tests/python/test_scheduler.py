"""The scheduler: its order, its plans, its runs, and operators written in Python."""

import gc
import itertools
import threading

import numpy as np
import pytest
from model_builder import Builder

import tenon

X = np.array([[1, -2, 3], [-4, 5, 0.5]], np.float32)
W = np.array([2, 3, -1], np.float32)


class Times(tenon.CustomOperator):
    """x * w, where w is broadcast over the rows. It raises `fault` while that is set."""

    fault = None

    def forward(self, x, w):
        if self.fault:
            raise self.fault
        return x * w

    def backward(self, inputs, outputs, output_gradients):
        if self.fault:
            raise self.fault
        (x, w), (dy,) = inputs, output_gradients
        return dy * w, (dy * x).sum(0)


class Total(tenon.CustomOperator):
    def infer(self, inputs, outputs):
        return [("float32", [])]

    def forward(self, x):
        return x.sum()

    def backward(self, inputs, outputs, output_gradients):
        return np.full_like(inputs[0], output_gradients[0])


class Function(tenon.CustomOperator):
    def __init__(self, function):
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def graph_of(nodes, outputs, shape=(None, 3)):
    graph = tenon.Graph()
    graph.add_input("x", "float32", shape)
    graph.add_constant("w", W)
    for operator, inputs, name in nodes:
        add = graph.add_node if isinstance(operator, str) else graph.add_custom_node
        add(operator, inputs, [name])
    for name in outputs:
        graph.add_output(name)
    return graph


def diamond(shape=(None, 3)):
    chain = [("Relu", ["x"], "a"), ("Neg", ["a"], "b"), ("Exp", ["b"], "c")]
    return graph_of([*chain, ("Tanh", ["a"], "d"), ("Add", ["c", "d"], "e")], ["e"], shape)


def diamond_of(x):
    return np.exp(-np.maximum(x, 0)) + np.tanh(np.maximum(x, 0))


def trainer(times=None, **options):
    nodes = [(times or Times(), ["x", "w"], "y"), (Total(), ["y"], "loss")]
    return tenon.Scheduler(graph_of(nodes, ["loss"]), training=True, **options)


def test_entries_have_their_slots_before_any_shape_is_known():
    scheduler = tenon.Scheduler(diamond(), order="latest")
    assert scheduler.steps == 0
    scheduler.generate()
    scheduler.generate()
    entries = scheduler.entries(1)
    slots = {entry.name: (entry.early, entry.late) for entry in entries}
    assert slots == {"x": (0, 0), "a": (1, 1), "b": (2, 2), "c": (3, 3), "d": (2, 3), "e": (4, 4)}
    assert entries[0] == tenon.Entry("x", "Input", None, 0, 0, 0)
    assert entries[-1] == tenon.Entry("e", "Add", 4, 0, 4, 4)
    assert [entry.late for entry in entries] == sorted(entry.late for entry in entries)
    with pytest.raises(tenon.InvalidArgumentError, match="step 2 is out of range"):
        scheduler.entries(2)
    scheduler.reset()
    assert scheduler.steps == 0


@pytest.mark.parametrize("option", ["parallel", "wrap_around", "plan_weights", "poison"])
def test_each_option_gives_the_same_result(option):
    scheduler = tenon.Scheduler(diamond(), threads=2, fuse=False, **{option: True})
    np.testing.assert_allclose(scheduler.forward({"x": X})["e"], diamond_of(X), rtol=1e-5)


def test_planned_weights_may_also_decide_shapes():
    b, scales = Builder(), np.float32([1, 1, 2, 2])
    shared = b.constant(scales)
    x = b.Mul(b.input((1, 2, 3, 4)), shared)
    scheduler = tenon.Scheduler(b.model(b.Resize(x, None, shared)), plan_weights=True)
    (image,), (result,) = b.feeds.values(), scheduler.forward(b.feeds).values()
    np.testing.assert_array_equal(result, (image * scales).repeat(2, 2).repeat(2, 3))


def test_a_plan_lists_its_steps_and_keeps_live_values_apart():
    scheduler = tenon.Scheduler(diamond(), fuse=False, timing=True)
    with pytest.raises(tenon.InvalidArgumentError, match="no plan yet"):
        scheduler.allocations()
    plan = scheduler.plan({"x": (1000, 3)})
    assert plan == scheduler.memory_plan() and plan.peak_bytes >= plan.lower_bound_bytes >= 24000
    assert sorted(step.name for step in scheduler.planned_steps()) == list("abcde")
    allocations = scheduler.allocations()
    assert 12000 < max(one.offset + one.size for one in allocations) <= plan.peak_bytes
    for one, other in itertools.combinations(allocations, 2):
        # An operator that works in place has its input and output live for one time.
        are_live_together = min(one.end, other.end) - max(one.start, other.start) > 1
        assert not are_live_together or abs(one.offset - other.offset) >= 12000
    assert scheduler.timings() == []
    scheduler.forward({"x": X})
    assert all(allocation.size <= 64 for allocation in scheduler.allocations())
    timings = scheduler.timings()
    assert [timing.planned_step for timing in timings] == list(range(5))
    assert all(a.end_seconds <= b.start_seconds for a, b in zip(timings, timings[1:]))
    unshared = tenon.Scheduler(diamond(), fuse=False, reuse_memory=False)
    assert unshared.plan({"x": (1000, 3)}).peak_bytes > plan.peak_bytes


def test_a_clip_works_in_place_with_fusion_off():
    graph = graph_of([("Neg", ["x"], "a"), ("Clip", ["a", "low"], "b"), ("Neg", ["b"], "y")], ["y"])
    graph.add_constant("low", np.float32(0))
    scheduler = tenon.Scheduler(graph, fuse=False)
    assert scheduler.plan({"x": (16, 3)}).peak_bytes == 16 * 3 * 4
    np.testing.assert_array_equal(scheduler.forward({"x": X})["y"], np.minimum(X, 0))


@pytest.mark.parametrize("order", ["earliest", "latest"])
def test_a_pass_may_move_a_pooling_before_its_convolution(order):
    graph = tenon.Graph()
    graph.add_input("x", "float32", (1, 4, 4, 4))
    graph.add_constant("w", np.ones((2, 4, 1, 1), np.float32))
    graph.add_node("Conv", ["x", "w"], ["c"])
    graph.add_node("AveragePool", ["c"], ["y"], kernel_shape=[2, 2], strides=[2, 2])
    graph.add_output("y")
    x = np.arange(64, dtype=np.float32).reshape(1, 4, 4, 4)
    means = x.sum(1).reshape(2, 2, 2, 2).mean((1, 3))
    y = tenon.Scheduler(graph, order=order).forward({"x": x})["y"]
    np.testing.assert_array_equal(y, [[means, means]])


@pytest.mark.parametrize("order", ["earliest", "latest"])
def test_a_pass_may_share_an_operation_between_two_nodes(order):
    graph = tenon.Graph()
    graph.add_input("x", "int8", (8,))
    graph.add_constant("zero", np.int8(1))
    for name, scale in [("a", 0.5), ("b", 0.25)]:
        graph.add_constant(f"{name} scale", np.float32(scale))
        graph.add_node("DequantizeLinear", ["x", f"{name} scale", "zero"], [name])
    graph.add_node("Softmax", ["b"], ["c"])
    graph.add_node("Add", ["c", "a"], ["y"])
    graph.add_output("y")
    x = np.arange(-4, 4, dtype=np.int8)
    powers = np.exp((x - 1) * 0.25)
    y = tenon.Scheduler(graph, order=order).forward({"x": x})["y"]
    np.testing.assert_allclose(y, powers / powers.sum() + (x - 1) * 0.5, rtol=1e-5)


def test_shapes_can_be_kept():
    scheduler = tenon.Scheduler(diamond())
    scheduler.forward({"x": X})
    with pytest.raises(tenon.InvalidArgumentError, match=r'"x".*kept'):
        scheduler.forward({"x": X[:1]}, keep_shapes=True)
    assert scheduler.forward({"x": X[:1]})["e"].shape == (1, 3)


def test_the_callers_arena_is_used():
    scheduler = tenon.Scheduler(diamond(X.shape), fuse=False)
    arena = tenon.Tensor.zeros([scheduler.plan().peak_bytes], "uint8").numpy()
    scheduler.set_arena(arena[:-1])
    with pytest.raises(tenon.InvalidArgumentError, match="the plan needs"):
        scheduler.forward({"x": X})
    scheduler.set_arena(arena)
    np.testing.assert_allclose(scheduler.forward({"x": X})["e"], diamond_of(X), rtol=1e-5)
    assert arena.any()
    scheduler.set_arena(None)
    arena[:] = 0
    scheduler.forward({"x": X})
    assert not arena.any()


@pytest.mark.parametrize(("end_step", "expected"), [(1, 11), (2, 13), (3, 16)])
def test_a_loop_carries_its_state(end_step, expected):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [3, 1])
    graph.add_constant("start", np.array([10], np.float32))
    graph.add_node("tenon.Pop", ["x"], ["element"])
    graph.add_node("Add", ["element", "feedback"], ["next"])
    graph.add_node("tenon.Memorize", ["next", "start"], ["state", "feedback"], end_step=end_step)
    graph.add_output("state")
    scheduler = tenon.Scheduler(graph)
    for _ in range(2):
        assert scheduler.forward({"x": np.array([[1], [2], [3]], np.float32)})["state"] == expected
    assert [e.run for e in scheduler.entries() if e.name == "next"] == list(range(end_step))


def test_backward_gives_the_gradients_of_python_operators():
    scheduler = trainer(variables=["w", "x", "y"])
    assert scheduler.forward({"x": X.copy()})["loss"] == (X * W).sum()
    gc.collect()
    gradients = scheduler.backward({"loss": np.float32(2)})
    np.testing.assert_array_equal(gradients["w"], 2 * X.sum(0))
    np.testing.assert_array_equal(gradients["x"], 2 * np.stack([W, W]))
    np.testing.assert_array_equal(gradients["y"], np.full_like(X, 2))
    assert any(step.is_backward for step in scheduler.planned_steps())


def test_gradients_can_go_into_the_callers_arrays():
    scheduler, target = trainer(), np.zeros(6, np.float32)
    scheduler.forward({"x": X})
    with pytest.raises(tenon.InvalidArgumentError, match="in place"):
        scheduler.backward_into(None, {"w": np.zeros(3, ">f4")})
    scheduler.backward_into(None, {"w": target[::2]})
    np.testing.assert_array_equal(target[::2], X.sum(0))
    assert not target[1::2].any()


def test_weights_go_from_a_scheduler_to_a_graph():
    scheduler = trainer()
    before = scheduler.weights()
    scheduler.load_weights({"w": W + 1})
    np.testing.assert_array_equal(before["w"], W)
    graph = graph_of([(Times(), ["x", "w"], "y")], ["y"])
    with pytest.raises(tenon.InvalidArgumentError, match='constant "w"'):
        graph.replace_constants({"w": X})
    graph.replace_constants(scheduler.weights())
    session = tenon.Session(graph)
    del graph, scheduler
    gc.collect()
    np.testing.assert_array_equal(session.run({"x": X})["y"], X * (W + 1))


def test_an_operator_may_have_several_outputs_and_absent_inputs():
    graph = graph_of([], ["low", "high"])
    split = Function(lambda x, absent: (x - 1, x + (absent is None)))
    graph.add_custom_node(split, ["x", ""], ["low", "high"])
    outputs = tenon.Scheduler(graph).forward({"x": X})
    np.testing.assert_array_equal([outputs["low"], outputs["high"]], [X - 1, X + 1])


def test_branches_run_on_several_threads():
    meeting = threading.Barrier(2, timeout=60)
    meet = Function(lambda x: x + (meeting.wait() >= 0))
    nodes = [(meet, ["x"], "a"), (meet, ["x"], "b"), ("Add", ["a", "b"], "y")]
    scheduler = tenon.Scheduler(graph_of(nodes, ["y"]), threads=2, parallel=True, timing=True)
    np.testing.assert_array_equal(scheduler.forward({"x": X})["y"], 2 * X + 2)
    assert {timing.thread for timing in scheduler.timings()} == {0, 1}


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Add", ["x", "z"], "y"), ("Relu", ["y"], "z")], r'"[yz]".*cycle|cycle.*"[yz]"'),
        ([("Add", ["x", "nowhere"], "y")], r'"y".*"nowhere"'),
    ],
)
def test_a_broken_graph_names_its_node(nodes, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        tenon.Scheduler(graph_of(nodes, ["y"]))


def test_a_shape_conflict_names_its_node():
    scheduler = tenon.Scheduler(graph_of([("Add", ["x", "w"], "y")], ["y"], (None, None)))
    with pytest.raises(tenon.InvalidArgumentError, match=r'"y".*broadcast'):
        scheduler.forward({"x": X.T})
    np.testing.assert_array_equal(scheduler.forward({"x": X})["y"], X + W)


def test_backward_needs_a_forward_of_its_own():
    scheduler = trainer()
    for prepare in (scheduler.reset, lambda: scheduler.forward({"x": X}, inference=True), dict):
        prepare()
        with pytest.raises(tenon.InvalidArgumentError, match=r'"loss".*forward'):
            scheduler.backward()
        scheduler.forward({"x": X})
        np.testing.assert_array_equal(scheduler.backward()["w"], X.sum(0))


def test_an_operator_with_no_gradient_is_named():
    scheduler = trainer(Function(np.multiply))
    with pytest.raises(tenon.UnsupportedError, match=r'Function node "y".*no gradient'):
        scheduler.forward({"x": X})
    assert scheduler.forward({"x": X}, inference=True)["loss"] == (X * W).sum()


@pytest.mark.parametrize("parallel", [False, True])
def test_an_operators_exception_is_the_cause_of_an_error_that_names_the_node(parallel):
    times = Times()
    scheduler = trainer(times, parallel=parallel, threads=2)
    for call in (lambda: scheduler.forward({"x": X}), scheduler.backward):
        times.fault = ZeroDivisionError("no\0good")
        with pytest.raises(tenon.CallbackError, match=r'node "y".*ZeroDivisionError') as raised:
            call()
        assert raised.value.__cause__ is times.fault
        times.fault = None
        assert scheduler.forward({"x": X})["loss"] == (X * W).sum()
    times.fault = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        scheduler.forward({"x": X})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0], r"float32 \[3\]; expected float32 \[2, 3\]"),
        (lambda x: x * 1j, "complex64"),
        (lambda x: (x, x), "2 results; expected 1"),
        (lambda x: None, "None"),
    ],
)
def test_a_wrong_result_is_refused(function, message):
    scheduler = tenon.Scheduler(graph_of([(Function(function), ["x"], "y")], ["y"]))
    with pytest.raises(tenon.CallbackError, match=f'"y".*{message}'):
        scheduler.forward({"x": X})


def test_an_operator_cannot_use_the_scheduler_that_runs_it():
    operator = Function(lambda x: scheduler.reset())
    scheduler = tenon.Scheduler(graph_of([(operator, ["x"], "y")], ["y"]))
    with pytest.raises(tenon.CallbackError, match="is running"):
        scheduler.forward({"x": X})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "soon"}, "order is 'soon'"),
        ({"losses": ["e"]}, "training is off"),
        ({"training": True, "losses": "e"}, "losses is of type str"),
        ({"training": True, "variables": ["absent"]}, '"absent"'),
        ({"seed": -1}, "seed"),
        ({"paralel": True}, "paralel"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        tenon.Scheduler(diamond(), **options)
