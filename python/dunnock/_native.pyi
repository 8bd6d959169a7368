from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

_Inputs: TypeAlias = Mapping[str, ArrayLike] | Sequence[ArrayLike]

class Error(Exception): ...
class Unsupported(Error): ...
class Cancelled(Error): ...

class OperatorInfo:
    format: str
    name: str
    attributes: str

class TensorInfo:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None
    scale: float | None
    zero_point: int | None

class KernelRecord:
    kernel: str
    backend: str
    nodes: list[str]
    result: str
    fallback_reason: str
    step: int
    flops: float
    seconds: float

class Device:
    backend: str
    description: str
    instruction_sets: list[str]

class Session:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    threads: int
    plans_made: int
    def __init__(
        self,
        model: str | PathLike[str] | bytes,
        threads: int | None = None,
        backends: Sequence[str] | None = None,
        strict: bool = False,
        precision: str = "fp32",
        memory_budget: int | None = None,
        cache_dir: str | PathLike[str] | None = None,
        outputs: Sequence[str] | None = None,
        state: Mapping[str, str] | None = None,
        signature: str | None = None,
        optimize: bool = True,
    ) -> None: ...
    def run(self, inputs: _Inputs) -> dict[str, NDArray[Any]]: ...
    def cancel(self) -> None: ...
    def reset(self) -> None: ...
    def state(self, input: str) -> NDArray[Any]: ...
    def set_state(self, input: str, value: ArrayLike) -> None: ...
    def profile(self, inputs: _Inputs, repeats: int = 20) -> list[KernelRecord]: ...

class QuantizedNode:
    name: str
    op_type: str
    form: str
    damage: float

class QuantizeReport:
    samples: int
    bytes_before: int
    bytes_after: int
    seconds_before: float
    seconds_after: float
    max_error: float
    error: float
    error_of_all: float
    nodes: list[QuantizedNode]

def quantize(
    model: str | PathLike[str] | bytes,
    output: str | PathLike[str],
    samples: Iterable[_Inputs],
    *,
    mode: str = "int8",
    max_error: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> QuantizeReport: ...
def supported_operators() -> list[OperatorInfo]: ...
def devices() -> list[Device]: ...
def measure_peak_flops() -> float: ...
def measure_memory_bandwidth() -> float: ...
