"""PyTorch Geometric's neighbour loaders on Tenon, which need neither pyg-lib nor torch-sparse.

from tenon.pyg import NeighborLoader  # In place of `from torch_geometric.loader import ...`.
"""

from ..compat._frameworks import import_torch_geometric

import_torch_geometric()

from ._loaders import LinkNeighborLoader, NeighborLoader  # noqa: E402
from ._sampler import NeighborSampler  # noqa: E402

__all__ = ["LinkNeighborLoader", "NeighborLoader", "NeighborSampler"]
