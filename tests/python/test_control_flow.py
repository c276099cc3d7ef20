"""If, Loop and Scan, and shapes that depend on values, against ONNX Runtime."""

import threading

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tenon

RANDOM = np.random.default_rng(0)


def model(text):
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    return parsed.SerializeToString()


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def agree(source, *requests, **options):
    session, peer = tenon.Session(source, **options), onnxruntime.InferenceSession(source)
    for request in requests:
        request = {name: np.asarray(value) for name, value in request.items()}
        for ours, theirs in zip(session.run(request).values(), peer.run(None, request)):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
    return session


RESHAPE = model("""g (float[?] x, int64[?] shape) => (float[] y) {
    square = Mul(x, x)
    y = Reshape(square, shape)
}""")

# A size that is computed, one that follows from shapes across that cut, and one from the result.
COMPUTED_SIZES = model("""g (float[?, 4] x, float[1] share) => (float[] y, float[] z, float[] x2) {
    zero = Constant<value_ints = [0]>()
    rest = Constant<value_ints = [-1]>()
    x2 = Add(x, x)
    rows = Shape<end = 1>(x2)
    many = Cast<to = 1>(rows)
    part = Mul(many, share)
    count = Cast<to = 7>(part)
    head = Slice(x2, zero, count)
    left = Sub(rows, count)
    tail = Slice(x, count, rows)
    size = Shape<end = 1>(head)
    shape = Concat<axis = 0>(rest, size)
    y = Reshape(head, shape)
    wide = Concat<axis = 0>(left, rest)
    z = Reshape(tail, wide)
}""")

BRANCHES = model("""g (float[?, 2] x, bool first, bool second) => (float[] y, float[] kept)
<float[2, 2] w = {1, 2, 3, 4}> {
    doubled = Add(x, x)
    chosen, kept = If(first) <
        then_branch = a () => (float[] p, float[] q) { p = MatMul(doubled, w) q = Identity(w) },
        else_branch = b () => (float[] p, float[] q) {
            q = Neg(x)
            p = If(second) <
                then_branch = c () => (float[] r) { r = Concat<axis = 0>(q, doubled, w) },
                else_branch = d () => (float[] r) <float k = {5}> { r = Mul(k, x) }>
        }>
    y = Relu(chosen)
}""")

LOOP = model("""g (float[2] x, int64 trips, bool go, float bound)
=> (float[2] last, float[?] grown, float[?, 2] all) {
    last, grown, all = Loop(trips, go, x, x) <
        body = b (int64 turn, bool going, float[2] state, float[?] list)
        => (bool more, float[2] next, float[?] longer, float[2] seen) {
            step = Cast<to = 1>(turn)
            next = Add(state, step)
            longer = Concat<axis = 0>(list, next)
            seen = Mul(next, x)
            top = ReduceMax<keepdims = 0>(next)
            more = Less(top, bound)
        }>
}""")


def loop_inputs(trips, go=True, bound=np.inf):
    inputs = {"x": floats(2), "trips": trips, "go": go, "bound": np.float32(bound)}
    return {name: np.asarray(value) for name, value in inputs.items()}


def test_each_value_of_an_input_that_decides_a_shape_gets_a_plan():
    shapes = [[2, 6], [3, -1], [2, 6], [12], [3, -1]]
    session = agree(RESHAPE, *({"x": floats(12), "shape": shape} for shape in shapes))
    assert session.statistics().plans_made == 3
    with pytest.raises(tenon.InvalidArgumentError, match="Reshape node"):
        session.run({"x": floats(12), "shape": np.array([5, 5])})


def test_computed_values_decide_shapes():
    cases = [(8, 0.5), (8, 0.25), (5, 0.5), (8, 0.5)]
    agree(COMPUTED_SIZES, *({"x": floats(rows, 4), "share": np.float32([s])} for rows, s in cases))


def test_branches_read_the_values_around_them():
    choices = [(a, b) for a in (True, False) for b in (True, False)]
    agree(BRANCHES, *({"x": floats(3 - a, 2), "first": a, "second": b} for a, b in choices))


