"""Dunnock runs and trains neural networks on the device."""

from importlib import import_module
from types import ModuleType

from dunnock._native import (
    SGD,
    Adam,
    AdamW,
    Cancelled,
    Device,
    EpochRecord,
    Error,
    KernelRecord,
    Lora,
    Loss,
    MemoryReport,
    Metrics,
    Model,
    OperatorInfo,
    QuantizedNode,
    QuantizeReport,
    Schedule,
    Session,
    StepRecord,
    TensorInfo,
    TextStream,
    TokenStream,
    Unsupported,
    __version__,
    devices,
    load_plugin,
    measure_memory_bandwidth,
    measure_peak_flops,
    quantize,
    supported_operators,
)
from dunnock.generation import Generator, LoraTrainer, Tokenizer
from dunnock.inference_session import InferenceSession
from dunnock.training import Dataset, Trainer, from_layers

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Cancelled",
    "Dataset",
    "Device",
    "EpochRecord",
    "Error",
    "Generator",
    "InferenceSession",
    "KernelRecord",
    "Lora",
    "LoraTrainer",
    "Loss",
    "MemoryReport",
    "Metrics",
    "Model",
    "OperatorInfo",
    "QuantizeReport",
    "QuantizedNode",
    "Schedule",
    "Session",
    "StepRecord",
    "TensorInfo",
    "TextStream",
    "TokenStream",
    "Tokenizer",
    "Trainer",
    "Unsupported",
    "__version__",
    "devices",
    "from_layers",
    "load_plugin",
    "measure_memory_bandwidth",
    "measure_peak_flops",
    "quantize",
    "supported_operators",
]


def __getattr__(name: str) -> ModuleType:
    # These need the packages onnx and flwr, so they are imported on first use.
    if name in ("onnx_backend", "flower"):
        return import_module(f"dunnock.{name}")
    raise AttributeError(f"module 'dunnock' has no attribute {name!r}")
