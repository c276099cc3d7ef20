"""Each option of a session on a GPU has its effect, under Tenon's names and FastDeploy's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import driver
import numpy as np
import onnx
import pytest
from gpu import GPU
from gpu_sessions import (
    agree,
    assert_close,
    built,
    copies,
    graph_sage,
    mobilenet,
    on_cpu,
    on_gpu,
    resnet,
)
from model_builder import Builder

import tenon
import tenon.compat.fastdeploy as fd

MODEL, FEEDS = built(mobilenet, (1, 3, 6, 6))
RANDOM = np.random.default_rng(0)


def image(side, batch=1):
    return {"x0": RANDOM.standard_normal((batch, 3, side, side), np.float32)}


def graphs(session):
    statistics = session.statistics()
    return statistics.graphs_captured, statistics.graphs_replayed


def test_a_graph_is_replayed_whatever_the_addresses_of_the_inputs_and_outputs():
    session, peer = tenon.Session(MODEL, device=GPU, cuda_graphs=True), tenon.Session(MODEL)
    requests = [image(6) for _ in range(4)]
    held = [on_gpu(requests[0]), on_gpu(requests[1]), requests[2], on_gpu(requests[3])]
    for found, feeds in zip([session.run(feeds) for feeds in held], requests):
        assert_close(found, peer.run(feeds))
    assert graphs(session) == (1, 3)
    assert graphs(agree(MODEL, FEEDS)) == (0, 0)


def test_graphs_follow_the_shapes_and_the_arena():
    session, peer = tenon.Session(MODEL, device=GPU, cuda_graphs=True), tenon.Session(MODEL)

    def captured_after(*sides):
        for feeds in map(image, sides):
            assert_close(session.run(feeds), peer.run(feeds))
        return graphs(session)[0]

    assert captured_after(4, 4) == 1
    # A larger shape moves the arena, and the smaller one is then captured again.
    assert captured_after(12, 12, 4, 4) == 3
    assert captured_after(12, 4) == 3
    session.release_unused_memory()
    assert captured_after(4, 4) == 4


def test_a_graph_holds_copies_and_fills_while_another_thread_waits_for_the_gpu():
    b = Builder()
    x = b.Relu(b.MatMul(b.input((6, 8)), b.normal(8, 8)))
    narrow = b.Cast(x, to=onnx.TensorProto.FLOAT16)
    x = b.Cast(b.Concat(narrow, narrow, axis=0), to=onnx.TensorProto.FLOAT)
    model, is_done = b.model(b.MatMul(x, b.normal(8, 8))), threading.Event()
    graph, feeds = graph_sage(trains=False)

    def wait_again_and_again():
        with driver.on():
            while not is_done.wait(0.001):
                driver.call("cuCtxSynchronize")

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait_again_and_again)
        try:
            for source, given in [(model, b.feeds), (graph, feeds)]:
                session = agree(source, given, tolerance=2e-3, cuda_graphs=True)
                first = session.run(given)
                assert_close(session.run(given), first)
                assert graphs(session)[0] > 0
        finally:
            is_done.set()
        waiting.result()


def test_the_arena_grows_by_the_policys_factor_for_devices():
    def held_after_a_little_growth(factor):
        policy = tenon.BufferPolicy(device_growth_factor=factor)
        session = tenon.Session(MODEL, context=tenon.Context(device=GPU, buffer_policy=policy))
        for side in (12, 13):
            session.run(image(side))
        return session.memory_statistics("device").live_bytes

    assert held_after_a_little_growth(4) > 1.5 * held_after_a_little_growth(1)


def test_excluded_types_and_nodes_run_unfused_on_the_cpu():
    steps = agree(MODEL, FEEDS, excluded_operators=["Clip"]).profile(FEEDS)
    assert on_cpu(steps).count("Clip") == 3
    graph = tenon.Graph()
    graph.add_input("x", "float32", [2, 4])
    graph.add_constant("w", RANDOM.standard_normal((4, 4), np.float32))
    graph.add_node("MatMul", ["x", "w"], ["h"], name="first")
    graph.add_node("MatMul", ["h", "w"], ["y"], name="second")
    graph.add_output("y")
    feeds = {"x": np.ones((2, 4), np.float32)}
    steps = agree(graph, feeds, excluded_operators=["second"]).profile(feeds)
    assert [step.name for step in steps if on_cpu([step])] == ["second"]
    with pytest.raises(tenon.InvalidArgumentError, match=r'"third".*"MatMul".*"first", "second"'):
        tenon.Session(graph, device=GPU, excluded_operators=["third"])


def test_the_pool_is_filled_at_the_start():
    session = tenon.Session(MODEL, device=GPU, device_reserve_bytes=64 << 20)
    assert session.context.memory_statistics("device").live_bytes >= 64 << 20
    with pytest.raises(tenon.OutOfMemoryError, match="initial reserve"):
        tenon.Session(MODEL, device=GPU, device_reserve_bytes=1 << 45)


def product(scale=1.0):
    b = Builder()
    return b.model(b.MatMul(b.input((8, 128)), b.normal(128, 128, scale=scale))), b.feeds


@pytest.mark.parametrize(
    ("options", "kernel"),
    [({}, "f32"), ({"allow_tf32": True}, "tf32"), ({"half_storage": True}, "f16")],
)
def test_numbers_are_rounded_only_when_asked(options, kernel):
    model, feeds = product()
    session = agree(model, feeds, tolerance=2e-3, **options)
    assert [step.kernel for step in session.profile(on_gpu(feeds))] == [f"cuda gemm {kernel}"]
    (found,), (exact,) = (it.run(feeds).values() for it in (session, tenon.Session(model)))
    assert (abs(found - exact).max() > 1e-5 * abs(exact).max()) == bool(options)
    session.release_unused_memory()
    weight_bytes = 128 * 128 * (2 if kernel == "f16" else 4)
    assert session.memory_statistics("device").live_bytes == weight_bytes


def test_half_storage_in_a_network_and_beyond_its_range():
    agree(*built(resnet), tolerance=5e-3, half_storage=True, cuda_graphs=True)
    model, feeds = product(scale=1e5)
    steps = agree(model, feeds, half_storage=True).profile(on_gpu(feeds))
    assert [step.kernel for step in steps] == ["cuda gemm f32"]


@pytest.mark.parametrize("place", [dict, on_gpu])
def test_micro_batches(place):
    feeds, session = image(3, batch=5), tenon.Session(MODEL, device=GPU, micro_batch_size=2)
    assert_close(session.run(place(feeds)), tenon.Session(MODEL).run(feeds))
    assert {step.micro_batch for step in session.profile(place(feeds))} == {0, 1, 2}


@pytest.mark.two_gpus
@pytest.mark.parametrize("place", [dict, on_gpu])
def test_stages_share_the_work_evenly_between_gpus(place):
    b = Builder()
    x = b.input((7, 32))
    for _ in range(6):
        x = b.Tanh(b.MatMul(x, b.normal(32, 32, scale=0.2)))
    model, options = b.model(x), {"stages": 2, "micro_batch_size": 2, "cuda_graphs": True}
    session = tenon.Session(model, device=GPU, **options)
    for _ in range(2):
        feeds = {"x0": b.normal(7, 32)}
        assert_close(session.run(place(feeds)), tenon.Session(model).run(feeds))
    steps = [step for step in session.profile(feeds) if step.micro_batch == 1]
    assert [step.stage for step in steps if step.flops] == [0, 0, 0, 1, 1, 1]
    assert copies(steps) == {"Upload": 1, "DeviceCopy": 1, "Download": 1}


@pytest.mark.two_gpus
def test_stages_with_skips_and_the_cpu_between():
    model, feeds = built(resnet, (3, 3, 8, 8))
    agree(model, feeds, stages=2, micro_batch_size=1, excluded_operators=["Add"])


@pytest.mark.parametrize(
    "options",
    [
        {"replicas": 2},
        {"kernels": "reference"},
        {"half_partial_sums": True, "half_storage": True},
        {"workspace_limit_bytes": 1 << 30},
        {"workspace_proportion": 0.5},
    ],
)
def test_the_cpus_own_options_are_refused(options):
    with pytest.raises(tenon.UnsupportedError, match=f"{next(iter(options))}.* is for the CPU"):
        tenon.Session(MODEL, device=GPU, **options)


def test_more_stages_than_gpus_are_refused():
    with pytest.raises(tenon.Error, match=f"stage {len(tenon.devices()) - 1}"):
        tenon.Session(MODEL, device=GPU, stages=64)


def runtime(change=lambda option: None):
    option = fd.RuntimeOption()
    option.set_model_buffer(MODEL, model_format=fd.ModelFormat.ONNX)
    option.use_gpu()
    change(option)
    made = fd.Runtime(option)
    for _ in range(2):
        (found,), (wanted,) = made.infer(FEEDS), tenon.Session(MODEL).run(FEEDS).values()
        np.testing.assert_allclose(found, wanted, atol=1e-2)
    return made.session


def test_fastdeploys_defaults_on_a_gpu():
    session = runtime()
    assert session.context.memory_statistics("device").live_bytes >= 100 << 20
    assert (graphs(session), session.context.memory_statistics("pinned").peak_bytes) == ((0, 0), 0)


def test_fastdeploys_options_for_a_gpu():
    owner = tenon.Context.shared(GPU)

    def change(option):
        option.paddle_infer_option.enable_trt = option.trt_option.enable_fp16 = True
        option.paddle_infer_option.gpu_mem_init_size = 200
        option.paddle_infer_option.disable_trt_ops(["pool2d"])
        option.enable_pinned_memory()
        option.set_external_raw_stream(owner.cuda_stream)

    session = runtime(change)
    steps = session.profile(FEEDS)
    assert on_cpu(steps) == ["GlobalAveragePool"]
    assert "cuda gemm f16" in {step.kernel for step in steps}
    assert graphs(session) == (1, 1)
    assert session.context.cuda_stream == owner.cuda_stream
    assert session.context.memory_statistics("device").live_bytes >= 200 << 20
    assert session.context.memory_statistics("pinned").peak_bytes > 0
