"""Small ONNX models that between them have every operator of the Aidge backend."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SHAPE = (2, 6, 9, 11)
_random = np.random.default_rng(0)


def normal(*shape):
    return _random.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(values):
    return np.array(values, np.float32)


def model(steps, shape=SHAPE):
    """Each step is (type, further inputs, attributes), and reads the step before it first.

    A further input is an array, None, "x" for the model's input, or "yN" for step N's output.
    """
    nodes, weights, last = [], [], "x"
    for number, (op_type, others, attributes) in enumerate(steps):
        inputs = [last]
        for other in others:
            if isinstance(other, np.ndarray):
                weights.append(numpy_helper.from_array(other, f"w{len(weights)}"))
                other = weights[-1].name
            inputs.append(other or "")
        last = f"y{number}"
        nodes.append(helper.make_node(op_type, inputs, [last], f"node{number}", **attributes))
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "case", [given], [helper.make_empty_tensor_value_info(last)])
    graph.initializer.extend(weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def step(op_type, *others, **attributes):
    return op_type, others, attributes


def resize(scales=None, sizes=None, **attributes):
    return step("Resize", None, *([scales] if sizes is None else [None, sizes]), **attributes)


# It changes nothing but the layout: the next operator gets its channels last.
TO_CHANNELS_LAST = step("Conv", np.eye(6, dtype=np.float32)[..., None, None], kernel_shape=[1, 1])
POSITIVE = step("Exp")
IS_ABOVE = step("Greater", normal(6, 1, 1))
AS_FLOATS = step("Cast", to=TensorProto.FLOAT)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 2]}
UNEVEN = [1, 0, 2, 1]
DOUBLED = floats([1, 1, 2, 2])
UNARY = "Abs Atan Ceil Cos Cosh Erf Exp Floor HardSwish Neg Relu Sigmoid Sin Sinh Softplus Tanh"
COMPARISONS = "Greater GreaterOrEqual Less LessOrEqual"

# Each takes an input of SHAPE.
IMAGES = {
    **{name: [step(name)] for name in [*UNARY.split(), "Identity", "GlobalAveragePool"]},
    **{name: [POSITIVE, step(name)] for name in ("Log", "Reciprocal", "Sqrt")},
    **{name: [step("Tanh"), step(name)] for name in ("Asin", "Tan")},
    **{name: [step(name, normal(6, 1, 11))] for name in ("Add", "Sub", "Mul", "Div")},
    **{name: [step(name, normal(*SHAPE), "x")] for name in ("Max", "Min", "Sum")},
    **{name: [step(name, normal(6, 1, 1)), AS_FLOATS] for name in COMPARISONS.split()},
    **{name: [step(name, axis=1)] for name in ("Softmax", "LogSoftmax")},
    **{
        f"Reduce{name}": [step(f"Reduce{name}", ints(1, -1), keepdims=0)]
        for name in ("Max", "Mean", "Min", "Sum")
    },
    **{f"Pad {mode}": [step("Pad", ints(0, 0, 1, 2, 0, 0, 3, 1), mode=mode)]
       for mode in ("constant", "edge", "reflect", "wrap")},
    "Pad with a value": [step("Pad", ints(1, 2), floats(2.5), ints(1))],
    "Conv": [step("Conv", normal(5, 6, 3, 2), normal(5), **WINDOW)],
    "Conv padded": [step("Conv", normal(5, 6, 3, 3), normal(5), pads=[1, 1, 1, 1])],
    "Conv uneven": [step("Conv", normal(5, 6, 3, 2), pads=UNEVEN, dilations=[2, 3], **WINDOW)],
    "Conv depthwise": [step("Conv", normal(6, 1, 3, 2), normal(6), group=6, **WINDOW)],
    "Conv depthwise padded": [step("Conv", normal(6, 1, 3, 2), group=6, pads=UNEVEN, **WINDOW)],
    "ConvTranspose": [step("ConvTranspose", normal(6, 4, 3, 2), normal(4), **WINDOW)],
    "ConvTranspose padded": [
        step("ConvTranspose", normal(6, 4, 3, 2), normal(4), pads=UNEVEN, **WINDOW)
    ],
    "MaxPool": [step("MaxPool", **WINDOW)],
    "MaxPool ceiling": [step("MaxPool", ceil_mode=1, **WINDOW)],
    "MaxPool padded": [POSITIVE, step("Neg"), step("MaxPool", pads=UNEVEN, **WINDOW)],
    "AveragePool": [step("AveragePool", **WINDOW)],
    "AveragePool ceiling": [step("AveragePool", ceil_mode=1, **WINDOW)],
    "AveragePool padded": [step("AveragePool", pads=UNEVEN, **WINDOW)],
    "AveragePool of pads": [step("AveragePool", pads=UNEVEN, count_include_pad=1, **WINDOW)],
    "BatchNormalization": [
        step("BatchNormalization", *normal(3, 6), np.exp(normal(6)), epsilon=0.1)
    ],
    "InstanceNormalization": [step("InstanceNormalization", *normal(2, 6), epsilon=0.1)],
    "LayerNormalization": [step("LayerNormalization", *normal(2, 11), epsilon=0.1)],
    "LRN": [step("LRN", size=3, alpha=0.3, beta=0.6, bias=1.5)],
    "Clip": [step("Clip", floats(-0.5), floats(0.25))],
    "Clip below": [step("Clip", floats(-0.5))],
    "HardSigmoid": [step("HardSigmoid", alpha=0.4, beta=0.3)],
    "LeakyRelu": [step("LeakyRelu", alpha=0.3)],
    "Pow": [POSITIVE, step("Pow", floats([1.5]))],
    "Dropout": [step("Dropout", floats(0.5), np.array(False))],
    "Equal": [step("Relu"), step("Equal", "x"), AS_FLOATS],
    "And": [IS_ABOVE, step("Not"), step("And", normal(11) > 0), AS_FLOATS],
    "Where": [IS_ABOVE, step("Where", "x", normal(11))],
    "ArgMax": [step("ArgMax", axis=1), AS_FLOATS],
    "Concat": [step("Tanh"), step("Relu"), step("Concat", "y0", "y1", axis=1)],
    "Expand": [step("GlobalAveragePool"), step("Expand", ints(2, 6, 3, 4))],
    "Transpose": [step("Transpose", perm=[0, 2, 3, 1]), step("Relu")],
    "Resize nearest": [
        resize(DOUBLED, mode="nearest", nearest_mode="floor",
               coordinate_transformation_mode="asymmetric")
    ],
    "Resize linear": [resize(DOUBLED, mode="linear")],
    "Resize to sizes": [
        resize(sizes=ints(2, 6, 13, 7), mode="linear",
               coordinate_transformation_mode="align_corners")
    ],
    "Resize cubic": [resize(DOUBLED, mode="cubic", cubic_coeff_a=-0.5)],
    "FC": [step("Flatten"), step("Gemm", normal(7, 594), normal(7), transB=1)],
    "Gemm": [step("Flatten"), step("Gemm", normal(594, 7), normal(7), alpha=0.5, beta=2.0)],
    "MatMul": [step("MatMul", normal(11, 5))],
    "MatMul of stacks": [step("MatMul", normal(2, 6, 11, 5))],
    "Slice": [step("Slice", ints(1, 2), ints(4, 9), ints(1, 3), ints(1, 2)), step("Relu")],
    "channel shuffle": [
        step("Reshape", ints(2, 2, 3, 9, 11)),
        step("Transpose", perm=[0, 2, 1, 3, 4]),
        step("Reshape", ints(*SHAPE)),
        TO_CHANNELS_LAST,
    ],
}  # fmt: skip

LINE, VOLUME = (2, 6, 12), (2, 6, 5, 6, 7)
OTHER_RANKS = {
    "Conv 1-D": (LINE, [step("Conv", normal(5, 6, 3), normal(5), pads=[2, 1], strides=[2])]),
    "Conv 1-D depthwise": (LINE, [step("Conv", normal(6, 1, 3), group=6, pads=[1, 1])]),
    "Conv 3-D": (VOLUME, [step("Conv", normal(5, 6, 3, 2, 3), normal(5), pads=[1] * 6)]),
    "ConvTranspose 1-D": (LINE, [step("ConvTranspose", normal(6, 4, 3), normal(4), strides=[2])]),
    "ConvTranspose 3-D": (VOLUME, [step("ConvTranspose", normal(6, 4, 2, 2, 2), normal(4))]),
    "MaxPool 1-D": (LINE, [step("MaxPool", kernel_shape=[3], strides=[2])]),
    "MaxPool 3-D": (VOLUME, [step("MaxPool", kernel_shape=[2, 2, 3], strides=[1, 2, 2])]),
    "AveragePool 1-D": (LINE, [step("AveragePool", kernel_shape=[3], strides=[2])]),
    "AveragePool 3-D": (VOLUME, [step("AveragePool", kernel_shape=[2, 2, 3])]),
}
