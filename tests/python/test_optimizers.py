"""The optimisers, against PyTorch's."""

import numpy as np
import pytest

import tenon

SHAPES = {"filter": (5, 3, 3, 3), "bias": (5,), "wide": (4, 9001)}
RULES = [
    (tenon.Sgd, {}, "SGD", {}),
    (tenon.Sgd, {"momentum": 0.9, "weight_decay": 0.1}, "SGD", None),
    (tenon.Sgd, {"momentum": 0.8, "weight_decay": 0.01, "nesterov": True}, "SGD", None),
    (tenon.Adam, {}, "Adam", {}),
    (tenon.Adam, {"weight_decay": 0.1}, "Adam", None),
    (tenon.Adam, {"weight_decay": 0.1, "decoupled_decay": True}, "AdamW", {"weight_decay": 0.1}),
    (
        tenon.Adam,
        {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1},
        "Adam",
        {"betas": (0.5, 0.7), "eps": 0.1},
    ),
]


def drawn(seed):
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}


def trainer(training=True, **options):
    graph = tenon.Graph()
    graph.add_input("x", np.float32, [2, 3, 4, 4])
    for name, weight in drawn(0).items():
        graph.add_constant(name, weight)
    graph.add_node("Conv", ["x", "filter", "bias"], ["features"])
    graph.add_node("Flatten", ["features"], ["rows"], axis=2)
    graph.add_node("MatMul", ["rows", "wide"], ["product"])
    graph.add_node("Tanh", ["product"], ["y"])
    graph.add_node("ReduceMean", ["y"], ["loss"], keepdims=0)
    graph.add_output("loss")
    return tenon.Scheduler(graph, training=training, **options)


def assert_same(first, second):
    assert first.keys() == second.keys()
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("isa", tenon.isas())
@pytest.mark.parametrize(("kind", "options", "peer_name", "peer_options"), RULES)
def test_steps_match_pytorch(kind, options, peer_name, peer_options, isa):
    torch = pytest.importorskip("torch")
    scheduler, optimizer = trainer(isa=isa, threads=2), kind(0.05, **options)
    weights = {name: torch.tensor(weight) for name, weight in drawn(0).items()}
    peer = getattr(torch.optim, peer_name)(weights.values(), 0.05, **(peer_options or options))
    for step in range(1, 7):
        gradients = drawn(step)
        if step in (1, 4):
            del gradients["bias"]
        if step == 3:
            optimizer.learning_rate = peer.param_groups[0]["lr"] = 0.02
        optimizer.step(scheduler, gradients)
        for name, weight in weights.items():
            weight.grad = torch.tensor(gradients[name]) if name in gradients else None
        peer.step()
    assert optimizer.learning_rate == 0.02
    state = optimizer.state()
    assert (state["bias.step"], state["wide.step"]) == (4, 6)
    for name, weight in weights.items():
        np.testing.assert_allclose(scheduler.weights()[name], weight, rtol=1e-5, atol=2e-5)
        for part, moment in peer.state[weight].items():
            np.testing.assert_allclose(state[f"{name}.{part}"], moment, rtol=1e-5, atol=2e-6)


def train(scheduler, optimizer, steps):
    for step in steps:
        x = np.random.default_rng(step).standard_normal((2, 3, 4, 4), np.float32)
        scheduler.forward({"x": x / 10})
        optimizer.step(scheduler, scheduler.backward())


@pytest.mark.parametrize("make", [lambda: tenon.Sgd(0.1, momentum=0.9), tenon.Adam])
def test_training_resumes_from_files_bit_for_bit(make, tmp_path):
    scheduler, optimizer = trainer(threads=1), make()
    train(scheduler, optimizer, range(3))
    weights, state = scheduler.weights(), optimizer.state()
    # Snapshots stay as they were while training goes on.
    train(scheduler, optimizer, range(3, 6))
    assert not np.array_equal(weights["filter"], scheduler.weights()["filter"])
    tenon.save_safetensors(tmp_path / "weights", weights)
    tenon.save_safetensors(tmp_path / "state", state)

    resumed, follower = trainer(threads=3), make()
    resumed.load_weights(tenon.load_safetensors(tmp_path / "weights"))
    follower.load_state(resumed, tenon.load_safetensors(tmp_path / "state", mmap=True))
    train(resumed, follower, range(3, 6))
    assert_same(resumed.weights(), scheduler.weights())
    assert_same(follower.state(), optimizer.state())


def test_a_refused_call_changes_nothing():
    scheduler, optimizer = trainer(), tenon.Adam()
    optimizer.step(scheduler, drawn(1))
    weights, state = scheduler.weights(), optimizer.state()
    for change, message in [
        ({"other": np.zeros(5, np.float32)}, 'no weight "other"'),
        ({"wide": np.zeros(5, np.float32)}, r'"wide" is float32 \[5\]'),
        ({"wide": np.zeros(SHAPES["wide"])}, '"wide" is float64'),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=message):
            optimizer.step(scheduler, drawn(2) | change)
    for bad, message in [
        (state | {"bias.momentum_buffer": state["bias.exp_avg"]}, "bias.momentum_buffer"),
        (state | {"other.step": state["bias.step"]}, 'no weight "other"'),
        (state | {"wide.exp_avg": state["bias.exp_avg"]}, r'"wide.exp_avg" is float32 \[5\]'),
        (state | {"wide.step": np.array(-1)}, "is -1"),
        ({"bias.step": state["bias.step"]}, 'lacks "bias.exp_avg"'),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=message):
            optimizer.load_state(scheduler, bad)
    with pytest.raises(tenon.InvalidArgumentError, match="not made for training"):
        optimizer.step(trainer(training=False), drawn(2))
    with pytest.raises(tenon.InvalidArgumentError, match="learning_rate is NaN"):
        optimizer.learning_rate = float("nan")
    assert optimizer.learning_rate == 0.001
    assert_same(scheduler.weights(), weights)
    assert_same(optimizer.state(), state)
    optimizer.load_state(scheduler, {})
    assert optimizer.state() == {}


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (tenon.Sgd, {"learning_rate": -1}, "learning_rate is -1"),
        (tenon.Sgd, {"nesterov": True}, "needs momentum"),
        (tenon.Sgd, {"momentum": float("inf")}, "momentum is inf"),
        (tenon.Adam, {"beta2": 1}, "beta2 is 1"),
        (tenon.Adam, {"epsilon": "small"}, "epsilon"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises(tenon.Error, match=message):
        kind(**options)
