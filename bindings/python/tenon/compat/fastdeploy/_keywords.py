"""A `RuntimeOption` as the keywords of `tenon.Session`."""

from __future__ import annotations

from ctypes import c_int64
from typing import Any

from ... import _arguments
from ..._context import Context
from ..._errors import InvalidArgumentError
from ._enums import Backend, Device, ModelFormat
from ._fields import IpuOption, PaddleBackendOption, TrtBackendOption, changed
from ._gpu import gpu_keywords
from ._names import tenon_passes
from ._option import RuntimeOption
from ._reports import at_least, notice


def session_keywords(option: RuntimeOption) -> dict[str, Any]:
    _check_types(option)
    paddle = option.paddle_infer_option
    keywords = _paddle_keywords(paddle) | gpu_keywords(option)
    if option.cpu_thread_num != -1:
        keywords["threads"] = at_least(1, option.cpu_thread_num, "cpu_thread_num")
    if stream := keywords.pop("stream", None):
        threads, device = keywords.pop("threads", None), keywords.pop("device")
        keywords["context"] = Context(threads, device, stream=stream)
    if option.backend in (Backend.ORT, Backend.OPENVINO):
        notice("the back end is %s, which Tenon stands in for", option.backend.name)
    ipu = _ipu_keywords(paddle.ipu_option)
    if option.device is Device.IPU:
        notice("use_ipu: there is no Graphcore back end, so groups of the CPU's cores stand in")
        return keywords | ipu
    for name in changed(paddle.ipu_option):
        notice("%s has no effect without use_ipu", name)
    return keywords


def _check_types(option: RuntimeOption) -> None:
    def check(value: object, name: str, kind: type) -> None:
        if not isinstance(value, kind):
            raise _arguments.wrong_type(value, name, kind.__name__)

    check(option, "runtime_option", RuntimeOption)
    check(option.model_format, "model_format", ModelFormat)
    check(option.device, "device", Device)
    check(option.backend, "backend", Backend)
    check(option.trt_option, "trt_option", TrtBackendOption)
    check(option.paddle_infer_option, "paddle_infer_option", PaddleBackendOption)
    check(option.paddle_infer_option.ipu_option, "ipu_option", IpuOption)


def _flag(options: object, name: str) -> bool:
    return _arguments.flag(getattr(options, name), name)


def _count(options: object, name: str) -> int:
    return at_least(1, getattr(options, name), name)


def _paddle_keywords(paddle: PaddleBackendOption) -> dict[str, Any]:
    cache_size = _arguments.integer(paddle.mkldnn_cache_size, c_int64, "mkldnn_cache_size")
    if cache_size <= 0 and "mkldnn_cache_size" in changed(paddle):
        notice("mkldnn_cache_size is %d, but the cache of plans keeps its usual bound", cache_size)
    return {
        "verbose": _flag(paddle, "enable_log_info"),
        "kernels": "tuned" if _flag(paddle, "enable_mkldnn") else "reference",
        "plan_cache_size": cache_size if cache_size > 0 else None,
        "reuse_memory": _flag(paddle, "enable_memory_optimize"),
        "fixed_size": _flag(paddle, "enable_fixed_size_opt"),
        "collect_shape_ranges": _flag(paddle, "collect_trt_shape"),
        "disabled_passes": tenon_passes(paddle._deleted_passes),
    }


def _ipu_keywords(ipu: IpuOption) -> dict[str, Any]:
    stages, in_flight = _count(ipu, "ipu_device_num"), _count(ipu, "ipu_batches_per_step")
    if _flag(ipu, "ipu_enable_pipelining"):
        if stages == 1:
            notice("ipu_enable_pipelining has no effect while ipu_device_num is 1")
        elif in_flight > stages:
            notice("ipu_batches_per_step is %d, but each of %d stages holds one", in_flight, stages)
        # With one batch in flight, nothing would overlap.
        in_flight = stages if in_flight == 1 else min(in_flight, stages)
    elif in_flight > 1:
        raise InvalidArgumentError(
            f"ipu_batches_per_step is {in_flight}; expected 1 without ipu_enable_pipelining"
        )
    name = "ipu_available_memory_proportion"
    share = _arguments.double(ipu.ipu_available_memory_proportion, name)
    if not 0 < share <= 1:
        raise InvalidArgumentError(f"{name} is {share}; expected more than 0 and at most 1")
    halves, half_sums = _flag(ipu, "ipu_enable_fp16"), _flag(ipu, "ipu_enable_half_partial")
    if half_sums and not halves:
        raise InvalidArgumentError("ipu_enable_half_partial needs ipu_enable_fp16")
    return {
        "stages": stages,
        "micro_batches_in_flight": in_flight,
        "micro_batch_size": _count(ipu, "ipu_micro_batch_size"),
        "replicas": _count(ipu, "ipu_replica_num"),
        "half_storage": halves,
        "half_partial_sums": half_sums,
        "workspace_proportion": None if share == 1 else share,
    }