def test_a_loop_ends_at_its_count_or_on_its_condition():
    agree(LOOP, loop_inputs(5), loop_inputs(50, bound=9), loop_inputs(0), loop_inputs(3, go=False))


def test_a_loop_of_no_turns_gives_copies_and_not_its_inputs():
    outputs = tenon.Session(LOOP).run(inputs := loop_inputs(0))
    assert not np.shares_memory(outputs["last"], inputs["x"])
    assert not np.shares_memory(outputs["last"], outputs["grown"])


def test_a_loop_whose_shapes_change_keeps_a_bounded_number_of_plans():
    session = agree(LOOP, loop_inputs(30), plan_cache_size=4)
    assert session.statistics().plans_made > 30 > 8 > session.statistics().plans_kept


@pytest.mark.parametrize(
    ("axis", "reversed_in", "reversed_out"), [(0, 0, 0), (1, 1, 0), (-1, 0, 1)]
)
def test_a_scan_goes_along_any_axis_in_either_direction(axis, reversed_in, reversed_out):
    source = model(f"""g (float[3] start, float[3, 3] x) => (float[3] total, float[3, 3] sums) {{
        total, sums = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [{axis}], scan_output_axes = [{axis}],
            scan_input_directions = [{reversed_in}], scan_output_directions = [{reversed_out}],
            body = b (float[3] before, float[3] row) => (float[3] after, float[3] seen) {{
                after = Add(before, row)
                seen = Mul(after, start)
            }}>
    }}""")
    session = agree(source, {"start": floats(3), "x": floats(3, 3)})
    assert session.statistics().plans_made == 3


def test_an_endless_loop_can_be_cancelled_or_stopped_by_the_memory_limit():
    token, session = tenon.CancelToken(), tenon.Session(LOOP)
    threading.Timer(0.05, token.cancel).start()
    with pytest.raises(tenon.CancelledError):
        session.run(loop_inputs(2**62), cancel_token=token)
    session = tenon.Session(LOOP, memory_limit_bytes=20_000)
    with pytest.raises(tenon.OutOfMemoryError, match="Loop node"):
        session.run(loop_inputs(2**62))
    assert session.run(loop_inputs(2))["all"].shape == (2, 2)


@pytest.mark.parametrize(
    ("nodes", "size"),
    [
        ("c = ConstantOfShape(n) d = Exp(c) y = ReduceSum(d)", 1 << 20),
        ("d = Expand(x, n) y = NonZero(d)", 20_000),
        ("s = Squeeze(n) r = Range(zero, s, one) y = Gather(r, one)", 1 << 20),
        ("c = ConstantOfShape(n) d = Tile(x, n) y = MatMul(c, d)", 1 << 20),
    ],
)
def test_what_values_decide_stays_within_the_memory_limit(nodes, size):
    kind = "int64" if "Range" in nodes or "NonZero" in nodes else "float"
    constants = "<int64 zero = {0}, int64 one = {1}>"
    source = model(f"g (int64[1] n, float[1] x) => ({kind}[] y) {constants} {{ {nodes} }}")
    limit, x = 100_000, np.ones(1, np.float32)
    session = agree(source, {"n": [3], "x": x}, memory_limit_bytes=limit, threads=1)
    with pytest.raises(tenon.OutOfMemoryError, match="memory_limit_bytes"):
        session.run({"n": np.array([size]), "x": x})
    assert session.memory_statistics().peak_bytes < limit + 1000
    session.run({"n": np.array([4]), "x": x})


def test_a_memory_limit_does_not_keep_a_model_of_fixed_shapes_from_loading():
    source = model("""g (float[1000] x) => (float[] y) {
        shape = Shape(x) zeros = ConstantOfShape(shape) ones = Exp(zeros) y = Add(x, ones)
    }""")
    session = tenon.Session(source, memory_limit_bytes=100)
    with pytest.raises(tenon.OutOfMemoryError, match="the run needs 4000 bytes"):
        session.run({"x": floats(1000)})


