"""Tensor refs, and the tensors that they and arrays stand for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from ... import _dtypes
from ..._errors import InvalidTypeError
from ..._system import device_codes
from ..._tensor import Tensor, TensorLike
from ...conv._views import at_address, borrow, borrow_in_place
from ._checks import InvalidProblemError, instance, integer
from ._coords import Tensor4DCoord
from ._layouts import Layout, TensorC32RSK32, TensorNC32HW32, TensorNHWC
from ._scalars import Scalar


class TensorRef:
    """An address, with the layout there. Keeping the memory alive is up to you."""

    _dtype: ClassVar[str]
    _layout_class: ClassVar[type[Layout]]

    def __init__(self, address: int, layout: Layout) -> None:
        self._address = integer(address, "address")
        if not isinstance(layout, self._layout_class):
            raise InvalidTypeError(f"layout is {layout!r}; expected {self._layout_class.__name__}")
        self._layout = layout

    def data(self) -> int:
        """The address of the first element."""
        return self._address

    def layout(self) -> Layout:
        """Where the other elements lie."""
        return self._layout

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._address:#x}, {self._layout})"


class TensorRefF16NHWC(TensorRef):
    """Refers to float16, channels last."""

    _dtype, _layout_class = "float16", TensorNHWC


class TensorRefBF16NHWC(TensorRef):
    """Refers to bfloat16, channels last."""

    _dtype, _layout_class = "bfloat16", TensorNHWC


class TensorRefF32NHWC(TensorRef):
    """Refers to float32, channels last."""

    _dtype, _layout_class = "float32", TensorNHWC


class TensorRefF64NHWC(TensorRef):
    """Refers to float64, channels last."""

    _dtype, _layout_class = "float64", TensorNHWC


class TensorRefS32NHWC(TensorRef):
    """Refers to int32, channels last."""

    _dtype, _layout_class = "int32", TensorNHWC


class TensorRefS8NHWC(TensorRef):
    """Refers to int8, channels last."""

    _dtype, _layout_class = "int8", TensorNHWC


class TensorRefS8NC32HW32(TensorRef):
    """Refers to an int8 image or output, in blocks of 32 channels."""

    _dtype, _layout_class = "int8", TensorNC32HW32


class TensorRefS8C32RSK32(TensorRef):
    """Refers to int8 filters, in blocks of 32 channels."""

    _dtype, _layout_class = "int8", TensorC32RSK32


def get_tensor_ref(address: int, data: Scalar, layout: Layout) -> TensorRef:
    """The ref for the element type of `data`, such as `int8(0)`, and for this layout."""
    dtype = instance(data, Scalar, "data").dtype
    for ref in TensorRef.__subclasses__():
        if ref._dtype == dtype and isinstance(layout, ref._layout_class):
            return ref(address, layout)
    raise InvalidTypeError(f"there is no tensor ref of {dtype} in the layout {layout!r}")


class Operand:
    """A ref to memory of `device`, or an array. Its tensors last while it and the source do."""

    def __init__(
        self, source: object, name: str, device: str = "cpu", *, is_written: bool = False
    ) -> None:
        self.name, self.device, self._is_written = name, device, is_written
        self.ref = source if isinstance(source, TensorRef) else None
        if self.ref is None:
            self._array = (borrow_in_place if is_written else borrow)(source, name)
            self.device = self._array.device

    def holds(self, count: int) -> bool:
        """Whether it is an array of this many elements."""
        return self.ref is None and math.prod(self._array.shape) == count

    def check_count(self, extent: Sequence[int]) -> None:
        if not self.holds(math.prod(extent)):
            raise InvalidProblemError(
                f"{self.name} has shape {list(self._array.shape)}; "
                f"expected {math.prod(extent)} elements, for the extent {list(extent)}"
            )

    def layout(self, extent: Tensor4DCoord, of_arrays: type[Layout]) -> Layout:
        return of_arrays.packed(extent) if self.ref is None else self.ref.layout()

    def tensor(self, extent: Tensor4DCoord, layout: Layout) -> Tensor:
        """Its elements with the layout's axes. An array that has those keeps its own strides."""
        shape, strides = layout._axes(tuple(extent))
        if self.ref is None:
            if self._array.shape == shape:
                return self._array
            self.check_count(tuple(extent))
        return self.strided(shape, strides)

    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
        """Its memory with other axes. For an array, they must stay within its count of elements."""
        if self.ref is not None:
            dtype = _dtypes.code_of(self.ref._dtype, self.name)
            return self._view(self.ref.data(), dtype, shape, strides, not self._is_written)
        if not _is_row_major(self._array):
            if self._is_written:
                raise InvalidProblemError(
                    f"{self.name} has shape {list(self._array.shape)} and strides "
                    f"{list(self._array.strides)}; expected no gaps, or the shape {list(shape)}"
                )
            self._array = self._array.copy()
        # Tenon will not know that the two share memory, and so cannot order their uses on a GPU.
        self._array.synchronize()
        info = self._array._info
        return self._view(info.data, info.dtype, shape, strides, bool(info.read_only))

    def _view(
        self, address: int, dtype: int, shape: Sequence[int], steps: Sequence[int], read_only: bool
    ) -> Tensor:
        view = at_address(address, dtype, shape, steps, read_only, device_codes(self.device))
        # Dropping a view waits for a GPU's work on it, and only then may its array go.
        view._handle.keeps = self._array if self.ref is None else None
        return view


def overwrite(target: Tensor, values: TensorLike, what: str) -> None:
    if target.read_only:
        raise InvalidProblemError(f"{what} is read-only; expected memory that can be written")
    target.copy_from(values)


def _is_row_major(tensor: Tensor) -> bool:
    shape = tensor.shape
    axes = enumerate(zip(shape, tensor.strides), 1)
    return all(size == 1 or stride == math.prod(shape[after:]) for after, (size, stride) in axes)
