"""The background loader."""

import dataclasses
import gc
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from plain_sampling import random_csr, same_arrays

import tenon

RNG = np.random.default_rng(0)
CSR = random_csr(RNG, 500, edges=6000)
SEEDS, TIMES = RNG.permutation(500)[:103], RNG.integers(-9, 9, 103)
FEATURES = RNG.random((500, 5), np.float32)


def loader_threads():
    names = (task / "comm" for task in Path("/proc/self/task").iterdir())
    return sum(name.read_text().startswith("tenon-loader") for name in names)


@pytest.mark.parametrize(("workers", "prefetch"), [(None, 2), (1, 1), (3, 1), (20, 5)])
@pytest.mark.parametrize("temporal", [False, True])
def test_epochs_are_the_calls_of_the_sampler(workers, prefetch, temporal):
    sampler, plain = (tenon.NeighborSampler(CSR, [4, 3], 9, temporal=temporal) for _ in range(2))
    times = TIMES if temporal else None
    loader = tenon.Loader(sampler, SEEDS, 10, times=times, workers=workers, prefetch=prefetch)
    assert len(loader) == 11
    for _ in range(2):
        batches = list(loader)
        assert np.concatenate([batch.seed_positions for batch in batches]).tolist() == [*range(103)]
        for batch in batches:
            own = batch.seed_positions
            expected = plain.sample(SEEDS[own], TIMES[own] if temporal else None)
            assert same_arrays(dataclasses.replace(batch, seed_positions=None), expected)


def test_shuffled_epochs_differ_and_replay_with_their_features():
    sampler = tenon.NeighborSampler(CSR, [4, 3], edge_ids=True)
    loader = tenon.Loader(sampler, SEEDS, 10, shuffle=True, drop_last=True)
    loader.add_features("x", tenon.FeatureTable([FEATURES[:70], FEATURES[70:]]))
    loader.add_features("weights", CSR.weights, "edge_ids")
    loader.add_features("labels", SEEDS.astype("S3"), "seed_positions")
    first, second = list(loader), list(loader)
    assert len(first) == len(loader) == 10 and not same_arrays(first, second)
    assert len({seed for batch in first for seed in batch.nodes[batch.local_seeds]}) == 100
    for batch in first:
        labels = batch.nodes[batch.local_seeds].astype("S3")
        expected = {"x": FEATURES[batch.nodes], "weights": CSR.weights[batch.edge_ids]}
        assert same_arrays(batch.features, {**expected, "labels": labels})
    sampler.set_seed(0)
    assert same_arrays(list(loader), first)


def test_a_graph_with_types():
    forth, back = ("user", "buys", "item"), ("item", "sold", "user")
    graph = {forth: CSR, back: CSR}
    sampler, plain = (tenon.HeteroNeighborSampler(graph, [3, 2], edge_ids=True) for _ in range(2))
    loader = tenon.Loader(sampler, SEEDS, 50, node_type="user")
    loader.add_features("x", FEATURES, of="item")
    loader.add_features("when", CSR.times, "edge_ids", of=back)
    batches = list(loader)
    assert len(batches) == 3
    for batch in batches:
        expected = plain.sample({"user": SEEDS[batch.seed_positions["user"]]})
        assert same_arrays([batch.nodes, batch.cols], [expected.nodes, expected.cols])
        rows = {"x": FEATURES[batch.nodes["item"]], "when": CSR.times[batch.edge_ids[back]]}
        assert same_arrays(batch.features, rows)


def test_a_batch_that_fails_raises_in_its_turn():
    loader = tenon.Loader(tenon.NeighborSampler(CSR, []), np.array([1, 400, 2]), 1)
    loader.add_features("x", FEATURES[:10])
    epoch = iter(loader)
    assert next(epoch).nodes == [1]
    with pytest.raises(tenon.InvalidArgumentError, match=re.escape('"x": ids[0] is 400')):
        next(epoch)
    assert [batch.nodes for batch in epoch] == [[2]] and list(epoch) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_epoch_keeps_its_inputs_and_stops_its_threads_when_dropped():
    csr = tenon.Csr(CSR.indptr.copy(), CSR.indices.copy())
    loader = tenon.Loader(tenon.NeighborSampler(csr, [3]), SEEDS.copy(), 2, workers=2)
    loader.add_features("x", FEATURES.copy())
    epoch = iter(loader)
    del csr, loader
    gc.collect()
    for batch in [next(epoch) for _ in range(12)]:
        assert np.array_equal(batch.features["x"], FEATURES[batch.nodes])
    assert loader_threads() == 2
    del epoch
    time.sleep(0.1)  # A thread that has been joined may stay listed for a moment.
    assert loader_threads() == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on_with_an_epoch():
    sampler = tenon.NeighborSampler(CSR, [3])
    loader = tenon.Loader(sampler, SEEDS, 5)
    expected = list(loader)[1:]
    sampler.set_seed(0)
    epoch = iter(loader)
    next(epoch)
    child = os.fork()
    if child == 0:
        os._exit(0 if same_arrays(list(epoch), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0 and same_arrays(list(epoch), expected)


def test_python_exits_cleanly_in_the_middle_of_an_epoch():
    program = """
import numpy as np, tenon
csr = tenon.Csr(np.arange(0, 2000001, 20), np.arange(2000000) * 7919 % 100000)
loader = tenon.Loader(tenon.NeighborSampler(csr, [9, 9]), np.arange(100000), prefetch=99)
loader.add_features("x", np.ones((100000, 16)))
epoch = iter(loader)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(tenon.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_loaders_that_make_no_sense_are_refused():
    sampler = tenon.NeighborSampler(CSR, [3])
    typed = tenon.HeteroNeighborSampler({("a", "r", "b"): CSR}, [3])
    loader = tenon.Loader(sampler, SEEDS)
    for call, message in [
        (lambda: tenon.Loader(CSR, SEEDS), "expected a neighbour sampler"),
        (lambda: tenon.Loader(sampler, SEEDS + 500), "seeds[0] is"),
        (lambda: tenon.Loader(sampler, SEEDS, 0), "batch_size is 0"),
        (lambda: tenon.Loader(sampler, SEEDS, workers=0), "workers is 0"),
        (lambda: tenon.Loader(sampler, SEEDS, prefetch=0), "prefetch is 0"),
        (lambda: tenon.Loader(sampler, SEEDS, node_type="a"), "has no node types"),
        (lambda: tenon.Loader(typed, SEEDS), "expected seeds by type"),
        (lambda: loader.add_features("x", FEATURES, "edge_ids"), 'ids is "edge_ids"'),
        (lambda: loader.add_features("rows", FEATURES), 'name is "rows"'),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
            call()
    assert [batch.features for batch in loader] == [{}]
    assert list(tenon.Loader(sampler, SEEDS[:0])) == []
