"""The passes for convolutional networks keep their results, and leave the right steps."""

import numpy as np
import pytest
from single_nodes import assert_agrees, model_of, node, normal

import tenon

FEEDS = {"x": normal(2, 4, 5, 6)}
NUMBERS = {"zero": 0, "one": 1, "three": 3, "five": 5, "six": 6, "sixth": 1 / 6}
CONSTANTS = {
    **{name: np.float32(number) for name, number in NUMBERS.items()},
    "w": normal(6, 4, 1, 1),
    "grouped": normal(4, 3, 2, 3),
    "mix": normal(6, 6, 1, 1),
    "b": normal(6),
    "variance": abs(normal(6, seed=1)) + 0.5,
    "channels": normal(6, 1, 1) + 4,
    "columns": normal(6, seed=2),
    "deep": np.full((1, 1, 1, 1, 1), 6, np.float32),
    "double": np.array([1, 1, 2, 2], np.float32),
}
CONV = node("Conv", ["x", "w", "b"], ["c"])
TRANSPOSED = node("ConvTranspose", ["x", "grouped"], ["c"], group=2, strides=[2, 2])


def steps_of(first, script, outputs=("y",)):
    """Checks a network whose nodes after the first are written as `y=Op a b; ...`."""
    lines = [line.replace("=", " ").split() for line in script.split(";")]
    nodes = [first, *(node(op_type, inputs, [output]) for output, op_type, *inputs in lines)]
    for each in nodes:
        each.input[:] = ["" if name == "_" else name for name in each.input]
    used = {name for each in nodes for name in each.input}
    constants = {name: value for name, value in CONSTANTS.items() if name in used}
    session = assert_agrees(model_of(nodes, FEEDS, constants, outputs), FEEDS)
    return [step.op_type for step in session.profile(FEEDS) if step.op_type != "Copy"]


@pytest.mark.parametrize("first", [CONV, TRANSPOSED], ids=["conv", "transposed"])
@pytest.mark.parametrize(
    "script",
    [
        "a=Mul three c; d=Sub a channels; e=Div d channels; y=Sub five e",
        "a=Add c channels; d=BatchNormalization a b columns b variance; y=Mul d channels",
        "a=BatchNormalization c b columns b variance; y=Add a three",
    ],
)
def test_scales_and_shifts_fold_into_the_weights(first, script):
    assert steps_of(first, script) == [first.op_type]


@pytest.mark.parametrize("script", ["y=Mul c columns", "y=Mul c deep", "y=Div c zero"])
def test_other_constants_do_not(script):
    assert len(steps_of(CONV, script)) == 2


def test_a_result_that_is_read_twice_is_kept():
    assert steps_of(CONV, "y=Mul c three", outputs=["c", "y"]) == ["Conv", "Mul"]
    assert steps_of(CONV, "a=Sigmoid c; y=Div three a")[-1] == "Div"


RAMP = "a=Add c three; r=Clip a zero six"


@pytest.mark.parametrize(
    ("script", "activation"),
    [
        (f"{RAMP}; y=Div r six", "HardSigmoid"),
        (f"{RAMP}; p=Mul c r; y=Div p six", "HardSwish"),
        (f"{RAMP}; p=Mul r c; y=Mul sixth p", "HardSwish"),
        (f"{RAMP}; p=Div r six; y=Mul c p", "HardSwish"),
        (f"{RAMP}; p=Div c six; y=Mul r p", "HardSwish"),
        (f"{RAMP}; p=Mul c r; h=Div p six; s=Mul h five; y=Sub one s", "HardSwish"),
        ("a=Mul c one; s=Sigmoid a; y=Mul c s", "Silu"),
    ],
)
def test_activations_that_are_spelt_out_are_fused(script, activation):
    assert steps_of(CONV, script) == [f"Conv+{activation}"]
    assert steps_of(node("Tanh", ["x"], ["c"]), script)[1] == activation


@pytest.mark.parametrize("ending", ["y=Div p five", "y=Div p deep", "y=Div six p"])
def test_near_misses_are_not(ending):
    script = f"a=Add c five; r=Clip a zero six; p=Mul c r; {ending}"
    assert "HardSwish" not in "".join(steps_of(node("Tanh", ["x"], ["c"]), script))


def test_subnormal_weights_and_biases_become_zero():
    constants = {"w": np.full((6, 4, 1, 1), 1e-39, "f"), "b": np.full(6, 1e-39, "f")}
    model = model_of([CONV], FEEDS, constants, ["c"])
    assert not tenon.Session(model).run(FEEDS)["c"].any()
    assert tenon.Session(model, kernels="reference").run(FEEDS)["c"].any()


