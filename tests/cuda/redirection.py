"""Has the tests of tests/python do their work on the GPU, though they give and expect arrays."""

import ctypes
import dataclasses
import functools

import numpy as np
import pytest
from gpu import GPU, view_of
from gpu_sessions import COPIES

import tenon
from tenon import _loader, conv


def adopted(suite, names, large=""):
    """A class with some of a module's tests, which are named without their `test_`."""
    tests = {f"test_{name}": getattr(suite, f"test_{name}") for name in f"{names} {large}".split()}
    for name in large.split():
        pytest.mark.large(tests[f"test_{name}"])
    return type(suite.__name__, (), {name: staticmethod(test) for name, test in tests.items()})


def fetched(result):
    """Any nesting of results, with arrays for the GPU's tensors."""
    if isinstance(result, tenon.Tensor):
        assert result.device == GPU
        host = result.to("cpu")
        return host.numpy() if host.dtype != "bfloat16" else bfloat16_array(host)
    if dataclasses.is_dataclass(result):
        return type(result)(**fetched(vars(result)))
    if isinstance(result, dict):
        return {key: fetched(value) for key, value in result.items()}
    if isinstance(result, tuple):
        return getattr(type(result), "_make", tuple)(map(fetched, result))
    return result


def bfloat16_array(tensor):
    import ml_dtypes

    return tensor.to(dtype="float32").numpy().astype(ml_dtypes.bfloat16)


class Twin:
    """A copy on the GPU of all the bytes that an array spans, and a view with its strides."""

    def __init__(self, array):
        reaches = [stride * (size - 1) for stride, size in zip(array.strides, array.shape)]
        start = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + array.itemsize
        self.span = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(start))
        self.whole = tenon.Tensor(self.span).to(GPU)
        self.view = view_of(self.whole, self.span, array)

    def copy_back(self):
        self.view.synchronize()
        tenon.Tensor(self.span).copy_from(self.whole)


def with_arguments_there(function):
    def call(*arguments, **keywords):
        twins = {}

        def placed(value):
            if not isinstance(value, np.ndarray):
                return value
            return twins.setdefault(id(value), Twin(value)).view

        out = keywords.get("out")
        result = function(*map(placed, arguments), **{k: placed(v) for k, v in keywords.items()})
        if out is None:
            return fetched(result)
        twins[id(out)].copy_back()
        return out

    return call


def with_results_here(function):
    return lambda *arguments, **keywords: fetched(function(*arguments, **keywords))


def with_graph_there(function, position):
    def call(*arguments, **keywords):
        arguments = list(arguments)
        arguments[position] = placed_graph(arguments[position])
        return function(*arguments, **keywords)

    return call


def placed_graph(graph):
    if isinstance(graph, dict):
        return {key: placed_graph(value) for key, value in graph.items()}
    return graph.to(GPU, zero_copy=graph.edge_count % 2 == 1) if type(graph) is tenon.Csr else graph


def given_the_device(function):
    return functools.partialmethod(function, device=GPU)


def convolutions(patch):
    for name in ("fprop", "dgrad", "wgrad"):
        patch.setattr(conv, name, with_arguments_there(getattr(conv, name)))
    patch.setattr(conv, "can_implement", functools.partial(conv.can_implement, device=GPU))
    patch.setattr(conv.Plan, "__init__", given_the_device(conv.Plan.__init__))
    patch.setattr(conv.Plan, "run", with_arguments_there(conv.Plan.run))


class Session(tenon.Session):
    """It drops the CPU's instruction set and context, and shows no copies in a profile."""

    def __init__(self, model, threads=None, *, isa=None, context=None, **options):
        super().__init__(model, threads, GPU, cuda_graphs=True, **options)

    def profile(self, *arguments):
        return [step for step in super().profile(*arguments) if step.op_type not in COPIES]


def sessions(patch):
    patch.setattr(tenon, "Session", Session)
    patch.setattr(tenon, "isas", lambda: ["portable"])


def sampling(patch):
    def wrap(owner, names, wrapper, *arguments):
        for name in names.split():
            patch.setattr(owner, name, wrapper(getattr(owner, name), *arguments))

    for sampler, methods in [
        (tenon.NeighborSampler, "sample draw"),
        (tenon.HeteroNeighborSampler, "sample"),
        (tenon.NegativeSampler, "sample sample_for"),
    ]:
        wrap(sampler, "__init__", with_graph_there, 1)
        wrap(sampler, methods, with_results_here)
    for inducer in (tenon.Inducer, tenon.HeteroInducer):
        wrap(inducer, "__init__", given_the_device)
        wrap(inducer, "start induce", with_results_here)
    of_graphs = "subgraph neighbor_probabilities spread_probabilities"
    wrap(tenon.Csr, of_graphs, with_graph_there, 0)
    wrap(tenon.Csr, "spread_probabilities", with_graph_there, 2)
    wrap(tenon.Csr, of_graphs, with_results_here)
    wrap(_loader._Epoch, "__next__", with_results_here)
    patch.setattr(tenon, "stitch", with_results_here(functools.partial(tenon.stitch, device=GPU)))
