"""Random graphs, and the comparison of a GPU's samples with the CPU's."""

import dataclasses

import numpy as np
import pytest
from gpu import IS_SMALL, on_host

import tenon

SCALE = 1 if IS_SMALL else 100


def on_gpu(array, device="cuda:0"):
    return tenon.Tensor(np.asarray(array)).to(device)


def random_graph(rng, rows=300 * SCALE, columns=None, *, edge_ids=True):
    """It has hubs, empty and unsorted rows, repeated edges, and nodes past the last row."""
    columns = rows + 7 if columns is None else columns
    degrees = rng.integers(0, 12, rows) * (rng.random(rows) < 0.85)
    degrees[rng.integers(0, rows, 3)] = [40, 70, 600]
    indptr = np.concatenate([[0], np.cumsum(degrees)])
    count = indptr[-1]
    indices = (rng.random(count) ** 2 * columns).astype(np.int64)
    # Weights of very different sizes make repeats likely, and the sums too coarse for what is left.
    weights = 10.0 ** rng.choice([0, 0.3, 1, 2, -25, -30], count) * (rng.random(count) < 0.9)

    def any_width(array):
        return array.astype(rng.choice([np.int32, np.int64]))

    return tenon.Csr(
        any_width(indptr),
        any_width(indices),
        any_width(rng.permutation(count)) if edge_ids else None,
        weights.astype(rng.choice([np.float32, np.float64])),
        times=any_width(rng.integers(0, 50, count)),
        column_count=columns,
    )


def random_seeds(rng, graph, count=40 * SCALE):
    """They have repeats, the hubs and the last node."""
    hubs = np.argsort(np.diff(graph.indptr))[-3:]
    return np.concatenate(
        [rng.integers(0, graph.node_count, count), hubs, hubs, [graph.node_count - 1]]
    )


def assert_same(found, expected, device="cuda:0", name="the result"):
    """Compares arrays, and any nesting of them. The counts by hop stay on the host."""
    if dataclasses.is_dataclass(expected):
        found, expected = vars(found), vars(expected)
    if isinstance(expected, tuple):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(found[key], expected[key], device, f"{name}.{key}")
    elif expected is None:
        assert found is None, name
    else:
        assert tenon.Tensor(found).device == ("cpu:0" if "_per_hop" in name else device), name
        np.testing.assert_array_equal(on_host(found), expected, name, strict=True)


def assert_same_refusal(on_the_gpu, on_the_cpu, error=tenon.InvalidArgumentError):
    messages = []
    for call in (on_the_gpu, on_the_cpu):
        with pytest.raises(error) as caught:
            call()
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
