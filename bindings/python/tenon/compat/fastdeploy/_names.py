"""Paddle's names for passes and operators, as Tenon's."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._system import operators, passes
from ._reports import notice

# Paddle has a pass for each pattern, and Tenon one for each kind of pattern.
_PASSES = {
    r"(depthwise_)?conv(2d)?(_transpose)?(_eltwiseadd)?_bn_fuse_pass": "fold_batch_norm",
    r"conv(2d|3d|_transpose)?_(bias|activation|elementwise_add2?|add)\w*_pass": "fuse_epilogues",
    r"(fc|fc_\w+|matmul_(activation|elementwise_add)\w*)_(fuse|mkldnn)_pass": "fuse_epilogues",
    r"constant_folding_pass": "fold_constants",
    r"identity_(scale_)?op_clean_pass|simplify_with_basic_ops_pass": "remove_identities",
    r"(silu|gelu|sigmoid_elementmul)_fuse_pass": "recognize_activations",
    r"layer_norm_fuse_pass": "recognize_norms",
    r"multihead_matmul_fuse_pass\w*|self_attention_fuse_pass": "fuse_attention",
    r"conv_(bias_mkldnn|elementwise_add|affine_channel)_fuse_pass": "fold_arithmetic",
    r"fc_fuse_pass": "fuse_bias",
}

_OPERATORS = {
    "arg_max": "ArgMax",
    "bilinear_interp": "Resize",
    "batch_norm": "BatchNormalization",
    "conv2d": "Conv",
    "conv2d_transpose": "ConvTranspose",
    "deformable_conv": "DeformConv",
    "depthwise_conv2d": "Conv",
    "fc": "MatMul",
    "flatten_contiguous_range": "Reshape",
    "group_norm": "GroupNormalization",
    "instance_norm": "InstanceNormalization",
    "layer_norm": "LayerNormalization",
    "lookup_table": "Gather",
    "multiclass_nms3": "tenon.MulticlassNms",
    "nearest_interp": "Resize",
    "pad3d": "Pad",
    "pool2d": "AveragePool GlobalAveragePool GlobalMaxPool MaxPool",
    "relu6": "Clip",
    "rnn": "GRU LSTM RNN",
    "scale": "Add Mul",
    "strided_slice": "Slice",
}


def tenon_passes(names: Iterable[str]) -> list[str]:
    """Leaves out, with a notice, those that have no match."""
    known = passes()
    found: list[str] = []
    for name in names:
        mapped = [ours for theirs, ours in _PASSES.items() if re.fullmatch(theirs, name)]
        if matches := known.keys() & [name, *mapped]:
            found += matches
        else:
            notice("delete_pass: no pass matches %r; Tenon's are %s", name, ", ".join(known))
    return sorted(set(found))


def tenon_operators(names: Iterable[str]) -> list[str]:
    """Leaves out, with a notice, those that have no match."""
    # Most differ from ONNX's only in their spelling, as `reduce_mean` and `reshape2` do.
    known = {ours.removeprefix("tenon.").lower(): ours for ours in operators()}
    found = []
    for name in names:
        stem = re.sub(r"^elementwise_|^tenon\.|(_v)?2$", "", name)
        if matches := _OPERATORS.get(stem) or known.get(stem.replace("_", "").lower()):
            found += matches.split()
        else:
            notice("disable_trt_ops: no operator of Tenon's matches %r", name)
    return sorted(set(found))
