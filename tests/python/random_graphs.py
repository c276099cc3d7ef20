"""Seeded random networks, which mix layouts, views, fusion and shared values as no model does."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class RandomGraph:
    """Grows a graph of four-axis values, each step reading recent ones."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.shapes = [], [], {}
        shape = (self.pick(1, 1, 2), self.pick(1, 3, 8, 12, 20), *self.random.integers(1, 15, 2))
        self.feeds = {"x": self.random.standard_normal(shape, dtype=np.float32)}
        self.shapes["x"] = shape
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.random.integers(1, 16)):
            x = self.pick(*list(self.shapes)[-3:])
            self.pick(*steps, self.step_conv, self.step_conv)(x, self.shapes[x])

    def model(self):
        read = {name for node in self.nodes for name in node.input}
        names = [name for name in self.shapes if name not in read or self.random.random() < 0.1]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", "c", "h", "w"])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def floats(self, *shape, scale=1.0, mean=0.0):
        return self.constant(self.random.normal(mean, scale, shape).astype(np.float32))

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def node(self, op_type, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def offer(self, value, shape):
        """Lets later steps read a value."""
        self.shapes[value] = tuple(int(size) for size in shape)

    def partner(self, shape):
        """Another value that broadcasts to the shape."""
        if self.random.random() < 0.4:
            sizes = [self.pick(size, size, 1) for size in shape]
            return self.floats(*sizes[self.pick(0, 0, 1, 3, 4) :])
        fits = [v for v, s in self.shapes.items() if all(a in (1, b) for a, b in zip(s, shape))]
        return self.pick(*fits) if fits else self.floats(*shape)

    def activation(self, x):
        kind = self.pick(
            "Relu", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "clip", "gate", "gelu"
        )
        if kind == "clip":
            return self.node("Clip", x, self.floats(mean=-1, scale=0.1), self.floats(mean=2))
        if kind == "gate":
            return self.node("Mul", x, self.node(self.pick("Sigmoid", "HardSigmoid"), x))
        if kind == "gelu":
            root, one, half = (self.constant(np.array(v, np.float32)) for v in (2**0.5, 1, 0.5))
            term = self.node("Add", self.node("Erf", self.node("Div", x, root)), one)
            return self.node("Mul", self.node("Mul", x, term), half)
        return self.node(kind, x)

    def batch_norm(self, x, channels):
        statistics = [self.floats(channels, scale=0.1, mean=mean) for mean in (1, 0, 0, 1)]
        return self.node("BatchNormalization", x, *statistics)

    def with_epilogue(self, value, shape):
        if self.random.random() < 0.5:
            value = self.node("Add", *self.random.permutation([value, self.partner(shape)]))
        self.offer(self.activation(value) if self.random.random() < 0.6 else value, shape)

    def convolve(self, x, shape, filters, groups=1, stride=1):
        size, dilation = self.pick(1, 1, 3, 5), self.pick(1, 1, 1, 2)
        depth = shape[1] // groups
        weights = self.floats(filters, depth, size, size, scale=(depth * size * size) ** -0.5)
        pads = [size // 2 * dilation] * 4
        if self.random.random() < 0.2:
            x, pads = self.node("Pad", x, self.ints(0, 0, *pads[:2], 0, 0, *pads[2:])), [0] * 4
        inputs = [x, weights, self.floats(filters)][: self.pick(2, 3)]
        window = {"pads": pads, "strides": [stride] * 2, "dilations": [dilation] * 2}
        y = self.node("Conv", *inputs, group=groups, **window)
        return self.batch_norm(y, filters) if self.random.random() < 0.3 else y

    def step_conv(self, x, shape):
        n, channels, *sides = shape
        groups = self.pick(1, 1, channels, 2 - channels % 2)
        filters = self.pick(channels, channels, groups * self.pick(1, 2, 5))
        stride = self.pick(1, 1, 1, 2)
        y = self.convolve(x, shape, filters, groups, stride)
        self.with_epilogue(y, (n, filters, *(-(-side // stride) for side in sides)))

    def step_branches(self, x, shape):
        sizes = [self.pick(1, 8, 11) for _ in range(self.pick(1, 2, 3))]
        parts = [self.node("Relu", self.convolve(x, shape, size)) for size in sizes]
        extra = self.pick([], [x])
        channels = sum(sizes) + shape[1] * len(extra)
        self.offer(self.node("Concat", *parts, *extra, axis=1), (shape[0], channels, *shape[2:]))

    def step_concat(self, x, shape):
        other, axis = (
            self.pick(*(v for v, s in self.shapes.items() if s == shape)),
            self.pick(*range(4)),
        )
        doubled = [size * (1 + (i == axis)) for i, size in enumerate(shape)]
        self.offer(self.node("Concat", x, other, axis=axis), doubled)

    def step_arithmetic(self, x, shape):
        kind = self.pick("Add", "Sub", "Mul", "Max", "Min")
        self.with_epilogue(
            self.node(kind, *self.random.permutation([x, self.partner(shape)])), shape
        )

    def step_activation(self, x, shape):
        self.offer(self.activation(x), shape)

    def step_batch_norm(self, x, shape):
        self.with_epilogue(self.batch_norm(x, shape[1]), shape)

    def step_pool(self, x, shape):
        stride, window = self.pick(1, 2), {"kernel_shape": [3, 3], "pads": [1] * 4}
        kind = self.pick("MaxPool", "AveragePool")
        if kind == "AveragePool":
            window["count_include_pad"] = self.pick(0, 1)
        y = self.node(kind, x, strides=[stride] * 2, **window)
        self.offer(y, (*shape[:2], *(-(-side // stride) for side in shape[2:])))

    def step_reduce(self, x, shape):
        axes = self.random.permutation(4)[: self.pick(1, 2, 3)]
        kind, keep = self.pick("ReduceMean", "ReduceMax", "ReduceL2"), self.pick(0, 1)
        y = self.node(kind, x, self.ints(*axes), keepdims=keep)
        y = y if keep else self.node("Unsqueeze", y, self.ints(*axes))
        self.offer(self.node("Sub", x, y), shape)

    def step_transpose(self, x, shape):
        order = self.random.permutation(4).tolist()
        self.offer(self.node("Transpose", x, perm=order), [shape[axis] for axis in order])

    def step_slice(self, x, shape):
        axis, step = self.pick(*range(4)), self.pick(1, 1, 2, -1, -2)
        start, end = self.random.integers(shape[axis]), 1000 * step
        y = self.node("Slice", x, *map(self.ints, (start, end, axis, step)))
        length = len(range(shape[axis])[start::step])
        self.offer(y, [length if i == axis else size for i, size in enumerate(shape)])

    def step_shuffle(self, x, shape):
        groups = 2 - shape[1] % 2
        split = self.node("Reshape", x, self.ints(0, groups, -1, *shape[2:]))
        swapped = self.node("Transpose", split, perm=[0, 2, 1, 3, 4])
        self.offer(self.node("Reshape", swapped, self.node("Shape", x)), shape)

    def step_reshape(self, x, shape):
        new = self.random.permutation(shape)
        self.offer(self.node("Reshape", x, self.ints(*new)), new)

    def step_pad(self, x, shape):
        pads = self.random.integers(0, 3, 8) * ([0, 0, 1, 1] * 2)
        y = self.node("Pad", x, self.ints(*pads), mode=self.pick("constant", "edge"))
        self.offer(y, np.add(shape, pads[:4] + pads[4:]))

    def step_linear(self, x, shape):
        columns = self.pick(1, 7, 24, shape[3])
        stack = self.pick((), (), (shape[1],), (shape[0], 1))
        y = self.node("MatMul", x, self.floats(*stack, shape[3], columns, scale=shape[3] ** -0.5))
        self.with_epilogue(y, (*shape[:3], columns))

    def step_attention(self, x, shape):
        x = self.node("Tanh", x)
        scores = self.node("MatMul", x, self.node("Transpose", x, perm=[0, 1, 3, 2]))
        self.with_epilogue(self.node("MatMul", self.node("Softmax", scores), x), shape)

    def step_softmax(self, x, shape):
        kind = self.pick("Softmax", "LogSoftmax")
        self.offer(self.node(kind, x, axis=self.pick(*range(4))), shape)

    def step_layer_norm(self, x, shape):
        axis = self.pick(1, 2, 3)
        scale, bias = self.floats(*shape[axis:]), self.floats(*shape[axis:])
        self.offer(self.node("LayerNormalization", x, scale, bias, axis=axis, epsilon=0.1), shape)
