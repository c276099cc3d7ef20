"""The names of GraphLearn-for-PyTorch's native module, `py_graphlearn_torch`.

`install()` has the `graphlearn_torch` package use them. They take and give torch tensors, and
PyTorch is imported when one of them first needs it. The CUDA names always exist, and raise on use
where there is no GPU.
"""

from ._graph import CPUSubGraphOp, CUDASubGraphOp, Graph, GraphMode, SubGraph
from ._inducers import (
    CPUHeteroInducer,
    CPUInducer,
    CUDAHeteroInducer,
    CUDAInducer,
    cpu_stitch_sample_results,
    cuda_stitch_sample_results,
)
from ._install import install
from ._queue import QueueTimeoutError, SampleQueue
from ._samplers import (
    CPURandomNegativeSampler,
    CPURandomSampler,
    CPUWeightedSampler,
    CUDARandomNegativeSampler,
    CUDARandomSampler,
    RandomSeedManager,
)
from ._unified import SharedTensor, UnifiedTensor

__all__ = [
    "CPUHeteroInducer",
    "CPUInducer",
    "CPURandomNegativeSampler",
    "CPURandomSampler",
    "CPUSubGraphOp",
    "CPUWeightedSampler",
    "CUDAHeteroInducer",
    "CUDAInducer",
    "CUDARandomNegativeSampler",
    "CUDARandomSampler",
    "CUDASubGraphOp",
    "Graph",
    "GraphMode",
    "QueueTimeoutError",
    "RandomSeedManager",
    "SampleQueue",
    "SharedTensor",
    "SubGraph",
    "UnifiedTensor",
    "cpu_stitch_sample_results",
    "cuda_stitch_sample_results",
    "install",
]
