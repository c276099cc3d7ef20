"""Gradients and optimisers on a GPU, against the CPU's."""

import numpy as np
import pytest
from gpu import GPU, IS_SMALL, on_host
from gpu_sessions import NETWORKS, Layers, assert_close, graph_sage, on_cpu, on_gpu, resnet
from gradient_cases import CASES, Case
from test_gradients import LAYOUTS, Network, random_seeds

import tenon

IMAGE = (2, 4, 5, 6)
POOL = {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [2, 1]}
IMAGE_CASES = [
    Case("Conv", IMAGE, (6, 2, 3, 2), (6,), group=2, strides=[2, 1], pads=[1, 0, 2, 1]),
    Case("Conv", IMAGE, (4, 1, 3, 3), group=4, dilations=[2, 1]),
    Case("Conv", (2, 3, 7), (5, 3, 2)),
    Case("MaxPool", IMAGE, **POOL),
    Case("MaxPool", Case("Relu", IMAGE), kernel_shape=[2, 2], dilations=[2, 2]),
    *[Case("AveragePool", IMAGE, count_include_pad=n, ceil_mode=1, **POOL) for n in (0, 1)],
    Case("BatchNormalization", IMAGE, (4,), (4,), np.ones(4, "f"), np.ones(4, "f")),
]


def pair(graph, **options):
    return [tenon.Scheduler(graph, device=d, training=True, **options) for d in (GPU, "cpu")]


def test_each_operators_gradient():
    for index, case in enumerate(CASES + IMAGE_CASES):
        for layout in [LAYOUTS[index % 3]] if IS_SMALL else LAYOUTS:
            network = Network(case, layout)
            both = pair(network.graph, losses=network.losses, variables=list(network.values))
            seeds = dict(zip(network.losses, random_seeds(network, both[1])))
            both[1].reset()
            label = f"case {index}, {case.op_type}, {layout}"
            assert_close(*(it.forward(network.feeds) for it in both), label)
            assert_close(*(it.backward(seeds) for it in both), label)


def classifier(network):
    b = Layers((4, 3, 10, 10) if IS_SMALL else (8, 3, 48, 48), trains=True)
    scores = b.Dropout(network(b), 0.25, True)
    labels = b.input(np.arange(len(b.feeds[b.x])) % 10)
    return b.model(b.SoftmaxCrossEntropyLoss(scores, labels)), b.feeds


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_has_the_cpus_gradients_and_statistics(network):
    model, feeds = classifier(network)
    both = pair(model, seed=3)
    assert_close(*(it.forward(feeds) for it in both))
    assert_close(*(it.backward() for it in both), tolerance=1e-3)
    assert_close(*(it.weights() for it in both))
    assert on_cpu(both[0].planned_steps()) == []
    assert_close(*(it.forward(feeds, inference=True) for it in both))


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: tenon.Sgd(0.3),
        lambda: tenon.Sgd(0.1, momentum=0.9, weight_decay=0.01, nesterov=True),
        lambda: tenon.Adam(0.02, weight_decay=0.01),
        lambda: tenon.Adam(0.02, weight_decay=0.1, decoupled_decay=True),
    ],
)
def test_graph_sage_learns_as_on_the_cpu(optimizer):
    graph, feeds = graph_sage()
    both, optimizers, losses = pair(graph), [optimizer(), optimizer()], []
    before = {name: (it, on_host(it).copy()) for name, it in both[0].weights().items()}
    for _ in range(4):
        found = [it.forward(given) for it, given in zip(both, [on_gpu(feeds), feeds])]
        assert_close(*found)
        losses += found[1].values()
        for scheduler, its_optimizer in zip(both, optimizers):
            its_optimizer.step(scheduler, scheduler.backward())
    assert losses[-1] < 0.9 * losses[0]
    assert on_cpu(both[0].planned_steps()) == []
    assert_close(*(it.weights() for it in both), tolerance=1e-3)
    assert_close(*(it.state() for it in optimizers), tolerance=1e-3)
    for snapshot, values in before.values():
        np.testing.assert_array_equal(on_host(snapshot), values)


def test_a_cnn_learns_and_its_state_moves_between_devices():
    model, feeds = classifier(resnet)
    (gpu, cpu), optimizers = pair(model), [tenon.Sgd(0.05, momentum=0.5) for _ in range(2)]
    cpu.forward(feeds)
    optimizers[1].step(cpu, cpu.backward())
    gpu.load_weights(cpu.weights())
    optimizers[0].load_state(gpu, optimizers[1].state())
    cpu.reset()
    for scheduler, optimizer in zip((gpu, cpu), optimizers):
        scheduler.forward(feeds)
        targets = {name: np.zeros(it.shape, "f") for name, it in scheduler.backward().items()}
        scheduler.forward(feeds)
        scheduler.backward_into(None, targets)
        optimizer.step(scheduler, targets)
    assert_close(gpu.weights(), cpu.weights(), tolerance=1e-3)


def test_dropout_draws_the_cpus_masks_in_every_block():
    b = Layers((1, 3, 80, 80))
    both = pair(b.model(*b.Dropout(b.x, 0.3, True, outputs=2, seed=5)), variables=[b.x], seed=9)
    for _ in range(2):
        assert_close(*(it.forward(b.feeds) for it in both), tolerance=0)
    assert on_cpu(both[0].planned_steps()) == []


@pytest.mark.parametrize(
    ("name", "message"), [("rows", "id 40"), ("cols", "index 40"), ("labels", "label 40")]
)
def test_a_bad_index_fails_the_forward_and_no_more(name, message):
    graph, feeds = graph_sage()
    both = pair(graph)
    with pytest.raises(tenon.InvalidArgumentError, match=f"{message} is out of range"):
        both[0].forward({**feeds, name: np.append(feeds[name][1:], 40)})
    assert_close(*(it.forward(feeds) for it in both))


def test_options_have_their_effect_or_are_refused():
    graph, feeds = graph_sage()
    scheduler = pair(graph, timing=True)[0]
    scheduler.forward(feeds)
    scheduler.backward()
    timed = [timing.planned_step for timing in scheduler.timings()]
    assert timed == [*range(len(scheduler.planned_steps()))]
    rounding = tenon.Scheduler(graph, device=GPU, allow_tf32=True)
    rounding.plan()
    assert "cuda gemm tf32" in {step.kernel for step in rounding.planned_steps()}
    for name in ("parallel", "wrap_around", "plan_weights", "poison"):
        with pytest.raises(tenon.UnsupportedError, match=f"{name} is for the CPU"):
            tenon.Scheduler(graph, device=GPU, **{name: True})
    with pytest.raises(tenon.UnsupportedError, match="only on the CPU"):
        scheduler.set_arena(tenon.Tensor.zeros([1 << 20], "uint8"))
