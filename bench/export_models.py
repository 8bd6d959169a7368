"""Exports the PyTorch benchmark models to ONNX, fetches MiniLM, and quantises some with ONNX Runtime.

Usage: python bench/export_models.py [NAME ...]
Files go to DUNNOCK_EXPORTS (default ~/.cache/dunnock/exports). Existing ones are kept.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic

from catalog import EXPORTS
from peer_quantizer import quantize_with_onnxruntime
from signals import crops, for_imagenet, tokens, whisper_step

IMAGE_SHAPE = (1, 3, 224, 224)


def seeded(build: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    """Builds a model with random weights, and batch-norm statistics that keep activations near unit size."""
    torch.manual_seed(0)
    model = build()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            torch.nn.init.normal_(layer.bias, 0.3, 0.1)
    with torch.no_grad():
        model.train()(torch.randn(8, *IMAGE_SHAPE[1:]))
    return model


ARCHITECTURES: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenet_v2": lambda: seeded(torchvision.models.mobilenet_v2),
    "mobilenet_v3_small": lambda: seeded(torchvision.models.mobilenet_v3_small),
    "efficientnet_b0": lambda: seeded(torchvision.models.efficientnet_b0),
    "shufflenet_v2": lambda: seeded(torchvision.models.shufflenet_v2_x1_0),
    "vit_tiny": lambda: seeded(lambda: timm.create_model("vit_tiny_patch16_224")),
}


class WhisperStep(torch.nn.Module):
    """One token of Whisper's decoder. Each layer takes its past keys and values, and then those of the audio."""

    def __init__(self) -> None:
        super().__init__()
        self.whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def forward(self, token: torch.Tensor, caches: list[torch.Tensor]) -> list[torch.Tensor]:
        own, audio = transformers.DynamicCache(), transformers.DynamicCache()
        for layer in range(len(caches) // 4):
            own.update(*caches[4 * layer : 4 * layer + 2], layer)
            audio.update(*caches[4 * layer + 2 : 4 * layer + 4], layer)
        past = transformers.EncoderDecoderCache(own, audio)
        unused = (torch.zeros(1, 1500, 384),)
        logits = self.whisper(decoder_input_ids=token, encoder_outputs=unused, past_key_values=past).logits
        return [logits, *(tensor for layer in own.layers for tensor in (layer.keys, layer.values))]


def export_whisper_step(path: Path) -> None:
    token, *caches = map(torch.from_numpy, whisper_step(7))
    length = torch.export.Dim("past", max=447)
    shapes: tuple[Any, ...] = ({}, [{2: length} if i % 4 < 2 else {} for i in range(len(caches))])
    torch.onnx.export(WhisperStep().eval(), (token, caches), path, dynamic_shapes=shapes, verbose=False)


class Bert(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, kinds: torch.Tensor) -> Any:
        return self.bert(ids, mask, kinds).to_tuple()


def export(name: str) -> Path:
    path = EXPORTS / f"{name}.onnx"
    if path.exists():
        return path
    EXPORTS.mkdir(parents=True, exist_ok=True)
    if name == "minilm":
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    elif name == "minilm_int8":
        quantize_dynamic(export("minilm"), path)
    elif name.endswith("_int8"):
        samples = [{"image": image[None]} for image in for_imagenet(crops(16, 224))]
        quantize_with_onnxruntime(export(name.removesuffix("_int8")), path, samples)
    elif name == "bert_base":
        torch.onnx.export(
            Bert().eval(), tuple(map(torch.from_numpy, tokens(128))), path, external_data=False, verbose=False
        )
    elif name == "whisper_step":
        export_whisper_step(path)
    else:
        kind, _, batch = name.partition("_batch_")
        images = torch.randn(int(batch or 1), *IMAGE_SHAPE[1:])
        model = ARCHITECTURES[kind]().eval()
        torch.onnx.export(model, (images,), path, input_names=["image"], output_names=["logits"], verbose=False)
    return path


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [
        *ARCHITECTURES,
        "minilm",
        "whisper_step",
        "mobilenet_v2_int8",
        "resnet50_int8",
        "minilm_int8",
    ]:
        print(export(wanted))
