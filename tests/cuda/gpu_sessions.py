"""Compares sessions on a GPU with the CPU's. The emulator gets fewer cases than hardware does."""

from collections import Counter

import numpy as np
from gpu import GPU, on_host
from model_builder import Builder

import tenon

COPIES = ("Upload", "Download", "DeviceCopy")


def on_gpu(feeds):
    return {name: tenon.Tensor(np.asarray(value)).to(GPU) for name, value in feeds.items()}


def assert_close(found, expected, label="", tolerance=1e-4):
    assert list(found) == list(expected), label
    for name, wanted in expected.items():
        value, wanted, where = on_host(found[name]), on_host(wanted), f"{label} {name}"
        assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape), where
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(value, wanted, where)
            continue
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1))
        bound = largest * max(tolerance, float(np.finfo(wanted.dtype).eps))
        np.testing.assert_allclose(value, wanted, rtol=0, atol=bound, err_msg=where)


def agree(model, feeds, label="", tolerance=1e-4, **options):
    """Gives the session on the GPU."""
    session = tenon.Session(model, device=GPU, **options)
    assert_close(session.run(feeds), tenon.Session(model).run(feeds), label, tolerance)
    return session


def copies(steps):
    return Counter(step.op_type for step in steps if step.op_type in COPIES)


def on_cpu(steps):
    """The types of the steps that the CPU computed."""
    return [s.op_type for s in steps if not s.kernel.startswith(("cuda", "transfer"))]


class Layers(Builder):
    """Knows the channels of each value that it makes."""

    def __init__(self, shape=(1, 3, 12, 12), trains=False):
        super().__init__()
        self.x, self.trains = self.input(shape), trains
        self.channels = {self.x: shape[1]}

    def conv(self, x, filters, size=1, stride=1, groups=1):
        depth = self.channels[x] // groups
        weights = self.normal(filters, depth, size, size, scale=(depth * size * size) ** -0.5)
        window = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self.having(filters, self.Conv(x, weights, self.normal(filters), **window))

    def norm(self, x):
        count = self.channels[x]
        statistics = [mean + self.normal(count, scale=0.1) for mean in (1, 0, 0, 1)]
        if self.trains:
            y = self.BatchNormalization(x, *statistics, training_mode=1, outputs=3)[0]
            return self.having(count, y)
        return self.having(count, self.BatchNormalization(x, *statistics))

    def apply(self, op_type, x, *others, **attributes):
        return self.having(self.channels[x], getattr(self, op_type)(x, *others, **attributes))

    def having(self, channels, value):
        self.channels[value] = channels
        return value

    def head(self, x, classes=10):
        weights = self.normal(classes, self.channels[x], scale=0.3)
        pooled = self.Flatten(self.GlobalAveragePool(x))
        return self.Gemm(pooled, weights, self.normal(classes), transB=1)


def resnet(b):
    x = b.apply("Relu", b.norm(b.conv(b.x, 8, 7, 2)))
    x = b.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stride in (1, 2):
        y = b.apply("Relu", b.norm(b.conv(x, 8)))
        y = b.apply("Relu", b.norm(b.conv(y, 8, 3, stride)))
        x = b.apply("Relu", b.apply("Add", b.norm(b.conv(y, 16)), b.conv(x, 16, 1, stride)))
    return b.head(x)


def mobilenet(b):
    x = b.apply("Clip", b.norm(b.conv(b.x, 8, 3, 2)), 0.0, 6.0)
    y = b.apply("Clip", b.norm(b.conv(x, 24)), 0.0, 6.0)
    y = b.apply("Clip", b.norm(b.conv(y, 24, 3, groups=24)), 0.0, 6.0)
    return b.head(b.apply("Add", x, b.norm(b.conv(y, 8))))


def efficientnet(b):
    def silu(x):
        return b.apply("Mul", x, b.Sigmoid(x))

    x = silu(b.norm(b.conv(b.x, 16, 3, 2)))
    x = silu(b.norm(b.conv(x, 16, 5, groups=16)))
    gate = b.Sigmoid(b.conv(silu(b.conv(b.apply("GlobalAveragePool", x), 4)), 16))
    return b.Softmax(b.head(b.norm(b.conv(b.apply("Mul", x, gate), 8))))


def squeezenet(b):
    x = b.apply("Relu", b.conv(b.x, 8, 3, 2))
    for _ in range(2):
        x = b.apply("MaxPool", x, kernel_shape=[3, 3], ceil_mode=1)
        x = b.apply("Relu", b.conv(x, 4))
        x = b.having(16, b.Concat(*(b.Relu(b.conv(x, 8, size)) for size in (1, 3)), axis=1))
    return b.Flatten(b.GlobalAveragePool(b.Relu(b.conv(x, 10))))


def graph_sage(nodes=40, edges=200, sizes=(12, 16, 4), trains=True):
    random, graph, x = np.random.default_rng(0), tenon.Graph(19), "x"
    feeds = {"x": random.standard_normal((nodes, sizes[0]), np.float32)}
    feeds |= {name: random.integers(0, nodes, edges) for name in ("rows", "cols")}
    feeds["labels"] = feeds["x"][:, : sizes[-1]].argmax(1)
    for name, value in feeds.items():
        graph.add_input(name, value.dtype, value.shape)

    def node(op_type, *inputs):
        outputs = [f"{op_type}({', '.join(inputs)})"]
        graph.add_node(op_type, inputs, outputs)
        return outputs[0]

    def linear(x, name, shape):
        graph.add_constant(name, random.normal(0, 0.3, shape).astype("f"))
        return node("MatMul", x, name)

    graph.add_constant("count", np.array([nodes]))
    graph.add_constant("ratio", np.array(0.2, "f"))
    graph.add_constant("trains", np.array(trains))
    for layer, shape in enumerate(zip(sizes, sizes[1:])):
        if layer:
            x = node("Dropout", node("Relu", x), "ratio", "trains")
            mean = node("tenon.SegmentMean", x, "rows", "count", "cols")
        else:
            mean = node("tenon.SegmentMean", node("Gather", x, "cols"), "rows", "count")
        x = node("Add", linear(x, f"own{layer}", shape), linear(mean, f"near{layer}", shape))
    graph.add_output(node("SoftmaxCrossEntropyLoss", x, "labels"))
    return graph, feeds


NETWORKS = [resnet, mobilenet, efficientnet, squeezenet]


def built(network, shape=(1, 3, 12, 12)):
    """A model whose sizes are all open, and feeds for it."""
    layers = Layers(shape)
    return layers.model(network(layers)), layers.feeds
