"""Gradients against finite differences, in each layout and on each instruction set."""

import itertools

import numpy as np
import pytest
from gradient_cases import CASES, Case, Fed, Real, f32
from operator_table import WITH_GRADIENTS

import tenon

LAYOUTS = ["row_major", "channels_last", "strided"]
STEP = 1 / 256


class Network:
    """A case as a graph. A scheduler's inputs are row-major, so views give them other layouts."""

    def __init__(self, case, layout="row_major"):
        self.graph, self.layout = tenon.Graph(opset=24), layout
        self.values, self.feeds = {}, {}
        self._names, self._made = (f"v{number}" for number in itertools.count()), {}
        self._random = np.random.default_rng(0)
        outputs = self._add_case(case)
        # Reversed axes send the gradient back in another layout than its output has.
        self.turn = np.transpose if layout == "strided" else np.asarray
        finish = "Transpose" if layout == "strided" else "Identity"
        self.losses = [self._add(Case("Neg", Case(finish, outputs[at]))) for at in case.used]
        for name in self.losses:
            self.graph.add_output(name)

    def scheduler(self, **options):
        names = {"losses": self.losses, "variables": list(self.values)}
        return tenon.Scheduler(self.graph, training=True, poison=True, **names, **options)

    def gradients(self, scheduler, seeds):
        scheduler.forward(self.feeds)
        given = {name: self.turn(seed) for name, seed in zip(self.losses, seeds)}
        return list(scheduler.backward(given).values())

    def _add_case(self, case):
        inputs = [self._add(given) for given in case.inputs]
        outputs = [next(self._names) for _ in range(case.outputs)]
        self.graph.add_node(case.op_type, inputs, outputs, **case.attributes)
        return outputs

    def _add(self, given):
        if given is None or isinstance(given, str):
            return given or ""
        if isinstance(given, Case):
            return self._add_case(given)[0]
        if isinstance(given, Real):
            if id(given) not in self._made:
                self._made[id(given)] = self._add_real(given)
            return self._made[id(given)]
        name = next(self._names)
        if isinstance(given, Fed):
            self.graph.add_input(name, given.values.dtype, given.values.shape)
            self.feeds[name] = given.values
        else:
            self.graph.add_constant(name, np.asarray(given))
        return name

    def _add_real(self, shape):
        # Each input has a grid of its own, which keeps more than a step from ties and from kinks.
        count, phase = int(np.prod(shape)), [0.25, 0.75, 0.5][len(self.values)]
        grid = self._random.choice(128, count, replace=count > 128).reshape(shape)
        values = f32(shape.transform((grid - 64 + phase) / 16))
        if self.layout == "channels_last" and values.ndim > 1:
            order = [*range(values.ndim - 1)]
            order.insert(1, values.ndim - 1)
            view = Case("Transpose", Fed(np.moveaxis(values, 1, -1), np.float32), perm=order)
            # The product lives in the arena, where operators may overwrite it.
            name = self._add(Case("Mul", view, f32(1)))
        elif self.layout == "strided" and values.ndim > 0:
            spread = Fed(np.repeat(values[..., ::-1], 2, axis=-1), np.float32)
            name = self._add(Case("Slice", spread, [-1], [-(2**62)], [-1], [-2]))
        else:
            name = self._add(Fed(values, np.float32))
        self.values[name] = values
        return name


def random_seeds(network, scheduler):
    random = np.random.default_rng(1)
    outputs = scheduler.forward(network.feeds).values()
    return [f32(random.uniform(0.5, 1, y.shape) * random.choice([-1, 1], y.shape)) for y in outputs]


def finite_differences(network, scheduler, seeds):
    def loss(name, index, step):
        moved = network.values[name].copy()
        moved[index] += step
        outputs = scheduler.forward({**network.feeds, name: moved}).values()
        return sum(np.sum(y.astype(np.float64) * seed) for y, seed in zip(outputs, seeds))

    for name, values in network.values.items():
        rises = [loss(name, at, STEP) - loss(name, at, -STEP) for at in np.ndindex(values.shape)]
        yield np.reshape(rises, values.shape) / (2 * STEP)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op_type)