def test_half_models_keep_their_dtype():
    nodes = [CONV, node("Sigmoid", ["c"], ["g"]), node("Mul", ["c", "b3"], ["d"])]
    nodes += [node("Mul", ["d", "g"], ["p"]), node("Add", ["p", "d"], ["y"])]
    constants = {"w": CONSTANTS["w"], "b": CONSTANTS["b"], "b3": CONSTANTS["channels"]}
    expected = tenon.Session(model_of(nodes, FEEDS, constants)).run(FEEDS)["y"]
    feeds, constants = ({k: v.astype("e") for k, v in d.items()} for d in (FEEDS, constants))
    found = tenon.Session(model_of(nodes, feeds, constants)).run(feeds)["y"]
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.05)


EXCITE = "m=GlobalAveragePool c; e=Conv m mix; g=HardSigmoid e; p=Mul c g"


def test_a_gate_with_a_residual_passes_over_the_image_once():
    assert steps_of(CONV, f"{EXCITE}; y=Add p c")[-2:] == ["Add", "Mul"]
    assert steps_of(CONV, f"{EXCITE}; y=Add p c", outputs=["p", "y"])[-2:] == ["Mul", "Add"]


def test_a_resize_takes_the_gate_of_its_addend():
    first = node("Conv", ["x", "w"], ["small"])
    script = f"u=Resize small _ double; c=Conv u mix; {EXCITE}; v=Resize small _ double; y=Add p v"
    assert steps_of(first, script)[-1] == "Resize+Add+Mul"


def steps_in(nodes, feeds, constants):
    session = assert_agrees(model_of(nodes, feeds, constants, ["y"]), feeds)
    return [step for step in session.profile(feeds) if step.op_type != "Copy"]


@pytest.mark.parametrize(
    ("conv", "pool", "moves"),
    [
        ({}, {}, True),
        ({}, {"ceil_mode": 1}, True),
        ({}, {"pads": [1] * 4, "count_include_pad": 1}, False),
        ({}, {"strides": [1, 1]}, False),
        ({"pads": [1] * 4}, {}, False),
        ({"strides": [2, 1]}, {}, False),
    ],
)
def test_an_average_pool_moves_before_a_pointwise_convolution(conv, pool, moves):
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], **conv),
        node("AveragePool", ["c"], ["y"], kernel_shape=[2, 2], **{"strides": [2, 2], **pool}),
    ]
    steps = steps_in(nodes, FEEDS, {name: CONSTANTS[name] for name in "wb"})
    assert steps[-1].op_type == ("Conv" if moves else "AveragePool")


@pytest.mark.parametrize("size", [(2, 5, 6), (1, 1, 1), (1, 60, 70), (3, 1, 9)])
@pytest.mark.parametrize("widths", [(4, 6), (4, 37), (19, 2), (4, 1)])
def test_a_normalisation_reads_the_parts_of_a_concat(size, widths):
    """The input is planar and the convolution's result is not, so the wider decides the layout."""
    (batch, *area), (given, made) = size, widths
    channels = 2 * given + made
    constants = {
        "w": normal(made, given, 1, 1),
        **{name: normal(channels, seed=seed) for seed, name in enumerate("sbm")},
        "v": abs(normal(channels, seed=3)) + 0.5,
    }
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        node("Concat", ["x", "c", "x"], ["j"], axis=-3),
        node("BatchNormalization", ["j", *"sbmv"], ["n"]),
        node("Relu", ["n"], ["y"]),
    ]
    steps = steps_in(nodes, {"x": normal(batch, given, *area)}, constants)
    assert steps[-1].op_type == ("Concat+" if made > 1 else "") + "BatchNormalization+Relu"


@pytest.mark.parametrize("groups", [2, 3, 4, 5])
def test_channels_are_shuffled_where_they_lie(groups):
    constants = {
        "w": normal(7 * groups, 4, 1, 1),
        "mix": normal(3, 7 * groups, 1, 1),
        "apart": np.array([2, groups, 7, 5, 6]),
        "whole": np.array([2, -1, 5, 6]),
    }
    nodes = [
        node("Conv", ["x", "w"], ["c"]),
        node("Reshape", ["c", "apart"], ["a"]),
        node("Transpose", ["a"], ["t"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["t", "whole"], ["s"]),
        node("Conv", ["s", "mix"], ["y"]),
    ]
    assert len(steps_in(nodes, FEEDS, constants)) == 2


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("groups", "width"), [(3, 2), (9, 4), (13, 8), (2, 16)])
def test_narrow_groups_share_a_vector(groups, width, stride):
    channels = groups * width
    constants = {"w": normal(channels, width, 3, 3) / width, "b": normal(channels)}
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], group=groups, pads=[1] * 4, strides=[stride] * 2),
        node("Relu", ["c"], ["y"]),
    ]
    (step,) = steps_in(nodes, {"x": normal(2, channels, 9, 19)}, constants)
    lanes = {"avx512": 16, "avx2": 8}.get(tenon.Context.shared().isa, 4)
    assert (step.kernel == "narrow_groups") == (width <= min(lanes, 8))
