"""GLT on Tenon in several processes: channels, and the distributed loaders over loopback."""

import contextlib
import os
import signal
import time

import glt_cases as cases
import pytest
from glt_cases import EDGES, torch

glt = cases.installed_glt()

import glt_workers as workers  # noqa: E402

SECONDS = 600


@pytest.fixture
def run_ranks(tmp_path, monkeypatch):
    """Partitions the graphs, and then runs a function in processes that must all end well."""
    monkeypatch.setenv("TP_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.manual_seed(0)
    workers.partition(tmp_path)

    def run(function, count):
        ports = [glt.utils.get_free_port(workers.ADDRESS) for _ in range(3)]
        arguments = function, tmp_path, ports
        group = torch.multiprocessing.spawn(workers.lead_a_group, arguments, count, join=False)
        deadline = time.monotonic() + SECONDS
        try:
            while not group.join(timeout=1):
                assert time.monotonic() < deadline, "the processes hang"
        finally:
            for process in group.processes:
                process.kill()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    return run


@pytest.mark.parametrize(
    "method", [pytest.param("fork", marks=pytest.mark.quick), "forkserver", "spawn"]
)
def test_a_worker_samples_on_tenon_and_sends_through_a_channel(method):
    graph, seeds = glt.data.Graph(glt.data.Topology(EDGES), "CPU"), torch.tensor([5, 22])
    channel = glt.channel.ShmChannel(2, "1MB")
    with pytest.raises(glt.channel.QueueTimeoutError):
        channel.recv(timeout_ms=1)
    context = torch.multiprocessing.get_context(method)
    worker = context.Process(
        target=workers.send_a_sample, args=(graph, seeds, channel), daemon=True
    )
    worker.start()
    worker.join(SECONDS)
    assert worker.exitcode == 0
    expected = torch.isin(EDGES[0], seeds).nonzero()[:, 0]
    assert torch.equal(channel.recv(timeout_ms=1)["edges"].sort().values, expected)
    assert channel.empty()


@pytest.mark.quick
def test_every_distributed_loader(run_ranks):
    run_ranks(workers.run_collocated, 2)


def test_distributed_loaders_with_sampling_workers(run_ranks):
    run_ranks(workers.run_with_workers, 2)


def test_two_servers_and_a_client(run_ranks):
    run_ranks(workers.run_servers_and_client, 3)
