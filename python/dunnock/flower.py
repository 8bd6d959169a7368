"""A Flower client, so that many devices train one model or adapter. It needs the package flwr."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from dunnock import Dataset, Error, LoraTrainer, Trainer

AnyTrainer = Trainer | LoraTrainer


@dataclass(frozen=True)
class Site:
    """What one device trains, and on what.

    For a Trainer the data is `(inputs, labels)` or a Dataset, and `settings` go to fit(). For a LoraTrainer it is a
    list of sequences of token ids, and they are `epochs` and `batch_size`.
    """

    trainer: AnyTrainer
    data: Any
    validation: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)


def arrays_of(trainer: AnyTrainer) -> ArrayRecord:
    """What the devices share: the weights that a step changes, and none of the frozen ones."""
    return ArrayRecord({name: Array(array) for name, array in _shared_weights(trainer).items()})


def set_arrays(trainer: AnyTrainer, arrays: ArrayRecord) -> None:
    if odd := set(arrays) ^ set(_shared_weights(trainer)):
        raise Error(f"the server and this device train different weights, such as '{min(odd)}'")
    trainer.set_weights({name: array.numpy().astype(np.float32) for name, array in arrays.items()})


def client_app(open_site: Callable[[Context, ConfigRecord], Site]) -> ClientApp:
    """Answers FedAvg and the strategies like it. `open_site` is called for each message, with the server's config."""
    app = ClientApp()

    def receive(message: Message, context: Context) -> Site:
        site = open_site(context, message.content.config_records.get("config", ConfigRecord()))
        set_arrays(site.trainer, message.content.array_records["arrays"])
        return site

    def train(message: Message, context: Context) -> Message:
        site = receive(message, context)
        metrics = MetricRecord({"loss": _fit(site), "num-examples": _size_of(site.trainer, site.data)})
        return Message(RecordDict({"arrays": arrays_of(site.trainer), "metrics": metrics}), reply_to=message)

    def evaluate(message: Message, context: Context) -> Message:
        site = receive(message, context)
        data = site.data if site.validation is None else site.validation
        result = site.trainer.evaluate(data)
        found = {"loss": result} if isinstance(result, float) else {"loss": result.loss, "accuracy": result.accuracy}
        metrics = MetricRecord({name: value for name, value in found.items() if name == "loss" or not np.isnan(value)})
        metrics["num-examples"] = _size_of(site.trainer, data)
        return Message(RecordDict({"metrics": metrics}), reply_to=message)

    app.train()(train)
    app.evaluate()(evaluate)
    return app


def _shared_weights(trainer: AnyTrainer) -> Mapping[str, Any]:
    return trainer.weights(trained_only=True) if isinstance(trainer, Trainer) else trainer.weights()


def _size_of(trainer: AnyTrainer, data: Any) -> int:
    if isinstance(data, Dataset):
        return data.size
    if isinstance(trainer, LoraTrainer):
        return len(data)
    inputs = data[0]
    return len(
        next(iter(inputs.values()))
        if isinstance(inputs, Mapping)
        else inputs[0]
        if isinstance(inputs, list | tuple)
        else inputs
    )


def _fit(site: Site) -> float:
    if isinstance(site.trainer, Trainer):
        return site.trainer.fit(site.data, **site.settings)[-1].training.loss
    size = site.settings.get("batch_size", 4)
    batches = [site.data[first : first + size] for first in range(0, len(site.data), size)]
    losses = [site.trainer.step(batch) for batch in batches * site.settings.get("epochs", 1)]
    return float(np.mean(losses[-len(batches) :]))
