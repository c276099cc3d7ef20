"""Chi-square tests of each law of sampling: on single neighbours, on pairs and on whole sets."""

import itertools

import numpy as np
import pytest
from plain_sampling import assert_fits, chi_square_z

import tenon

ROUNDS = 60_000
WEIGHTS = np.array([1.0, 0, 5, 2, 0.5, 3, 1.5, 0, 4])
TIMES = np.array([3, 1, 9, 2, 2, 7, 0, 8, 4])
NOW = 8
LAWS = [{}, {"weighted": True}, {"temporal": True}, {"weighted": True, "temporal": True}]
each_law = pytest.mark.parametrize("law", LAWS, ids=lambda law: "-".join(law) or "uniform")


def star(weights, times=None, lead=3):
    """Node 1 has the neighbours 0, 1, 2 and so on, which follow `lead` edges of node 0."""
    count = len(weights)
    before = np.zeros(lead, int)
    return tenon.Csr(
        np.array([0, lead, lead + count]),
        np.r_[before, np.arange(count)],
        weights=np.r_[before + 1.0, weights],
        times=None if times is None else np.r_[before, times],
        column_count=max(count, 2),
    )


def draw(csr, fanout, rounds=ROUNDS, **law):
    """A row of picks for each round."""
    times = np.full(rounds, NOW) if law.get("temporal") else None
    draws = tenon.NeighborSampler(csr, [], 11, **law).draw(np.ones(rounds, int), fanout, times)
    return draws.neighbors.reshape(rounds, fanout)


def chances(law):
    weights = WEIGHTS if law.get("weighted") else np.ones(len(WEIGHTS))
    return weights * (TIMES < NOW) if law.get("temporal") else weights


def set_chances(weights, count):
    """By bit mask, the chance of each set when edges are drawn one by one from those left."""
    result = np.zeros(2 ** len(weights))
    for order in itertools.permutations(np.flatnonzero(weights), count):
        left, chance = set(range(len(weights))), 1.0
        for edge in order:
            chance *= weights[edge] / sum(weights[other] for other in left)
            left.remove(edge)
        result[sum(1 << edge for edge in order)] += chance
    return result


def count_sets(picks, degree):
    return np.bincount((1 << picks).sum(axis=1), minlength=2**degree)


def count_pairs(first, second, size):
    return np.bincount(first * size + second, minlength=size * size)


def test_the_test_sees_a_bias_of_a_few_percent():
    rng, even = np.random.default_rng(0), np.full(9, 1 / 9)
    assert abs(chi_square_z(rng.multinomial(ROUNDS, even), even)) < 3
    assert chi_square_z(rng.multinomial(ROUNDS, even * [1.06, 0.94, *[1] * 7]), even) > 4


@each_law
@pytest.mark.parametrize("fanout", [1, 2, 3, 5])
def test_sets_without_replacement(law, fanout):
    picks = draw(star(WEIGHTS, TIMES), fanout, **law)
    assert_fits(count_sets(picks, 9), set_chances(chances(law), fanout))


