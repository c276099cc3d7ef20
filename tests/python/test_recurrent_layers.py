"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from model_builder import Builder, assert_close, runtime_outputs

import tenon

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [
    ("RNN", {}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("LSTM", {}),
    ("LSTM", {"input_forget": 1}),
]


def layer(b, op_type, x, hidden, *, fed=False, lengths=None, extras=True, **attributes):
    """Adds a layer on an input of shape `x`. The extras are the bias, states and peepholes."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, states = GATES[op_type] * hidden, 2 if op_type == "LSTM" else 1
    weights = [b.normal(directions, rows, size, scale=size**-0.5) for size in (x[2], hidden)]
    inputs = [b.input(x), *(map(b.input, weights) if fed else weights)]
    inputs.append(b.normal(directions, 2 * rows, scale=0.3) if extras else None)
    inputs.append(None if lengths is None else b.input(np.array(lengths, np.int32)))
    if extras:
        inputs += [b.input((directions, x[1], hidden)) for _ in range(states)]
        inputs += [b.normal(directions, 3 * hidden)] * (states - 1)
    return getattr(b, op_type)(*inputs, outputs=states + 1, hidden_size=hidden, **attributes)


@pytest.mark.parametrize("op_type, attributes", CELLS)
@pytest.mark.parametrize(
    "x, hidden, options",
    [
        ((4, 1, 3), 5, {"extras": False}),
        ((5, 3, 7), 19, {"direction": "reverse", "lengths": [2, 5, 1], "fed": True}),
        ((3, 7, 9), 33, {"direction": "bidirectional", "lengths": [3, 0, 1, 2, 3, 3, 2]}),
        ((3, 2, 4), 8, {"clip": 0.4}),
        # Large enough for threads to share each step.
        ((2, 4, 5), 130, {"lengths": [2, 1, 2, 2]}),
        ((2, 50, 2), 70, {"direction": "bidirectional"}),
    ],
)
def test_layers_match(op_type, attributes, x, hidden, options):
    b = Builder()
    b.check(*layer(b, op_type, x, hidden, **options, **attributes))


@pytest.mark.parametrize(
    "names, alphas, betas",
    [
        (
            ["HardSigmoid", "Relu", "Softsign", "Sigmoid", "LeakyRelu", "Elu"],
            [0.3, 0.1, 2.0],
            [0.4],
        ),
        (["Sigmoid", "Affine", "ScaledTanh", "Sigmoid", "Tanh", "Tanh"], [0.5, 2.0], [0.1, 0.7]),
        (["Sigmoid", "ThresholdedRelu", "Softplus", "Sigmoid", "Tanh", "Tanh"], [0.2], [0.0]),
    ],
)
def test_gates_take_their_named_activations(names, alphas, betas):
    b, parameters = Builder(), {"activation_alpha": alphas, "activation_beta": betas}
    b.check(
        *layer(b, "LSTM", (3, 2, 4), 6, direction="bidirectional", activations=names, **parameters)
    )


@pytest.mark.parametrize("op_type", GATES)
def test_batch_first_is_the_transpose(op_type):
    usual, turned = Builder(), Builder()
    options = {"direction": "bidirectional", "lengths": [4, 2, 3]}
    outputs = layer(usual, op_type, (4, 3, 5), 6, **options)
    layer(turned, op_type, (4, 3, 5), 6, layout=1, **options)
    turned.feeds = {k: v.swapaxes(0, 1) if v.ndim == 3 else v for k, v in usual.feeds.items()}
    y, *states = runtime_outputs(usual.model(*outputs), usual.feeds)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    turned.check(*outputs, reference=lambda *_: expected)


def test_no_steps_leave_the_first_state():
    b = Builder()
    y, hidden, memory = b.run(*layer(b, "LSTM", (0, 2, 3), 4))
    assert y.shape == (0, 1, 2, 4)
    np.testing.assert_array_equal([hidden, memory], [b.feeds["x1"], b.feeds["x2"]])


def test_a_graph_built_in_python_can_name_activations():
    graph, ones = tenon.Graph(), np.ones((1, 1, 1), np.float32)
    graph.add_input("x", np.float32, (3, 1, 1))
    graph.add_constant("w", ones)
    graph.add_node("RNN", ["x", "w", "w"], ["y"], activations=["Relu"])
    graph.add_output("y")
    outputs = tenon.Session(graph).run({"x": np.float32([2, -5, 4]).reshape(3, 1, 1)})
    assert_close(outputs, [np.float32([2, 0, 4]).reshape(3, 1, 1, 1)])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"direction": "sideways"}, "direction is"),
        ({"activations": ["Sigmoid", "Cosine"]}, "unknown activation"),
        ({"activations": ["Sigmoid"]}, "activations has 1 names; expected 2"),
        ({"clip": float("nan")}, "clip is NaN"),
        ({"layout": 1}, r"initial_h has shape \[1, 2, 5\]; expected \[3, 1, 5\]"),
        ({"lengths": [3]}, "sequence_lens has shape"),
        ({"lengths": [3, 4]}, "sequence_lens has 4; expected 0 to 3"),
        ({"lengths": [-1, 1]}, "sequence_lens has -1"),
    ],
)
def test_bad_layers_are_refused(options, message):
    b = Builder()
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        b.run(*layer(b, "GRU", (3, 2, 4), 5, **options))
