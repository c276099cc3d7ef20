"""Aidge programs give the same results with Tenon's schedulers in place of their own."""

import numpy as np
import pytest

from tenon.compat import aidge as ours

core = pytest.importorskip("aidge_core")
pytest.importorskip("aidge_backend_cpu")


def random(rng, *shape):
    return core.Tensor(rng.uniform(-1, 1, shape).astype(np.float32))


def ready(view, rng):
    """Gives a view its backend, and its weights random values."""
    view.set_datatype(core.dtype.float32)
    view.set_backend("cpu")
    for node in sorted(view.get_nodes(), key=lambda node: node.name()):
        if node.type() == "Producer":
            weights = np.asarray(node.get_operator().get_output(0))
            weights[...] = rng.uniform(
                0.1 if "var" in node.name().lower() else -0.5, 0.5, weights.shape
            )
    return view


def tensors(view):
    return {node.name(): node.get_operator().get_output(0) for node in view.get_nodes()}


def assert_same(program):
    """Runs `program(module, rng)`, which gives a dict of tensors, on both sets of schedulers."""
    expected, found = (program(module, np.random.default_rng(0)) for module in (core, ours))
    assert expected.keys() == found.keys()
    for name, tensor in expected.items():
        assert found[name].dims == tensor.dims, name
        np.testing.assert_allclose(found[name], tensor, rtol=1e-4, atol=1e-5, err_msg=name)


def residual(rng):
    view = core.sequential(
        [
            core.PaddedConv2D(3, 4, [3, 3], "conv", [2, 1], [1, 2, 0, 1]),
            core.ReLU("relu"),
            core.PaddedConvDepthWise2D(4, [3, 3], "depthwise", padding_dims=[1, 1, 1, 1]),
            core.Add("add"),
            core.MaxPooling2D([2, 2], "pool", [2, 2]),
            core.FC(32, 5, name="fc"),
            core.Sigmoid("sigmoid"),
        ]
    )
    view.get_node("relu").add_child(view.get_node("add"), 0, 1)
    return ready(view, rng)


def loop(end_step):
    pop, add, memorize = core.Pop("pop"), core.Add("add"), core.Memorize(end_step, "memorize")
    pop.add_child(add, 0, 0)
    add.add_child(memorize, 0, 0)
    memorize.add_child(add, 1, 1)
    pop.get_operator().set_input(0, core.Tensor(np.array([[1], [2], [3]], np.float32)))
    memorize.get_operator().set_input(1, core.Tensor(np.array([10], np.float32)))
    return ready(core.get_connected_graph_view(add), None)


@pytest.mark.parametrize("kind", ["SequentialScheduler", "ParallelScheduler"])
def test_every_node_gets_its_output(kind):
    def program(module, rng):
        view = residual(rng)
        scheduler = getattr(module, kind)(view)
        scheduler.forward(data=[random(rng, 1, 3, 8, 8)])
        np.asarray(tensors(view)["conv_w"])[...] *= 2
        (output,) = scheduler.forward(True, [random(rng, 2, 3, 8, 8)])
        return {**tensors(view), "output": output}

    assert_same(program)


