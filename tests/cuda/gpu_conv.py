"""Seeded convolutions for a GPU. The emulator gets fewer and smaller ones than hardware does."""

import numpy as np
from conv_reference import expected, integers, operands
from gpu import GPU, IS_SMALL
from numpy.testing import assert_array_equal

import tenon
from tenon import conv

TILES = [(128, 128), (128, 64), (64, 128), (64, 64)]
# What a plan is told, for each kind of number that a kernel multiplies.
NUMBERS = {
    "f16": {"dtype": "float16"},
    "bf16": {"dtype": "bfloat16"},
    "tf32": {"dtype": "float32", "allow_tf32": True},
    "f32": {"dtype": "float32"},
    "i8": {"dtype": "int8"},
}

# The least and the most of each size. Channels and filters are those of one group, in `units`.
SMALL = {
    "batch": (1, 2),
    "side": (1, 8),
    "channels": (1, 20),
    "filters": (1, 20),
    "unit": (1, 1),
    "groups": (1, 1),
    "taps": (1, 4),
    "padding": (0, 2),
    "stride": (1, 1),
    "dilation": (1, 1),
}
AWKWARD = {"channels": (1, 9), "padding": (0, 7), "stride": (1, 5), "dilation": (1, 3)}
FAMILIES = {
    "tiny": {"taps": (1, 7), "channels": (1, 9), "filters": (1, 9)},
    "aligned": {"unit": (16, 16), "channels": (1, 3), "filters": (1, 3), "taps": (1, 3)},
    "strided": {"unit": (8, 8), "channels": (1, 2), "filters": (1, 2), "stride": (1, 3)},
    "awkward": {**AWKWARD, "side": (1, 6)},
    "pointwise": {"channels": (1, 150), "filters": (1, 150), "taps": (1, 1), "padding": (0, 0)},
    "few": {"channels": (1, 4), "taps": (3, 7), "stride": (1, 2), "dilation": (1, 2)},
    "groups": {"groups": (2, 4), "unit": (4, 4), "channels": (1, 4), "filters": (1, 4)},
    "odd groups": {"groups": (2, 3), "channels": (1, 5), "filters": (2, 5), "stride": (1, 2)},
    "depthwise": {**AWKWARD, "groups": (2, 40), "channels": (1, 1), "filters": (1, 1)},
}


def random_problem(rng, family):
    """On hardware, half of them are grown to take many tiles and stages."""
    sizes = {**SMALL, **FAMILIES[family]}
    growth = 1 if IS_SMALL else rng.choice([1, 5])

    def draw(name, shape=None, growth=1):
        least, most = sizes[name]
        return rng.integers(least, most * growth + 1, shape)

    width = 1 if family in ("depthwise", "few") else growth
    unit, groups = draw("unit"), draw("groups")
    c, k = unit * draw("channels", growth=width), unit * draw("filters", growth=width)
    taps, dilation, padding = draw("taps", 2), draw("dilation", 2), draw("padding", (2, 2))
    image = np.maximum(draw("side", 2, growth), (taps - 1) * dilation + 1 - padding.sum(axis=1))
    return conv.Problem(
        (draw("batch", growth=growth), *image, c * groups),
        (k * groups, *taps, c),
        stride=draw("stride", 2),
        padding=padding,
        dilation=dilation,
        groups=groups,
        mode=str(rng.choice(["cross_correlation", "convolution"])),
        output_size=draw("side", 2) if rng.random() < 0.2 else None,
    )


class Case:
    """Operands of small integers, whose sums every kernel must get exactly."""

    def __init__(self, rng, problem, operator):
        self.rng, self.problem, self.operator = rng, problem, operator
        self.a, self.b = operands(rng, problem, operator)
        self.sums = expected(problem, operator, self.a, self.b)

    def plan(self, numbers="f32", **options):
        return conv.Plan(self.problem, self.operator, device=GPU, **NUMBERS[numbers], **options)

    def inputs(self, plan):
        return upload(self.a, plan.dtype("a")), upload(self.b, plan.dtype("b"))

    def addend(self):
        return integers(self.rng, self.sums.shape)

    def bias(self):
        return integers(self.rng, self.sums.shape[3])

    def check(self, plan):
        self.assert_equal(plan, plan.run(*self.inputs(plan)), self.sums)

    def assert_equal(self, plan, result, exact):
        """The only rounding may be that of the result to its dtype."""
        assert (result.device, result.dtype) == (GPU, plan.dtype("c"))
        rounded = tenon.Tensor(exact).to(dtype=result.dtype)
        assert_array_equal(download(result), download(rounded), err_msg=repr(plan))


def cases(operator, count, families=tuple(FAMILIES), seed=0):
    """`count` of them on the emulator, and more on hardware."""
    rng = np.random.default_rng([seed, *operator.encode(), *"".join(families).encode()])
    for index in range(count if IS_SMALL else 6 * count):
        yield Case(rng, random_problem(rng, families[(seed + index) % len(families)]), operator)


def upload(array, dtype=None):
    return tenon.Tensor(array).to(dtype=dtype).to(GPU)


def download(tensor):
    return tensor.to("cpu").to(dtype="float64").numpy()


def upload_view(array, view, dtype=None):
    """Uploads a contiguous array, and gives the elements that a numpy view of it has."""
    whole = upload(array, dtype)
    size = {"float16": 2, "bfloat16": 2, "int8": 1, "uint8": 1}.get(whole.dtype, 4)
    offset = (view.ctypes.data - array.ctypes.data) // array.itemsize * size
    whole.synchronize()
    strides = [stride // array.itemsize for stride in view.strides]
    part = tenon.Tensor.from_address(
        whole.address + offset, view.shape, whole.dtype, device=GPU, strides=strides, owner=whole
    )
    return whole, part
