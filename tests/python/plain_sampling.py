"""Random graphs, and slow, obvious versions of what the samplers do."""

import math

import numpy as np

import tenon


def random_csr(rng, rows, columns=None, edges=None, *, with_ids=False):
    """Skewed degrees, unsorted rows, repeated edges, weights of 0, tied times and either width."""
    columns = rows if columns is None else columns
    edges = int(rng.integers(0, 12 * rows)) if edges is None else edges
    degrees = np.bincount((rows * rng.random(edges) ** 3).astype(int), minlength=rows)
    indptr = np.concatenate([[0], np.cumsum(rng.permutation(degrees))])
    widths = [np.int32, np.int64]
    return tenon.Csr(
        indptr.astype(widths[rng.integers(2)]),
        rng.integers(0, columns, edges, widths[rng.integers(2)]),
        rng.permutation(edges).astype(widths[rng.integers(2)]) + 1000 if with_ids else None,
        rng.integers(0, 5, edges).astype([np.float32, np.float64][rng.integers(2)]),
        times=rng.integers(-10, 10, edges, widths[rng.integers(2)]),
        column_count=columns,
    )


def row_of(csr, node):
    """The positions of a node's edges."""
    return range(csr.indptr[node], csr.indptr[node + 1]) if node < csr.row_count else range(0)


def positions_of(csr, edge_ids):
    """Undoes `with_ids`."""
    return edge_ids if csr.edge_ids is None else np.argsort(csr.edge_ids)[edge_ids - 1000]


def check_picks(csr, node, time, fanout, law, picks):
    """Checks that the law allows these positions as the picks for one node."""
    row = list(row_of(csr, node))
    if law.get("keep_short_rows") and (fanout < 0 or len(row) <= fanout):
        assert picks == row
        return
    offered = [
        edge
        for edge in row
        if not (law.get("weighted") and csr.weights[edge] == 0)
        and not (law.get("temporal") and csr.times[edge] >= time)
    ]
    assert set(picks) <= set(offered)
    if law.get("replace") and fanout >= 0:
        assert len(picks) == (fanout if offered else 0)
        return
    count = len(offered) if fanout < 0 else min(fanout, len(offered))
    assert len(set(picks)) == len(picks) == count
    if law.get("latest"):
        newest = sorted(offered, key=lambda edge: (csr.times[edge], edge))[::-1]
        assert set(picks) == set(newest[:count])


def number(known, keys):
    """Each key's number in a dict that gives new keys the next."""
    return [known.setdefault(key, len(known)) for key in keys]


def chi_square_z(observed, expected):
    """Pearson's statistic as a standard normal score, by Wilson and Hilferty's cube root."""
    observed, expected = np.ravel(observed), np.ravel(expected)
    assert observed[expected == 0].sum() == 0
    observed, expected = observed[expected > 0], expected[expected > 0]
    expected = expected * observed.sum() / expected.sum()
    assert expected.min() >= 5
    freedom = len(expected) - 1
    statistic, variance = ((observed - expected) ** 2 / expected).sum(), 2 / (9 * freedom)
    return ((statistic / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance)


def assert_fits(observed, expected):
    """A right law fails this once in 30,000 seeds."""
    assert chi_square_z(observed, expected) < 4


def same_arrays(first, second):
    """Whether two results are equal, however they nest their arrays."""
    if hasattr(first, "__dataclass_fields__"):
        return same_arrays(vars(first), vars(second))
    if isinstance(first, dict):
        return list(first) == list(second) and same_arrays([*first.values()], [*second.values()])
    if isinstance(first, (tuple, list)):
        return len(first) == len(second) and all(map(same_arrays, first, second))
    return np.array_equal(first, second)
