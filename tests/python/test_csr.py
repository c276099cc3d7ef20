"""Graphs in CSR form: borrowed, built from pairs, saved and mapped."""

import gc
import itertools
import re

import numpy as np
import pytest

import tenon

INDPTR, INDICES = np.array([0, 2, 2, 5]), np.array([1, 2, 0, 1, 2])


def plain_edges(sources, targets, undirected, sort_rows, deduplicate):
    """Each stored edge as (row, column, position of its pair)."""
    edges = []
    for pair, (source, target) in enumerate(zip(sources.tolist(), targets.tolist())):
        edges.append((source, target, pair))
        if undirected and source != target:
            edges.append((target, source, pair))
    edges.sort(key=lambda edge: edge[:2] if sort_rows else edge[0])
    if deduplicate:
        edges = [next(group) for _, group in itertools.groupby(edges, lambda edge: edge[:2])]
    return np.array(edges, np.int64).reshape(-1, 3).T


@pytest.mark.parametrize(("nodes", "pairs"), [(1, 3), (7, 0), (40, 900), (5000, 140_000)])
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(
    ("sort_rows", "deduplicate"), [(False, False), (True, False), (True, True)]
)
def test_the_builder_matches_a_plain_sort(nodes, pairs, undirected, sort_rows, deduplicate):
    rng = np.random.default_rng(nodes)
    sources, targets = (nodes * rng.random((pairs, 2)) ** 2).astype(np.int64).T
    weights, times = rng.random(pairs, np.float32), rng.integers(-9, 9, pairs, np.int32)
    rows, columns, origins = plain_edges(sources, targets, undirected, sort_rows, deduplicate)
    options = {"undirected": undirected, "sort_rows": sort_rows, "deduplicate": deduplicate}
    for threads, dtype in [(1, None), (3, "int64")]:
        options.update(row_count=nodes, index_dtype=dtype, context=tenon.Context(threads))
        bare = tenon.Csr.from_edges(sources, targets, **options)
        full = tenon.Csr.from_edges(
            sources, targets, weights=weights, times=times, number_edges=True, **options
        )
        for graph in (bare, full):
            assert np.array_equal(graph.indptr, np.searchsorted(rows, np.arange(nodes + 1)))
            assert np.array_equal(graph.indices, columns)
            assert graph.indices.dtype == (dtype or "int32")
            assert graph.has_sorted_rows == np.all(np.diff(rows * nodes + columns) >= 0)
        assert bare.edge_ids is bare.weights is bare.times is None
        assert np.array_equal(full.edge_ids, origins)
        assert np.array_equal(full.weights, weights[origins])
        assert np.array_equal(full.times, times[origins])


def test_the_builder_infers_the_counts():
    def shape(**options):
        graph = tenon.Csr.from_edges(np.array([2, 0]), np.array([1, 6], np.uint8), **options)
        return graph.row_count, graph.column_count, graph.node_count

    assert shape() == (7, 7, 7)
    assert shape(row_count=9) == (9, 9, 9)
    assert shape(column_count=8) == (3, 8, 8)
    assert tenon.Csr.from_edges(np.array([]), np.array([])).node_count == 0
    wide = tenon.Csr.from_edges(np.array([0]), np.array([2**40]), np.array([7]), column_count=2**41)
    assert (wide.indices.tolist(), wide.edge_ids.tolist()) == ([2**40], [7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": np.array([0, -1])}, "sources[1] is -1; expected 0 or more"),
        ({"targets": np.array([0])}, "targets has length 1; expected 2"),
        ({"row_count": 2}, "targets[1] is 2; expected 0 to 1"),
        ({"weights": np.ones(3)}, "weights has length 3; expected 2"),
        ({"undirected": True, "column_count": 5}, "column_count is 5"),
        ({"deduplicate": True, "sort_rows": False}, "deduplicate is on"),
        ({"number_edges": True, "edge_ids": np.arange(2)}, "only one of them"),
        ({"index_dtype": "int32", "column_count": 2**32}, "expected int64"),
        ({"index_dtype": "uint8"}, "index_dtype is uint8"),
        ({"row_count": -1}, "row_count is -1"),
    ],
)
def test_the_builder_refuses(options, message):
    with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
        tenon.Csr.from_edges(**{"sources": np.arange(2), "targets": np.arange(1, 3), **options})


