"""How a session spends its budget for Winograd's transformed weights."""

import numpy as np
import pytest
from conv_reference import expected
from numpy.testing import assert_allclose

import tenon
from tenon import conv

RNG = np.random.default_rng(0)
LAYERS, CHANNELS = 3, 64
X = RNG.standard_normal((1, CHANNELS, 40, 40), np.float32)
WEIGHTS = RNG.standard_normal((LAYERS, CHANNELS, CHANNELS, 3, 3), np.float32) / 24


def session_with(budget):
    graph = tenon.Graph(opset=17)
    graph.add_input("0", "float32", [None, CHANNELS, None, None])
    for layer, w in enumerate(WEIGHTS):
        graph.add_constant(f"w{layer}", w)
        graph.add_node("Conv", [f"{layer}", f"w{layer}"], [f"{layer + 1}"], pads=[1, 1, 1, 1])
    graph.add_output(f"{LAYERS}")
    return tenon.Session(graph, winograd_budget_bytes=budget)


def winograd_layers(session, x=X):
    return ["winograd" in s.kernel for s in session.profile({"0": x}) if s.op_type == "Conv"]


def weight_bytes(session, x=X):
    session.run({"0": x})
    return session.memory_plan().weight_bytes


@pytest.fixture(scope="module")
def direct_bytes():
    return weight_bytes(session_with(0))


@pytest.fixture(scope="module")
def layer_bytes(direct_bytes):
    """What one layer's transformed weights take."""
    return (weight_bytes(session_with(None)) - direct_bytes) // LAYERS


def test_the_default_uses_winograd_and_zero_forbids_it(layer_bytes):
    assert winograd_layers(session_with(None)) == [True] * LAYERS
    assert winograd_layers(session_with(0)) == [False] * LAYERS
    assert layer_bytes >= WEIGHTS[0].nbytes * 16 // 9


@pytest.mark.parametrize("layers", range(LAYERS))
def test_a_small_budget_is_spent_in_layer_order(layers, direct_bytes, layer_bytes):
    for budget in (layers * layer_bytes, (layers + 1) * layer_bytes - 1):
        session = session_with(budget)
        assert winograd_layers(session) == [layer < layers for layer in range(LAYERS)]
        assert weight_bytes(session) == direct_bytes + layers * layer_bytes


def test_new_shapes_share_the_transformed_weights():
    session = session_with(None)
    before = weight_bytes(session)
    for shape in [(2, CHANNELS, 40, 40), (1, CHANNELS, 48, 36)]:
        x = np.zeros(shape, np.float32)
        assert all(winograd_layers(session, x)) and weight_bytes(session, x) == before


def test_no_series_of_shapes_passes_the_budget(direct_bytes, layer_bytes):
    budget = 2 * layer_bytes
    session = session_with(budget)
    for side in (2, 6, 10, 14, 40, 6):
        x = np.zeros((1, CHANNELS, side, side), np.float32)
        assert weight_bytes(session, x) <= direct_bytes + budget


def test_every_budget_gives_the_same_results(layer_bytes):
    y = X.transpose(0, 2, 3, 1)
    for w in WEIGHTS.transpose(0, 1, 3, 4, 2):
        y = expected(conv.Problem(y.shape, w.shape, padding=1), "fprop", y, w)
    for budget in (0, layer_bytes, None):
        (found,) = session_with(budget).run({"0": X}).values()
        assert_allclose(found, y.transpose(0, 3, 1, 2), atol=5e-4)


@pytest.mark.parametrize("budget", [-1, 2**64, 1.5, "1M"])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(tenon.Error, match="winograd_budget_bytes"):
        session_with(budget)
