"""The CPU names of GraphLearn-for-PyTorch's native module, `py_graphlearn_torch`.

They take and give torch tensors. PyTorch is imported when one of them first needs it.
"""

from ._graph import CPUSubGraphOp, Graph, GraphMode, SubGraph
from ._inducers import CPUHeteroInducer, CPUInducer, cpu_stitch_sample_results
from ._queue import QueueTimeoutError, SampleQueue
from ._samplers import (
    CPURandomNegativeSampler,
    CPURandomSampler,
    CPUWeightedSampler,
    RandomSeedManager,
)

__all__ = [
    "CPUHeteroInducer",
    "CPUInducer",
    "CPURandomNegativeSampler",
    "CPURandomSampler",
    "CPUSubGraphOp",
    "CPUWeightedSampler",
    "Graph",
    "GraphMode",
    "QueueTimeoutError",
    "RandomSeedManager",
    "SampleQueue",
    "SubGraph",
    "cpu_stitch_sample_results",
]
