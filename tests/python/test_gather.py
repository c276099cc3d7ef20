"""Gathering rows, against numpy's indexing."""

import gc
import re

import numpy as np
import pytest

import tenon

DTYPES = ["?", "i1", "f2", "f4", "f8", "u8", ">f4", "c8", "M8[s]", "S3", "i2,f4"]


def random_table(shape, dtype="f4"):
    values = np.random.default_rng(0).integers(0, 100, shape)
    return values % 2 == 0 if dtype == "?" else values.astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", [(), (0,), (1,), (3,), (100,), (5, 7)])
def test_any_dtype_shape_and_strides(dtype, row):
    rng, table = np.random.default_rng(1), random_table((60, *row), dtype)
    for view in (table, table[::-2], np.asfortranarray(table), table[..., ::-1]):
        for shape, id_dtype in [((0,), "i8"), ((70,), "i4"), ((3, 4), "i8"), ((), "u1")]:
            ids = rng.integers(0, 30, shape).astype(id_dtype)
            rows = tenon.gather(view, ids)
            assert rows.dtype == table.dtype and np.array_equal(rows, view[ids])
            out = np.zeros_like(rows, order="C")
            assert tenon.gather(view, ids, out) is out and np.array_equal(out, rows)


@pytest.mark.parametrize("row_bytes", [1, 8, 63, 64, 100, 400, 5000])
@pytest.mark.parametrize("offset", [0, 1, 16])
def test_large_results_at_any_alignment_write_only_their_own_bytes(row_bytes, offset):
    table = random_table((500, row_bytes), "u1")
    ids = np.random.default_rng(2).integers(0, 500, min(12_000_000 // row_bytes, 300_001))
    size = len(ids) * row_bytes
    for threads in (1, 3):
        memory = np.full(size + 200, 255, np.uint8)
        out = memory[64 + offset :][:size].reshape(-1, row_bytes)
        tenon.gather(table, ids, out, context=tenon.Context(threads))
        assert np.array_equal(out, table[ids])
        assert (memory[: 64 + offset] == 255).all() and (memory[64 + offset + size :] == 255).all()


def test_an_unaligned_table_and_result():
    def unaligned(*shape):
        return np.zeros(8 * np.prod(shape) + 1, np.uint8)[1:].view("f8").reshape(shape)

    table, ids = unaligned(9, 6), np.array([8, 0, 3])
    table[...] = random_table((9, 6))
    for view in (table, table[:, ::2]):
        assert np.array_equal(tenon.gather(view, ids, unaligned(3, view.shape[1])), view[ids])


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_table_in_parts_with_an_id_map(tmp_path, dtype):
    rng, whole = np.random.default_rng(3), random_table((900, 6), dtype)
    np.save(tmp_path / "part.npy", whole[100:500])
    mapped = np.load(tmp_path / "part.npy", mmap_mode="r")
    parts = [whole[:0], whole[:100].copy(), mapped, whole[:0], np.asfortranarray(whole[500:])]
    id_map, ids = rng.permutation(900), rng.integers(0, 900, 20_000)
    plain, remapped = tenon.FeatureTable(parts), tenon.FeatureTable(parts, id_map.astype("i4"))
    del parts, mapped
    gc.collect()
    assert np.array_equal(plain.gather(ids), whole[ids])
    assert np.array_equal(remapped.gather(ids, np.empty((20_000, 6), dtype)), whole[id_map[ids]])


def test_torch_tensors_and_bfloat16():
    torch = pytest.importorskip("torch")
    table, ids = torch.randn(9, 4).bfloat16(), torch.tensor([8, 0, 8])
    assert torch.equal(torch.from_dlpack(tenon.gather(table, ids)), table[ids])
    assert torch.equal(tenon.gather(table, ids, torch.empty_like(table[ids])), table[ids])


@pytest.mark.parametrize("name", ["complex64", "complex128", "float8_e4m3fn", "float8_e5m2"])
def test_torch_dtypes_that_tensors_lack(name):
    torch = pytest.importorskip("torch")
    dtype, wide = getattr(torch, name), torch.complex128
    values = torch.arange(36.0).view(4, 9) * (1 + 2j if "complex" in name else 1)
    table, ids = values.to(dtype).T.conj(), torch.tensor([8, 0, 8])
    parts, out = tenon.FeatureTable([table[:2], table[2:]]), torch.empty(3, 4, dtype=dtype)
    tenon.gather(table, ids, out)
    for rows in (tenon.gather(table, ids), parts.gather(ids), out):
        assert rows.dtype == dtype and torch.equal(rows.to(wide), table.to(wide)[ids])
    assert tenon.gather(table, ids[:0]).shape == (0, 4)
    with pytest.raises(tenon.InvalidArgumentError, match="expected that of the table"):
        tenon.gather(table, ids, np.zeros((3, 4), "c8"))


def test_a_result_is_recycled_only_once_nothing_refers_to_it():
    table = tenon.FeatureTable(np.arange(1000.0))
    kept = table.gather(np.arange(1000))[1:]
    addresses = {table.gather(np.zeros(1000, int)).ctypes.data for _ in range(5)}
    assert len(addresses) == 1 and kept.tolist() == list(range(1, 1000))


def test_a_refusal_names_its_cause_and_leaves_out_alone():
    table, ids, out = random_table((4, 2)), np.array([1, 2]), np.zeros((2, 2), "f4")
    mapped = tenon.FeatureTable(table, np.array([0, 1, -1]))
    for call, message in [
        (lambda: tenon.gather(table, np.array([1, 4]), out), "ids[1] is 4; expected 0 to 3"),
        (lambda: tenon.gather(table, np.array([1, -1]), out), "ids[1] is -1"),
        (lambda: tenon.gather(table, ids > 0, out), "ids has dtype bool"),
        (lambda: tenon.gather(table, ids[:1], out), "expected float32 [1, 2]"),
        (lambda: tenon.gather(table, ids, out.view("i4")), "out is int32"),
        (lambda: tenon.gather(table, ids, out.view(">f4")), "out has dtype >f4"),
        (lambda: tenon.gather(table, ids, out.T), "expected a contiguous"),
        (lambda: tenon.gather(table, ids, np.broadcast_to(out, (2, 2))), "out is read-only"),
        (lambda: tenon.gather(table, ids, table[:2]), "out shares memory"),
        (lambda: tenon.gather(np.array(1.0), ids), "is a scalar"),
        (lambda: tenon.gather(np.array(1j), ids), "is a scalar"),
        (lambda: mapped.gather(ids, out), "ids[1] is 2, which maps to -1"),
        (lambda: mapped.gather(ids + 1, out), "ids[1] is 3; expected 0 to 2"),
        (lambda: tenon.FeatureTable([]), "no parts"),
        (lambda: tenon.FeatureTable([table, table[:, :1]]), "part 1 has rows of float32 [1]"),
        (lambda: tenon.FeatureTable([table.astype("c8"), table]), "part 1 has dtype float32"),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=re.escape(message)):
            call()
    with pytest.raises(tenon.UnsupportedError, match="object"):
        tenon.gather(table.astype(object), ids)
    assert not out.any() and np.array_equal(mapped.gather(ids - 1), table[:2])
