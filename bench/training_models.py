"""The models that are trained beside PyTorch, with their batches, and their export for Dunnock."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dunnock
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import nn

from export_models import ARCHITECTURES
from signals import crops, for_imagenet

CLASSES = 10
Batch = tuple[NDArray[Any], NDArray[np.int64]]


def small_cnn(with_norms: bool = False) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=not with_norms)
        return [convolution, *[nn.BatchNorm2d(outputs)] * with_norms, nn.ReLU(), nn.MaxPool2d(2)]

    dense = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, CLASSES)]
    return nn.Sequential(*block(1, 32), *block(32, 64), *dense)


def resnet18() -> nn.Module:
    model: Any = ARCHITECTURES["resnet18"]()
    model.fc = nn.Linear(512, CLASSES)
    return nn.Sequential(model)


def mobilenet_v2() -> nn.Module:
    model: Any = ARCHITECTURES["mobilenet_v2"]()
    model.classifier = nn.Linear(1280, CLASSES)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.1
    return nn.Sequential(model)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU())

        self.top, self.middle, self.bottom = block(3, 16), block(16, 32), block(32, 32)
        self.up = nn.ConvTranspose2d(32, 16, 2, 2)
        self.join, self.last = block(64, 32), nn.Sequential(block(32, 16), nn.Conv2d(16, CLASSES, 1))

    def forward(self, x: torch.Tensor) -> Any:
        top = self.top(x)
        middle = self.middle(nn.functional.max_pool2d(top, 2))
        bottom = self.bottom(nn.functional.avg_pool2d(middle, 2))
        bottom = nn.functional.interpolate(bottom, scale_factor=2, mode="bilinear")
        return self.last(torch.cat([self.up(self.join(torch.cat([bottom, middle], 1))), top], 1))


class Recurrent(nn.Module):
    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.lstm, self.last = nn.LSTM(features, units, 2, batch_first=True), nn.Linear(units, CLASSES)

    def forward(self, x: torch.Tensor) -> Any:
        return self.last(self.lstm(x)[0][:, -1])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(500, 64), nn.Parameter(torch.randn(24, 64) / 10)
        layers = [nn.TransformerEncoderLayer(64, 4, 128, 0, "gelu", batch_first=True) for _ in range(2)]
        self.layers, self.last = nn.Sequential(*layers), nn.Linear(64, CLASSES)

    def forward(self, ids: torch.Tensor) -> Any:
        return self.last(self.layers(self.words(ids) + self.places).mean(1))


class WithLora(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 8, alpha: float = 16) -> None:
        super().__init__()
        self.base, self.scale = base, alpha / rank
        self.a, self.b = nn.Linear(base.in_features, rank, False), nn.Linear(rank, base.out_features, False)
        nn.init.zeros_(self.b.weight)

    def forward(self, x: torch.Tensor) -> Any:
        return self.base(x) + self.b(self.a(x) * self.scale)


class MiniLM(nn.Module):
    """all-MiniLM-L6-v2's shape, with seeded weights and no dropout."""

    def __init__(self) -> None:
        super().__init__()
        sizes: dict[str, Any] = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        config = transformers.BertConfig(hidden_dropout_prob=0, attention_probs_dropout_prob=0, **sizes)
        self.bert: Any = transformers.BertModel(config, add_pooling_layer=False)
        self.last = nn.Linear(384, CLASSES)

    def forward(self, ids: torch.Tensor) -> Any:
        return self.last(self.bert(ids).last_hidden_state.mean(1))

    def add_lora(self) -> None:
        self.bert.requires_grad_(False)
        for layer in self.bert.encoder.layer:
            heads = layer.attention.self
            heads.query, heads.value = WithLora(heads.query), WithLora(heads.value)


def seeded_batch(shape: tuple[int, ...], seed: int, words: int = 0, labels: tuple[int, ...] = ()) -> Batch:
    random = np.random.default_rng(seed)
    inputs: NDArray[Any] = random.integers(0, words, shape) if words else random.standard_normal(shape, np.float32)
    if shape[1] == 3 and len(shape) == 4:
        inputs = for_imagenet(crops(shape[0], shape[2], seed))
    return inputs, random.integers(0, CLASSES, (shape[0], *labels))


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    optimizer: str = "Adam"
    settings: dict[str, Any] = field(default_factory=dict)
    is_live: bool = False  # Of batch norm.
    words: int = 0  # For a model that takes token ids.
    label_shape: tuple[int, ...] = ()

    def model(self) -> nn.Module:
        torch.manual_seed(0)
        model = self.build().train()
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.train(self.is_live)
        return model

    def batch(self, seed: int) -> Batch:
        return seeded_batch(self.shape, seed, self.words, self.label_shape)

    def export(self, model: nn.Module, path: Path) -> None:
        """At batch 1, with batch norm unfolded and the weights under their own names."""
        modes = [(layer, layer.training) for layer in model.modules()]
        sample = (torch.from_numpy(self.batch(0)[0][:1]),)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, sample, path, dynamo=False, do_constant_folding=False)
        for layer, mode in modes:
            layer.training = mode

    def trainer(self, path: Path, **more: Any) -> dunnock.Trainer:
        if self.build is MiniLM:
            more |= {"lora": dunnock.Lora(targets=["*query*", "*value*"]), "trainable": ["last.*"]}
        optimizer = getattr(dunnock, self.optimizer)(**self.settings)
        return dunnock.Trainer(path, optimizer=optimizer, live_batch_norm=self.is_live, **more)


MOMENTUM = {"lr": 1e-3, "momentum": 0.9}
IMAGES = (16, 3, 224, 224)

TIMED = {
    "small_cnn": Workload(small_cnn, (64, 1, 28, 28)),
    "resnet18_live": Workload(resnet18, IMAGES, is_live=True),
    "resnet18_frozen": Workload(resnet18, IMAGES, "SGD", MOMENTUM),
    "mobilenet_v2_live": Workload(mobilenet_v2, IMAGES, is_live=True),
    "mobilenet_v2_frozen": Workload(mobilenet_v2, IMAGES, "SGD", MOMENTUM),
    "lstm": Workload(lambda: Recurrent(64, 256), (32, 50, 64)),
    "minilm_lora": Workload(MiniLM, (16, 64), "AdamW", words=30000),
}
