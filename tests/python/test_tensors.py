"""Tensors to and from numpy, PyTorch and DLPack."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import tenon

DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
BASE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
HAS_DLPACK_1 = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
MAY_IMPORT_BFLOAT16 = np.lib.NumpyVersion(np.__version__) >= "2.5.0"

SHARED_VIEWS = {
    "contiguous": BASE,
    "transposed": BASE.transpose(2, 0, 1),
    "reversed": BASE[::-1, :, ::-2],
    "broadcast": np.broadcast_to(BASE[0, 0], (5, 4)),
    "no axes": BASE[1, 2, 3, ...],
    "unaligned": np.frombuffer(b"\0" + BASE.tobytes(), np.float32, offset=1),
}
COPIED_VIEWS = {
    "byte-swapped": BASE.astype(">f4"),
    "field of a record": np.rec.fromarrays([BASE.ravel(), np.ones(24, np.uint8)]).f0,
    "scalar": np.float32(3),
    "empty": BASE[:, :0],
}


class Producer:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("view", SHARED_VIEWS.values(), ids=SHARED_VIEWS)
def test_a_view_is_shared_and_read_in_order(view):
    tensor = tenon.Tensor(view)
    assert tensor.numpy().ctypes.data == view.ctypes.data
    assert tensor.read_only == (not view.flags.writeable) == (not tensor.numpy().flags.writeable)
    np.testing.assert_array_equal(tensor.numpy(), view, strict=True)
    np.testing.assert_array_equal(tensor.copy().numpy(), view, strict=True)


@pytest.mark.parametrize("view", COPIED_VIEWS.values(), ids=COPIED_VIEWS)
def test_other_arrays_are_never_misread(view):
    array = tenon.Tensor(view).copy().numpy()
    assert array.dtype == np.float32 and array.shape == view.shape
    np.testing.assert_array_equal(array, view)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_every_dtype_crosses_dlpack_both_ways(dtype, producer):
    array = BASE.astype(dtype)[:, ::-1, 1:]
    tensor = tenon.Tensor(producer(array))
    assert (tensor.dtype, tensor.shape, tensor.strides) == (dtype, (2, 3, 3), (12, -4, 1))
    back = np.from_dlpack(producer(tensor))
    assert back.ctypes.data == array.ctypes.data
    np.testing.assert_array_equal(back, array, strict=True)


@pytest.mark.parametrize("source", [lambda array: array, Producer, OldProducer])
@pytest.mark.parametrize("user", [tenon.Tensor.numpy, tenon.Tensor.__dlpack__, np.from_dlpack])
def test_memory_lives_exactly_as_long_as_its_last_user(source, user):
    array = BASE.copy()
    alive = weakref.ref(array)
    last_user = user(tenon.Tensor(source(array)))
    del array
    gc.collect()
    assert alive() is not None
    del last_user
    assert alive() is None


def test_a_refused_capsule_is_left_to_free_its_tensor():
    array = np.zeros(3, np.complex64)
    alive = weakref.ref(array)
    with pytest.raises(tenon.UnsupportedError, match=r"the source: .* code 5"):
        tenon.Tensor(Producer(array))
    del array
    gc.collect()
    assert alive() is None


@pytest.mark.skipif(MAY_IMPORT_BFLOAT16, reason="numpy 2.5 takes bfloat16 once ml_dtypes is loaded")
def test_a_consumer_that_refuses_a_tensor_gets_its_own_error():
    tensor = tenon.Tensor.zeros([2], "bfloat16")
    with pytest.raises((BufferError, RuntimeError), match="dtype"):
        np.from_dlpack(tensor)
    with pytest.raises(tenon.UnsupportedError, match="numpy has no bfloat16"):
        tensor.numpy()


@pytest.mark.skipif(not HAS_DLPACK_1, reason="numpy has DLPack 1.0 from its version 2.1")
def test_read_only_memory_stays_so():
    tensor = tenon.Tensor(Producer(np.frombuffer(bytes(8), np.int32)))
    assert tensor.read_only
    assert not np.from_dlpack(tensor).flags.writeable
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


@pytest.mark.parametrize("options", [{"stream": 1}, {"dl_device": (2, 0)}])
def test_an_export_to_another_device_is_refused(options):
    with pytest.raises(BufferError, match="cpu:0"):
        tenon.Tensor(BASE).__dlpack__(**options)


def test_pytorch_shares_bfloat16_both_ways():
    torch = pytest.importorskip("torch")
    original = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4).t()[1:]
    tensor = tenon.Tensor(original)
    assert (tensor.dtype, tensor.shape) == ("bfloat16", (3, 3))
    assert torch.from_dlpack(tensor).data_ptr() == original.data_ptr()
    assert torch.equal(torch.from_dlpack(tensor.copy()), original)
    with pytest.raises(tenon.UnsupportedError, match="detach"):
        tenon.Tensor(torch.ones(1, requires_grad=True))


def test_zeros():
    array = tenon.Tensor.zeros((2, 3), np.int16, context=tenon.Context(1)).numpy()
    np.testing.assert_array_equal(array, np.zeros((2, 3), np.int16), strict=True)


@pytest.mark.parametrize(
    "source",
    [
        np.zeros(2, np.complex64),
        np.zeros(2, np.longdouble),
        np.array(["text"]),
        np.array([None]),
        np.array(["2020-01-01"], "datetime64[D]"),
        np.zeros(2, "f4, f4"),
    ],
    ids=lambda array: str(array.dtype),
)
def test_other_dtypes_are_refused(source):
    with pytest.raises(tenon.UnsupportedError, match="has dtype"):
        tenon.Tensor(source)


@pytest.mark.parametrize("source", [[1.0], "text", b"bytes", 1.0, None, [BASE]], ids=type)
def test_other_objects_are_refused(source):
    with pytest.raises(tenon.InvalidTypeError, match=type(source).__name__):
        tenon.Tensor(source)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        ([2**64 + 1], "float32", tenon.InvalidArgumentError, "signed 64-bit"),
        ([2**62, 4], "float32", tenon.InvalidArgumentError, "overflows"),
        ([-1], "float32", tenon.InvalidArgumentError, "negative"),
        ([1.5], "float32", tenon.InvalidTypeError, "an integer"),
        (3, "float32", tenon.InvalidTypeError, "a sequence"),
        ([2**55], "float32", tenon.OutOfMemoryError, "cannot allocate"),
        ([1], "float33", tenon.UnsupportedError, "float33"),
        ([1], None, tenon.InvalidTypeError, "None"),
    ],
)
def test_impossible_tensors_are_refused(shape, dtype, error, message):
    with pytest.raises(error, match=message):
        tenon.Tensor.zeros(shape, dtype)


def test_a_handle_never_gets_a_second_owner():
    tensor = tenon.Tensor(BASE)
    for duplicate in (copy.deepcopy, pickle.dumps):
        with pytest.raises(tenon.UnsupportedError, match="pickled"):
            duplicate(tensor)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tensor.numpy())), BASE)


def test_without_a_gpu_the_error_says_why():
    if tenon.cuda_device_count() > 0:
        pytest.skip("this machine has a GPU")
    with pytest.raises(tenon.DeviceError, match=r"no CUDA driver|the CUDA driver sees no GPU"):
        tenon.Tensor(np.zeros(3)).to("cuda")
