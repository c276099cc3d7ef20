"""What `install` says when it cannot work, and the names that it gives GLT."""

import importlib.util
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tenon.compat import graphlearn

pytestmark = pytest.mark.quick

SUPPORTED = {"torch": "2.9.1+cpu", "torch_geometric": "2.8.0.post1", "graphlearn_torch": "0.2.4"}


def output_of(program, *folders):
    path = os.pathsep.join(map(str, [*folders, *sys.path]))
    command, environment = [sys.executable, "-c", program], {**os.environ, "PYTHONPATH": path}
    return subprocess.check_output(command, env=environment, text=True).strip()


def refusal(folder, versions, before=""):
    """The message, among packages that have only a version. One whose version is None is absent."""
    for name, version in {**SUPPORTED, **versions}.items():
        if version is None:
            before += f"sys.modules[{name!r}] = None\n"
            continue
        (folder / f"{name}.py").touch()
        (folder / f"{name}-{version}.dist-info").mkdir()
        (folder / f"{name}-{version}.dist-info/METADATA").write_text(f"Version: {version}\n")
    program = f"""
import sys, tenon.compat.graphlearn
{before}
try:
    tenon.compat.graphlearn.install()
except ImportError as error:
    assert isinstance(error, tenon.Error)
    print(error)
"""
    return output_of(program, folder)


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        (
            {"graphlearn_torch": None},
            "graphlearn-torch is not installed; run: pip install 'graphlearn-torch==0.2.4'",
        ),
        (
            {"graphlearn_torch": "0.2.5"},
            "graphlearn-torch is version 0.2.5; run: pip install 'graphlearn-torch==0.2.4'",
        ),
        (
            {"torch": "1.13.1", "torch_geometric": None},
            "torch is version 1.13.1, and torch-geometric is not installed; "
            "run: pip install 'torch>=2.3' 'torch-geometric>=2.5'",
        ),
    ],
)
def test_the_message_says_what_to_install(tmp_path, versions, message):
    assert refusal(tmp_path, versions) == message


def test_a_pytorch_without_rpc_is_refused(tmp_path):
    message = refusal(tmp_path, {}, "sys.modules['torch.distributed.rpc'] = None\n")
    assert message.endswith("which GLT imports; run: pip install 'torch<2.17'")


def test_it_is_too_late_once_glt_is_imported(tmp_path):
    assert "before importing it" in refusal(tmp_path, {}, "import graphlearn_torch\n")


@pytest.mark.parametrize("call", ["CPUInducer(4)", "SampleQueue(2, 4096).send({})"])
def test_the_native_names_say_that_they_need_pytorch(call):
    program = f"""
import sys, tenon.compat.graphlearn
sys.modules["torch"] = None
try:
    tenon.compat.graphlearn.{call}
except ImportError as error:
    print(error)
"""
    assert output_of(program) == "torch is not installed; run: pip install 'torch>=2.3'"


def test_importing_tenon_imports_no_framework():
    imported = output_of("import sys, tenon.compat.graphlearn; print(*sys.modules)").split()
    assert "tenon" in imported and not set(imported) & {*SUPPORTED, "torch_sparse"}


_SAMPLER = {"": "graph, /", "sample": "ids, req_num", "sample_with_edge": "ids, req_num"}
_NEGATIVE = {"": "graph, /", "sample": "req_num, trials_num, padding"}
_INDUCER = {"": "num_nodes, /", "init_node": "seed", "induce_next": "srcs, nbrs, nbrs_num"}
_TWINS = {
    "RandomSampler": _SAMPLER,
    "RandomNegativeSampler": _NEGATIVE,
    "Inducer": _INDUCER,
    "HeteroInducer": {**_INDUCER, "induce_next": "hetero_nbrs"},
    "SubGraphOp": {"": "graph, /", "node_subgraph": "srcs, with_edge"},
}
_STITCH = {"": "ids, idx_list, nbrs_list, nbrs_num_list, eids_list, /"}
# The parameters of each name in GLT 0.2.4's native module, and of its methods. None has a default.
NATIVE = {
    **{device + name: calls for device in ("CPU", "CUDA") for name, calls in _TWINS.items()},
    "CPUWeightedSampler": _SAMPLER,
    "CUDARandomSampler": {
        **_SAMPLER,
        "cal_nbr_prob": "k, last_prob, nbr_last_prob, nbr_graph_, cur_prob",
    },
    "cpu_stitch_sample_results": _STITCH,
    "cuda_stitch_sample_results": _STITCH,
    "Graph": {
        "init_cpu_from_csr": "indptr, indices, edge_ids, edge_weights",
        "init_cuda_from_csr": "indptr, indices, device, mode, edge_ids",
        **dict.fromkeys(["", "get_row_count", "get_col_count", "get_edge_count", "get_mode"], ""),
    },
    "RandomSeedManager": {"getInstance": "", "setSeed": "seed", "getSeed": ""},
    "SampleQueue": {
        "": "capacity, buf_size",
        "send": "msg",
        "receive": "timeout_ms",
        "empty": "",
        "pin_memory": "",
    },
    "SharedTensor": {"": "", "share_cuda_ipc": "", "from_cuda_ipc": "cuda_ipc"},
    "UnifiedTensor": {
        "": "device, dtype, /",
        "init_from": "tensors, tensor_devices",
        "append_cpu_tensor": "cpu_tensor",
        "append_shared_tensor": "shared_tensor",
        "__getitem__": "indices",
        **dict.fromkeys(["size", "stride"], "dim"),
        **dict.fromkeys(["share_cuda_ipc", "shape", "device", "numel"], ""),
    },
    **{name: {} for name in ("GraphMode", "QueueTimeoutError", "SubGraph")},
}


def parameters_of(function):
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return str(inspect.Signature(bare))[1:-1]


def test_every_native_name_and_keyword_exists():
    assert {*NATIVE, "install"} == set(graphlearn.__all__)
    for name, calls in NATIVE.items():
        owner = getattr(graphlearn, name)
        found = {call: parameters_of(getattr(owner, call) if call else owner) for call in calls}
        assert found == calls, name
    assert {mode.name: mode for mode in graphlearn.GraphMode} == {"DMA": 0, "ZERO_COPY": 1}
    assert vars(graphlearn.SubGraph()) == dict.fromkeys(["nodes", "rows", "cols", "eids"])


def test_the_manuals_code_runs():
    if importlib.util.find_spec("graphlearn_torch") is None:
        pytest.skip("graphlearn-torch is not installed")
    manual = (Path(__file__).parents[2] / "docs/graphlearn.md").read_text()
    assert "torch.Size" in output_of(manual.split("```python")[1].split("```")[0])
