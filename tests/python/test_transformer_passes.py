"""The passes that find a transformer's parts: each form is fused, and each near miss is not.

Either way the answers are ONNX Runtime's.
"""

import numpy as np
import pytest
from model_builder import Builder, assert_close

import tenon

X = (2, 5, 19)


def mean(b, x, axes=(-1,), **attributes):
    if b.opset < 18:
        return b.ReduceMean(x, axes=axes, **attributes)
    return b.ReduceMean(x, list(axes), **attributes)


def layer_norm(b, x, axes=(-1,), variance_axes=None, exponent=2.0):
    centred = b.Sub(x, mean(b, x, axes))
    variance = mean(b, b.Pow(centred, exponent), variance_axes or axes)
    return b.Div(centred, b.Sqrt(b.Add(variance, 1e-3)))


def radicand(b, x):
    return b.Add(1e-3, mean(b, b.Mul(x, x)))


def affine(b, x, shape=(19,)):
    return b.Add(b.Mul(b.normal(*shape), x), b.normal(*shape))


NORMS = {
    "LayerNormalization": [
        layer_norm,
        lambda b, x: layer_norm(b, x, axes=(1, 2), exponent=2),
        lambda b, x: b.Div(
            b.Sub(x, mean(b, x)), b.Sqrt(radicand(b, b.Identity(b.Sub(x, mean(b, x)))))
        ),
    ],
    "LayerNormalization+Mul+Add": [
        lambda b, x: affine(b, layer_norm(b, x)),
        lambda b, x: affine(b, layer_norm(b, x, axes=(-2, -1)), (5, 1)),
    ],
    "RMSNormalization": [
        lambda b, x: b.Div(x, b.Sqrt(radicand(b, x))),
        lambda b, x: b.Mul(b.Reciprocal(b.Sqrt(radicand(b, x))), x),
        lambda b, x: b.Mul(x, b.Pow(radicand(b, x), -0.5)),
    ],
    "RMSNormalization+Mul": [
        lambda b, x: b.Mul(
            b.normal(19), b.Cast(b.Mul(x, b.Div(1.0, b.Sqrt(radicand(b, x)))), to=1)
        ),
    ],
}


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("step, form", [(k, form) for k, forms in NORMS.items() for form in forms])
def test_norms_become_one_step(step, form, opset):
    b = Builder(opset)
    assert b.check(form(b, b.input(X))) == [step]


@pytest.mark.parametrize(
    "form",
    [
        lambda b, x: layer_norm(b, x, exponent=4.0),
        lambda b, x: b.Div(b.input(X), b.Sqrt(radicand(b, x))),
        lambda b, x: b.Div(b.Sqrt(radicand(b, x)), x),
        lambda b, x: b.Div(x, b.Add(b.Sqrt(mean(b, b.Mul(x, x))), 1e-3)),
        lambda b, x: b.Div(x, b.Sqrt(b.Add(b.ReduceSum(b.Mul(x, x), [-1]), 1e-3))),
        lambda b, x: b.Div(x, b.Sqrt(b.Add(mean(b, b.Mul(x, x), (0,), keepdims=0), 1e-3))),
        lambda b, x: b.Div(x, b.Sqrt(b.Add(mean(b, b.Mul(x, x)), np.ones((1,) * 4, "f")))),
        lambda b, x: b.Mul(x, b.Div(2.0, b.Sqrt(radicand(b, x)))),
    ],
)
def test_what_is_nearly_a_norm_is_left_alone(form):
    b = Builder()
    assert not any("Normalization" in step for step in b.check(form(b, b.input(X))))


def test_a_variance_over_other_axes_is_no_layer_norm():
    b = Builder()
    steps = b.check(layer_norm(b, b.input(X), axes=(1,), variance_axes=(2,)))
    assert steps == ["ReduceMean", "Sub", "RMSNormalization"]


@pytest.mark.parametrize(
    "form, steps",
    [
        (lambda b, y: affine(b, y, (5, 1)), ["LayerNormalization", "Mul", "Add"]),
        (lambda b, y: b.Mul(y, b.normal(1, 1, 1, 19)), ["LayerNormalization", "Mul"]),
        (lambda b, y: b.Mul(b.Add(y, 3.0), b.normal(19)), ["LayerNormalization+Add", "Mul"]),
        (lambda b, y: b.Add(b.Mul(y, b.normal(19)), y), ["LayerNormalization", "Mul", "Add"]),
    ],
)
def test_other_arithmetic_is_no_scale_or_bias(form, steps):
    b = Builder()
    assert [step for step in b.check(form(b, layer_norm(b, b.input(X)))) if step != "Copy"] == steps


