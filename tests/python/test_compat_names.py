"""Pins the names, keywords and defaults that four of the replaced systems document.

The other files of each layer test what the calls do.
"""

import inspect
import operator
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tenon.compat import aidge, cutlass, dali, fastdeploy

MANUAL = (Path(__file__).parents[2] / "docs/migrating.md").read_text()
SCHEDULERS = "Scheduler SequentialScheduler ParallelScheduler"

# The owners, and then their calls. After a "/", only the count of arguments is fixed.
CALLS = {
    (aidge, SCHEDULERS): """
        __init__(graph_view, reset_cp_model=True)
        graph_view()
        generate_scheduling()
        get_static_scheduling(step=0)
        get_sequential_static_scheduling(step=0, sorting=SchedulingPolicy.Default)
        resetScheduling()
        reset_scheduling()
        generate_memory(inc_producers=False, wrap_around_buffer=False, memory_alignment=1)
        save_scheduling_diagram(file_name, ignore_producers=False)
        save_static_scheduling_diagram(file_name, ignore_producers=False)""",
    (aidge, "SequentialScheduler ParallelScheduler"): """
        forward(forward_dims=True, data=())
        backward(instanciate_grad=True)""",
    (aidge, "SequentialScheduler"): "set_scheduling_policy(policy)",
    (aidge, "MemoryManager"): """
        get_peak_usage()
        get_planes(node=None)
        get_offset(node, plane=0)
        get_size(node, plane=None)
        optimize(strategy)""",
    (cutlass, "conv.Conv2dProblemSize"): """
        activation_extent()
        filter_extent()
        output_extent()
        activation_size()
        filter_size()
        output_size()
        reset_split_k_slices(n, /)""",
    (cutlass, "conv"): """
        implicit_gemm_problem_size(operator, problem, /)
        implicit_gemm_tensor_a_extent(operator, problem, /)
        implicit_gemm_tensor_b_extent(operator, problem, /)
        implicit_gemm_tensor_c_extent(operator, problem, /)
        implicit_gemm_tensor_a_size(operator, problem, /)
        implicit_gemm_tensor_b_size(operator, problem, /)
        implicit_gemm_tensor_c_size(operator, problem, /)""",
    (cutlass, "conv.host"): "reorder_convK(dest, src, operator, problem, /)",
    (cutlass, "TensorNHWC TensorNC32HW32 TensorC32RSK32"): "packed(extent, /) \n stride()",
    (cutlass, "Tensor4DCoord"): "__init__(n, h, w, c, /)",
    (cutlass, "MatrixCoord"): "__init__(h, w, /)",
    (dali, "backend"): """
        SetHostBufferShrinkThreshold(ratio)
        GetHostBufferShrinkThreshold()
        SetHostBufferGrowthFactor(factor)
        GetHostBufferGrowthFactor()
        SetDeviceBufferGrowthFactor(factor)
        GetDeviceBufferGrowthFactor()
        SetBufferGrowthFactor(factor)
        RestrictPinnedMemUsage()
        ReleaseUnusedMemory()
        GetCUDADeviceCount()
        SetCUDACurrentDevice(device_id)
        GetCUDACurrentDevice()
        GetCUDAStreamDevice(stream)""",
    (fastdeploy, "C.PaddleBackendOption"): """
        disable_trt_ops(ops)
        delete_pass(name)
        set_ipu_config(enable_fp16, replica_num, available_memory_proportion, \
            enable_half_partial)""",
    (fastdeploy, "C.TrtBackendOption"): """
        set_shape(name, min, opt=None, max=None)
        set_input_data(name, min, opt=None, max=None)""",
    (fastdeploy, "RuntimeOption"): """
        set_model_path(model_path, params_path='', model_format=ModelFormat.PADDLE)
        set_model_buffer(model_buffer, params_buffer='', model_format=ModelFormat.PADDLE)
        use_cpu()
        use_gpu(device_id=0)
        use_ipu(device_num=1, micro_batch_size=1, enable_pipelining=False, batches_per_step=1)
        set_cpu_thread_num(thread_num=-1)
        use_paddle_infer_backend()
        use_paddle_backend()
        use_ort_backend()
        use_openvino_backend()
        use_trt_backend()
        enable_pinned_memory()
        set_external_raw_stream(cuda_stream)
        set_paddle_mkldnn(use_mkldnn=True)
        set_paddle_mkldnn_cache_size(cache_size)
        enable_paddle_log_info()
        enable_paddle_to_trt()
        enable_paddle_trt_collect_shape()
        delete_paddle_backend_pass(pass_name)
        disable_paddle_trt_ops(ops)
        set_trt_input_shape(tensor_name, min_shape, opt_shape=None, max_shape=None)
        set_ipu_config(enable_fp16=False, replica_num=1, available_memory_proportion=1.0, \
            enable_half_partial=False)""",
    (fastdeploy, "Runtime"): """
        __init__(runtime_option)
        num_inputs()
        num_outputs()
        get_input_info(index)
        get_output_info(index)
        infer(data)
        bind_input_tensor(name, fdtensor)
        bind_output_tensor(name, fdtensor)
        zero_copy_infer()
        get_output_tensor(name)""",
}


