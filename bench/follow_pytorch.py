"""Trains for 20 steps beside PyTorch, and compares Dunnock's drift from PyTorch in fp64 with that of PyTorch in fp32.

Usage: python bench/follow_pytorch.py [NAME ...]
Each export is then run by ONNX Runtime at another batch size.
"""

import copy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from engines import open_onnxruntime, relative_error
from training_models import MOMENTUM, Recurrent, Transformer, UNet, Workload, mobilenet_v2, resnet18, small_cnn

STEPS = 20
DECAY = {"weight_decay": 1e-2}
FOLLOWED = {
    "cnn_live_sgd": Workload(lambda: small_cnn(True), (16, 1, 28, 28), "SGD", {"lr": 1e-2}, True),
    "cnn_live_adam": Workload(lambda: small_cnn(True), (16, 1, 28, 28), "Adam", DECAY, True),
    "mobilenet_v2_live_momentum": Workload(mobilenet_v2, (8, 3, 64, 64), "SGD", MOMENTUM, True),
    "mobilenet_v2_frozen_adamw": Workload(mobilenet_v2, (4, 3, 64, 64), "AdamW", {"lr": 1e-4}),
    "resnet18_live_adam": Workload(resnet18, (8, 3, 64, 64), "Adam", {"lr": 1e-4}, True),
    "resnet18_frozen_nesterov": Workload(resnet18, (4, 3, 64, 64), "SGD", MOMENTUM | DECAY | {"nesterov": True}),
    "unet_adamw": Workload(UNet, (4, 3, 32, 32), "AdamW", label_shape=(32, 32)),
    "unet_momentum": Workload(UNet, (4, 3, 32, 32), "SGD", MOMENTUM, label_shape=(32, 32)),
    "lstm_adam": Workload(lambda: Recurrent(16, 48), (8, 20, 16)),
    "lstm_momentum": Workload(lambda: Recurrent(16, 48), (8, 20, 16), "SGD", MOMENTUM | {"lr": 0.1}),
    "transformer_adamw": Workload(Transformer, (8, 24), "AdamW", words=500),
    "transformer_sgd": Workload(Transformer, (8, 24), "SGD", {"lr": 0.05}, words=500),
}

Outcome = tuple[NDArray[np.float64], dict[str, NDArray[Any]]]


def train_in_torch(workload: Workload, start: torch.nn.Module, dtype: torch.dtype) -> Outcome:
    model = copy.deepcopy(start).to(dtype)
    optimizer = getattr(torch.optim, workload.optimizer)(model.parameters(), **workload.settings)
    losses = []
    for step in range(STEPS):
        inputs, labels = map(torch.from_numpy, workload.batch(step))
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.cross_entropy(model(inputs if workload.words else inputs.to(dtype)), labels)
        loss.backward()
        optimizer.step()
        losses.append(float(loss.detach()))
    return np.array(losses), {name: value.numpy() for name, value in model.state_dict().items() if value.ndim > 0}


def drift(found: Outcome, exact: Outcome) -> tuple[float, float]:
    """The relative L2 errors of all losses, and of all weights."""
    weights = [np.concatenate([side[name].ravel() for name in exact[1]]) for side in (found[1], exact[1])]
    return relative_error([found[0]], [exact[0]]), relative_error(weights[:1], weights[1:])


def follow(name: str, folder: Path) -> bool:
    workload = FOLLOWED[name]
    model = workload.model()
    workload.export(model, folder / "model.onnx")
    trainer = workload.trainer(folder / "model.onnx")
    losses = np.array([trainer.step(*workload.batch(step)) for step in range(STEPS)])
    exact = train_in_torch(workload, model, torch.float64)
    ours, theirs = (
        drift((losses, trainer.weights()), exact),
        drift(train_in_torch(workload, model, torch.float32), exact),
    )
    trainer.export(folder / "tuned.onnx")
    inputs = [workload.batch(STEPS)[0][:3]]
    exported = relative_error(
        open_onnxruntime(folder / "tuned.onnx", None, 1)(inputs), [*trainer.predict(inputs).values()]
    )
    ratio = max(own / peer for own, peer in zip(ours, theirs, strict=True))
    cells = [f"{own:.1e} / {peer:.1e}" for own, peer in zip(ours, theirs, strict=True)]
    print(f"| {name} | {' | '.join(cells)} | {ratio:.2f}x | {exported:.0e} |", flush=True)
    return ratio <= 3 and exported <= 1e-4


if __name__ == "__main__":
    print(
        "| Run | Losses: ours / PyTorch's | Weights: ours / PyTorch's | Larger ratio | Export |\n|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        results = [follow(name, Path(scratch)) for name in sys.argv[1:] or FOLLOWED]
    sys.exit(0 if all(results) else 1)
