"""The headers of include/tenon/compat treat options and names as the Python layers do."""

import json
import os
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest
from c_programs import build

import tenon
import tenon.compat.fastdeploy as fd
from tenon.compat.dali import _environment
from tenon.compat.fastdeploy import _names
from tenon.compat.fastdeploy._keywords import session_keywords

FOR_A_GPU = (
    "SetTrtMaxBatchSize(8); SetTrtMaxWorkspaceSize(99); EnableTrtFP16(); EnablePinnedMemory(); "
    'DisablePaddleTrtOPs({"pool2d", "conv9d"}); P.gpu_mem_init_size = 7'
)
FOR_AN_IPU = (
    "I.ipu_device_num = 3; I.ipu_micro_batch_size = 4; I.ipu_enable_pipelining = true; "
    "I.ipu_batches_per_step = 2; I.ipu_enable_fp16 = true; I.ipu_replica_num = 5; "
    "I.ipu_available_memory_proportion = 0.25; I.ipu_enable_half_partial = true"
)
# Statements on a RuntimeOption, in C++. P is its paddle_infer_option, and I that one's ipu_option.
CASES = [
    "UseCpu()",
    "UseGpu(); UseCpu(); UsePaddleBackend(); SetCpuThreadNum(3)",
    "UsePaddleInferBackend(); SetPaddleMKLDNN(false); SetPaddleMKLDNNCacheSize(3)",
    "UseOrtBackend(); P.mkldnn_cache_size = 0; P.enable_memory_optimize = false",
    "UseOpenVINOBackend(); EnablePaddleLogInfo(); EnablePaddleTrtCollectShape()",
    "P.enable_log_info = true; P.collect_trt_shape = true; P.enable_fixed_size_opt = true",
    "EnablePaddleLogInfo(); DisablePaddleLogInfo(); EnableTrtFP16(); DisableTrtFP16()",
    "EnablePaddleTrtCollectShape(); DisablePaddleTrtCollectShape(); SetPaddleMKLDNN()",
    'P.DeletePass("fc_fuse_pass"); DeletePaddleBackendPass("no_such_pass")',
    f"{FOR_A_GPU}; EnablePaddleToTrt()",
    f"{FOR_A_GPU}; UseGpu(1); P.enable_mkldnn = false",
    f"{FOR_A_GPU}; UseGpu(); P.enable_trt = true",
    'UseGpu(); UseTrtBackend(); P.DisableTrtOps({"Relu"}); SetCpuThreadNum(2)',
    "UseGpu(); EnablePinnedMemory(); DisablePinnedMemory(); trt_option.enable_fp16 = true",
    FOR_AN_IPU,
    f"UseIpu(); {FOR_AN_IPU}",
    "UseIpu()",
    "UseIpu(1, 2, true, 3); SetIpuConfig(true)",
    "UseIpu(2, 1, true); P.SetIpuConfig(true, 2, 0.5, true)",
    "UseIpu(2, 1, true, 3); SetIpuConfig()",
]
REFUSED = [
    "UseTrtBackend()",
    "UseGpu(-1)",
    "SetCpuThreadNum(0)",
    "P.gpu_mem_init_size = -1",
    "trt_option.max_batch_size = 0",
    "trt_option.max_workspace_size = 0",
    "I.ipu_device_num = 0",
    "UseIpu(1, 0)",
    "UseIpu(2, 1, false, 2)",
    "UseIpu(2, 1, true, 0)",
    "SetIpuConfig(false, 0)",
    "SetIpuConfig(false, 1, 0)",
    "SetIpuConfig(false, 1, 1.5)",
    "SetIpuConfig(false, 1, 1, true)",
]
# What a session has where Python gives no keyword.
UNSET = {
    **dict.fromkeys(["cuda_graphs", "half_storage", "half_partial_sums", "threads"], 0),
    **dict.fromkeys(["device_reserve_bytes", "micro_batch_size", "micro_batches_in_flight"], 0),
    **dict.fromkeys(["stages", "replicas", "workspace_proportion"], 1),
    "plan_cache_size": 16,
    "device": "cpu",
    "excluded_operators": [],
}
CLASSES = [fd.RuntimeOption, fd.PaddleBackendOption, fd.IpuOption, fd.TrtBackendOption]


def letters(text):
    """What the two languages' spellings of a name have in common."""
    return re.sub("[_:]", "", text).lower().replace("rawstream", "stream")


def public_names():
    return {name for kind in CLASSES for name in dir(kind()) if not name.startswith("_")}


def statements(case):
    case = case.replace("I.", "P.ipu_option.").replace("P.", "paddle_infer_option.")
    return "; ".join(f"o.{statement}" for statement in case.split("; "))


