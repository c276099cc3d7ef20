"""Attention and the operators that feed it, at sizes that ONNX's node tests do not reach."""

import numpy as np
import onnx
import pytest
from model_builder import Builder
from onnx.reference import ReferenceEvaluator

import tenon


def evaluated(model, feeds):
    """ONNX Runtime lacks some of these forms, and ONNX's own evaluator has them all."""
    with np.errstate(invalid="ignore"):
        return ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)


def operands(b, queries=53, keys=71, heads=(4, 2), sizes=(19, 35)):
    shapes = [(heads[0], queries, sizes[0]), (heads[1], keys, sizes[0]), (heads[1], keys, sizes[1])]
    return [b.input((2, *shape)) for shape in shapes]


def test_grouped_heads_with_a_mask_and_a_cache_match_onnx_runtime():
    b = Builder(opset=23)
    past = [b.input((2, 2, 9, 19)), b.input((2, 2, 9, 35))]
    b.check(*b.Attention(*operands(b), b.input((2, 1, 53, 80)), *past, softcap=3.0, outputs=3))


def test_joined_heads_match_onnx_runtime():
    b = Builder(opset=23)
    q, k, v = b.Split(b.input((2, 50, 96)), [48, 24, 24], axis=2, outputs=3)
    steps = b.check(b.Attention(q, k, v, q_num_heads=6, kv_num_heads=3, is_causal=1))
    assert steps == ["Attention"]


@pytest.mark.parametrize("mode", range(4))
def test_scores_are_shown_at_each_stage(mode):
    b = Builder(opset=25)
    mask = b.input(b.normal(4, 26, 30) > 0)
    # The evaluator caps even the first stage, which the specification says is the plain product.
    options = {"left_window_size": 3, "right_window_size": 1, "softcap": 2.0 if mode else 0.0}
    inputs = operands(b, 26, 33, sizes=(5, 3))
    outputs = b.Attention(*inputs, mask, qk_matmul_output_mode=mode, outputs=4, **options)
    b.check(*outputs, reference=evaluated)


@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": 1}, {"is_causal": 1, "left_window_size": 20}, {"right_window_size": 0}],
)
def test_padding_and_windows_hide_keys(options):
    b = Builder(opset=25)
    inputs = operands(b, keys=150, heads=(2, 1), sizes=(8, 8))
    y = b.Attention(*inputs, None, None, None, b.input(np.array([140, 31])), **options)
    b.check(y, reference=evaluated)


def test_strided_operands_and_masks():
    b = Builder(opset=23)
    q, k, v = (b.Transpose(b.input((2, 9, 3, 11)), perm=[0, 2, 3, 1]) for _ in range(3))
    b.check(b.Attention(q, k, v, b.Transpose(b.input((11, 11))), scale=0.5))


def test_no_keys_give_zeros():
    b = Builder(opset=23)
    [y] = b.run(b.Attention(*operands(b, keys=0)))
    np.testing.assert_array_equal(y, np.zeros((2, 4, 53, 35)))


def test_nan_in_a_query_is_not_taken_for_masking():
    b = Builder(opset=23)
    y = b.Attention(*operands(b, 3, 4), np.zeros((3, 4), np.float32))
    b.feeds["x0"][:, :, 1] = np.nan
    assert np.isnan(b.run(y)[0]).all(axis=(0, 1, 3)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "sizes, others, options, message",
    [
        ({"heads": (4, 3)}, [], {}, "do not fit together"),
        ({}, [(3, 53, 71)], {}, "attn_mask has shape"),
        ({}, [None, (2, 2, 1, 19)], {}, "must come together"),
        ({}, [None, (2, 2, 1, 19), (2, 2, 1, 19)], {}, "past_value has shape"),
        ({}, [None, None, None, np.array([3, 72])], {}, "nonpad_kv_seqlen has 72"),
        ({}, [], {"q_num_heads": 2}, "not that of 2 heads"),
        ({}, [], {"left_window_size": -2}, "left_window_size is -2"),
        ({}, [], {"qk_matmul_output_mode": 4}, "expected 0 to 3"),
    ],
)
def test_bad_attention_is_refused(sizes, others, options, message):
    b = Builder(opset=25)
    others = [None if other is None else b.input(other) for other in others]
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        b.run(b.Attention(*operands(b, **sizes), *others, **options))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_reads_transposed_heads(interleaved):
    b = Builder(opset=23)
    x = b.Transpose(b.input((2, 70, 5, 24)), perm=[0, 2, 1, 3])
    caches, positions = [b.normal(90, 9), b.normal(90, 9)], b.random.integers(0, 90, (2, 70))
    options = {"interleaved": interleaved, "rotary_embedding_dim": 18, "num_heads": 5}
    y = b.RotaryEmbedding(x, *caches, b.input(positions), **options)
    b.check(y)
    positions[1, 3] = 90
    with pytest.raises(tenon.InvalidArgumentError, match="position 90 is not in a cache of 90"):
        b.run(y)


def test_tensor_scatter_wraps_only_if_asked():
    b = Builder(opset=24)
    cache, update = (b.input(b.random.integers(0, 99, (2, 3, n, 4), np.int16)) for n in (5, 3))
    starts = b.input(np.array([1, 9]))
    b.check(b.TensorScatter(cache, update, starts, mode="circular"), reference=evaluated)
    with pytest.raises(tenon.InvalidArgumentError, match="write_indices has 9; expected 0 to 2"):
        b.run(b.TensorScatter(cache, update, starts))
