"""Builds small ONNX models a node at a time, and compares Tenon's answers with ONNX Runtime's."""

import numpy as np
from onnx import helper, numpy_helper

import tenon


class Builder:
    """`b.Add(x, 1.0)` adds a node and gives its output's name. Other values become constants."""

    def __init__(self, opset=21, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds = [], [], {}

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def input(self, values):
        """Takes an array, or the shape of a random one."""
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.normal(*values) if isinstance(values, tuple) else values
        return name

    def constant(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
            inputs = [self.constant(value) for value in inputs]
            self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        domains = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*domain) for domain in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def check(self, *outputs, reference=None):
        """Checks the outputs on every instruction set, and gives the steps that computed them."""
        model = self.model(*outputs)
        return check(model, self.feeds, (reference or runtime_outputs)(model, self.feeds))

    def run(self, *outputs):
        return list(tenon.Session(self.model(*outputs)).run(self.feeds).values())


def convolved(b, x, channels, filters, size=1, group=1, **window):
    scale = (group / channels) ** 0.5 / size
    weights = b.normal(filters, channels // group, size, size, scale=scale)
    return b.Conv(x, weights, b.normal(filters), group=group, **window)


def runtime_outputs(model, feeds):
    # The tests for a GPU build models on machines that lack it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def assert_close(outputs, expected):
    assert len(outputs) == len(expected)
    for (name, output), wanted in zip(outputs.items(), expected):
        assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape), name
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1)
        np.testing.assert_allclose(output, wanted, rtol=0, atol=3e-5 * largest, err_msg=name)


def check(model, feeds, expected):
    for isa in tenon.isas():
        session = tenon.Session(model, isa=isa, threads=1)
        alone = session.run(feeds)
        assert_close(alone, expected)
        together = tenon.Session(model, isa=isa, threads=4).run(feeds)
        for name, output in alone.items():
            np.testing.assert_array_equal(output, together[name], err_msg=f"{name} on 4 threads")
    return [step.op_type for step in session.profile(feeds)]