OPERATORS = {
    "average": lambda: core.AvgPooling2D([2, 3], "it", [2, 1]),
    "padded average": lambda: core.PaddedAvgPooling2D([3, 3], "it", padding_dims=[1, 1, 1, 1]),
    "padded maximum": lambda: core.PaddedMaxPooling2D([3, 3], "it", padding_dims=[1, 0, 1, 2]),
    "global average": lambda: core.GlobalAveragePooling("it"),
    "dilated": lambda: core.Conv2D(3, 2, [2, 2], "it", dilation_dims=[2, 1], no_bias=True),
    "norm": lambda: core.BatchNorm2D(3, name="it"),
    "clip": lambda: core.Clip("it", -0.25, 0.5),
    "leaky": lambda: core.LeakyReLU(0.1, "it"),
    "hard sigmoid": lambda: core.HardSigmoid("it", 0.7, 0.4),
    "softmax": lambda: core.Softmax(1, "it"),
    "transpose": lambda: core.Transpose([0, 2, 3, 1], "it"),
    "reshape": lambda: core.Reshape([0, -1, 5], name="it"),
    "unsqueeze": lambda: core.Unsqueeze([1], "it"),
    "flatten": lambda: core.Flatten(2, "it"),
    "mean": lambda: core.ReduceMean([1, 3], False, name="it"),
    "sum": lambda: core.ReduceSum([2], name="it"),
    "no dropout": lambda: core.Dropout(0.5, False, name="it"),
    "one that Tenon lacks": lambda: core.Atan("it"),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator(name):
    def program(module, rng):
        view = ready(core.sequential([core.Tanh("before"), OPERATORS[name]()]), rng)
        module.SequentialScheduler(view).forward(data=[random(rng, 2, 3, 4, 5)])
        return tensors(view)

    assert_same(program)


@pytest.mark.parametrize(("end_step", "expected"), [(1, 11), (2, 13), (3, 16)])
def test_memorize_and_pop(end_step, expected):
    for module in (core, ours):
        scheduler = module.SequentialScheduler(loop(end_step))
        assert np.asarray(scheduler.forward()[0]) == expected
    assert np.asarray(scheduler.forward(False)[0]) == expected
    names = [node.name() for node in scheduler.get_sequential_static_scheduling()]
    assert [name for name in names if name != "pop"] == [
        "memorize",
        *["add", "memorize"] * end_step,
    ]


def test_an_lstm():
    def program(module, rng):
        view = core.sequential([core.Pop("pop"), core.LSTM(2, 3, 4, name="lstm")])
        view.get_node("pop").get_operator().set_input(0, random(rng, 4, 1, 2))
        lstm = view.get_node("lstm").get_operator()
        for state in (17, 18):
            lstm.set_input(state, random(rng, 1, 3))
        module.SequentialScheduler(ready(view, rng)).forward()
        return {str(index): tensor for index, tensor in enumerate(lstm.get_outputs())}

    assert_same(program)


def differentiate(module, rng, calls=1):
    layers = [core.FC(6, 4, name="first"), core.ReLU("relu"), core.FC(4, 2, name="second")]
    view = ready(core.sequential(layers), rng)
    scheduler = module.SequentialScheduler(view)
    scheduler.forward(data=[random(rng, 5, 6)])[0].grad = random(rng, 5, 2)
    for _ in range(calls):
        scheduler.backward()
    return {name: tensor.grad for name, tensor in tensors(view).items()}


def test_every_node_gets_its_gradient_and_two_calls_give_twice_that():
    assert_same(differentiate)
    once, twice = (differentiate(ours, np.random.default_rng(0), calls) for calls in (1, 2))
    for name in once.keys() - {"second"}:
        np.testing.assert_allclose(twice[name], 2 * np.asarray(once[name]), rtol=1e-6)


def test_a_convolution_gets_its_gradients():
    def program(module, rng):
        conv = core.PaddedConv2D(2, 3, [3, 3], "conv", padding_dims=[1, 1, 1, 1])
        view = ready(core.sequential([conv, core.Tanh("tanh")]), rng)
        scheduler = module.SequentialScheduler(view)
        scheduler.forward(data=[random(rng, 2, 2, 4, 4)])[0].grad = random(rng, 2, 3, 4, 4)
        scheduler.backward()
        return {name: tensor.grad for name, tensor in tensors(view).items()}

    assert_same(program)


def test_a_norm_in_training_mode_uses_and_records_the_batchs_statistics():
    rng = np.random.default_rng(0)
    norm = core.BatchNorm2D(1, momentum=0.75, training_mode=True, name="norm")
    scheduler = ours.SequentialScheduler(ready(core.sequential([norm]), rng))
    scale, shift, mean = (norm.get_operator().get_input(index) for index in (1, 2, 3))
    x, old_mean = rng.normal(3, 2, (2, 1, 4, 4)).astype(np.float32), np.array(mean)
    (y,) = scheduler.forward(data=[core.Tensor(x)])
    normal = (x - x.mean()) / x.std()
    np.testing.assert_allclose(y, normal * np.asarray(scale) + np.asarray(shift), atol=1e-5)
    np.testing.assert_allclose(mean, 0.75 * old_mean + 0.25 * x.mean(), rtol=1e-5)
    y.grad = core.Tensor(x)
    scheduler.backward()
    np.testing.assert_allclose(scale.grad, [(x * normal).sum()], rtol=1e-4)


def test_backward_uses_the_mask_that_dropout_drew():
    view = ready(core.sequential([core.Identity("x"), core.Dropout(0.5, name="dropout")]), None)
    scheduler, ones = ours.SequentialScheduler(view), np.ones(100, np.float32)
    (output,) = scheduler.forward(data=[core.Tensor(ones)])
    output.grad = core.Tensor(ones)
    scheduler.backward()
    assert set(np.asarray(output)) == {0, 2}
    np.testing.assert_array_equal(tensors(view)["x"].grad, output)
    with pytest.raises(RuntimeError, match="needs a new forward"):
        scheduler.backward()


def test_slots_need_neither_shapes_nor_kernels():
    def slots(module):
        nodes = {
            name: core.GenericOperator("Any", 1 + (name == "e"), 0, 1, name) for name in "abcde"
        }
        nodes["x"] = core.Producer([1], "x")
        for parent, child, index in ["xa0", "ab0", "bc0", "ce0", "ad0", "de1"]:
            nodes[parent].add_child(nodes[child], 0, int(index))
        scheduler = module.Scheduler(core.get_connected_graph_view(nodes["a"]))
        scheduler.generate_scheduling()
        return [(one.node.name(), one.early, one.late) for one in scheduler.get_static_scheduling()]

    assert sorted(slots(ours)) == sorted(slots(core))
    assert len({tuple(slots(ours)) for _ in range(30)}) == 1


@pytest.mark.parametrize("kind", [ours.SequentialScheduler, ours.ParallelScheduler])
def test_the_memory_plan_keeps_each_input_until_it_is_read(kind):
    rng = np.random.default_rng(0)
    scheduler = kind(residual(rng))
    scheduler.forward(data=[random(rng, 1, 3, 8, 8)])
    memory, order = scheduler.generate_memory(), scheduler.get_sequential_static_scheduling()
    nodes = [node for node in order if node.type() != "Producer"]
    assert memory.get_planes().keys() == set(nodes)
    for node in nodes:
        assert memory.get_size(node) >= 4 * node.get_operator().get_output(0).size
        assert memory.get_offset(node) + memory.get_size(node) <= memory.get_peak_usage()
    relu, depthwise, add = (memory.get_planes(node)[0].mem_space for node in nodes[1:4])
    assert abs(relu.offset - depthwise.offset) >= relu.size and relu.released == add.allocated
    assert scheduler.generate_memory(inc_producers=True).get_planes().keys() == set(order)


def test_a_schedule_follows_edits():
    view = ready(core.sequential([core.Neg("neg")]), None)
    scheduler, x = ours.SequentialScheduler(view), core.Tensor(np.ones(2, np.float32))
    assert np.asarray(scheduler.forward(data=[x])[0]).tolist() == [-1, -1]
    view.add_child(core.Abs("abs"))
    assert np.asarray(scheduler.forward(data=[x])[0]).tolist() == [1, 1]


def test_bad_input_is_refused():
    add, relu = core.Add("add"), core.ReLU("relu")
    add.add_child(relu, 0, 0)
    view = core.get_connected_graph_view(add)
    scheduler, x = ours.SequentialScheduler(view), core.Tensor(np.ones(2, np.float32))
    with pytest.raises(RuntimeError, match="'add': input 0"):
        scheduler.generate_scheduling()
    with pytest.raises(RuntimeError, match="3 tensors"):
        scheduler.forward(data=[x, x, x])
    with pytest.raises(RuntimeError, match=r'"add".*broadcast'):
        scheduler.forward(data=[x, core.Tensor(np.ones(3, np.float32))])
    with pytest.raises(RuntimeError, match=r"relu.*needs a new forward"):
        scheduler.backward()
    scheduler.forward(data=[x, x])
    with pytest.raises(RuntimeError, match="has dims"):
        scheduler.forward(False, [core.Tensor(np.ones(3, np.float32))] * 2)
    relu.add_child(add, 0, 1)
    with pytest.raises(RuntimeError, match="cycle"):
        scheduler.generate_scheduling()


def test_a_channel_multiplier_is_refused_by_name():
    rng = np.random.default_rng(0)
    view = ready(core.sequential([core.ConvDepthWise2D(6, [3, 3], "depthwise")]), rng)
    with pytest.raises(RuntimeError, match=r'"depthwise".*no channel multiplier'):
        ours.SequentialScheduler(view).forward(data=[random(rng, 1, 3, 5, 5)])