def python_option(case):
    spellings = {letters(name): name for name in public_names()}
    code = re.sub(r"(?<=\.)\w+(?=\()", lambda call: spellings[letters(call[0])], statements(case))
    option = fd.RuntimeOption()
    exec(code.replace("{", "[").replace("}", "]"), {"o": option, "true": True, "false": False})
    return option


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    cases = (f"case {i}: {statements(case)}; break;\n" for i, case in enumerate(CASES + REFUSED))
    (folder / "cases.inc").write_text("".join(cases))
    program = build(shutil.copy(Path(__file__).with_name("compat_probe.cpp"), folder), folder)

    def run(*arguments):
        result = subprocess.run([program, *arguments], capture_output=True, text=True, check=True)
        return json.loads(result.stdout), re.findall("^tenon: (.*)", result.stderr, re.MULTILINE)

    return run


def subjects(notices):
    return [letters(notice.split()[0]) for notice in notices]


def test_the_headers_have_each_name_of_the_options():
    header = Path(__file__).parents[2] / "include/tenon/compat/fastdeploy/option.hpp"
    words = set(re.findall(r"\w+", letters(re.sub("//.*", "", header.read_text()))))
    assert [name for name in public_names() if letters(name) not in words] == []


@pytest.mark.parametrize("case", CASES)
def test_an_option_becomes_the_same_settings_and_notices(probe, case, caplog):
    found, notices = probe(str(CASES.index(case)))
    expected = dict(UNSET)
    keywords = session_keywords(python_option(case))
    keywords["kernels"] = ["tuned", "reference"].index(keywords["kernels"])
    if policy := keywords.pop("buffer_policy", None):
        keywords["restrict_pinned_memory"] = policy.restrict_pinned_memory
    expected.update({name: value for name, value in keywords.items() if value is not None})
    assert found == expected
    assert subjects(notices) == subjects(caplog.messages)


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_option_is_refused_for_the_same_reason(probe, case):
    with pytest.raises(tenon.Error) as caught:
        session_keywords(python_option(case))
    found, [notice] = probe(str(len(CASES) + REFUSED.index(case)))
    assert found == {}
    assert letters(notice) == letters("Init failed: " + str(caught.value).replace(".0;", ";"))


def test_the_tables_of_names_are_the_same(probe):
    tables, _ = probe("tables")
    patterns = [(theirs.replace("[[:alnum:]_]", r"\w"), ours) for theirs, ours in tables["passes"]]
    assert patterns == list(_names._PASSES.items())
    rows = [[theirs, one] for theirs, ours in _names._OPERATORS.items() for one in ours.split()]
    assert tables["operators"] == rows


def test_names_are_matched_alike(probe):
    names = [*tenon.passes(), *tenon.operators(), *_names._OPERATORS, "", "2", "_v2", "tenon."]
    names += ["elementwise_add", "reshape2", "matmul_v2", "reduce_mean", "bilinear_interp_v2"]
    names += ["conv_bn_fuse_pass", "conv_bias_mkldnn_fuse_pass", "conv_bn_fuse_pass_v2"]
    names += ["fc_fuse_pass", "a_fc_fuse_pass", "multihead_matmul_fuse_pass_v3", "gelu_fuse_pass"]
    found, _ = probe("names", *names)
    assert found == {n: [_names.tenon_passes([n]), _names.tenon_operators([n])] for n in names}


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"BUFFER_GROWTH_FACTOR": "2", "DEVICE_BUFFER_GROWTH_FACTOR": " 3.5 "},
        {"BUFFER_GROWTH_FACTOR": "9", "HOST_BUFFER_GROWTH_FACTOR": "-inf"},
        {"HOST_BUFFER_SHRINK_THRESHOLD": "0.25", "RESTRICT_PINNED_MEM": "True"},
        {"HOST_BUFFER_SHRINK_THRESHOLD": "0.5x", "RESTRICT_PINNED_MEM": "-02abc"},
        {"HOST_BUFFER_SHRINK_THRESHOLD": "nan", "RESTRICT_PINNED_MEM": "maybe"},
        {"HOST_BUFFER_GROWTH_FACTOR": " ", "RESTRICT_PINNED_MEM": "00"},
    ],
    ids=str,
)
def test_dalis_variables_are_read_alike_at_the_start(probe, monkeypatch, variables):
    for name in [name for name in os.environ if name.startswith("DALI_")]:
        monkeypatch.delenv(name)
    defaults, _ = probe("policy")
    for name, value in variables.items():
        monkeypatch.setenv(f"DALI_{name}", value)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expected = defaults | _environment.settings()
    assert probe("policy") == (expected, [])
    notices = [str(warning.message).replace("'", '"') for warning in caught]
    assert probe("policy", "with a handler") == (expected, notices)
