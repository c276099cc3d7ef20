"""What the tests run in other processes. Nothing here calls `install`, so GLT must come with it."""

import os

import glt_cases as cases
import graphlearn_torch as glt
from glt_cases import BOUGHT, BUYS, COUNTS, EDGES, NODES, TYPED_EDGES, torch

ADDRESS, RANKS = "127.0.0.1", 2
EVERYTHING = {"with_edge": True, "collect_features": True, "to_device": "cpu"}


def lead_a_group(rank, function, *arguments):
    """GLT's sampling workers outlive a process that fails, so the test ends its whole group."""
    os.setpgrp()
    function(rank, *arguments)


def send_a_sample(graph, seeds, channel):
    sample = glt.sampler.NeighborSampler(graph, [-1], with_edge=True).sample_from_nodes(seeds)
    channel.send({"edges": sample.edge})


def partition(folder):
    """Writes both graphs, with their features, in two parts."""
    x, edge_x = cases.all_features(NODES), cases.all_features(EDGES.shape[1])
    plain, typed = str(folder / "plain"), str(folder / "typed")
    glt.partition.RandomPartitioner(plain, RANKS, NODES, EDGES, x, edge_feat=edge_x).partition()
    typed_x = {node_type: cases.all_features(count) for node_type, count in COUNTS.items()}
    glt.partition.RandomPartitioner(typed, RANKS, COUNTS, TYPED_EDGES, typed_x).partition()


def load(folder, name, rank):
    data = glt.distributed.DistDataset()
    data.load(str(folder / name), rank, graph_mode="CPU", feature_with_gpu=False)
    if name == "plain":
        assert 0 < data.graph.edge_count < EDGES.shape[1]
        assert data.node_features.size(0) == NODES // RANKS
        data.init_node_labels(cases.labels_of(torch.arange(NODES)))
    else:
        data.init_node_labels({"user": cases.labels_of(torch.arange(COUNTS["user"]))})
    return data


def check_neighbors(rank, data, workers):
    seeds = torch.arange(rank, NODES, 5)
    loader = glt.distributed.DistNeighborLoader(
        data, [-1, -1], seeds, batch_size=4, worker_options=workers, **EVERYTHING
    )
    for _ in range(2):
        batches = sorted(loader, key=lambda batch: int(batch.batch[0]))
        for batch, own in zip(batches, seeds.split(4), strict=True):
            cases.assert_whole_neighborhood(batch, own, 2)
    return loader


def check_fanout(rank, data, workers):
    loader = glt.distributed.DistNeighborLoader(
        data, [3], torch.arange(NODES), 20, shuffle=True, worker_options=workers, **EVERYTHING
    )
    batches = list(loader)
    assert sorted(torch.cat([batch.batch for batch in batches]).tolist()) == list(range(NODES))
    for batch in batches:
        cases.assert_fanout(batch, 3)
    return loader


def check_links(rank, data, workers):
    positives, negatives = EDGES[:, 10 * rank :][:, :10], glt.sampler.NegativeSampling("binary")
    loader = glt.distributed.DistLinkNeighborLoader(
        data, [3, 2], 10, positives, neg_sampling=negatives, worker_options=workers, **EVERYTHING
    )
    (batch,) = loader
    cases.assert_consistent(batch)
    # GLT checks negative pairs against the local partition alone.
    local = torch.stack(data.graph.topo.to_coo()[:2])
    ends = batch.node[batch.edge_label_index].flip(0)
    cases.assert_binary_links(ends, batch.edge_label, positives, local)
    return loader


def check_subgraphs(rank, data, workers):
    seeds = torch.arange(rank, NODES, 11)
    loader = glt.distributed.DistSubGraphLoader(
        data, seeds, [-1], len(seeds), worker_options=workers, **EVERYTHING
    )
    (batch,) = loader
    cases.assert_induced(batch, seeds)
    return loader


def check_typed_neighbors(rank, data, workers):
    users = torch.arange(rank, COUNTS["user"], 3)
    loader = glt.distributed.DistNeighborLoader(
        data, [-1] * 3, ("user", users), len(users), worker_options=workers, **EVERYTHING
    )
    (batch,) = loader
    cases.assert_whole_typed_neighborhood(batch, users, 3)
    return loader


def check_typed_links(rank, data, workers):
    positives = TYPED_EDGES[BUYS][:, 10 * rank :][:, :10]
    options = {"neg_sampling": glt.sampler.NegativeSampling("binary"), **EVERYTHING}
    loader = glt.distributed.DistLinkNeighborLoader(
        data, [3, 2], 10, (BUYS, positives), worker_options=workers, **options
    )
    (batch,) = loader
    cases.assert_typed_consistent(batch)
    items, users = batch[BOUGHT].edge_label_index
    ends = torch.stack([batch["user"].node[users], batch["item"].node[items]]).long()
    local = torch.stack(data.graph[BUYS].topo.to_coo()[:2])
    cases.assert_binary_links(ends, batch[BOUGHT].edge_label, positives, local)
    return loader


def run_collocated(rank, folder, ports):
    """Every kind of loader, sampling in the process that reads it."""
    glt.distributed.init_worker_group(RANKS, rank)
    workers = glt.distributed.CollocatedDistSamplingWorkerOptions(ADDRESS, ports[0])
    plain, typed = load(folder, "plain", rank), load(folder, "typed", rank)
    checks = check_neighbors, check_fanout, check_links, check_subgraphs
    loaders = [check(rank, plain, workers) for check in checks]
    loaders += [check(rank, typed, workers) for check in (check_typed_neighbors, check_typed_links)]
    _finish(loaders)


def run_with_workers(rank, folder, ports):
    """Loaders whose batches come from processes of their own, through shared memory."""
    glt.distributed.init_worker_group(RANKS, rank)
    glt.distributed.init_rpc(ADDRESS, ports[0], num_rpc_threads=2)
    plain, typed = (
        glt.distributed.MpDistSamplingWorkerOptions(1, torch.device("cpu"), 4, ADDRESS, port)
        for port in ports[1:]
    )
    _finish(
        [
            check_neighbors(rank, load(folder, "plain", rank), plain),
            check_typed_links(rank, load(folder, "typed", rank), typed),
        ]
    )


def run_servers_and_client(rank, folder, ports):
    """The first two processes each serve a partition, and the third has no data."""
    if rank < RANKS:
        data = load(folder, "plain", rank)
        glt.distributed.init_server(RANKS, rank, data, ADDRESS, ports[0], num_clients=1)
        glt.distributed.wait_and_shutdown_server()
        return
    glt.distributed.init_client(RANKS, 1, 0, ADDRESS, ports[0])
    shares = torch.arange(0, NODES, 3).chunk(RANKS)
    files = [str(folder / f"seeds{server}.pt") for server in range(RANKS)]
    for share, file in zip(shares, files):
        torch.save(share, file)
    workers = glt.distributed.RemoteDistSamplingWorkerOptions(
        list(range(RANKS)), 1, torch.device("cpu"), 4, ADDRESS, ports[1], worker_key="train"
    )
    loader = glt.distributed.DistNeighborLoader(
        None, [-1, -1], files, 5, worker_options=workers, **EVERYTHING
    )
    batches = sorted(loader, key=lambda batch: int(batch.batch[0]))
    for batch, seeds in zip(batches, torch.cat(shares).split(5), strict=True):
        cases.assert_whole_neighborhood(batch, seeds, 2)
    loader.shutdown()
    glt.distributed.shutdown_client()


def _finish(loaders):
    glt.distributed.barrier()
    for loader in loaders:
        loader.shutdown()
    glt.distributed.shutdown_rpc()
