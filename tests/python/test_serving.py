"""The effect of each option for long-running sessions."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon

CHANNELS = 8
RANDOM = np.random.default_rng(0)
FILTERS = RANDOM.standard_normal((4, CHANNELS, CHANNELS, 3, 3), np.float32) / 8


def network(batch=None, side=None):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [batch, CHANNELS, side, side])
    value = "x"
    for layer, filters in enumerate(FILTERS):
        graph.add_constant(f"w{layer}", filters)
        graph.add_node("Conv", [value, f"w{layer}"], [f"conv{layer}"], pads=[1, 1, 1, 1])
        value = f"conv{layer}"
    graph.add_node("GlobalAveragePool", [value], ["mean"])
    graph.add_output(value)
    graph.add_output("mean")
    return graph


def image(batch=1, height=6, width=None):
    return {"x": RANDOM.standard_normal((batch, CHANNELS, height, width or height), np.float32)}


def reference(inputs):
    values, value = {}, inputs["x"].astype(np.float64)
    for layer, filters in enumerate(FILTERS):
        padded = np.pad(value, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        value = values[f"conv{layer}"] = np.einsum("nchwrs,kcrs->nkhw", windows, filters)
    return {**values, "mean": value.mean((2, 3), keepdims=True)}


def check(outputs, inputs):
    assert {"conv3", "mean"} <= set(outputs)
    for name, expected in reference(inputs).items():
        if name in outputs:
            np.testing.assert_allclose(outputs[name], expected, atol=1e-4)


@pytest.fixture
def warnings():
    messages = []
    tenon.set_log_callback(lambda _, message: messages.append(message), logging.WARNING)
    yield messages
    tenon.set_log_callback(None)


def test_the_cache_keeps_the_most_recently_used_plans():
    session = tenon.Session(network(), plan_cache_size=2)
    made = []
    for side in [4, 5, 4, 6, 4, 5]:
        check(session.run(inputs := image(1, side)), inputs)
        made.append(session.statistics().plans_made)
    assert made == [1, 2, 2, 3, 3, 4]
    assert session.statistics() == tenon.SessionStatistics(runs=6, plans_made=4, plans_kept=2)


def test_memory_follows_the_largest_shape_and_not_the_number_of_shapes():
    session = tenon.Session(network(), winograd_budget_bytes=0)
    session.run(image(1, 24))
    level = session.memory_statistics().live_bytes
    for height, width in RANDOM.integers(1, 25, (60, 2)):
        session.run(image(1, height, width))
        assert session.memory_statistics().live_bytes <= 1.1 * level


def test_eight_threads_share_the_weights_and_get_one_threads_answers():
    session = tenon.Session(network(), threads=2, plan_cache_size=3)
    requests = [image(1 + i % 2, 4 + i % 5) for i in range(64)]
    alone = tenon.Session(network(), threads=1)
    expected = [alone.run(request)["conv3"].tobytes() for request in requests]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda r: session.run(r)["conv3"].tobytes(), requests)) == expected
    session.release_unused_memory()
    alone.release_unused_memory()
    assert session.memory_statistics().live_bytes == alone.memory_statistics().live_bytes


def test_an_arena_shrinks_as_the_sessions_own_policy_says():
    def bytes_after_small_runs(**policy):
        session = tenon.Session(network(), buffer_policy=tenon.BufferPolicy(**policy))
        session.run(image(1, 32))
        levels = []
        for _ in range(4):
            session.run(image(1, 4))
            levels.append(session.memory_statistics().live_bytes)
        return levels

    assert len(set(bytes_after_small_runs(shrink_delay=3, shrink_threshold=0))) == 1
    first, second, third, fourth = bytes_after_small_runs(shrink_delay=3)
    assert first == second > third == fourth


def test_passing_the_memory_limit_fails_only_that_run():
    session = tenon.Session(network(), memory_limit_bytes=200_000)
    check(session.run(inputs := image()), inputs)
    with pytest.raises(tenon.OutOfMemoryError, match=r"needs \d+ bytes; memory_limit_bytes is 2"):
        session.run(image(4, 64))
    check(session.run(inputs), inputs)
    assert session.memory_statistics().peak_bytes < 200_000 + session.memory_plan().weight_bytes


def test_without_reuse_every_value_can_be_read():
    reusing, keeping = tenon.Session(network()), tenon.Session(network(), reuse_memory=False)
    values = keeping.intermediates(inputs := image(2, 9))
    assert set(values) == set(reference(inputs))
    check(values, inputs)
    with pytest.raises(tenon.InvalidArgumentError, match="reuse_memory is on"):
        reusing.intermediates(inputs)
    reusing.run(inputs)
    assert keeping.memory_plan().peak_bytes >= 2 * reusing.memory_plan().peak_bytes


def test_a_fixed_size_is_that_of_the_first_run_that_succeeds():
    session = tenon.Session(network(), fixed_size=True, memory_limit_bytes=200_000)
    with pytest.raises(tenon.OutOfMemoryError):
        session.run(image(4, 64))
    first = session.run(inputs := image())
    with pytest.raises(tenon.InvalidArgumentError, match=r"fixed_size it must be \[1, 8, 6, 6\]"):
        session.run(image(1, 7))
    check(session.run(others := image()), others)
    allocations = session.memory_statistics().total_allocations
    check(session.run(others), others)
    assert session.memory_statistics().total_allocations == allocations
    check(first, inputs)


def test_bound_outputs_are_written_in_place():
    session, inputs = tenon.Session(network()), image(2)
    bound = session.allocate_outputs(inputs)
    assert session.statistics().runs == 0
    outputs = session.run(inputs, outputs=bound)
    assert all(outputs[name] is bound[name] for name in bound)
    check(bound, inputs)
    outputs = session.run(inputs := image(2), outputs={"mean": bound["mean"]})
    assert list(outputs) == ["conv3", "mean"]
    assert outputs["mean"] is bound["mean"]
    check(outputs, inputs)


def test_outputs_that_do_not_fit_are_refused_and_left_untouched():
    session, inputs = tenon.Session(network()), image()
    good, shape = np.full((1, CHANNELS, 1, 1), 7, np.float32), inputs["x"].shape
    shared = np.zeros(shape, np.float32)
    for bound, message in [
        ({"y": shared}, 'no output "y"'),
        ({"conv3": np.zeros((1, CHANNELS, 6, 7), np.float32)}, r"expected float32 \[1, 8, 6, 6\]"),
        ({"conv3": np.zeros(shape)}, "is float64"),
        ({"conv3": np.zeros(shape, ">f4")}, "byte order"),
        ({"conv3": shared.transpose(0, 1, 3, 2)}, "not contiguous"),
        ({"conv3": np.frombuffer(shared.tobytes(), np.float32).reshape(shape)}, "read-only"),
        ({"conv3": inputs["x"]}, 'shares memory with "x"'),
        ({"conv3": shared, "mean": shared.ravel()[:8].reshape(good.shape)}, "shares memory"),
    ]:
        with pytest.raises(tenon.InvalidArgumentError, match=message):
            session.run(inputs, outputs={"mean": good, **bound})
        assert (good == 7).all()


def test_a_run_is_cancelled_from_another_thread_between_steps():
    begun, cancelled, calls = threading.Event(), threading.Event(), []

    class Wait(tenon.CustomOperator):
        def forward(self, x):
            calls.append(begun.set())
            assert cancelled.wait(60)
            return x + 1

    graph = tenon.Graph()
    graph.add_input("x", "float32", [1])
    graph.add_custom_node(Wait(), ["x"], ["once"])
    graph.add_custom_node(Wait(), ["once"], ["twice"])
    graph.add_output("twice")
    session, token, inputs = tenon.Session(graph), tenon.CancelToken(), {"x": np.ones(1, "f")}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(session.run, inputs, cancel_token=token)
        assert begun.wait(60)
        token.cancel()
        cancelled.set()
        assert isinstance(run.exception(), tenon.CancelledError)
    assert len(calls) == 1
    token.reset()
    assert session.run(inputs, cancel_token=token)["twice"] == 3


def test_a_verbose_session_logs_whatever_the_level(capfd, warnings):
    tenon.Session(network()).run(image())
    assert warnings == []
    tenon.Session(network(), verbose=True).run(image())
    for topic in ["fuse_epilogues", '"conv2" runs as', "arena of", "weights take"]:
        assert any(topic in message for message in warnings)
    assert capfd.readouterr() == ("", "")
    tenon.set_log_callback(None)
    tenon.Session(network(), verbose=True).run(image())
    assert capfd.readouterr().err.splitlines() == [f"tenon: {message}" for message in warnings]


@pytest.mark.parametrize(
    "options",
    [
        {name: value}
        for name in ["memory_limit_bytes", "micro_batch_size", "replicas", "stages"]
        for value in [0, -1, float("nan"), 1.5]
    ]
    + [{"stages": 2000}, {"micro_batches_in_flight": 0}, {"fixed_size": "no"}, {"fixed": True}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(tenon.InvalidArgumentError, match=next(iter(options))):
        tenon.Session(network(), **options)


def ranges_file(tmp_path, **changes):
    shapes = {"min": [1, 8, 4, 4], "opt": [1, 8, 6, 6], "max": [2, 8, 16, 12]}
    text = {"format": "tenon-shape-ranges", "version": 1, "inputs": [{"name": "x", **shapes}]}
    for key, value in changes.items():
        (text if key in text else text["inputs"][0])[key] = value
    (path := tmp_path / "ranges.json").write_text(json.dumps(text))
    return path


def test_shape_ranges_are_collected_and_saved(tmp_path):
    session, path = tenon.Session(network(), collect_shape_ranges=True), tmp_path / "saved.json"
    with pytest.raises(tenon.InvalidArgumentError, match="no run has succeeded"):
        session.save_shape_ranges(path)
    for shape in [(1, 4, 12), (1, 6, 6), (2, 16, 4), (1, 6, 6), (1, 5, 5)]:
        session.run(image(*shape))
    session.save_shape_ranges(path)
    assert json.loads(path.read_text()) == json.loads(ranges_file(tmp_path).read_text())
    with pytest.raises(tenon.InvalidArgumentError, match="collect_shape_ranges is off"):
        tenon.Session(network()).save_shape_ranges(path)


def test_the_commonest_shape_is_found_among_hundreds_and_loaded_ranges_widen(tmp_path):
    graph, path = tenon.Graph(), ranges_file(tmp_path, min=[5], opt=[5], max=[900])
    graph.add_input("x", "float32", [None])
    graph.add_node("Neg", ["x"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph, collect_shape_ranges=True, shape_ranges_path=path)
    for size in range(1, 400):
        session.run({"x": np.zeros(77 if size % 20 == 0 else size, np.float32)})
    session.save_shape_ranges(path)
    expected = {"name": "x", "min": [1], "opt": [77], "max": [900]}
    assert json.loads(path.read_text())["inputs"] == [expected]


def test_shape_ranges_size_and_warm_the_next_load(tmp_path):
    session = tenon.Session(network(), shape_ranges_path=ranges_file(tmp_path))
    assert session.statistics().plans_made == 3
    for inputs in [image(1, 6), image(1, 4), image(2, 16, 12)]:
        outputs = session.allocate_outputs(inputs)
        allocations = session.memory_statistics().total_allocations
        check(session.run(inputs, outputs=outputs), inputs)
        assert session.memory_statistics().total_allocations == allocations
    assert session.statistics().plans_made == 3
    check(session.run(beyond := image(3, 17)), beyond)


def test_a_corner_that_cannot_run_is_passed_over_with_a_warning(tmp_path, warnings):
    path = ranges_file(tmp_path, max=[64, 8, 512, 512])
    session = tenon.Session(network(), shape_ranges_path=path, memory_limit_bytes=1 << 20)
    assert len(warnings) == 1
    assert "cannot prepare for (float32 [64, 8, 512, 512])" in warnings[0]
    check(session.run(inputs := image()), inputs)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "its format is"),
        ({"version": 2}, "its version is 2"),
        ({"inputs": 3}, "no list of inputs"),
        ({"inputs": []}, "the model's are"),
        ({"name": "y"}, r'the inputs \["y"\]'),
        ({"min": [1, 8, -4, 4]}, "expected a shape"),
        ({"max": [2**40, 8, 2**40, 4]}, "expected a shape"),
        ({"opt": [1, 8, 99, 6]}, "does not lie between"),
        ({"max": [2, 9, 16, 12]}, "the model's is float32"),
    ],
)
def test_a_wrong_shape_range_file_is_refused(tmp_path, changes, message):
    with pytest.raises(tenon.Error, match=f"ranges.json: .*{message}"):
        tenon.Session(network(), shape_ranges_path=ranges_file(tmp_path, **changes))


def test_a_cut_or_missing_shape_range_file_is_refused(tmp_path):
    path = ranges_file(tmp_path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 9):
        path.write_bytes(whole[:length])
        with pytest.raises(tenon.InvalidDataError, match="damaged"):
            tenon.Session(network(), shape_ranges_path=path)
    with pytest.raises(tenon.FileError, match="absent"):
        tenon.Session(network(), shape_ranges_path=tmp_path / "absent")


@pytest.mark.parametrize("seed", range(25))
def test_any_way_of_sharing_out_a_batch_gives_its_answers(seed):
    random = np.random.default_rng(seed)
    threads, replicas, stages, in_flight, size = map(int, random.integers(1, [7, 4, 7, 4, 5]))
    session = tenon.Session(
        network(),
        threads,
        replicas=replicas,
        stages=stages,
        micro_batches_in_flight=in_flight,
        micro_batch_size=size if seed % 4 else None,
        plan_cache_size=1 + seed % 3,
    )
    for batch in [0, *random.integers(1, 12, 2)]:
        check(session.run(inputs := image(batch, 4)), inputs)


def test_micro_batches_need_an_arena_of_their_own_size():
    whole, split = tenon.Session(network(8, 8)), tenon.Session(network(8, 8), micro_batch_size=2)
    assert split.outputs == whole.outputs
    assert 4 * split.memory_plan().peak_bytes == whole.memory_plan().peak_bytes
    assert {step.micro_batch for step in split.profile(image(8, 8))} == {0, 1, 2, 3}


def test_replicas_take_equal_parts_with_one_copy_of_the_weights():
    one, three = tenon.Session(network()), tenon.Session(network(), threads=3, replicas=3)
    assert one.memory_statistics().live_bytes == three.memory_statistics().live_bytes
    work = [0, 0, 0]
    for step in three.profile(image(6)):
        work[step.replica] += step.flops
    assert work == [sum(step.flops for step in one.profile(image(2)))] * 3


@pytest.mark.parametrize("in_flight", [1, 2])
def test_stages_are_balanced_and_overlap_if_allowed(in_flight):
    options = {"stages": 2, "micro_batch_size": 1, "micro_batches_in_flight": in_flight}
    steps = tenon.Session(network(), threads=1, **options).profile(image(3, 16))
    assert [s.stage for s in steps if s.flops and s.micro_batch == 0] == [0, 0, 1, 1]
    turns = list(dict.fromkeys((step.micro_batch, step.stage) for step in steps))
    assert (turns.index((1, 0)) < turns.index((0, 1))) == (in_flight == 2)
    assert all(a.start_seconds <= b.start_seconds for a, b in zip(steps, steps[1:]))


def test_stages_run_at_the_same_time_on_different_threads():
    both_inside = threading.Barrier(2)

    class Meet(tenon.CustomOperator):
        """Waits for the other stage while micro-batch 0 is in the second and 1 in the first."""

        def forward(self, x):
            if x[0] == 1:
                both_inside.wait(60)
            return x + 1

    graph = tenon.Graph()
    graph.add_input("x", "float32", [None])
    graph.add_custom_node(Meet(), ["x"], ["once"])
    graph.add_custom_node(Meet(), ["once"], ["twice"])
    graph.add_output("twice")
    session = tenon.Session(graph, threads=2, stages=2, micro_batch_size=1)
    assert session.run({"x": np.float32([0, 1])})["twice"].tolist() == [2, 3]


def test_what_cannot_be_split_is_refused():
    graph = tenon.Graph()
    graph.add_input("x", "float32", [None, 3])
    graph.add_input("bias", "float32", [None])
    graph.add_node("Transpose", ["x"], ["y"])
    graph.add_output("y")
    session, x = tenon.Session(graph, micro_batch_size=2), np.ones((4, 3), np.float32)
    with pytest.raises(tenon.InvalidArgumentError, match="do not share a first axis"):
        session.run({"x": x, "bias": x[0]})
    with pytest.raises(tenon.InvalidArgumentError, match=r"has shape \[3, 2\] for 2 rows"):
        session.run({"x": x, "bias": x[:, 0]})


@pytest.mark.parametrize("options", [{"micro_batch_size": 1}, {"replicas": 3}])
def test_an_axis_that_equals_a_micro_batch_by_chance_is_not_taken_for_the_batch(options):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [None, 2])
    graph.add_node("ReduceMax", ["x"], ["y"])
    graph.add_output("y")
    session = tenon.Session(graph, **options)
    for _ in range(2):
        with pytest.raises(tenon.InvalidArgumentError, match=r"\[1, 1\] for 1 rows, and \[1, 1\]"):
            session.run({"x": np.ones((3, 2), np.float32)})


def test_the_two_plans_of_a_split_batch_fit_in_the_smallest_cache():
    session = tenon.Session(network(), micro_batch_size=2, plan_cache_size=1)
    for _ in range(3):
        session.run({"x": np.ones((3, CHANNELS, 4, 4), np.float32)})
    assert session.statistics().plans_made == 2


def test_a_fixed_size_warns_of_inputs_that_decide_shapes(warnings):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [4])
    graph.add_input("shape", "int64", [2])
    graph.add_node("Reshape", ["x", "shape"], ["y"])
    graph.add_output("y")
    tenon.Session(graph, fixed_size=True)
    assert ["does not freeze" in warning for warning in warnings] == [True]


def test_options_that_cannot_have_their_effect_give_warnings(warnings):
    tenon.Session(network(), threads=1, stages=2, micro_batches_in_flight=3)
    for warning, topic in zip(warnings, ["share 1 threads", "in_flight is 3", "never overlap"]):
        assert topic in warning
    assert len(warnings) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"cuda_graphs": True},
        {"excluded_operators": ["Relu"]},
        {"device_reserve_bytes": 1},
        {"allow_tf32": True},
    ],
)
def test_the_options_for_a_gpu_are_errors_on_the_cpu(options):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [1])
    graph.add_output("x")
    with pytest.raises(tenon.UnsupportedError, match=f"{next(iter(options))} is for a GPU"):
        tenon.Session(graph, **options)
