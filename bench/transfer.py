"""Teaches pretrained models a new task from few samples, beside the same recipe in PyTorch, and prints a table.

Usage: python bench/transfer.py
The pictures are from Fashion-MNIST, in Debian's dataset-fashion-mnist. ONNX Runtime then runs each export.
"""

import gzip
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dunnock
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from catalog import INTEGER_MODELS, MODELS
from engines import open_onnxruntime, relative_error
from export_models import ARCHITECTURES
from signals import for_imagenet
from training_models import CLASSES, Batch, Workload

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SAMPLES, TEST_SAMPLES = 50, 150  # Of each class.
BATCH = 20
Outcome = tuple[dunnock.Trainer, Any, float, float | None]  # With some inputs, and both accuracies.


def clothes(part: str, count: int, size: int, prepare: Callable[[NDArray[np.float32]], NDArray[Any]]) -> Batch:
    """The first `count` pictures of each class. `prepare` takes RGB from 0 to 1."""
    images, labels = (
        np.frombuffer(gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        for name, header in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    chosen = np.sort(np.concatenate([np.flatnonzero(labels == kind)[:count] for kind in range(CLASSES)]))
    small = torch.from_numpy(images.reshape(-1, 1, 28, 28)[chosen] / np.float32(255))
    large = (torch.nn.functional.interpolate(some, size, mode="bilinear") for some in small.split(100))
    inputs = [prepare(some.permute(0, 2, 3, 1).numpy().repeat(3, 3)) for some in large]
    return np.concatenate(inputs), labels[chosen].astype(np.int64)


def as_bytes(images: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.asarray(np.round(images * 255), np.uint8)


def batches(data: Batch) -> list[Batch]:
    return [(data[0][i : i + BATCH], data[1][i : i + BATCH]) for i in range(0, len(data[1]), BATCH)]


def head_like(trainer: dunnock.Trainer) -> torch.nn.Linear:
    weights = torch.from_numpy(trainer.weights()["head.weight"].reshape(CLASSES, -1))
    head = torch.nn.Linear(weights.shape[1], CLASSES)
    head.load_state_dict({"weight": weights, "bias": torch.zeros(CLASSES)})
    return head


def torch_accuracy(model: Any, optimizer: Any, epochs: int, training: Batch, test: Batch) -> float:
    for inputs, labels in batches(training) * epochs:
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.cross_entropy(model(torch.from_numpy(inputs)), torch.from_numpy(labels))
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        guesses = [model(torch.from_numpy(inputs)).argmax(1).numpy() for inputs, _ in batches(test)]
    return float(np.mean(np.concatenate(guesses) == test[1]))


def resnet18_whole(folder: Path) -> Outcome:
    size, epochs, settings = 96, 4, {"lr": 1e-3, "momentum": 0.9}
    training, test = clothes("train", SAMPLES, size, for_imagenet), clothes("t10k", TEST_SAMPLES, size, for_imagenet)
    workload = Workload(ARCHITECTURES["resnet18"], (1, 3, size, size), "SGD", settings)
    model: Any = workload.model()
    workload.export(model, folder / "model.onnx")
    trainer = workload.trainer(folder / "model.onnx", head=CLASSES, trainable="*")
    model.fc = head_like(trainer)
    trainer.fit(batches(training), epochs)
    peer = torch_accuracy(model, torch.optim.SGD(model.parameters(), **settings), epochs, training, test)
    return trainer, test[0], trainer.evaluate(test).accuracy, peer


def litert_features(path: Path, data: Batch) -> Batch:
    """What the last dense or convolution layer takes."""
    with warnings.catch_warnings(action="ignore"):
        interpreter = Interpreter(str(path), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    layers = [op for op in interpreter._get_ops_details() if op["op_name"] in ("FULLY_CONNECTED", "CONV_2D")]
    slot = int(layers[-1]["inputs"][0])
    scale, zero_point = next(info["quantization"] for info in interpreter.get_tensor_details() if info["index"] == slot)
    features = []
    for image in data[0]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
        interpreter.invoke()
        features.append((np.float32(interpreter.get_tensor(slot).ravel()) - zero_point) * scale)
    return np.array(features, np.float32), data[1]


def mobilenet_v2_int8_head(folder: Path) -> Outcome:
    path, epochs = INTEGER_MODELS["mobilenet_v2_224_int8"].path, 20
    trainer = dunnock.Trainer(path, head=CLASSES)
    training, test = clothes("train", SAMPLES, 224, as_bytes), clothes("t10k", TEST_SAMPLES, 224, as_bytes)
    head = head_like(trainer)
    trainer.fit(batches(training), epochs)
    features = (litert_features(path, data) for data in (training, test))
    peer = torch_accuracy(head, torch.optim.Adam(head.parameters()), epochs, *features)
    return trainer, test[0], trainer.evaluate(test).accuracy, peer


def minilm_lora(folder: Path) -> Outcome:
    """Tells which of two seeded words comes first in a sentence of others, which a bag of words cannot."""
    random = np.random.default_rng(0)
    ids, labels = random.integers(3000, 3050, (1200, 12)), random.integers(0, 2, 1200)
    places = np.sort(random.permuted(np.tile(np.arange(1, 11), (1200, 1)), axis=1)[:, :2])
    np.put_along_axis(ids, places, np.array([[4937, 3899], [3899, 4937]])[labels], 1)
    ids[:, 0], ids[:, -1] = 101, 102
    training, test = (
        ([some, np.ones_like(some), np.zeros_like(some)], kinds)
        for some, kinds in zip(np.split(ids, [800]), np.split(labels, [800]), strict=True)
    )
    lora = dunnock.Lora(targets=["*query*", "*value*"])
    trainer = dunnock.Trainer(MODELS["minilm"].path, head=2, lora=lora, optimizer=dunnock.AdamW(2e-3))
    trainer.fit(training, 4, batch_size=BATCH)
    return trainer, test[0], trainer.evaluate(test).accuracy, None


def report(task: Callable[[Path], Outcome], folder: Path) -> bool:
    trainer, inputs, ours, peer = task(folder)
    trainer.export(folder / "tuned.onnx")
    three = [array[:3] for array in (inputs if isinstance(inputs, list) else [inputs])]
    error = relative_error(open_onnxruntime(folder / "tuned.onnx", None, 1)(three), [*trainer.predict(three).values()])
    print(f"| {task.__name__} | {ours:.1%} | {'' if peer is None else f'{peer:.1%}'} | {error:.0e} |", flush=True)
    return ours >= (0.9 if peer is None else peer - 0.02)


if __name__ == "__main__":
    print("| Task | Dunnock | Peer | Export |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        results = [report(task, Path(scratch)) for task in (resnet18_whole, mobilenet_v2_int8_head, minilm_lora)]
    sys.exit(0 if all(results) else 1)