ROOT = float(np.sqrt(2 / np.pi))


def cubed(b, x, factor=0.044715):
    return b.Mul(ROOT, b.Add(x, b.Mul(b.Pow(x, 3.0), factor)))


def tanh_gelu(b, x, inner):
    return b.Mul(b.Mul(x, 0.5), b.Add(b.Tanh(inner), 1.0))


@pytest.mark.parametrize(
    "form",
    [
        lambda b, x: b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, 2**0.5)), 1.0)), 0.5),
        lambda b, x: b.Mul(x, b.Mul(0.5, b.Add(1.0, b.Erf(b.Mul(x, 0.5**0.5))))),
        lambda b, x: tanh_gelu(b, x, cubed(b, x)),
        lambda b, x: tanh_gelu(b, x, b.Mul(ROOT, b.Add(x, b.Mul(0.044715, b.Mul(x, b.Mul(x, x)))))),
        lambda b, x: tanh_gelu(
            b, x, b.Mul(b.Mul(x, ROOT), b.Add(b.Mul(b.Pow(x, 2.0), 0.044715), 1.0))
        ),
    ],
)
def test_gelu_joins_the_product_before_it(form):
    b = Builder()
    y = form(b, b.Add(b.MatMul(b.input(X), b.normal(19, 33, scale=0.3)), b.normal(33)))
    assert b.check(y) == ["MatMul+Add+Gelu"]


@pytest.mark.parametrize(
    "inner",
    [
        lambda b, x: cubed(b, x, factor=0.05),
        lambda b, x: cubed(b, b.input(X)),
        lambda b, x: b.Add(cubed(b, x), 0.01),
        lambda b, x: b.Add(cubed(b, x), b.Mul(b.Pow(x, 3.0), x)),
    ],
)
def test_what_is_nearly_gelu_is_left_alone(inner):
    b = Builder()
    x = b.input(X)
    assert not any("Gelu" in step for step in b.check(tanh_gelu(b, x, inner(b, x))))


def test_a_product_adds_a_bias_and_a_residual():
    b = Builder()
    x, matrix = b.input((7, 600)), b.input((7, 70))
    weights, bias = b.normal(600, 70), b.normal(70)
    outputs = [
        b.Add(matrix, b.Add(bias, b.MatMul(x, weights))),
        b.Relu(b.Add(b.Gemm(x, weights, bias, alpha=0.5), matrix)),
        b.Add(b.Gemm(x, weights, bias, beta=0.5), matrix),
        b.Add(b.Add(b.MatMul(x, weights), b.normal(7, 1)), matrix),
    ]
    expected = ["MatMul+Add+Add", "Gemm+Add+Relu", "Gemm", "Add", "MatMul+Add", "Add"]
    assert sorted(b.check(*outputs)) == sorted(expected)


def test_products_read_transposed_views_in_place():
    b = Builder()
    left = b.Transpose(b.input((3, 2, 21, 37)), perm=[1, 0, 3, 2])
    right = b.Transpose(b.input((2, 18, 3, 21)), perm=[0, 2, 3, 1])
    assert b.check(b.MatMul(left, right), b.MatMul(left, b.normal(21, 5))) == ["MatMul"] * 2


def test_no_ops_are_skipped_unless_they_change_a_shape():
    b = Builder()
    y = b.Reshape(b.Cast(b.Add(b.Mul(1.0, b.input(X)), 0.0), to=1), list(X))
    assert b.check(b.Neg(y)) == ["Neg"]
    assert b.check(b.Mul(y, np.ones((1,) * 4, "f")), b.Sub(0.0, y)) == ["Mul", "Sub"]


SCORES = (2, 3, 29, 37)
FLAT = [6, 29, 37]


def heads(b, tokens, size=10, order=(0, 2, 1, 3)):
    return b.Transpose(b.input((2, tokens, 3, size)), perm=order)


def attention(b, middle, scaled=lambda b, x: x):
    q, k = scaled(b, heads(b, 29)), scaled(b, heads(b, 37, order=(0, 2, 3, 1)))
    mixed = b.MatMul(middle(b, b.MatMul(q, k)), heads(b, 37, size=17))
    return b.Reshape(b.Transpose(mixed, perm=[0, 2, 1, 3]), [2, 29, -1])


def truths(b, *shape):
    values = b.normal(*shape) > 0
    values[..., 0], values[..., 1] = True, False
    return b.input(values)


def guarded(b, s, replacement=0.0):
    mask = b.normal(29, 37)
    mask[4] = -np.inf
    probabilities = b.Softmax(b.Add(s, mask))
    return b.Where(b.IsNaN(probabilities), replacement, probabilities)


