"""Convolutions in numpy's float64, and seeded problems to try."""

import itertools
import math

import numpy as np

from tenon import conv

OPERATORS = ["fprop", "dgrad", "wgrad"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    ("clamp", -1, 6): lambda x: np.clip(x, -1, 6),
    ("clamp", None, 2): lambda x: np.minimum(x, 2),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    ("leaky_relu", 0.3): lambda x: np.where(x < 0, 0.3 * x, x),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    ("elu", 2): lambda x: np.where(x < 0, 2 * np.expm1(x), x),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    ("hard_sigmoid", 0.2, 0.4): lambda x: np.clip(0.2 * x + 0.4, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "tanh": np.tanh,
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}


def expected(problem, operator, a, b):
    """The sums of a channels-last problem, one filter tap at a time."""
    shape = {"fprop": problem.y_shape, "dgrad": problem.x_shape, "wgrad": problem.w_shape}[operator]
    a, b, result = a.astype(np.float64), b.astype(np.float64), np.zeros(shape)
    x, w, y = {"fprop": (a, b, result), "dgrad": (result, b, a), "wgrad": (b, result, a)}[operator]
    if problem.mode == "convolution":
        w = w[:, ::-1, ::-1]
    x, y = (t.reshape(*t.shape[:3], problem.groups, -1) for t in (x, y))
    for r, s in itertools.product(*map(range, w.shape[1:3])):
        (p, h), (q, v) = _reached(problem, 0, r), _reached(problem, 1, s)
        at_x, at_y = (slice(None), *np.ix_(h, v)), (slice(None), *np.ix_(p, q))
        tap = w[:, r, s].reshape(problem.groups, -1, w.shape[3])
        if operator == "fprop":
            y[at_y] += np.einsum("npqgc,gkc->npqgk", x[at_x], tap)
        elif operator == "dgrad":
            x[at_x] += np.einsum("npqgk,gkc->npqgc", y[at_y], tap)
        else:
            w[:, r, s] = np.einsum("npqgk,npqgc->gkc", y[at_y], x[at_x]).reshape(len(w), -1)
    return result


def _reached(problem, axis, tap):
    """The outputs whose tap lies inside the image, and where."""
    outputs = np.arange(problem.y_shape[1 + axis])
    at = outputs * problem.stride[axis] + tap * problem.dilation[axis] - problem.padding[axis][0]
    inside = (at >= 0) & (at < problem.x_shape[1 + axis])
    return outputs[inside], at[inside]


def random_problem(rng, family="any"):
    """`family` is "any", "depthwise", "few" for few channels, or "winograd"."""
    groups = rng.choice([1, 1, 2, 3])
    c, k = rng.integers(1, 40, 2) if groups == 1 else rng.integers(1, 20, 2)
    size, stride, dilation = rng.integers(1, 5, 2), rng.integers(1, 4, 2), rng.integers(1, 3, 2)
    if family == "depthwise":
        groups, c, k = rng.integers(2, 40), 1, 1
    elif family == "few":
        groups, c = 1, rng.integers(1, 5)
    elif family == "winograd":
        groups, size, stride, dilation = 1, np.array([3, 3]), 1, 1
    padding = rng.integers(0, 4, (2, 2))
    image = np.maximum(rng.integers(1, 13, 2), (size - 1) * dilation + 1 - padding.sum(axis=1))
    return conv.Problem(
        (rng.integers(1, 4), *image, c * groups),
        (k * groups, *size, c),
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        mode=str(rng.choice(["cross_correlation", "convolution"])),
        output_size=rng.integers(1, 9, 2) if rng.random() < 0.2 else None,
    )


def integers(rng, shape, dtype=np.float32, most=3):
    """Small enough that their sums are exact."""
    return rng.integers(-most, most + 1, shape).astype(dtype)


def operands(rng, problem, operator, dtype=np.float32):
    return [integers(rng, problem.extent(operator, operand), dtype) for operand in "ab"]


def keywords(problem):
    names = ["stride", "padding", "dilation", "groups", "mode", "output_size"]
    return {name: getattr(problem, name) for name in names}


def one_shot(problem, operator, a, b, layout="nhwc", **options):
    """Calls fprop, dgrad or wgrad for a channels-last problem, on operands in `layout`."""
    n, h, w, c = problem.extent(operator, "c")
    shape = [] if operator == "fprop" else [(n, h, w, c) if layout == "nhwc" else (n, c, h, w)]
    return getattr(conv, operator)(a, b, *shape, **keywords(problem), layout=layout, **options)
