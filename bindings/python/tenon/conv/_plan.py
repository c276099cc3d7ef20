"""Plans, which are made once and run many times."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _dtypes, _library, _types
from .._context import Context
from .._errors import InvalidArgumentError, InvalidTypeError, OutOfMemoryError, UnsupportedError
from .._tensor import Tensor, TensorLike, tensor_handle
from . import _run
from ._names import ALGORITHMS, OPERANDS, OPERATORS, SPLIT_K_MODES
from ._options import PlanOptions, plan_request
from ._problem import Problem, Shape
from ._views import borrow, borrow_in_place

if TYPE_CHECKING:
    from typing_extensions import Unpack


class PackedWeights:
    """A copy of a filter in the form that a kernel reads, from `Plan.pack_weights`.

    It serves every plan that packs alike, whatever the size of its images.
    """

    def __init__(self, handle: _types.ConvWeightsHandle) -> None:
        if not isinstance(handle, _types.ConvWeightsHandle):
            raise InvalidTypeError("packed weights are made by Plan.pack_weights")
        self._handle = handle

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return _library.get_count(_library.conv_weights_bytes, self._handle)

    def __repr__(self) -> str:
        return f"<tenon.conv.PackedWeights of {self.nbytes} bytes>"


class Plan:
    """One operator of a problem, checked and given a kernel. Many threads may run it at once.

    `operator` is "fprop", "dgrad" or "wgrad". The options are:

    - `algorithm`: "auto", "analytic", "optimized", "fixed_channels", "few_channels", "depthwise" or
      "winograd". `allow_winograd=False` forbids the last.
    - `split_k`: "auto", "none", "serial" or "parallel"; or a number of slices; or a pair of both.
      The number may also be given as `split_k_slices`.
    - `stride_support`: "unity" refuses a dgrad whose stride is not 1.
    - `dtype`: that of a and b, by default "float32". It may be "float16" or "bfloat16", or for
      fprop "int8" or "uint8", and the filter is then int8.
    - `output_dtype`: that of c and the result; by default `dtype`, or "int32" for integers.
    - `input_zero_point`, `output_zero_point`: for integers, the values that stand for zero.
    - `changing_weights`: True if the weights will be packed anew for each run.
    - `device`, `threads` and `isa`, or `context`: as for a `Session`. A plan takes only tensors
      that are on its device, and on a GPU its results are `Tensor`s.
    - `allow_tf32`: True lets a GPU round float32 operands, and so use its tensor cores.
    - `autotune`: True has a GPU's plan time its likeliest kernels, and keep the fastest.
    - `tile`: the rows and columns of the product that one block of a GPU computes.
    """

    problem: Problem
    operator: str
    context: Context
    """The device and threads that it runs on."""
    algorithm: str
    """As chosen, and so never "auto". The same goes for `split_k` and `split_k_slices`."""
    split_k: str
    split_k_slices: int
    kernel: str
    """Which code runs it. These names are for people, and may change between versions."""
    flops: int
    """Two for each multiply-add of the direct method, whatever the algorithm."""
    workspace_bytes: int
    """The scratch memory that is enough for any run."""
    packed_workspace_bytes: int
    """The same for a run with packed weights."""

    def __init__(
        self, problem: Problem, operator: str = "fprop", **options: Unpack[PlanOptions]
    ) -> None:
        self.context, c_problem, self._options = plan_request(problem, operator, options)
        self._handle, info = _types.ConvPlanHandle(), _types.ConvPlanInfo()
        _library.conv_plan_create(self.context._handle, c_problem, self._options, self._handle)
        _library.conv_plan_describe(self._handle, info)
        self.problem, self.operator = problem, OPERATORS.names[self._options.op]
        self.algorithm, self.kernel = ALGORITHMS.names[info.algorithm], info.kernel.decode()
        self.split_k, self.split_k_slices = SPLIT_K_MODES.names[info.split_k], info.split_k_slices
        self.flops, self.workspace_bytes = info.flops, info.workspace_bytes
        self.packed_workspace_bytes = info.packed_workspace_bytes
        self._shapes = [tuple(shape[:4]) for shape in (info.a_shape, info.b_shape, info.c_shape)]
        self._dtypes = [info.a_dtype, info.b_dtype, info.c_dtype]
        self._result = _run.Result(self._shapes[2], info.c_dtype, self.context.device != "cpu:0")

    def shape(self, operand: str) -> Shape:
        """The shape of "a", "b" or "c". The result is like c."""
        return self._shapes[OPERANDS.code(operand, "operand")]

    def dtype(self, operand: str) -> str:
        """The dtype of "a", "b" or "c"."""
        return _dtypes.NAMES[self._dtypes[OPERANDS.code(operand, "operand")]]

    def pack_weights(self, w: TensorLike) -> PackedWeights:
        """Packs the filter of an fprop or dgrad, which saves each run from doing so."""
        handle = _types.ConvWeightsHandle()
        _library.conv_plan_pack_weights(self._handle, tensor_handle(w, "w"), handle)
        return PackedWeights(handle)

    def run(
        self,
        a: TensorLike,
        b: TensorLike | PackedWeights,
        *,
        out: TensorLike | None = None,
        workspace: TensorLike | None = None,
        **epilogue: Unpack[_run.Epilogue],
    ) -> Any:
        """Gives `activation(alpha * scales * sums + bias + beta * c)`, in `out` or a new array.

        a and b are x and w for fprop, dy and w for dgrad, and dy and x for wgrad. `c` is like the
        result, and may be `out`; `beta` is 1 by default if there is a `c`. `bias` and, for
        integers, `scales` have one value for each channel. `activation` is a name such as "relu",
        or a name with parameters such as ("clamp", 0, 6). `workspace` is a row of uint8.
        """
        a_view = borrow(a, "a")
        arguments = _run.arguments_for(a_view)
        if isinstance(b, PackedWeights):
            arguments.packed_weights = b._handle
        else:
            b_view = borrow(b, "b")
            arguments.b = b_view._handle
        if epilogue:
            _run.set_epilogue(arguments, epilogue)
        if out is not None:
            d = borrow_in_place(out, "out")
        elif not self._result.is_on_gpu:
            out, d = _run.new_result(self._result, a)
        elif workspace is None:
            return _run.run(self._handle, arguments)
        else:
            out = d = Tensor.zeros(self._result.shape, self.dtype("c"), context=self.context)
        if workspace is None:
            _library.conv_plan_run_into(self._handle, arguments, None, 0, d._handle)
        else:
            _run.run_in_workspace(self._handle, arguments, d, workspace, self.context)
        return out

    def __repr__(self) -> str:
        return f"<tenon.conv.Plan {self.operator} of {self.problem}, by {self.kernel}>"


def why_not(
    problem: Problem, operator: str = "fprop", **options: Unpack[PlanOptions]
) -> str | None:
    """The reason that `Plan` would refuse these arguments, or None if it would not.

    Arguments that are malformed in themselves, such as an unknown name, raise as they do there.
    """
    context, c_problem, c_options = plan_request(problem, operator, options)
    try:
        _library.conv_can_implement(context._handle, c_problem, c_options)
    except (InvalidArgumentError, UnsupportedError, OutOfMemoryError) as error:
        return str(error)
    return None


def can_implement(
    problem: Problem, operator: str = "fprop", **options: Unpack[PlanOptions]
) -> bool:
    """Whether `Plan` would accept these arguments. `why_not` gives the reason."""
    return why_not(problem, operator, **options) is None