def test_gradients_match_finite_differences(case):
    plain = Network(case)
    scheduler = plain.scheduler(threads=1, fuse=False)
    seeds = random_seeds(plain, scheduler)
    expected = list(finite_differences(plain, scheduler, seeds))
    runs = [("row_major", {"fuse": False}), *[(layout, {}) for layout in LAYOUTS]]
    for layout, options in runs + [("row_major", {"isa": isa}) for isa in tenon.isas()]:
        network = Network(case, layout)
        found = network.gradients(network.scheduler(threads=1, **options), seeds)
        assert [gradient.shape for gradient in found] == [slope.shape for slope in expected]
        for gradient, slope in zip(found, expected):
            where = f"{layout}, {options}"
            np.testing.assert_allclose(gradient, slope, 1e-3, 1e-3, equal_nan=False, err_msg=where)


def test_the_table_has_every_operator_that_the_manual_gives_a_gradient():
    with_own_tests = {"Conv", "AveragePool", "MaxPool", "BatchNormalization"}
    loops = {"tenon.Memorize", "tenon.Pop", "tenon.Stack"}
    assert {case.op_type for case in CASES} | with_own_tests | loops == WITH_GRADIENTS


BIG = (700, 150)
BIG_IDS = Fed(np.random.default_rng(2).integers(0, 150, 700))


@pytest.mark.parametrize(
    "case",
    [
        Case("Mul", Case("Gelu", BIG), (150,)),
        Case("Gemm", BIG, (150, 33), (33,)),
        Case("LayerNormalization", BIG, (150,), (150,)),
        Case("Gather", (150, 150), BIG_IDS),
        Case("Dropout", BIG, f32(0.3), np.array(True)),
        Case("SoftmaxCrossEntropyLoss", BIG, BIG_IDS),
        Case("tenon.SegmentMean", BIG, BIG_IDS, [150], Fed(BIG_IDS.values[::-1])),
        Case("tenon.MeanSquaredError", BIG, BIG),
    ],
    ids=lambda case: case.op_type,
)
def test_results_do_not_depend_on_the_threads(case):
    network, results = Network(case), []
    for threads in [1, 3]:
        scheduler = network.scheduler(threads=threads)
        gradients = network.gradients(scheduler, random_seeds(network, scheduler))
        results.append([*gradients, *scheduler.forward(network.feeds).values()])
    for alone, shared in zip(*results):
        assert np.isfinite(alone).all() and alone.tobytes() == shared.tobytes()


@pytest.mark.parametrize(
    ("op_type", "others", "x", "expected"),
    [
        ("Relu", [], [0, -np.inf, np.inf], [0, 0, 1]),
        ("Abs", [], [0], [0]),
        ("Max", [f32(1)], [1], [1]),
        ("Pow", [f32(0)], [0], [0]),
        ("ReduceMax", [], [2, 1, 2], [0.5, 0, 0.5]),
        ("ReduceL2", [], [0, 0], [0, 0]),
        ("Swish", [], [-200, 200], [0, 1]),
        ("Gelu", [], [-200, 200], [0, 1]),
        ("Elu", [], [-200, 200], [0, 1]),
        ("Softplus", [], [-800, 800], [0, 1]),
        ("SoftmaxCrossEntropyLoss", [[0]], [[-500, 500, -np.inf]], [[-1, 1, 0]]),
    ],
)
def test_kinks_and_extremes(op_type, others, x, expected):
    network = Network(Case(op_type, np.shape(x), *others))
    network.feeds = dict.fromkeys(network.feeds, f32(x))
    scheduler = network.scheduler()
    seeds = [-np.ones_like(y) for y in scheduler.forward(network.feeds).values()]
    np.testing.assert_allclose(network.gradients(scheduler, seeds)[0], expected, atol=1e-6)
