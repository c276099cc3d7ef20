"""FastDeploy's enumerations."""

from __future__ import annotations

from enum import Enum, auto


class ModelFormat(Enum):
    """The kind of a model's file."""

    PADDLE = auto()
    ONNX = auto()


class Device(Enum):
    """Where a model runs. For `IPU`, that is groups of the CPU's cores."""

    CPU = auto()
    GPU = auto()
    IPU = auto()


class Backend(Enum):
    """The engine that was asked for. Tenon stands in for each."""

    UNKOWN = auto()  # As FastDeploy spells it.
    ORT = auto()
    TRT = auto()
    PDINFER = auto()
    OPENVINO = auto()


class FDDataType(Enum):
    """A tensor's dtype. Each value is numpy's name for it."""

    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    FP16 = "float16"
    FP32 = "float32"
    FP64 = "float64"
    UNKNOWN1 = None

    @classmethod
    def _missing_(cls, value: object) -> FDDataType:
        return cls.UNKNOWN1
