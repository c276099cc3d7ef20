"""The table of small graphs whose gradients are checked, with at least one for each operator."""

import numpy as np


class Real(tuple):
    """The shape of a float input whose gradient is checked."""

    def transform(self, values):
        return values


class Positive(Real):
    def transform(self, values):
        return np.abs(values) + 0.5


class Small(Real):
    """For powers and products, whose differences would otherwise be lost in rounding."""

    def transform(self, values):
        return values / 4


class Fed:
    """An input with no gradient that is known only when the graph runs."""

    def __init__(self, values, dtype=np.int64):
        self.values = np.array(values, dtype)


class Case:
    """One node. A tuple is a `Real`, a case stands for its output, and the rest are constants."""

    def __init__(self, op_type, *inputs, outputs=1, used=None, **attributes):
        self.op_type, self.outputs, self.attributes = op_type, outputs, attributes
        self.inputs = [Real(given) if type(given) is tuple else given for given in inputs]
        self.used = range(outputs) if used is None else used


def f32(value):
    return np.array(value, np.float32)


IMAGE = (2, 3, 2, 5)
# One object is one input, however often a case uses it.
X = Real(IMAGE)

PLAIN_FUNCTIONS = [
    *["Abs", "Ceil", "Elu", "Erf", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity"],
    *["LeakyRelu", "Mish", "Neg", "Relu", "Sigmoid", "Softplus", "Swish", "Tanh", "Dropout"],
]
ERF_TERM = Case("Add", Case("Erf", Case("Div", X, f32(np.sqrt(2)))), f32(1))
ACTIVATIONS = [
    *[Case(name, shape) for name in PLAIN_FUNCTIONS for shape in [IMAGE, (2, 0)]],
    *[Case(name, Positive(IMAGE)) for name in ["Log", "Reciprocal", "Sqrt"]],
    Case("Relu", ()),
    Case("Relu", (2, 37)),
    Case("Exp", Small(IMAGE)),
    Case("Elu", IMAGE, alpha=-0.7),
    Case("LeakyRelu", IMAGE, alpha=-0.7),
    Case("LeakyRelu", IMAGE, alpha=0.0),
    Case("Gelu", IMAGE, approximate="tanh"),
    Case("Clip", IMAGE, f32(-1), f32(2)),
    Case("Clip", IMAGE, None, f32(2)),
    Case("Clip", IMAGE, ()),
    Case("Clip", IMAGE, Small((1,)), Positive(())),
    Case("Clip", IMAGE, Positive(()), f32(-1)),
    Case("Cast", IMAGE, to=1),
    Case("CastLike", IMAGE, (2,)),
    Case("Mul", X, Case("Sigmoid", X)),
    Case("Mul", X, Case("HardSigmoid", X, alpha=0.25)),
    Case("Mul", Case("Mul", X, ERF_TERM), f32(0.5)),
]

PAIRS = [(IMAGE, IMAGE), (IMAGE, (3, 1, 1)), (IMAGE, ()), ((3, 1, 2), (4, 1)), ((5,), (2, 3, 5))]
PAIRS += [((2, 0, 3), (3,)), ((1, 3), (1, 1, 3))]
ARITHMETIC = [
    *[Case(name, *pair) for name in ["Add", "Sub", "Mul", "Max", "Min"] for pair in PAIRS],
    *[Case("Div", x, Positive(y)) for x, y in PAIRS],
    *[Case("Pow", Positive(x), Small(y)) for x, y in PAIRS],
    *[Case("PRelu", IMAGE, slope) for slope in [(3, 1, 1), (), IMAGE]],
    *[Case("Pow", Small(IMAGE), exponent) for exponent in [f32(2), f32(3), f32(0), np.array(3)]],
    *[Case("Mod", (3, 5), f32(1.5), fmod=1), Case("Mod", f32(-4.1), Positive(()), fmod=1)],
    *[Case(name, X, X) for name in ["Add", "Mul", "Max"]],
    Case("Where", Fed([True, False, False, True, True], bool), IMAGE, (3, 1, 1)),
    Case("Where", Case("Greater", X, f32(0)), X, ()),
    Case("Relu", Case("Add", X, Case("Neg", IMAGE))),
]

PRODUCTS = [
    *[
        Case("MatMul", Small(left), Small(right))
        for left, right in [
            *[((3, 5), (5, 7)), ((2, 3, 5), (5, 4)), ((3, 5), (2, 5, 4)), ((5,), (5,))],
            *[((2, 1, 3, 4), (3, 4, 2)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((5,), (5, 2))],
            *[((0, 3), (3, 2)), ((2, 0), (0, 3)), ((2, 3), (3, 0)), ((0, 2, 3), (1, 3, 2))],
        ]
    ],
    Case("MatMul", Small((9, 11)), Small((11, 2))),
    Case("Gemm", Small((9, 2)), Small((11, 2)), transB=1, alpha=0.5),
    Case("Gemm", Small((3, 5)), Small((5, 4))),
    Case("Gemm", Small((5, 3)), Small((5, 4)), (3, 1), transA=1, alpha=0.5),
    Case("Gemm", Small((3, 5)), Small((4, 5)), (4,), transB=1, beta=-2.0),
    Case("Gemm", Small((5, 3)), Small((4, 5)), (), transA=1, transB=1, beta=0.0),
    Case("Relu", Case("Add", Case("MatMul", Small((3, 5)), f32(np.eye(5) * 4)), f32(1))),
]

REDUCTIONS = [
    *[Case(name, IMAGE) for name in ["GlobalAveragePool", "GlobalMaxPool"]],
    *[
        case
        for name in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"]
        for case in [
            Case(name, Small((3, 4))),
            Case(name, IMAGE, [1]),
            Case(name, IMAGE, [-1, 0], keepdims=0),
            Case(name, (2, 3), noop_with_empty_axes=1),
            Case(name, (0, 3), [1]),
        ]
    ],
    *[
        Case(name, shape, axis=axis)
        for name in ["Softmax", "LogSoftmax"]
        for shape, axis in [(IMAGE, 1), (IMAGE, -1), ((2, 37), 1), ((0, 3), 1), ((3, 1), 1)]
    ],
    Case("LayerNormalization", (3, 19), (19,), (19,)),
    Case("LayerNormalization", IMAGE, (2, 1), axis=2, epsilon=0.5),
    Case("LayerNormalization", (0, 3), (3,), ()),
    Case("LayerNormalization", IMAGE, (3, 1, 5), (2, 1, 1, 1)),
    Case("RMSNormalization", (3, 19), (19,)),
    Case("LpNormalization", IMAGE, axis=1),
    Case("LpNormalization", IMAGE, p=1),
    Case("MeanVarianceNormalization", IMAGE),
    Case("InstanceNormalization", IMAGE, (3,), (3,)),
    Case("GroupNormalization", (2, 4, 5), (4,), (4,), num_groups=2),
]

SHAPES = [
    Case("Flatten", IMAGE),
    Case("Reshape", IMAGE, [5, 0, -1]),
    Case("Reshape", (2, 0), [0, 3], allowzero=1),
    Case("Squeeze", (3, 1, 2)),
    Case("Unsqueeze", (3, 2), [0, -1]),
    Case("Transpose", IMAGE),
    Case("Transpose", IMAGE, perm=[1, 3, 0, 2]),
    Case("Expand", (3, 1, 2), [2, 1, 4, 1]),
    Case("Expand", (3, 1), [3, 0]),
    Case("Slice", IMAGE, [1, 0], [3, 5], [1, -1], [1, 2]),
    Case("Slice", IMAGE, [-1, 3], [-9, 0], [1, 3], [-2, -1]),
    Case("Slice", IMAGE, [2], [1], [1]),
    Case("Split", IMAGE, [1, 0, 4], axis=-1, outputs=3),
    Case("Split", IMAGE, axis=1, outputs=3, used=[1]),
    Case("Concat", IMAGE, (2, 0, 2, 5), (2, 1, 2, 5), axis=1),
    Case("Concat", X, X, axis=-1),
    Case("Pad", IMAGE, [0, 1, 2, -1, 0, -2, 1, 3]),
    Case("Pad", (2, 3), [2, 1], (), [1]),
    Case("Pad", (2, 3), [0, -5, 0, 4]),
    Case("Pad", (0, 3), [1, 0, 1, 0], (1,)),
    *[
        Case("Pad", (2, 3, 4), pads, mode=mode)
        for mode in ["edge", "reflect", "wrap"]
        for pads in [[0, 2, 1, 0, 5, 2], [1, -1, 2, 0, 1, -1]]
    ],
]

IDS = [3, 0, 3, 1, 3]
INDEXING = [
    Case("Gather", (4, 19), Fed(IDS)),
    Case("Gather", IMAGE, Fed([[-1, 2], [0, 0]], np.int32), axis=1),
    Case("Gather", IMAGE, [4, 4, -2], axis=-1),
    Case("Gather", IMAGE, np.array(-2), axis=1),
    Case("Gather", (4, 3), Fed([])),
    Case("ScatterND", IMAGE, Fed([[1, -1], [0, 1]]), (2, 2, 5)),
    Case("ScatterND", (4, 3), Fed([[1], [1], [3]]), (3, 3), reduction="add"),
    Case("ScatterND", (4, 3), Fed(np.zeros((0, 2))), (0,)),
    Case("ScatterElements", (3, 5), Fed([[4, -4], [0, 2]], np.int32), (2, 2), axis=1),
    Case("ScatterElements", (3, 3), Fed([[2, 0], [2, 1], [2, 0], [0, 0]]), (4, 2), reduction="add"),
    *[
        case
        for name in ["tenon.SegmentSum", "tenon.SegmentMean"]
        for case in [
            Case(name, (5, 19), Fed(IDS), [5]),
            Case(name, (5,), Fed(IDS, np.int32), np.array(4)),
            Case(name, (3, 2, 4), Fed(IDS), [4], Fed([2, 2, 0, 2, 2])),
            Case(name, X, Fed([1, 1, 0]), Case("Shape", X, end=1), Fed([0, 1, 1], np.int32)),
            Case(name, (0, 3), Fed([]), [2]),
            Case(name, (2, 3), Fed([]), [0], Fed([])),
            Case(name, (5, 0), Fed(IDS), [4]),
        ]
    ],
]

PIXEL_LABELS = Fed(np.arange(20).reshape(2, 2, 5) % 3)
LOSSES = [
    *[
        case
        for name in ["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"]
        for how in ["none", "sum", "mean"]
        for case in [
            Case(name, Small((5, 19)), Fed(IDS, np.int32), reduction=how),
            Case(name, (3, 4), Fed([2, -100, 0]), ignore_index=-100, reduction=how),
            Case(name, Small(IMAGE), PIXEL_LABELS, f32([1, 0.5, 2]), ignore_index=1, reduction=how),
        ]
    ],
    Case("SoftmaxCrossEntropyLoss", IMAGE, PIXEL_LABELS, outputs=2),
    Case("SoftmaxCrossEntropyLoss", IMAGE, PIXEL_LABELS, outputs=2, used=[1]),
    Case("SoftmaxCrossEntropyLoss", (0, 3), Fed([]), reduction="sum"),
    *[
        Case("tenon.MeanSquaredError", Small(shape), Small(shape), reduction=how)
        for how, shape in [("none", IMAGE), ("mean", IMAGE), ("sum", (3, 2)), ("sum", (0, 2))]
    ],
]

BOUNDED = Case("Mul", Small((3, 5)), f32(0.5))
GENERAL = [
    *[Case(name, BOUNDED) for name in ["Acos", "Asin", "Atanh", "Tan", "Log1p", "Expm1"]],
    *[Case(name, BOUNDED) for name in ["Asinh", "Atan", "Cos", "Cosh", "Sin", "Sinh"]],
    *[Case(name, (3, 5)) for name in ["Selu", "Shrink", "Softsign", "ThresholdedRelu"]],
    *[Case(name, (3, 5)) for name in ["Round", "Sign"]],
    *[Case(name, (3, 5), alpha=1.7) for name in ["Celu", "Swish"]],
    *[Case(name, Small((3, 5)), (3, 5)) for name in ["GeGLU", "SwiGLU"]],
    *[Case(name, (3, 5), (5,), (3, 1)) for name in ["Sum", "Mean", "Max", "Min"]],
    *[Case(f"Reduce{name}", IMAGE, [1, 3]) for name in ["L1", "Min", "LogSumExp"]],
    Case("ReduceSumSquare", Small(IMAGE), [1], keepdims=0),
    Case("ReduceLogSum", Positive(IMAGE), [2]),
    Case("Acosh", Case("Add", Positive((3, 5)), f32(1))),
    Case("Tile", (2, 3), [2, 2]),
    Case("DepthToSpace", (1, 8, 1, 2), blocksize=2),
    Case("SpaceToDepth", (1, 2, 2, 4), blocksize=2),
    Case("CenterCropPad", (5, 2), [2, 5]),
    Case("GatherElements", (2, 3), Fed([[0, 0, 2, 1]]), axis=1),
    Case("GatherND", (2, 3, 2), Fed([[[1], [1]], [[0], [2]]]), batch_dims=1),
    Case("Scatter", (2, 3), Fed([[1, 0, 1]]), (1, 3)),
    Case("Einsum", Small((2, 3, 3)), Small((4, 3)), equation="bii,ki->kb"),
]

CASES = ACTIVATIONS + ARITHMETIC + PRODUCTS + REDUCTIONS + SHAPES + INDEXING + LOSSES + GENERAL
