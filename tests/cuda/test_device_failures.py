"""A machine that cannot serve gives a clear error, and the process lives."""

import ctypes.util

import pytest
from processes import output_of, run_python

import tenon

ATTEMPT = """
    for _ in range(2):
        try:
            tenon.Tensor.zeros([1 << 20], device="cuda")
        except tenon.Error as error:
            print(type(error).__name__, error)
    print(tenon.Tensor.zeros([2]).numpy())
"""


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("switches", "message"),
    [
        ({"devices": 0}, "DeviceError there is no device cuda:0: the CUDA driver sees no GPU"),
        ({"driver_version": 11080}, "DeviceError cuda:0: the driver is for CUDA 11.8; expected 12"),
        ({"capability": 75}, "UnsupportedError cuda:0: its compute capability is 7.5; expected 8"),
        ({"pools": 0}, "UnsupportedError cuda:0: it has no stream-ordered memory pools"),
        ({"memory_mb": 1}, "OutOfMemoryError float32 [1048576]: cannot allocate 4194304 bytes"),
    ],
    ids=str,
)
def test_an_unfit_machine(switches, message):
    first, second, on_cpu = output_of(ATTEMPT, **switches).splitlines()
    assert first.startswith(message)
    assert (second, on_cpu) == (first, "[0. 0.]")


USES = """
    from gpu_sessions import built, mobilenet
    model, feeds = built(mobilenet, (1, 3, 4, 4))
    image, ids = np.ones((1, 4, 4, 8), np.float32), np.arange(8)
    graph = tenon.Csr(np.arange(9), ids)

    def train():
        scheduler = tenon.Scheduler(model, device="cuda", training=True)
        outputs = scheduler.forward(feeds)
        tenon.Adam(0.1).step(scheduler, scheduler.backward(outputs))

    def epoch():
        loader = tenon.Loader(tenon.NeighborSampler(graph.to("cuda"), [2, 2]), ids, 4)
        loader.add_features("x", image.reshape(8, -1))
        list(loader)

    uses = [
        lambda: tenon.conv.fprop(*[tenon.Tensor(image).to("cuda")] * 2, split_k=2).to("cpu"),
        lambda: tenon.Session(model, device="cuda", cuda_graphs=True).run(feeds),
        train,
        epoch,
        lambda: tenon.NegativeSampler(graph.to("cuda", zero_copy=True)).sample(50),
        lambda: tenon.Inducer(device="cuda").start(ids),
        lambda: tenon.stitch(8, [(ids, ids, ids * 0 + 1)], device="cuda"),
        lambda: tenon.FeatureTable(ids, device="cuda").gather(ids),
    ]
"""
REFUSALS = """
    for use in [*uses, tenon.SampleQueue(1, 4096).pin]:
        try:
            use()
        except tenon.DeviceError as error:
            print(error)
"""


@pytest.mark.emulator
def test_each_part_refuses_an_old_driver():
    refusals = output_of(USES + REFUSALS, driver_version=11080).splitlines()
    assert len(refusals) == 9 and all("the driver is for CUDA 11.8" in it for it in refusals)


@pytest.mark.emulator
def test_each_part_says_that_there_is_no_driver(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has a driver of its own")
    refusals = output_of(USES + REFUSALS).splitlines()
    assert len(refusals) == 9 and all("no CUDA driver" in it for it in refusals)


@pytest.mark.emulator
def test_memory_may_run_out_at_any_point_and_none_is_lost():
    """Each use is given more and more room, so that one allocation after another fails."""
    code = """
    import driver, gc
    gc.freeze()
    for use in uses:
        room, failures = 1, 0
        while True:
            gc.collect()
            tenon.release_unused_memory()
            ballast = driver.Memory((1 << 20) - room)
            try:
                use()
                break
            except tenon.OutOfMemoryError as error:
                assert "on cuda:0, which has" in str(error), error
                room, failures = room * 2 + 64, failures + 1
            finally:
                del ballast
        print(failures > 0)
    """
    assert output_of(USES + code, memory_mb=1) == "True\n" * 8


def test_a_bad_device_number():
    with pytest.raises(tenon.DeviceError, match="there is no device cuda:99: found"):
        tenon.Context(device="cuda:99")
    with pytest.raises(tenon.DeviceError, match="cuda:99"):
        tenon.cuda_can_access_peer(0, 99)


@pytest.mark.emulator
def test_without_peer_access_copies_still_cross():
    shared = tenon.Tensor.zeros([3], device="cuda:0", shareable=True)
    code = f"""
        print(tenon.cuda_can_access_peer(0, 1))
        print(tenon.Tensor(np.arange(3)).to("cuda:0").to("cuda:1", "int8").to("cpu").numpy())
        try:
            tenon.Tensor.open_ipc({shared.ipc_handle()!r}, [3], "float32", device="cuda:1")
        except tenon.DeviceError as error:
            print(error)
    """
    answer, values, error = output_of(code, peer_access=0).splitlines()
    assert (answer, values) == ("False", "[0 1 2]")
    assert "PEER_ACCESS_UNSUPPORTED" in error


@pytest.mark.parametrize("first_user", ["tenon", "another library"])
def test_a_forked_child_is_told_why_and_keeps_the_cpu(first_user):
    printed = output_of(f"""
        import driver, os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        driver.library()
        held = [tenon.Tensor(np.arange(3)).to("cuda")] if {first_user == "tenon"} else []
        if os.fork() == 0:
            for use in [lambda: tenon.Context(device="cuda"), *(tensor.copy for tensor in held)]:
                try:
                    use()
                except tenon.DeviceError as error:
                    print("forked child" in str(error), flush=True)
            held.clear()
            os._exit(int(tenon.Tensor.zeros([2]).numpy().sum()))
        print(os.wait()[1], *(tensor.to("cpu").numpy() for tensor in held))
    """)
    assert printed == ("True\nTrue\n0 [0 1 2]\n" if first_user == "tenon" else "True\n0\n")


def test_a_child_that_is_forked_first_can_use_the_gpu():
    printed = output_of("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        values = tenon.Tensor(np.arange(3)).copy()
        if os.fork() == 0:
            os._exit(int(values.to("cuda").to("cpu").numpy().sum()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert printed == "3\n"


@pytest.mark.emulator
def test_a_fault_in_a_kernel_is_an_error_and_spares_the_other_gpu():
    result = run_python("""
        import driver
        memory = driver.Memory(64)
        stale = tenon.Tensor.from_address(memory.address, [16], "float32", device="cuda")
        del memory
        try:
            stale.to("cpu", "int32")
        except tenon.DeviceError as error:
            print(error)
        print(tenon.Tensor(np.arange(3)).to("cuda:1").to("cpu").numpy())
    """)
    assert result.returncode == 0
    assert "a kernel faulted" in result.stdout and result.stdout.endswith("[0 1 2]\n")
