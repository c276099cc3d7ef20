"""Trains GraphSAGE with PyTorch Geometric, on batches that Tenon samples and gathers.

    pip install torch torch-geometric
    python pyg_graphsage.py [cora.safetensors] [--seed N]

It needs neither pyg-lib nor torch-sparse. Only the loader's import differs from plain PyG.
"""

# First, since PyG loads under the newest PyTorch only with its help.
from tenon.pyg import NeighborLoader  # isort: skip

import graphsage_common as common
import torch
from torch_geometric.data import Data


def main() -> None:
    options = common.parse_arguments(__doc__)
    torch.manual_seed(options.seed)
    data = common.load_data(options.data)
    # In PyG a message goes from the first row to the second.
    graph = Data(x=data.x, y=data.y, edge_index=torch.stack([data.targets, data.sources]))

    model = common.make_model(data)
    size, every_neighbor = common.BATCH_SIZE, [-1] * len(common.FANOUTS)
    batches = NeighborLoader(graph, common.FANOUTS, data.train, batch_size=size, shuffle=True)
    common.train(model, batches, options.epochs)

    batches = NeighborLoader(graph, every_neighbor, data.test, batch_size=1024)
    common.report(common.count_correct(model, batches), data)


if __name__ == "__main__":
    main()
