"""2-D convolution and its gradients, on numpy arrays and DLPack tensors.

Images are NHWC, filters are KRSC and outputs are NPQK, unless `layout` is "nchw".

    y = tenon.conv.fprop(x, w, padding=1)

    plan = tenon.conv.Plan(tenon.conv.Problem(x.shape, w.shape, padding=1))
    weights = plan.pack_weights(w)
    plan.run(x, weights, bias=bias, activation="relu", out=y)
"""

from ._helpers import deinterleave, interleave, reference, reorder_filters
from ._one_shot import dgrad, fprop, wgrad
from ._plan import PackedWeights, Plan, can_implement, why_not
from ._problem import Problem

__all__ = [
    "PackedWeights",
    "Plan",
    "Problem",
    "can_implement",
    "deinterleave",
    "dgrad",
    "fprop",
    "interleave",
    "reference",
    "reorder_filters",
    "wgrad",
    "why_not",
]