def test_an_id_too_large_for_memory_is_an_error():
    for largest in (2**50, 2**63 - 2):
        with pytest.raises(tenon.Error):
            tenon.Csr.from_edges(np.array([largest]), np.array([0]))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_arrays_are_borrowed_and_kept_alive(dtype):
    indices = np.zeros(1 << 20, dtype)
    graph = tenon.Csr(np.array([0, len(indices)], dtype), indices)
    kept = graph.indices
    assert np.shares_memory(kept, indices) and not kept.flags.writeable
    del indices, graph
    gc.collect()
    assert not kept.any()


def test_strided_and_other_integer_arrays_are_read_rightly():
    graph = tenon.Csr(
        INDPTR.astype(np.uint64), INDICES.repeat(2)[::2], np.arange(5)[::-1], np.ones((5, 2))[:, 0]
    )
    assert np.array_equal(graph.indptr, INDPTR) and np.array_equal(graph.indices, INDICES)
    assert graph.edge_ids.tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indptr": np.array([], np.int64)}, "indptr is empty"),
        ({"indptr": np.array([1, 2, 2, 5])}, "indptr[0] is 1; expected 0"),
        ({"indptr": np.array([0, 3, 2, 5])}, "indptr[2] is 2; expected at least"),
        ({"indptr": np.array([0, 2, 2, 6])}, "indptr[3] is 6; expected 5"),
        ({"indptr": INDPTR.astype(float)}, "indptr has dtype float64"),
        ({"indptr": [0, 2, 2, 5]}, "indptr is of type list"),
        ({"indices": np.array([1, 2, 0, 3, 2])}, "indices[3] is 3; expected 0 to 2"),
        ({"indices": np.array([1, -2, 0, 1, 2], np.int32)}, "indices[1] is -2"),
        ({"indices": np.full(5, 2**63, np.uint64)}, "expected less than 2^63"),
        ({"indices": INDICES.reshape(5, 1)}, "indices has shape [5, 1]"),
        ({"edge_ids": np.arange(4)}, "edge_ids has length 4; expected 5"),
        ({"weights": np.array([1, 1, -1.0, 1, 1])}, "weights[2] is -1"),
        ({"weights": np.array([1, np.nan, 1, 1, 1], np.float32)}, "weights[1] is NaN"),
        ({"weights": np.full(5, np.inf)}, "weights[0] is inf"),
        ({"weights": np.arange(5)}, "weights has dtype int64"),
        ({"times": np.ones(5)}, "times has dtype float64"),
    ],
)
def test_a_broken_graph_is_refused(options, message):
    with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
        tenon.Csr(**{"indptr": INDPTR, "indices": INDICES, **options})


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_graph_loads_and_replaces_the_one_before(tmp_path, mmap):
    folder = tmp_path / "new/graph"
    first = tenon.Csr(INDPTR, INDICES, INDICES + 9, np.ones(5), times=-INDICES, column_count=8)
    first.save(folder)
    loaded = tenon.Csr.load(folder, mmap=mmap)
    tenon.Csr(np.array([0, 1]), np.array([0])).save(folder)
    assert (loaded.row_count, loaded.column_count) == (3, 8)
    for name in ("indptr", "indices", "edge_ids", "weights", "times"):
        assert np.array_equal(getattr(loaded, name), getattr(first, name))
    assert sorted(path.stem for path in folder.iterdir()) == ["indices", "indptr", "shape"]
    assert np.load(folder / "indptr.npy").tolist() == [0, 1]


@pytest.mark.parametrize("name", ["weights", "times", "edge_ids", "node_ids", "shape", "indices"])
def test_a_save_refuses_to_remove_a_file_that_is_no_graphs(tmp_path, name):
    np.save(tmp_path / f"{name}.npy", np.arange(3))
    with pytest.raises(tenon.FileError, match=rf"{name}\.npy: .* holds no graph"):
        tenon.Csr(INDPTR, INDICES).save(tmp_path)
    assert [np.load(path).tolist() for path in tmp_path.iterdir()] == [[0, 1, 2]]


def test_a_folder_of_numpys_files_loads_unless_it_is_broken(tmp_path):
    np.save(tmp_path / "indptr.npy", INDPTR)
    with pytest.raises(tenon.FileError, match=r"indices\.npy"):
        tenon.Csr.load(tmp_path)
    np.save(tmp_path / "indices.npy", INDICES + 1)
    with pytest.raises(tenon.InvalidDataError, match=r"indices\[1\] is 3"):
        tenon.Csr.load(tmp_path)
    np.save(tmp_path / "shape.npy", np.array([4, 4]))
    with pytest.raises(tenon.InvalidDataError, match="expected 3 rows"):
        tenon.Csr.load(tmp_path)
    np.save(tmp_path / "shape.npy", np.array([3, 4]))
    assert tenon.Csr.load(tmp_path).node_count == 4