@each_law
def test_pairs_with_replacement(law):
    picks = draw(star(WEIGHTS, TIMES), 3, replace=True, **law)
    for first, second in itertools.combinations(picks.T, 2):
        assert_fits(count_pairs(first, second, 9), np.outer(chances(law), chances(law)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("degree", "fanout"), [(30, 5), (30, 15), (40, 25), (60, 45), (70, 68)])
def test_any_two_neighbours_come_together_equally_often(degree, fanout, weighted):
    picks = draw(star(np.ones(degree)), fanout, weighted=weighted)
    # Pairs from one draw depend on each other, so each draw gives one: of the picks, or the rest.
    taken = np.zeros((ROUNDS, degree))
    np.put_along_axis(taken, picks, 1 if 2 * fanout <= degree else -1, axis=1)
    shuffled = taken + np.random.default_rng(0).random(taken.shape)
    first, second = np.argsort(-shuffled, axis=1)[:, :2].T
    assert_fits(count_pairs(first, second, degree), 1 - np.eye(degree))


@pytest.mark.parametrize("lead", [0, 5])
@pytest.mark.parametrize("replace", [False, True])
def test_weights_in_a_long_row(lead, replace):
    rng = np.random.default_rng(1)
    weights = (0.1 + rng.pareto(1.5, 700)) * (rng.random(700) < 0.9)
    picks = draw(star(weights, lead=lead), 1, 400_000, weighted=True, replace=replace)
    assert_fits(np.bincount(picks.ravel(), minlength=700), weights)


@pytest.mark.parametrize("heavy", [1e3, 1e12, 1e30, 1e300])
def test_light_edges_keep_their_proportions_once_heavy_ones_are_taken(heavy):
    light = np.array([1.0, 2, 3, 4])
    picks = draw(star(np.r_[light, heavy * 1e6, heavy * 1e3]), 4, weighted=True)
    picks = np.sort(picks, axis=1)[np.sort(picks, axis=1)[:, 2] == 4]
    assert len(picks) > 0.99 * ROUNDS
    assert_fits(count_sets(picks[:, :2], 4), set_chances(light, 2))


@pytest.mark.parametrize("replace", [False, True])
def test_a_row_of_a_million_is_drawn_evenly(replace):
    picks = draw(star(np.ones(1_000_000)), 10, 20_000, replace=replace).ravel()
    for bins in (picks // 1000, picks % 1024):
        assert_fits(np.bincount(bins), np.ones(bins.max() + 1))


@pytest.mark.parametrize("weighted", [False, True])
def test_places_calls_and_seeds_are_independent(weighted):
    sampler = tenon.NeighborSampler(star(np.ones(12)), [], weighted=weighted)
    first, second = (sampler.draw(np.ones(ROUNDS, int), 1).neighbors for _ in range(2))
    sampler.set_seed(1)
    other = sampler.draw(np.ones(ROUNDS, int), 1).neighbors
    for pair in [(first[::2], first[1::2]), (first, second), (first, other), (second, other)]:
        assert_fits(count_pairs(*pair, 12), np.ones(144))


def test_hops_and_edge_types_are_independent():
    complete = tenon.Csr(np.arange(0, 145, 12), np.tile(np.arange(12), 12))
    one, other, onward = ("a", "one", "b"), ("a", "other", "c"), ("b", "onward", "d")
    graph = dict.fromkeys([one, other, onward], complete)
    sampler = tenon.HeteroNeighborSampler(graph, [1, 1], disjoint=True)
    nodes = sampler.sample({"a": np.zeros(ROUNDS, int)}).nodes
    for first, second in itertools.combinations("bcd", 2):
        assert_fits(count_pairs(nodes[first], nodes[second], 12), np.ones(144))


def test_negative_pairs_are_even_over_those_that_are_not_edges():
    is_free = np.random.default_rng(2).random((7, 11)) < 0.6
    csr = tenon.Csr.from_edges(*np.nonzero(~is_free), row_count=7, column_count=11)
    sampler = tenon.NegativeSampler(csr)

    def counts(rows, cols):
        return np.bincount(rows * 11 + cols, minlength=77)

    assert_fits(counts(*sampler.sample(ROUNDS)), is_free)
    found = 1 - (1 - is_free.mean()) ** 2
    padded = found * is_free / is_free.sum() + (1 - found) / 77
    assert_fits(counts(*sampler.sample(ROUNDS, trials=2, padding=True)), padded)
    by_source = counts(*sampler.sample_for(np.arange(7), ROUNDS // 7, trials=99))
    assert_fits(by_source, is_free / is_free.sum(axis=1, keepdims=True))


def test_a_loader_takes_every_order_of_its_seeds_equally_often():
    loader = tenon.Loader(tenon.NeighborSampler(star(np.ones(4)), []), np.arange(4), shuffle=True)
    orders = [tuple(batch.nodes) for _ in range(1200) for batch in loader]
    assert_fits([orders.count(order) for order in itertools.permutations(range(4))], np.ones(24))