ATTENTIONS = {
    "plain": lambda b, s: b.Softmax(s),
    "bert": lambda b, s: b.Softmax(b.Add(b.Div(s, 3.0), b.input((2, 1, 1, 37))), axis=3),
    "masked_fill": lambda b, s: b.Softmax(b.Where(truths(b, 2, 1, 1, 37), -float("inf"), s)),
    "gpt2": lambda b, s: b.Softmax(
        b.Add(b.input((37,)), b.Where(truths(b, 29, 37), b.Cast(b.Mul(0.3, s), to=1), -3e38))
    ),
    "regrouped": lambda b, s: b.Reshape(
        b.Softmax(b.Add(b.Reshape(b.Add(s, b.input((3, 29, 37))), FLAT), b.input((6, 1, 37)))),
        list(SCORES),
    ),
    "guarded": guarded,
}


@pytest.mark.parametrize("form", ATTENTIONS)
def test_attention_becomes_one_step(form):
    b = Builder()
    assert b.check(attention(b, ATTENTIONS[form], lambda b, x: b.Mul(x, 0.6))) == ["Attention"]


def test_attention_keeps_the_nan_of_a_query_that_sees_nothing():
    b = Builder()
    mask = np.where(np.arange(29)[:, None] == 4, -np.inf, 0).astype("f")
    y = attention(b, lambda b, s: b.Softmax(b.Add(s, mask)))
    assert b.check(y) == ["Attention"]
    assert np.isnan(b.run(y)[0][:, 4]).all()


def test_attention_broadcasts_its_keys_and_values():
    b = Builder()
    scores = b.MatMul(b.input((2, 3, 7, 4)), b.input((2, 1, 4, 9)))
    assert "Attention" in b.check(b.MatMul(b.Softmax(scores), b.input((9, 5))))


@pytest.mark.parametrize(
    "middle",
    [
        lambda b, s: b.Softmax(s, axis=2),
        lambda b, s: b.LogSoftmax(s),
        lambda b, s: b.Softmax(b.Mul(s, b.normal(37))),
        lambda b, s: b.Softmax(b.Div(1e-5, s)),
        lambda b, s: b.Softmax(b.Mul(b.Add(s, b.input((37,))), 0.5)),
        lambda b, s: b.Softmax(b.Where(truths(b, 37), s, b.normal(37))),
        lambda b, s: b.Reshape(b.Softmax(b.Reshape(s, [2, 3, 37, 29])), list(SCORES)),
        lambda b, s: b.Softmax(b.Add(b.Reshape(b.ReduceMax(s, [0]), [3, 29, 37]), b.input(SCORES))),
        lambda b, s: guarded(b, s, replacement=0.5),
    ],
)
def test_what_is_nearly_attention_is_left_alone(middle):
    b = Builder()
    assert "Attention" not in b.check(attention(b, middle))


def test_probabilities_that_are_an_output_are_kept():
    b = Builder()
    probabilities = b.Softmax(b.MatMul(b.input((7, 4)), b.input((4, 9))))
    assert "Softmax" in b.check(probabilities, b.MatMul(probabilities, b.input((9, 5))))


def block(b):
    x = affine(b, layer_norm(b, b.input(X)))
    x = b.Add(b.Add(b.MatMul(b.Cast(b.Mul(x, 1.0), to=1), b.normal(19, 19)), b.normal(19)), x)
    return b.MatMul(b.Softmax(b.Mul(b.MatMul(x, b.Transpose(x, perm=[0, 2, 1])), 0.01)), x)


@pytest.mark.parametrize(
    "name",
    ["recognize_norms", "fuse_norm_parameters", "remove_no_ops", "fuse_bias", "fuse_attention"],
)
def test_each_pass_can_be_disabled(name):
    b = Builder()
    model = b.model(block(b))
    usual, without = tenon.Session(model), tenon.Session(model, disabled_passes=[name])
    assert len(usual.profile(b.feeds)) == 3 < len(without.profile(b.feeds))
    assert_close(without.run(b.feeds), list(usual.run(b.feeds).values()))


def test_such_a_block_still_has_its_gradient():
    b = Builder()
    y = block(b)
    graph, seed = tenon.Graph.load(b.model(y)), b.normal(*X)
    gradients = []
    for fuse in (True, False):
        scheduler = tenon.Scheduler(graph, training=True, fuse=fuse, losses=[y], variables=["x0"])
        scheduler.forward(b.feeds)
        gradients.append(scheduler.backward({y: seed}))
    assert_close(gradients[0], list(gradients[1].values()))
