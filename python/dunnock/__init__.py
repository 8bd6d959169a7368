"""Dunnock runs neural networks on the device."""

from importlib import import_module
from types import ModuleType

from dunnock._native import (
    Cancelled,
    Device,
    Error,
    KernelRecord,
    OperatorInfo,
    QuantizedNode,
    QuantizeReport,
    Session,
    TensorInfo,
    Unsupported,
    __version__,
    devices,
    measure_memory_bandwidth,
    measure_peak_flops,
    quantize,
    supported_operators,
)

__all__ = [
    "Cancelled",
    "Device",
    "Error",
    "KernelRecord",
    "OperatorInfo",
    "QuantizeReport",
    "QuantizedNode",
    "Session",
    "TensorInfo",
    "Unsupported",
    "__version__",
    "devices",
    "measure_memory_bandwidth",
    "measure_peak_flops",
    "quantize",
    "supported_operators",
]


def __getattr__(name: str) -> ModuleType:
    # This module needs the onnx package, so it is imported on first use.
    if name == "onnx_backend":
        return import_module("dunnock.onnx_backend")
    raise AttributeError(f"module 'dunnock' has no attribute {name!r}")