def find(module, path):
    return operator.attrgetter(path)(module)


def parameters(function):
    """Each as a call spells it. Keyword-only ones are Tenon's additions."""
    return [
        one.name if one.default is one.empty else f"{one.name}={str(one.default) or repr('')}"
        for one in inspect.signature(function).parameters.values()
        if one.name != "self" and one.kind is not one.KEYWORD_ONLY
    ]


@pytest.mark.parametrize(
    ("module", "owner", "call"),
    [
        (module, owner, call.strip())
        for (module, owners), calls in CALLS.items()
        for owner in owners.split()
        for call in calls.strip().splitlines()
    ],
)
def test_a_call_has_its_keywords_and_defaults(module, owner, call):
    name, _, rest = call.partition("(")
    expected = [word.strip() for word in rest.removesuffix(")").split(",") if word]
    found = parameters(find(module, f"{owner}.{name}"))
    if expected[-1:] == ["/"]:
        assert len(found) == len(expected) - 1 and "=" not in "".join(found)
    else:
        assert found == expected


@pytest.mark.parametrize(
    ("enumeration", "names"),
    [
        (cutlass.conv.Operator, "fprop dgrad wgrad"),
        (cutlass.conv.Mode, "cross_correlation convolution"),
        (cutlass.conv.IteratorAlgorithm, "analytic optimized fixed_channels few_channels"),
        (cutlass.conv.StrideSupport, "strided unity"),
        (cutlass.conv.SplitKMode, "None Serial Parallel"),
        (
            aidge.SchedulingPolicy,
            "Default AsSoonAsPossible AsLateAsPossible ShortestBranchFirst LonguestBranchFirst "
            "LowestMemoryFirst ReduceForkMemory",
        ),
        (
            aidge.OptimizeStrategy,
            "None OptimizeMaxLifetimeMinSizeFirst OptimizeMaxLifetimeMaxSizeFirst "
            "OptimizeMaxHoleMaxLifetimeFirst",
        ),
    ],
)
def test_an_enumeration_has_its_names_and_numbers(enumeration, names):
    assert [(one.value, one.name) for one in enumeration] == list(enumerate(names.split()))


FIELDS = {
    "paddle_infer_option": {
        "enable_log_info": False,
        "enable_mkldnn": True,
        "mkldnn_cache_size": -1,
        "enable_memory_optimize": True,
        "gpu_mem_init_size": 100,
        "enable_trt": False,
        "enable_fixed_size_opt": False,
        "collect_trt_shape": False,
    },
    "paddle_infer_option.ipu_option": {
        "ipu_device_num": 1,
        "ipu_micro_batch_size": 1,
        "ipu_enable_pipelining": False,
        "ipu_batches_per_step": 1,
        "ipu_enable_fp16": False,
        "ipu_replica_num": 1,
        "ipu_available_memory_proportion": 1.0,
        "ipu_enable_half_partial": False,
    },
    "trt_option": {
        "enable_fp16": False,
        "max_batch_size": 32,
        "max_workspace_size": 1 << 30,
        "serialize_file": "",
    },
}


@pytest.mark.parametrize("path", FIELDS)
def test_fastdeploys_fields_have_their_defaults_and_a_place_in_the_manual(path):
    options = find(fastdeploy.RuntimeOption(), path)
    assert getattr(fastdeploy.C, type(options).__name__)() == options
    for name, default in FIELDS[path].items():
        assert repr(getattr(options, name)) == repr(default), name
        assert f"{name}`" in MANUAL


def test_fastdeploys_tensors_and_formats():
    assert {"PADDLE", "ONNX"} <= set(fastdeploy.ModelFormat.__members__)
    info = fastdeploy.TensorInfo("x", [-1], fastdeploy.FDDataType.FP32)
    assert list(vars(info)) == ["name", "shape", "dtype"]
    assert fastdeploy.C.FDTensor is fastdeploy.FDTensor


def test_cutlasss_problem_has_its_fields_in_the_constructors_order():
    sizes = [*"NHWCKRSPQ", "pad_h", "pad_w", "stride_h", "stride_w", "dilation_h", "dilation_w"]
    names = [*sizes, "mode", "split_k_slices", "groups"]
    values = [*range(len(sizes)), cutlass.conv.Mode.convolution, 20, 21]
    problem = cutlass.conv.Conv2dProblemSize(*values)
    assert [getattr(problem, name) for name in names] == values


def test_dalis_defaults():
    getters = "HostBufferShrinkThreshold HostBufferGrowthFactor DeviceBufferGrowthFactor"
    calls = [f"Get{name}()" for name in getters.split()] + ["RestrictPinnedMemUsage()"]
    # In a process of its own, since the settings are global.
    program = f"from tenon.compat.dali.backend import *; print({', '.join(calls)})"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["0.5", "1.1", "1.1", "False"]


def test_the_manual_has_dalis_names():
    assert [name for name in dali.backend.__all__ if f"`{name}`" not in MANUAL] == []


def test_the_manuals_convolution_runs():
    variables = {}
    exec(re.search(r"## CUTLASS.*?```python(.*?)```", MANUAL, re.S)[1], variables)
    assert variables["y"].max() == 0.5 * 3 * 3 * 64
