from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
    dimension_names: list[str]
    scale: float | None
    zero_point: int | None

class Model:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]

class KernelRecord:
    kernel: str
    backend: str
    nodes: list[str]
    result: str
    fallback_reason: str
    step: int
    flops: float
    seconds: float
    bytes: int
    live_bytes: int

class MemoryReport:
    total: int
    weights: int
    state: int
    arena: int
    scratch: int
    window: int
    data: int
    loading: int
    program: int
    peak_live: int
    enlarged_weights: int
    tables: int
    device: int
    micro_batches: int
    recomputed_steps: int
    streamed: int
    swapped: int

class Device:
    backend: str
    description: str
    instruction_sets: list[str]
    is_available: bool

class Session:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    threads: int
    plans_made: int
    def __init__(
        self,
        model: str | PathLike[str] | bytes | Model,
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
        adapter: str | PathLike[str] | None = None,
        swap_dir: str | PathLike[str] | None = None,
        placements: dict[str, str] | None = None,
        backend_options: Mapping[str, str] | None = None,
        skipped_passes: Sequence[str] | None = None,
    ) -> None: ...
    def set_adapter(self, path: str | PathLike[str] | None) -> None: ...
    def run(self, inputs: _Inputs) -> dict[str, NDArray[Any]]: ...
    def run_into(self, inputs: _Inputs, outputs: Mapping[str, NDArray[Any]] | Sequence[NDArray[Any]]) -> None: ...
    def cancel(self) -> None: ...
    def reset(self) -> None: ...
    def state(self, input: str) -> NDArray[Any]: ...
    def set_state(self, input: str, value: ArrayLike) -> None: ...
    def memory(self, inputs: _Inputs) -> MemoryReport: ...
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

class SGD:
    lr: float
    def __init__(
        self, lr: float = 1e-3, momentum: float = 0, weight_decay: float = 0, nesterov: bool = False
    ) -> None: ...

class Adam:
    lr: float
    def __init__(
        self, lr: float = 1e-3, betas: tuple[float, float] = ..., eps: float = 1e-8, weight_decay: float = 0
    ) -> None: ...

class AdamW:
    lr: float
    def __init__(
        self, lr: float = 1e-3, betas: tuple[float, float] = ..., eps: float = 1e-8, weight_decay: float = 1e-2
    ) -> None: ...

class Loss:
    def __init__(
        self,
        kind: str = "cross_entropy",
        output: str = "",
        weight: float = 1,
        label_smoothing: float = 0,
        class_weights: Sequence[float] = ...,
        ignore_index: int = -100,
        class_axis: int | None = None,
    ) -> None: ...

class Schedule:
    def __init__(
        self,
        kind: str = "constant",
        warmup_steps: int = 0,
        steps: int = 0,
        final_factor: float = 0,
        step_size: int = 0,
        gamma: float = 0.1,
    ) -> None: ...

class Lora:
    def __init__(self, rank: int = 8, alpha: float = 16, targets: Sequence[str] = ...) -> None: ...

class Metrics:
    loss: float
    accuracy: float

class StepRecord:
    epoch: int
    step: int
    batch: int
    batches: int
    loss: float
    lr: float

class EpochRecord:
    epoch: int
    step: int
    training: Metrics
    validation: Metrics
    lr: float
    seconds: float

# These three are for dunnock.training alone.
class TrainerOptions:
    def __init__(self, **settings: object) -> None: ...

class FitOptions: ...
class Data: ...

_Pair: TypeAlias = tuple[Any, list[NDArray[Any]]]

