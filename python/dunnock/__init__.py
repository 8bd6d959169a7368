"""Dunnock runs neural networks on the device."""

from dunnock._native import (
    Device,
    Error,
    KernelRecord,
    Session,
    TensorInfo,
    Unsupported,
    __version__,
    devices,
    measure_memory_bandwidth,
    measure_peak_flops,
)

__all__ = [
    "Device",
    "Error",
    "KernelRecord",
    "Session",
    "TensorInfo",
    "Unsupported",
    "__version__",
    "devices",
    "measure_memory_bandwidth",
    "measure_peak_flops",
]
