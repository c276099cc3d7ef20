"""What the tests of a session's passes and kernels share."""

import contextlib
import logging

import tenon


def layer(op_type, x, *constants, **attributes):
    """A graph of one node, called "layer", from an input "x" of that array's shape to "y"."""
    graph = tenon.Graph(opset=17)
    graph.add_input("x", "float32", x.shape)
    names = [f"c{index}" for index in range(len(constants))]
    for name, constant in zip(names, constants):
        graph.add_constant(name, constant)
    graph.add_node(op_type, ["x", *names], ["y"], name="layer", **attributes)
    graph.add_output("y")
    return graph


def kernels(session, feeds):
    """The kernels of a run's convolutions and matrix products."""
    return [step.kernel for step in session.profile(feeds) if step.flops]


@contextlib.contextmanager
def logged(level=logging.WARNING):
    messages = []
    tenon.set_log_callback(lambda _, message: messages.append(message), level)
    try:
        yield messages
    finally:
        tenon.set_log_callback(None)
