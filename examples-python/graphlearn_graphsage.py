"""Trains GraphSAGE through GraphLearn-for-PyTorch's own loader, which runs on Tenon.

This needs torch, torch-geometric and graphlearn-torch. graphsage_common.py describes the data.
"""

import graphsage_common as common
import torch

import tenon.compat.graphlearn

tenon.compat.graphlearn.install()

import graphlearn_torch as glt  # noqa: E402


def main() -> None:
    options = common.parse_arguments(__doc__)
    torch.manual_seed(options.seed)
    data = common.load_data(options.data)

    dataset = glt.data.Dataset(node_labels=data.y)
    dataset.init_graph((data.sources, data.targets), graph_mode="CPU")
    dataset.init_node_features(data.x, with_gpu=False)
    settings = {"batch_size": common.BATCH_SIZE, "device": "cpu", "seed": options.seed}
    train = glt.loader.NeighborLoader(dataset, common.FANOUTS, data.train, shuffle=True, **settings)
    test = glt.loader.NeighborLoader(dataset, common.ALL_NEIGHBORS, data.test, **settings)

    model = common.make_model(data)
    common.train(model, train, options.epochs)
    common.report(common.count_correct(model, test), data)


if __name__ == "__main__":
    main()
