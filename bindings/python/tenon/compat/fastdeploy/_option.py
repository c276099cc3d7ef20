"""`RuntimeOption`, which only stores what it is told."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ... import _arguments
from ._enums import Backend, Device, ModelFormat
from ._fields import Fields, PaddleBackendOption, TrtBackendOption
from ._reports import as_assertions


@dataclass
class RuntimeOption(Fields):
    """A model, and how to run it. A `Runtime` checks and copies these when it is made."""

    model_format: ModelFormat = ModelFormat.PADDLE
    device: Device = Device.CPU
    device_id: int = 0
    backend: Backend = Backend.UNKOWN
    cpu_thread_num: int = -1
    paddle_infer_option: PaddleBackendOption = field(default_factory=PaddleBackendOption)
    trt_option: TrtBackendOption = field(default_factory=TrtBackendOption)
    # Paths, or else the files' bytes.
    _model: str | bytes = field(default="", repr=False)
    _parameters: str | bytes = field(default="", repr=False)
    _pinned_memory: bool = False
    _stream: int | None = None

    @as_assertions()
    def set_model_path(
        self,
        model_path: _arguments.PathLike,
        params_path: _arguments.PathLike = "",
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        """Names the model. With no `params_path`, a Paddle model's weights are found beside it."""
        paths = [os.fsdecode(_arguments.path(path)) for path in (model_path, params_path)]
        self._model, self._parameters = paths
        self.model_format = model_format

    @as_assertions()
    def set_model_buffer(
        self,
        model_buffer: bytes,
        params_buffer: bytes | str = "",
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        """Gives the bytes of the model's files."""
        model = _bytes(model_buffer, "model_buffer")
        self._parameters = _bytes(params_buffer or b"", "params_buffer")
        self._model, self.model_format = model, model_format

    def use_cpu(self) -> None:
        """Runs on the CPU, which is the default."""
        self.device = Device.CPU

    def use_gpu(self, device_id: int = 0) -> None:
        """Runs on a CUDA device. If there is none, making the `Runtime` fails."""
        self.device, self.device_id = Device.GPU, device_id

    def use_ipu(
        self,
        device_num: int = 1,
        micro_batch_size: int = 1,
        enable_pipelining: bool = False,
        batches_per_step: int = 1,
    ) -> None:
        """Has groups of the CPU's cores stand in for IPUs, as `ipu_option` says."""
        self.device, ipu = Device.IPU, self.paddle_infer_option.ipu_option
        ipu.ipu_device_num, ipu.ipu_micro_batch_size = device_num, micro_batch_size
        ipu.ipu_enable_pipelining, ipu.ipu_batches_per_step = enable_pipelining, batches_per_step

    def set_cpu_thread_num(self, thread_num: int = -1) -> None:
        """With -1, it is as many as the process may use."""
        self.cpu_thread_num = thread_num

    def use_paddle_infer_backend(self) -> None:
        """Tenon stands in for Paddle Inference."""
        self.backend = Backend.PDINFER

    use_paddle_backend = use_paddle_infer_backend

    def use_ort_backend(self) -> None:
        """Tenon stands in for ONNX Runtime, with a notice."""
        self.backend = Backend.ORT

    def use_openvino_backend(self) -> None:
        """Tenon stands in for OpenVINO, with a notice."""
        self.backend = Backend.OPENVINO

    def use_trt_backend(self) -> None:
        """As `enable_trt`, but it is an error without `use_gpu`."""
        self.backend = Backend.TRT

    def enable_pinned_memory(self) -> None:
        """Asks for page-locked memory for copies to and from a GPU."""
        self._pinned_memory = True

    def disable_pinned_memory(self) -> None:
        """Undoes `enable_pinned_memory`."""
        self._pinned_memory = False

    def set_external_raw_stream(self, cuda_stream: int) -> None:
        """Gives the address of the CUDA stream to run on."""
        self._stream = cuda_stream

    # The rest are the deprecated ways to reach `paddle_infer_option` and `trt_option`.

    def set_paddle_mkldnn(self, use_mkldnn: bool = True) -> None:
        """Sets `paddle_infer_option.enable_mkldnn`."""
        self.paddle_infer_option.enable_mkldnn = use_mkldnn

    def set_paddle_mkldnn_cache_size(self, cache_size: int) -> None:
        """Sets `paddle_infer_option.mkldnn_cache_size`."""
        self.paddle_infer_option.mkldnn_cache_size = cache_size

    def enable_paddle_log_info(self) -> None:
        """Turns `paddle_infer_option.enable_log_info` on."""
        self.paddle_infer_option.enable_log_info = True

    def disable_paddle_log_info(self) -> None:
        """Turns `paddle_infer_option.enable_log_info` off."""
        self.paddle_infer_option.enable_log_info = False

    def enable_paddle_to_trt(self) -> None:
        """Chooses the Paddle backend, and turns `paddle_infer_option.enable_trt` on."""
        self.backend = Backend.PDINFER
        self.paddle_infer_option.enable_trt = True

    def enable_paddle_trt_collect_shape(self) -> None:
        """Turns `paddle_infer_option.collect_trt_shape` on."""
        self.paddle_infer_option.collect_trt_shape = True

    def disable_paddle_trt_collect_shape(self) -> None:
        """Turns `paddle_infer_option.collect_trt_shape` off."""
        self.paddle_infer_option.collect_trt_shape = False

    def delete_paddle_backend_pass(self, pass_name: str) -> None:
        """Calls `paddle_infer_option.delete_pass`."""
        self.paddle_infer_option.delete_pass(pass_name)

    def disable_paddle_trt_ops(self, ops: Sequence[str]) -> None:
        """Calls `paddle_infer_option.disable_trt_ops`."""
        self.paddle_infer_option.disable_trt_ops(ops)

    def set_ipu_config(
        self,
        enable_fp16: bool = False,
        replica_num: int = 1,
        available_memory_proportion: float = 1.0,
        enable_half_partial: bool = False,
    ) -> None:
        """Calls `paddle_infer_option.set_ipu_config`."""
        self.paddle_infer_option.set_ipu_config(
            enable_fp16, replica_num, available_memory_proportion, enable_half_partial
        )

    def set_trt_input_shape(
        self,
        tensor_name: str,
        min_shape: Sequence[int],
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
    ) -> None:
        """Calls `trt_option.set_shape`."""
        self.trt_option.set_shape(tensor_name, min_shape, opt_shape, max_shape)

    def set_trt_input_data(
        self,
        tensor_name: str,
        min_input_data: Sequence[float],
        opt_input_data: Sequence[float] | None = None,
        max_input_data: Sequence[float] | None = None,
    ) -> None:
        """Calls `trt_option.set_input_data`."""
        self.trt_option.set_input_data(tensor_name, min_input_data, opt_input_data, max_input_data)

    def set_trt_cache_file(self, cache_file_path: str) -> None:
        """Sets `trt_option.serialize_file`."""
        self.trt_option.serialize_file = cache_file_path

    def enable_trt_fp16(self) -> None:
        """Turns `trt_option.enable_fp16` on."""
        self.trt_option.enable_fp16 = True

    def disable_trt_fp16(self) -> None:
        """Turns `trt_option.enable_fp16` off."""
        self.trt_option.enable_fp16 = False

    def set_trt_max_workspace_size(self, trt_max_workspace_size: int) -> None:
        """Sets `trt_option.max_workspace_size`."""
        self.trt_option.max_workspace_size = trt_max_workspace_size

    def set_trt_max_batch_size(self, trt_max_batch_size: int) -> None:
        """Sets `trt_option.max_batch_size`."""
        self.trt_option.max_batch_size = trt_max_batch_size


def _bytes(buffer: object, what: str) -> bytes:
    if not isinstance(buffer, (bytes, bytearray, memoryview)):
        raise _arguments.wrong_type(buffer, what, "bytes")
    return bytes(buffer)
