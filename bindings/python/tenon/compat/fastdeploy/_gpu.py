"""The options that concern only a GPU."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ... import _arguments
from ..._errors import InvalidArgumentError
from ..._policy import buffer_policy
from ._enums import Backend, Device
from ._fields import changed
from ._names import tenon_operators
from ._option import RuntimeOption
from ._reports import at_least, notice

_OF_THE_ENGINE = {"disable_trt_ops": "excluded_operators", "enable_fp16": "half_storage"}


def gpu_keywords(option: RuntimeOption) -> dict[str, Any]:
    """The keywords of `Session`, and a stream. An option that becomes none gets a notice."""
    unused = _requests(option)
    if option.device is not Device.GPU:
        if option.backend is Backend.TRT:
            raise InvalidArgumentError("use_trt_backend needs use_gpu")
        for name, value in unused.items():
            notice("%s is %r, which has no effect without use_gpu", name, value)
        return {}
    paddle, uses_engine = option.paddle_infer_option, unused.pop("enable_trt", False)
    is_pinned = unused.pop("enable_pinned_memory", False)
    unused.pop("gpu_mem_init_size", None)
    keywords: dict[str, Any] = {
        "device": f"cuda:{at_least(0, option.device_id, 'device_id')}",
        "stream": unused.pop("set_external_raw_stream", None),
        "device_reserve_bytes": paddle.gpu_mem_init_size << 20,
        "buffer_policy": replace(buffer_policy(), restrict_pinned_memory=not is_pinned),
        "kernels": "tuned",
        "cuda_graphs": uses_engine,
    }
    for name, keyword in _OF_THE_ENGINE.items():
        if uses_engine:
            keywords[keyword] = unused.pop(name, None)
        elif name in unused:
            notice("%s is %r, which has no effect without enable_trt", name, unused.pop(name))
    if not paddle.enable_mkldnn:
        notice("enable_mkldnn is False, which has no effect with use_gpu")
    for name, value in unused.items():
        notice("%s is %r, which Tenon's CUDA back end has no setting for", name, value)
    return keywords


def _requests(option: RuntimeOption) -> dict[str, Any]:
    """The checked values of those that are not at their defaults."""
    paddle, trt = option.paddle_infer_option, option.trt_option
    numbers = {
        "gpu_mem_init_size": at_least(0, paddle.gpu_mem_init_size, "gpu_mem_init_size"),
        "max_batch_size": at_least(1, trt.max_batch_size, "max_batch_size"),
        "max_workspace_size": at_least(1, trt.max_workspace_size, "max_workspace_size"),
    }
    others = {
        "enable_trt": _arguments.flag(paddle.enable_trt, "enable_trt")
        or option.backend is Backend.TRT,
        "disable_trt_ops": tenon_operators(paddle._disabled_ops),
        "enable_fp16": _arguments.flag(trt.enable_fp16, "enable_fp16"),
        "enable_pinned_memory": option._pinned_memory,
        "set_external_raw_stream": option._stream,
    }
    is_changed = {*changed(paddle), *changed(trt)}
    requests: dict[str, Any] = {name: numbers[name] for name in numbers if name in is_changed}
    return requests | {name: value for name, value in others.items() if value}
