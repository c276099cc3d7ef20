"""The options that concern only a GPU."""

from __future__ import annotations

from typing import Any

from ... import _arguments
from ..._errors import InvalidArgumentError, UnsupportedError
from ._enums import Backend, Device
from ._fields import changed
from ._names import tenon_operators
from ._option import RuntimeOption
from ._reports import at_least, notice


def gpu_keywords(option: RuntimeOption) -> dict[str, Any]:
    """The keywords of `Session`. Each option that is set and does not become one gets a notice."""
    unused = _requests(option)
    if option.device is not Device.GPU:
        if option.backend is Backend.TRT:
            raise InvalidArgumentError("use_trt_backend needs use_gpu")
        for name, value in unused.items():
            notice("%s is %r, which has no effect without use_gpu", name, value)
        return {}
    if "set_external_raw_stream" in unused:
        # To ignore it would be a race with the caller's own work.
        raise UnsupportedError("set_external_raw_stream: a session cannot run on a given stream")
    keywords: dict[str, Any] = {
        "device": f"cuda:{at_least(0, option.device_id, 'device_id')}",
        "workspace_limit_bytes": unused.pop("max_workspace_size", None),
    }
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
