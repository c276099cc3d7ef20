"""CUTLASS's problems on Tenon's kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, Union

from .... import conv
from ...._errors import InvalidTypeError, UnsupportedError
from ...._tensor import Tensor, TensorLike
from ...._types import TENON_DEVICE_CUDA
from ....conv._problem import refuse_unknown
from .._checks import InvalidProblemError, as_runtime_errors, instance
from .._coords import Tensor4DCoord
from .._layouts import Layout, TensorC32RSK32, TensorNC32HW32, TensorNHWC
from .._refs import Operand, TensorRef, overwrite
from .._scalars import Scalar
from ._enums import IteratorAlgorithm, Operator, SplitKMode, StrideSupport
from ._implicit_gemm import checked, extents
from ._problem_size import Conv2dProblemSize

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Unpack

Source = Union[TensorRef, TensorLike]

_KINDS = {TensorNC32HW32: "activations", TensorC32RSK32: "filters"}


class KernelOptions(TypedDict, total=False):
    """What CUTLASS fixes when it compiles a kernel, and where Tenon runs it."""

    iterator_algorithm: IteratorAlgorithm | None
    stride_support: StrideSupport
    split_k_mode: SplitKMode
    threads: int | None
    device: str | None
    allow_tf32: bool


class RunOptions(KernelOptions, total=False):
    alpha: float | Scalar
    beta: float | Scalar
    layout: type[Layout]
    reordered: bool


def tenon_problem(problem_size: Conv2dProblemSize) -> conv.Problem:
    """The same problem for `tenon.conv`, whose plans can be kept and can pack their weights."""
    p = instance(problem_size, Conv2dProblemSize, "problem_size")
    with as_runtime_errors():
        return conv.Problem(
            tuple(p.activation_extent()),
            tuple(p.filter_extent()),
            stride=(p.stride_h, p.stride_w),
            padding=(p.pad_h, p.pad_w),
            dilation=(p.dilation_h, p.dilation_w),
            groups=p.groups,
            mode=p.mode.name,
            output_size=(p.P, p.Q),
        )


def can_implement(
    conv_kind: Operator,
    problem_size: Conv2dProblemSize,
    dtype: DTypeLike = "float32",
    **options: Unpack[KernelOptions],
) -> bool:
    """Whether `run` takes this problem for an A of this dtype. If not, `run` says why."""
    refuse_unknown(options, list(KernelOptions.__annotations__))
    operator, _ = checked(conv_kind, problem_size)
    try:
        with as_runtime_errors():
            problem, keywords = tenon_problem(problem_size), _plan_keywords(problem_size, options)
            return conv.can_implement(problem, operator.name, dtype=dtype, **keywords)
    except InvalidProblemError:
        return False


def run(
    conv_kind: Operator,
    problem_size: Conv2dProblemSize,
    A: Source,
    B: Source,
    C: Source | None,
    D: Source,
    **options: Unpack[RunOptions],
) -> None:
    """Sets D to `alpha * conv(A, B) + beta * C`, where `alpha` is 1 and `beta` is 0 by default.

    Each tensor is a ref, or an array of any shape with the right number of elements. C may be D, or
    have just one value for each channel, and is not read if `beta` is 0. With
    `layout=TensorNC32HW32`, arrays are interleaved, B as TensorC32RSK32; `reordered=True` then says
    that B has been through `host.reorder_convK`. By default Tenon chooses the `iterator_algorithm`,
    `stride_support` is strided, and `split_k_mode` is Serial. Refs are to memory of `device`,
    which by default is that of the arrays, or else the CPU.
    """
    refuse_unknown(options, list(RunOptions.__annotations__))
    operator, _ = checked(conv_kind, problem_size)
    with as_runtime_errors():
        problem = tenon_problem(problem_size)
        a_extent, b_extent, d_extent = extents(operator, problem_size)
        layout, b_layout = _array_layouts(operator, options)
        device = options.get("device") or _device_of_arrays(A, B, D)
        a = _Tensor(Operand(A, "A", device), a_extent, layout)
        b = _Tensor(Operand(B, "B", device), b_extent, b_layout)
        d = _Tensor(Operand(D, "D", device, is_written=True), d_extent, layout)
        alpha, beta = (_number(options.get("alpha", 1)), _number(options.get("beta", 0)))
        c_operand = None if C is None or beta == 0 else Operand(C, "C", device)
        c = None if c_operand is None else _addend(c_operand, d_extent, layout)

        keywords = {**_plan_keywords(problem_size, options), "device": device}
        keywords.update(dtype=a.tensor.dtype, output_dtype=d.tensor.dtype, changing_weights=True)
        plan = conv.Plan(problem, operator.name, **keywords)
        weights = b.restored() if options.get("reordered") else b.channels_last()
        out = d.tensor if d.kind is None else None
        result = plan.run(a.channels_last(), weights, alpha=alpha, beta=beta, c=c, out=out)
        if d.kind is not None:
            overwrite(d.tensor, conv.interleave(result, d.kind), "D")


class _Tensor:
    """An operand with its layout's axes."""

    def __init__(self, operand: Operand, extent: Tensor4DCoord, of_arrays: type[Layout]) -> None:
        layout = operand.layout(extent, of_arrays)
        self.operand, self.kind = operand, _KINDS.get(type(layout))
        self.tensor = operand.tensor(extent, layout)
        if self.kind is not None and self.tensor.dtype != "int8":
            raise InvalidTypeError(
                f"{operand.name} has dtype {self.tensor.dtype}; "
                f"expected int8 for {type(layout).__name__}"
            )

    def channels_last(self) -> Any:
        return self.tensor if self.kind is None else conv.deinterleave(self.tensor, self.kind)

    def restored(self) -> Any:
        """The filters as they were before reorder_convK, channels last."""
        if self.kind != "filters":
            raise InvalidProblemError("reordered is True; expected B to be in TensorC32RSK32")
        return conv.deinterleave(conv.reorder_filters(self.tensor), self.kind)


