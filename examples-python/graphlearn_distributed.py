"""Trains GraphSAGE on two processes, each of which has half of the graph and of its features.

GraphLearn-for-PyTorch's distributed loader asks the other process for what it lacks, and
DistributedDataParallel averages the gradients. Tenon samples, stitches the answers together, and
carries the batches from each sampling worker to its trainer.

This needs torch, torch-geometric and graphlearn-torch. graphsage_common.py describes the data.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import graphsage_common as common
import torch

import tenon.compat.graphlearn

tenon.compat.graphlearn.install()

import graphlearn_torch as glt  # noqa: E402

PROCESSES, ADDRESS = 2, "127.0.0.1"


def run_rank(
    rank: int, folder: Path, ports: list[int], task: common.NodeData, options: argparse.Namespace
) -> None:
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=PROCESSES
    )
    glt.distributed.init_worker_group(PROCESSES, rank)
    dataset = glt.distributed.DistDataset()
    dataset.load(str(folder), rank, graph_mode="CPU", feature_with_gpu=False)
    dataset.init_node_labels(task.y)

    def loader(fanouts: list[int], seeds: torch.Tensor, workers: Any, shuffle: bool) -> Any:
        return glt.distributed.DistNeighborLoader(
            dataset,
            fanouts,
            seeds,
            batch_size=common.BATCH_SIZE // PROCESSES,
            shuffle=shuffle,
            collect_features=True,
            to_device="cpu",
            random_seed=options.seed * PROCESSES + rank,
            worker_options=workers,
        )

    # Every process must take as many steps as the others, so each gets as many seeds.
    share = task.train.split(len(task.train) // PROCESSES)[rank]
    apart = glt.distributed.MpDistSamplingWorkerOptions(
        worker_devices=torch.device("cpu"), master_addr=ADDRESS, master_port=ports[0]
    )
    train = loader(common.FANOUTS, share, apart, shuffle=True)
    here = glt.distributed.CollocatedDistSamplingWorkerOptions(ADDRESS, ports[1])
    test = loader(common.ALL_NEIGHBORS, task.test.chunk(PROCESSES)[rank], here, shuffle=False)

    model = common.make_model(task)
    common.train(torch.nn.parallel.DistributedDataParallel(model), train, options.epochs)
    correct = torch.tensor(common.count_correct(model, test))
    # This also keeps each partition served until no process needs it.
    torch.distributed.all_reduce(correct)
    if rank == 0:
        common.report(int(correct), task)
    train.shutdown()
    test.shutdown()
    glt.distributed.shutdown_rpc()
    torch.distributed.destroy_process_group()


def main() -> None:
    options = common.parse_arguments(__doc__)
    torch.manual_seed(options.seed)
    data = common.load_data(options.data)
    # Both processes are on this machine.
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["TP_SOCKET_IFNAME"] = "lo"
    ports = [glt.utils.get_free_port(ADDRESS) for _ in range(2)]
    with tempfile.TemporaryDirectory() as folder:
        edges = data.sources, data.targets
        glt.partition.RandomPartitioner(folder, PROCESSES, len(data.x), edges, data.x).partition()
        # The processes get the graph and the features from their partitions alone.
        task = data._replace(sources=None, targets=None, x=torch.empty(0, data.x.shape[1]))
        torch.multiprocessing.spawn(run_rank, (Path(folder), ports, task, options), PROCESSES)


if __name__ == "__main__":
    main()