class Trainer:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    label_names: list[str]
    trainable: list[str]
    steps: int
    lr: float
    loss_scale: float
    history: list[EpochRecord]
    def __init__(self, model: str | PathLike[str] | bytes | Model, options: TrainerOptions) -> None: ...
    def _predict(self, inputs: _Inputs) -> dict[str, NDArray[Any]]: ...
    def request_stop(self) -> None: ...
    def weights(self, trained_only: bool = False) -> dict[str, NDArray[np.float32]]: ...
    def set_weights(self, weights: dict[str, Any]) -> None: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def save_adapter(self, path: str | PathLike[str]) -> None: ...
    def load(self, path: str | PathLike[str], weights_only: bool = False) -> None: ...
    def export(self, path: str | PathLike[str]) -> None: ...
    def _step(self, pair: _Pair) -> float: ...
    def _gradients(self, pair: _Pair, names: list[str]) -> dict[str, NDArray[np.float32]]: ...
    def _memory(self, pair: _Pair) -> MemoryReport: ...
    def _profile(self, pair: _Pair, repeats: int) -> list[KernelRecord]: ...
    def _of_arrays(self, pair: _Pair) -> Data: ...
    def _of_samples(self, size: int, sample: Callable[[int], _Pair]) -> Data: ...
    def _of_batches(self, start: Callable[[int], Iterator[_Pair]], count: int, repeats: bool) -> Data: ...
    def _evaluate(self, data: Data, batch_size: int) -> Metrics: ...
    def _fit(
        self,
        data: Data,
        validation: Data | None,
        options: FitOptions,
        on_step: Callable[[StepRecord], object] | None,
        on_epoch: Callable[[EpochRecord], object] | None,
    ) -> list[EpochRecord]: ...

class TokenStream(Iterator[int]):
    end_reason: str
    def __next__(self) -> int: ...

class TextStream(Iterator[str]):
    end_reason: str
    ids: list[int]
    prompt_ids: list[int]
    def __next__(self) -> str: ...

# These five are for dunnock.generation alone.
class Message:
    def __init__(self, role: str, content: str) -> None: ...

class Example:
    def __init__(self, ids: list[int], labels: list[int]) -> None: ...

class Sampling:
    def __init__(self, max_tokens: int, **settings: object) -> None: ...

class GeneratorOptions:
    def __init__(self, *settings: object) -> None: ...

class LoraTrainerOptions:
    def __init__(self, *settings: object) -> None: ...

class Tokenizer:
    end_token: int
    def __init__(self, model: str | PathLike[str] | Tokenizer, /) -> None: ...
    def _encode(self, text: str, as_sequence: bool) -> list[int]: ...
    def _encode_chat(self, messages: list[Message], ask_reply: bool) -> list[int]: ...
    def _decode(self, ids: list[int], keep_special: bool) -> str: ...

class Generator:
    context: int
    vocabulary: int
    stop_tokens: list[int]
    threads: int
    plans_made: int
    positions_computed: int
    def __init__(self, model: str | PathLike[str], options: GeneratorOptions) -> None: ...
    def memory(self) -> MemoryReport: ...
    def reset(self) -> None: ...
    def set_adapter(self, path: str | PathLike[str] | None) -> None: ...
    def profile(self, positions: int = 1, past: int = 0, repeats: int = 10) -> list[KernelRecord]: ...
    def _tokenizer(self) -> Tokenizer: ...
    def _logits(self, ids: list[int], first: int) -> NDArray[np.float32]: ...
    def _stream_ids(self, ids: list[int], sampling: Sampling) -> TokenStream: ...
    def _stream(self, prompt: str, sampling: Sampling, stops: list[str]) -> TextStream: ...
    def _chat(self, messages: list[Message], sampling: Sampling, stops: list[str]) -> TextStream: ...

class LoraTrainer:
    steps: int
    lr: float
    targets: list[str]
    def __init__(self, model: str | PathLike[str], options: LoraTrainerOptions) -> None: ...
    def memory(self, length: int) -> MemoryReport: ...
    def profile(self, length: int, repeats: int = 3) -> list[KernelRecord]: ...
    def weights(self) -> dict[str, NDArray[np.float32]]: ...
    def set_weights(self, weights: dict[str, Any]) -> None: ...
    def save_adapter(self, folder: str | PathLike[str]) -> None: ...
    def save(self, path: str | PathLike[str], note: str = "") -> None: ...
    def load(self, path: str | PathLike[str]) -> str: ...
    def _step(self, batch: list[Example]) -> float: ...
    def _evaluate(self, batch: list[Example]) -> float: ...

def model_from_layers(json: str) -> Model: ...
def quantize(
    model: str | PathLike[str] | bytes | Model,
    output: str | PathLike[str],
    samples: Iterable[_Inputs],
    *,
    mode: str = "int8",
    max_error: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> QuantizeReport: ...
def supported_operators() -> list[OperatorInfo]: ...
def load_plugin(path: str | PathLike[str]) -> None: ...
def devices() -> list[Device]: ...
def measure_peak_flops() -> float: ...
def measure_memory_bandwidth() -> float: ...