def _device_of_arrays(*sources: Source) -> str:
    for source in sources:
        kind, index = getattr(source, "__dlpack_device__", lambda: (None, 0))()
        if kind == TENON_DEVICE_CUDA:
            return f"cuda:{index}"
    return "cpu"


def _addend(c: Operand, extent: Tensor4DCoord, of_arrays: type[Layout]) -> Tensor:
    if c.holds(extent.at(3)):
        return c.strided(tuple(extent), (0, 0, 0, 1))
    return Tensor(_Tensor(c, extent, of_arrays).channels_last())


def _array_layouts(operator: Operator, options: RunOptions) -> tuple[type[Layout], type[Layout]]:
    """That of A, C and D, and that of B."""
    layout = options.get("layout", TensorNHWC)
    if layout is TensorNHWC:
        return TensorNHWC, TensorNHWC
    if layout is not TensorNC32HW32:
        raise InvalidTypeError(f"layout is {layout!r}; expected TensorNHWC or TensorNC32HW32")
    if operator is not Operator.fprop:
        raise UnsupportedError(f"the operator is {operator.name}; TensorNC32HW32 is only for fprop")
    return TensorNC32HW32, TensorC32RSK32


def _number(value: float | Scalar) -> float:
    return value.value() if isinstance(value, Scalar) else value


def _plan_keywords(problem_size: Conv2dProblemSize, options: KernelOptions) -> dict[str, Any]:
    support = options.get("stride_support", StrideSupport.strided)
    mode = options.get("split_k_mode", SplitKMode.Serial)
    keywords = {
        "stride_support": instance(support, StrideSupport, "stride_support").name,
        "split_k": instance(mode, SplitKMode, "split_k_mode").name,
        "split_k_slices": problem_size.split_k_slices,
        # Programs written for CUTLASS expect exact sums of small integers.
        "allow_winograd": False,
        "threads": options.get("threads"),
        "device": options.get("device"),
        "allow_tf32": options.get("allow_tf32", False),
    }
    if (algorithm := options.get("iterator_algorithm")) is not None:
        keywords["algorithm"] = instance(algorithm, IteratorAlgorithm, "iterator_algorithm").name
    return keywords
