"""Statistics, the release of unused memory, and arenas and recyclers under the buffer policy."""

import os
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon
from tenon import BufferPolicy

MB = 1 << 20
needs_proc = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs /proc")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def context_with(**settings):
    return tenon.Context(1, buffer_policy=BufferPolicy(**settings))


class Service:
    """A session whose arena is as large as each run asks, and which does little else."""

    PIXELS = np.ones(2 * MB, np.float32)

    def __init__(self, context):
        graph = tenon.Graph()
        graph.add_input("x", "float32", [None])
        graph.add_constant("first", np.zeros(1, np.int64))
        graph.add_node("Concat", ["x"] * 4, ["wide"], axis=0)
        graph.add_node("Gather", ["wide", "first"], ["y"])
        graph.add_output("y")
        self.context, self.session = context, tenon.Session(graph, context=context)
        self.at_rest = context.memory_statistics().live_bytes

    def run(self, size):
        """Gives the bytes that the session holds afterwards, apart from its weights."""
        assert self.session.run({"x": self.PIXELS[: size // 16]})["y"] == 1
        return self.context.memory_statistics().live_bytes - self.at_rest


def random_sampler(context):
    rng = np.random.default_rng(0)
    csr = tenon.Csr(np.arange(0, 80_001, 20), rng.integers(0, 4000, 80_000))
    return tenon.NeighborSampler(csr, [5, 3], context=context), rng


def test_statistics_count_each_block_for_its_context_and_the_process():
    context, other = tenon.Context(), tenon.Context()
    before = tenon.memory_statistics().total_allocations
    tensors = [tenon.Tensor.zeros([size], "uint8", context=context) for size in (100, 3 * MB, 20)]
    del tensors[1]
    assert context.memory_statistics() == (120, 3 * MB + 120, 2, 3, 3)
    assert tenon.memory_statistics().total_allocations == before + 3
    for nothing in (
        other.memory_statistics(),
        *map(context.memory_statistics, ["pinned", "device"]),
    ):
        assert nothing == (0, 0, 0, 0, 0)

    context.reset_memory_peaks()
    assert context.memory_statistics() == (120, 120, 2, 2, 3)
    level = tenon.memory_statistics()
    assert level.peak_bytes >= level.live_bytes + 3 * MB
    tenon.reset_memory_peaks()
    assert tenon.memory_statistics().peak_bytes <= level.live_bytes
    with pytest.raises(ValueError, match="kind is 'gpu'"):
        tenon.memory_statistics("gpu")


def test_an_arena_grows_by_the_factor():
    service = Service(context_with(host_growth_factor=1.5))
    assert [service.run(kb << 10) >> 10 for kb in (64, 65, 96, 97, 400)] == [64, 96, 96, 144, 400]


def test_an_arena_shrinks_only_after_the_delay_and_to_the_largest_recent_need():
    service = Service(context_with(shrink_delay=4))
    sizes = [1024, 8, 8, 8] * 3 + [512, 8, 100, 8, 8]
    assert [service.run(kb << 10) >> 10 for kb in sizes] == [1024] * 16 + [100]
    never = Service(context_with(shrink_threshold=0, shrink_delay=1))
    assert [never.run(kb << 10) >> 10 for kb in (1024, 8, 8)] == [1024] * 3


@needs_proc
def test_random_sizes_keep_memory_flat_and_meet_no_new_pages():
    service, rng = Service(tenon.Context(1)), np.random.default_rng(0)
    held = service.run(32 * MB)
    level, faults = resident_bytes(), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for height, width in rng.integers(1, 21, (300, 2)):
        assert service.run(int(height * width) * 32 * MB // 400) == held
    assert resident_bytes() < level + 2 * MB
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt < faults + 300


@needs_proc
@pytest.mark.parametrize("owner", ["context", "process"])
def test_released_memory_leaves_the_resident_set(owner):
    context, bystander = tenon.Context(1), Service(tenon.Context(1))
    # Blocks this small come from the heap, where the live ones between them pin the freed pages.
    services = [Service(context) for _ in range(24)]
    for service in [bystander, *services]:
        service.run(MB)
    level = resident_bytes()
    (context if owner == "context" else tenon).release_unused_memory()
    assert resident_bytes() < level - 20 * MB
    assert context.memory_statistics().live_bytes == services[-1].at_rest
    kept = bystander.context.memory_statistics().live_bytes - bystander.at_rest
    assert kept == (MB if owner == "context" else 0)
    assert services[-1].run(MB) == MB


def test_a_release_frees_workspaces_and_recycled_arrays_but_not_results():
    context = tenon.Context(1)
    sampler, _ = random_sampler(context)
    kept = sampler.sample(np.arange(64))
    nodes = kept.nodes.copy()
    context.release_unused_memory()
    in_use = context.memory_statistics().live_bytes

    x, w = np.ones((1, 8, 8, 8), np.float32), np.ones((8, 3, 3, 8), np.float32)
    for work in (
        lambda: sampler.sample(np.arange(64, 128)),
        lambda: tenon.gather(np.ones((4, 1 << 16), np.float32), np.arange(4), context=context),
        lambda: tenon.conv.fprop(x, w, context=context),
    ):
        work()
        assert context.memory_statistics().live_bytes > in_use
        context.release_unused_memory()
        assert context.memory_statistics().live_bytes == in_use
    assert (kept.nodes == nodes).all()


def test_a_schedulers_arena_is_released_except_between_forward_and_backward():
    graph, context = tenon.Graph(), tenon.Context(1)
    graph.add_input("x", "float32", [4096])
    graph.add_constant("w", np.ones(4096, np.float32))
    graph.add_node("Mul", ["x", "w"], ["product"])
    graph.add_node("Mul", ["product", "product"], ["y"])
    graph.add_output("y")
    scheduler = tenon.Scheduler(graph, context=context, training=True)

    def released():
        before = context.memory_statistics().live_bytes
        context.release_unused_memory()
        return before - context.memory_statistics().live_bytes

    x = np.arange(4096, dtype=np.float32)
    for _ in range(2):
        scheduler.forward({"x": x})
        assert released() == 0
        assert (scheduler.backward({"y": np.ones_like(x)})["w"] == 2 * x * x).all()
        assert released() >= scheduler.memory_plan().peak_bytes > 0


@pytest.mark.parametrize("factor", [1.1, 4])
def test_steady_sampling_allocates_nothing(factor):
    context = context_with(host_growth_factor=factor)
    sampler, rng = random_sampler(context)
    counts = []
    for _ in range(40):
        sampler.sample(rng.permutation(4000)[:256])
        counts.append(context.memory_statistics().total_allocations)
    assert counts[10] == counts[-1] > 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_releases_and_forks_disturb_no_run_and_lose_no_count():
    service, stop = Service(tenon.Context(1)), threading.Event()

    def serve():
        while not stop.is_set():
            service.run(1 << 16)

    def settles():
        service.context.release_unused_memory()
        before = service.context.memory_statistics().live_bytes
        service.run(1 << 18)
        service.context.release_unused_memory()
        return service.context.memory_statistics().live_bytes == before

    with ThreadPoolExecutor() as pool:
        servers = [pool.submit(serve) for _ in range(2)]
        try:
            for _ in range(5):
                tenon.release_unused_memory()
                if (child := os.fork()) == 0:
                    try:
                        os._exit(0 if settles() else 1)
                    finally:
                        os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
    for server in servers:
        server.result()
    assert settles() and service.context.memory_statistics().live_bytes == service.at_rest
