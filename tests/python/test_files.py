"""npy and safetensors, against numpy and the safetensors package."""

import os

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from test_tensors import BASE, DTYPES

import tenon

ARRAYS = {
    **{dtype: BASE.astype(dtype) for dtype in DTYPES},
    "no axes": np.array(2.5),
    "empty": np.zeros((3, 0), np.int32),
    "fortran": np.asfortranarray(BASE),
    "reversed": BASE[:, ::-1, ::2],
}
METADATA = {"format": "np", 'a "quoted"\nkey': "naïve \\ text", "empty": ""}


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_numpy_reads_our_npy(array, tmp_path):
    tenon.save_npy(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), array, strict=True)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_we_read_numpys_npy(array, mmap, tmp_path):
    np.save(tmp_path / "a.npy", array)
    loaded = tenon.load_npy(tmp_path / "a.npy", mmap=mmap)
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable != mmap


def test_safetensors_reads_our_file(tmp_path):
    path = tmp_path / "w.safetensors"
    tenon.save_safetensors(path, ARRAYS, METADATA)
    assert_same(safetensors.numpy.load_file(path), ARRAYS)
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == METADATA


@pytest.mark.parametrize("mmap", [False, True])
def test_we_read_safetensors_file(mmap, tmp_path):
    path = tmp_path / "w.safetensors"
    contiguous = {name: array.copy(order="C") for name, array in ARRAYS.items()}
    safetensors.numpy.save_file(contiguous, path, METADATA)
    assert_same(tenon.load_safetensors(path, mmap=mmap), ARRAYS)
    assert tenon.safetensors_metadata(path) == METADATA


def test_bfloat16_comes_back_as_a_tensor(tmp_path):
    torch = pytest.importorskip("torch")
    safetensors_torch = pytest.importorskip("safetensors.torch")
    weights = torch.linspace(-3, 3, 7, dtype=torch.bfloat16)
    safetensors_torch.save_file({"w": weights}, tmp_path / "theirs")
    loaded = tenon.load_safetensors(tmp_path / "theirs")
    assert isinstance(loaded["w"], tenon.Tensor)
    tenon.save_safetensors(tmp_path / "ours", loaded)
    assert torch.equal(safetensors_torch.load_file(tmp_path / "ours")["w"], weights)


def test_a_path_need_not_be_utf8(tmp_path):
    path = os.fsencode(tmp_path) + b"/\xff.npy"
    tenon.save_npy(path, BASE)
    np.testing.assert_array_equal(tenon.load_npy(os.fsdecode(path)), BASE)


def test_a_name_with_a_nul_is_refused_rather_than_cut(tmp_path):
    safetensors.numpy.save_file({"a\0b": BASE}, tmp_path / "w")
    with pytest.raises(tenon.UnsupportedError, match="NUL"):
        tenon.load_safetensors(tmp_path / "w")
    with pytest.raises(tenon.InvalidArgumentError, match="NUL"):
        tenon.save_npy(f"{tmp_path}/a\0b", BASE)
    assert os.listdir(tmp_path) == ["w"]


@pytest.mark.parametrize(
    ("tensors", "metadata"),
    [({"a\0b": BASE}, None), ({1: BASE}, None), ({"a": [1]}, None), ([BASE], None), ({}, {"k": 1})],
)
def test_a_refused_save_leaves_the_old_file(tensors, metadata, tmp_path):
    (tmp_path / "w").write_text("old")
    with pytest.raises(tenon.InvalidArgumentError):
        tenon.save_safetensors(tmp_path / "w", tensors, metadata)
    assert (tmp_path / "w").read_text() == "old"


@pytest.mark.parametrize("load", [tenon.load_npy, tenon.load_safetensors, tenon.Session])
def test_absent_and_foreign_files_are_named(load, tmp_path):
    with pytest.raises(tenon.FileError, match="absent"):
        load(tmp_path / "absent")
    (tmp_path / "page").write_text("<html>not found</html>")
    with pytest.raises(tenon.InvalidDataError, match="page"):
        load(tmp_path / "page")
    with pytest.raises(tenon.InvalidTypeError, match="int"):
        load(3)