def test_one_value_may_be_several_outputs_of_a_body():
    source = model("""g (float[?] x, bool c) => (float[] p, float[] q) {
        p, q = If(c) <
            then_branch = a () => (float[] r, float[] r) { r = Neg(x) },
            else_branch = b () => (float[] s, float[] t) { s = Abs(x) t = Exp(x) }>
    }""")
    x = floats(3)
    for output in tenon.Session(source).run({"x": x, "c": np.array(True)}).values():
        np.testing.assert_array_equal(output, -x, strict=True)


def test_the_small_plans_of_a_loop_do_not_shrink_the_arena():
    source = model("""g (float[64, 64] x, int64 trips) => (float y) {
        square = MatMul(x, x)
        start = ReduceSum<keepdims = 0>(square)
        y = Loop(trips, , start) <body = b (int64 turn, bool go, float s) => (bool more, float t) {
            more = Identity(go)
            t = Neg(s)
        }>
    }""")
    session = tenon.Session(source, buffer_policy=tenon.BufferPolicy(shrink_delay=2))
    for _ in range(3):
        session.run({"x": floats(64, 64), "trips": np.int64(9)})
        assert session.memory_statistics().live_bytes >= 64 * 64 * 4


def test_options_work_across_segments_or_say_why_not():
    inputs = {"x": floats(8, 4), "share": np.float32([0.5])}
    session = tenon.Session(COMPUTED_SIZES, reuse_memory=False)
    assert session.intermediates(inputs)["count"] == [4]
    y = np.zeros((4, 4), np.float32)
    session.run(inputs, outputs={"y": y})
    np.testing.assert_array_equal(y, 2 * inputs["x"][:4])
    with pytest.raises(tenon.UnsupportedError, match="only once the model has run"):
        session.allocate_outputs(inputs)
    with pytest.raises(tenon.UnsupportedError, match="do not depend on values"):
        tenon.Session(COMPUTED_SIZES, replicas=2)


def branch(op_type="Neg", source="x", outputs=1):
    graph = tenon.Graph()
    for output in range(outputs):
        graph.add_node(op_type, [source], [f"out{output}"])
        graph.add_output(f"out{output}")
    return graph


def choice(then_branch, else_branch):
    graph = tenon.Graph()
    graph.add_node("If", ["c"], ["y"], "choice", then_branch=then_branch, else_branch=else_branch)
    graph.add_output("y")
    return graph


def with_inputs(graph):
    graph.add_input("x", "float32", [])
    graph.add_input("c", "bool", [None])
    return graph


def test_faults_in_and_around_a_body_are_named():
    for other, message in [
        (branch(outputs=2), "else_branch has 2 outputs; expected 1"),
        (branch(source="nowhere"), '"nowhere" is not an input'),
        (branch(source="y"), "depends on its own output"),
        (branch("Add"), "else_branch: Add node"),
        (3, "expected a graph"),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=f'If node "choice": .*{message}'):
            tenon.Session(with_inputs(choice(branch(), other)))
    graph, x = with_inputs(choice(branch(), branch("Not"))), np.float32(2)
    session = tenon.Session(graph)
    with pytest.raises(tenon.InvalidArgumentError, match="expected one bool"):
        session.run({"x": x, "c": np.array([True, True])})
    with pytest.raises(tenon.Error, match="else_branch: Not node"):
        session.run({"x": x, "c": np.array([False])})
    assert session.run({"x": x, "c": np.array([True])})["y"] == -2
    with pytest.raises(tenon.UnsupportedError, match="run it in a session"):
        tenon.Scheduler(graph).forward({"x": x, "c": np.array([True])})


def test_graphs_nest_to_a_limit():
    graph = branch()
    for _ in range(32):
        graph = choice(graph, branch("Abs"))
    with pytest.raises(tenon.UnsupportedError, match="nested over 32 deep"):
        choice(graph, branch())
    outputs = tenon.Session(with_inputs(graph)).run({"x": np.float32(2), "c": np.array([True])})
    assert outputs["y"] == -2
