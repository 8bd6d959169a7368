"""Trainer, and models from a list of layers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dunnock import _native
from dunnock._native import (
    SGD,
    Adam,
    AdamW,
    EpochRecord,
    Error,
    KernelRecord,
    Lora,
    Loss,
    MemoryReport,
    Metrics,
    Model,
    Schedule,
    StepRecord,
)


def from_layers(
    input_shape: Sequence[int], layers: Sequence[Mapping[str, Any]], *, dtype: str | None = None, seed: int = 0
) -> Model:
    """A new model. The shape is that of one sample, with its channels last. docs/recipes.md lists the layers."""
    model = {"input": input_shape, "layers": layers, "seed": seed} | ({"dtype": dtype} if dtype else {})
    return _native.model_from_layers(json.dumps(model, default=lambda array: array.tolist()))


@dataclass(frozen=True)
class Dataset:
    """Samples that fit() shuffles and batches. `sample(index)` gives `(inputs, labels)`, on another thread."""

    size: int
    sample: Callable[[int], tuple[Any, Any]]


def _as_list(value: Any, single: type | tuple[type, ...]) -> list[Any]:
    return [value] if isinstance(value, single) else list(value)


def _as_array(value: Any) -> NDArray[Any]:
    return np.asarray(value) if hasattr(value, "__array__") or not _is_array(value) else np.from_dlpack(value)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def _refuse_labels_as(count: object) -> None:
    if np.ndim(count) > 0:  # type: ignore[arg-type]
        raise TypeError("give the data as one pair, (inputs, labels)")


class Trainer(_native.Trainer):
    """Trains an ONNX or TFLite model, given as a path or as bytes, or one from from_layers()."""

    def __init__(
        self,
        model: str | PathLike[str] | bytes | Model,
        loss: str | Loss | Sequence[str | Loss] = "cross_entropy",
        optimizer: SGD | Adam | AdamW | None = None,
        trainable: str | Sequence[str] | None = None,
        threads: int | None = None,
        backends: Sequence[str] | None = None,
        precision: str = "fp32",
        memory_budget: int | None = None,
        *,
        schedule: Schedule | None = None,
        biases_only: bool = False,
        head: int = 0,
        lora: Lora | None = None,
        live_batch_norm: bool | None = None,
        clip_norm: float = 0,
        accumulate: int = 1,
        seed: int = 0,
        swap_dir: str | PathLike[str] | None = None,
        strict: bool = False,
        placements: Mapping[str, str] | None = None,
        backend_options: Mapping[str, str] | None = None,
    ) -> None:
        options = _native.TrainerOptions(
            losses=[Loss(each) if isinstance(each, str) else each for each in _as_list(loss, (str, Loss))],
            optimizer=optimizer or Adam(),
            schedule=schedule or Schedule(),
            trainable=None if trainable is None else _as_list(trainable, str),
            biases_only=biases_only,
            head=head,
            lora=lora,
            live_batch_norm=live_batch_norm,
            clip_norm=clip_norm,
            accumulate=accumulate,
            seed=seed,
            threads=threads or 0,
            backends=["cpu"] if backends is None else backends,
            precision=precision,
            memory_budget=memory_budget,
            swap_dir=swap_dir or "",
            strict=strict,
            placements=list((placements or {}).items()),
            backend_options=dict(backend_options or {}),
        )
        super().__init__(model, options)

    def step(self, inputs: Any, labels: Any = None) -> float:
        """Returns the loss before the update. Several labels come as a list, or as a dict by output."""
        return self._step(self._pair(inputs, labels))

    def predict(self, inputs: Any) -> dict[str, NDArray[Any]]:
        """Runs as in inference, with the current weights."""
        return self._predict(self._pair(inputs, None)[0])

    def gradients(self, inputs: Any, labels: Any = None, names: Sequence[str] = ()) -> dict[str, NDArray[np.float32]]:
        """Of the loss, for any weights, inputs or inner tensors. By default for all trainable weights."""
        return self._gradients(self._pair(inputs, labels), _as_list(names, str))

    def memory(self, inputs: Any, labels: Any = None) -> MemoryReport:
        """Predicts the memory of a step on a batch of these types."""
        return self._memory(self._pair(inputs, labels))

    def profile(self, inputs: Any, labels: Any = None, repeats: int = 5) -> list[KernelRecord]:
        """Takes `repeats` steps, and returns the median time of each kernel."""
        return self._profile(self._pair(inputs, labels), repeats)

    def evaluate(self, data: Any, batch_size: int = 32) -> Metrics:
        """Takes data as fit() does."""
        _refuse_labels_as(batch_size)
        return self._evaluate(self._data(data), batch_size)

    def fit(
        self,
        data: Any,
        epochs: int = 1,
        *,
        validation: Any = None,
        on_step: Callable[[StepRecord], object] | None = None,
        on_epoch: Callable[[EpochRecord], object] | None = None,
        **settings: Any,
    ) -> list[EpochRecord]:
        """Trains on one of these, and returns a record of each epoch.

        - `(inputs, labels)` with all samples, or a Dataset. They are shuffled and batched.
        - Ready batches of `(inputs, labels)`: an iterable, or a function that gives one for each epoch.

        The settings are batch_size, shuffle, flip, crop, monitor, patience, keep_best, cache_features, checkpoint,
        checkpoint_steps and resume. See docs/training.md.
        """
        _refuse_labels_as(epochs)
        options = _native.FitOptions()
        for name, value in {"epochs": epochs, **settings}.items():
            if not hasattr(options, name):
                raise TypeError(f"fit() has no setting {name!r}")
            if value is not None:
                setattr(options, name, value)
        checked = None if validation is None else self._data(validation)
        return self._fit(self._data(data), checked, options, on_step, on_epoch)

    def _pair(self, inputs: Any, labels: Any) -> tuple[Any, list[NDArray[Any]]]:
        names = self.label_names
        if isinstance(labels, Mapping):
            if set(labels) != set(names):
                raise Error(f"the labels are for {list(labels)}, but the losses are on {names}")
            labels = [labels[name] for name in names]
        elif labels is None:
            labels = []
        elif len(names) == 1 or _is_array(labels):
            is_listed = isinstance(labels, list | tuple) and len(labels) == 1 and np.ndim(labels[0]) > 0
            labels = labels if is_listed and _is_array(labels[0]) else [labels]
        return [inputs] if _is_array(inputs) else inputs, [_as_array(label) for label in labels]

    def _unpacked(self, pair: Any) -> tuple[Any, list[NDArray[Any]]]:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise Error(f"a batch or a sample must be (inputs, labels), not {type(pair).__name__}")
        return self._pair(*pair)

    def _is_batch(self, value: Any) -> bool:
        """Tells `(inputs, labels)` from a list of two inputs."""
        return (
            isinstance(value, list | tuple) and len(value) == 2 and not (len(self.inputs) == 2 and _is_array(value[0]))
        )

    def _data(self, data: Any) -> _native.Data:
        if isinstance(data, Dataset):
            return self._of_samples(data.size, lambda index: self._unpacked(data.sample(index)))
        if isinstance(data, list | tuple) and len(data) == 2 and not self._is_batch(data[0]):
            return self._of_arrays(self._pair(*data))

        def start(epoch: int) -> Iterator[Any]:
            return map(self._unpacked, data() if callable(data) else data)

        return self._of_batches(start, len(data) if isinstance(data, Sized) else 0, isinstance(data, list | tuple))
