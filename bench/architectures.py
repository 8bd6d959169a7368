"""Exports architectures beyond those of the main benchmark, and checks Dunnock against PyTorch's own outputs.

Usage: python bench/architectures.py [NAME ...]
The files go to DUNNOCK_EXPORTS/architectures, where bench/run.py can time them.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dunnock
import numpy as np
import timm
import torch
import torchvision
import transformers

from catalog import EXPORTS
from engines import relative_error
from export_models import seeded
from signals import imagenet_input, speech

FOLDER = EXPORTS / "architectures"
TOLERANCE = 1e-4


@dataclass
class Case:
    build: Callable[[], torch.nn.Module]
    inputs: Callable[[], list[torch.Tensor]]
    dynamo: bool = True  # False takes the older, TorchScript-based exporter.


class Adapter(torch.nn.Module):
    """Gives a model plain tensors in and out."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def image(size: int = 224) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.nn.functional.interpolate(torch.from_numpy(imagenet_input()[0]), size, mode="bilinear")]


def noise(*shapes: tuple[int, ...]) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.randn(shape, generator=torch.Generator().manual_seed(i)) for i, shape in enumerate(shapes)]


def words() -> list[torch.Tensor]:
    return [torch.arange(100, 140).reshape(1, -1)]


def from_timm(name: str, size: int = 224, dynamo: bool = True) -> Case:
    return Case(lambda: seeded(lambda: timm.create_model(name)), image(size), dynamo)


def from_torchvision(name: str, call: Callable[..., Any], **options: Any) -> Callable[[], torch.nn.Module]:
    torch.manual_seed(0)
    return lambda: Adapter(torchvision.models.get_model(name, **options), call)


def from_hub(kind: str, name: str, call: Callable[..., Any]) -> Callable[[], torch.nn.Module]:
    return lambda: Adapter(getattr(transformers, kind).from_pretrained(name, dtype=torch.float32), call)


def small_llama() -> torch.nn.Module:
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 688, "num_hidden_layers": 4, "vocab_size": 4000}
    config = transformers.LlamaConfig(num_attention_heads=8, num_key_value_heads=2, **sizes)
    return Adapter(transformers.LlamaForCausalLM(config), lambda m, ids: m(ids, use_cache=False).logits)


def from_config(family: str, kind: str, call: Callable[..., Any], **sizes: int) -> Callable[[], torch.nn.Module]:
    def build() -> torch.nn.Module:
        torch.manual_seed(0)
        return Adapter(getattr(transformers, family + kind)(getattr(transformers, family + "Config")(**sizes)), call)

    return build


def style_net() -> torch.nn.Module:
    """An image-to-image network with reflected padding, instance norm and transposed convolutions."""
    torch.manual_seed(0)
    layers = [
        torch.nn.Conv2d(3, 32, 9, padding=4, padding_mode="reflect"),
        torch.nn.Conv2d(32, 64, 3, 2, 1, padding_mode="reflect"),
        *(torch.nn.Conv2d(64, 64, 3, padding=1, padding_mode="reflect") for _ in range(4)),
        torch.nn.ConvTranspose2d(64, 32, 3, 2, 1, 1),
    ]
    blocks = [(each, torch.nn.InstanceNorm2d(each.weight.shape[i == 6], affine=True)) for i, each in enumerate(layers)]
    last = torch.nn.Conv2d(32, 3, 9, padding=4, padding_mode="reflect")
    return torch.nn.Sequential(*(part for block in blocks for part in (*block, torch.nn.ReLU())), last)


def vae_decoder() -> torch.nn.Module:
    """Group norm, SiLU and upsampling, as in a diffusion model's decoder."""
    torch.manual_seed(0)
    layers: list[torch.nn.Module] = [torch.nn.Conv2d(4, 128, 3, padding=1)]
    for before, after in [(128, 128), (128, 64), (64, 32)]:
        layers += [torch.nn.GroupNorm(16, before), torch.nn.SiLU(), torch.nn.Conv2d(before, after, 3, padding=1)]
        layers += [torch.nn.GroupNorm(16, after), torch.nn.SiLU(), torch.nn.Upsample(scale_factor=2)]
        layers += [torch.nn.Conv2d(after, after, 3, padding=1)]
    return torch.nn.Sequential(*layers, torch.nn.Conv2d(32, 3, 3, padding=1))


def detections(model: torch.nn.Module, x: torch.Tensor) -> Any:
    found = model(pixel_values=x)
    return found.logits, found.pred_boxes


def hidden(model: torch.nn.Module, x: torch.Tensor) -> Any:
    return model(x).last_hidden_state


WHISPER = ("WhisperForConditionalGeneration", "openai/whisper-tiny")

CASES = {
    "convnext_atto": from_timm("convnext_atto"),
    "swin_tiny": from_timm("swin_tiny_patch4_window7_224"),
    "mobilevit_xxs": from_timm("mobilevit_xxs"),
    "regnety_002": from_timm("regnety_002", dynamo=False),
    "densenet121": from_timm("densenet121"),
    "inception_v3": from_timm("inception_v3", 299, dynamo=False),
    "resnext50": from_timm("resnext50_32x4d"),
    "levit_128s": from_timm("levit_128s"),
    "ghostnet_100": from_timm("ghostnet_100", dynamo=False),
    "poolformer_s12": from_timm("poolformer_s12"),
    "edgenext_xxs": from_timm("edgenext_xx_small"),
    "mixer_s32": from_timm("mixer_s32_224", dynamo=False),
    "squeezenet": Case(from_torchvision("squeezenet1_1", lambda m, x: m(x)), image(), dynamo=False),
    "lraspp": Case(
        lambda: seeded(from_torchvision("lraspp_mobilenet_v3_large", lambda m, x: m(x)["out"], weights_backbone=None)),
        image(320),
    ),
    "r3d_18": Case(from_torchvision("r3d_18", lambda m, x: m(x)), noise((1, 3, 8, 64, 64))),
    "raft_small": Case(
        from_torchvision("raft_small", lambda m, a, b: m(a, b, 3)[-1]), noise(*[(1, 3, 128, 160)] * 2), dynamo=False
    ),
    "whisper_encoder": Case(from_hub(*WHISPER, lambda m, x: hidden(m.model.encoder, x)), noise((1, 80, 3000))),
    "whisper_decoder": Case(
        from_hub(
            *WHISPER, lambda m, ids, audio: m(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits
        ),
        lambda: [*words(), *noise((1, 1500, 384))()],
    ),
    "detr": Case(from_hub("DetrForObjectDetection", "facebook/detr-resnet-50", detections), image(384)),
    "distilgpt2": Case(
        from_hub("GPT2LMHeadModel", "distilbert/distilgpt2", lambda m, ids: m(ids, use_cache=False).logits), words
    ),
    "t5_encoder": Case(from_hub("T5EncoderModel", "google-t5/t5-small", hidden), words),
    "wav2vec2": Case(
        from_hub("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h", lambda m, x: m(x).logits),
        lambda: [torch.from_numpy(speech(16000)[None])],
    ),
    "dinov2_small": Case(from_hub("Dinov2Model", "facebook/dinov2-small", hidden), image(), dynamo=False),
    "llama": Case(small_llama, words),
    "efficientvit_b0": from_timm("efficientvit_b0"),
    "fastvit_t8": from_timm("fastvit_t8", 256, dynamo=False),
    "pvt_v2_b0": from_timm("pvt_v2_b0", dynamo=False),
    "resnet50_gn": from_timm("resnet50_gn", dynamo=False),
    "res2net50": from_timm("res2net50_26w_4s", dynamo=False),
    "mixnet_s": from_timm("mixnet_s", dynamo=False),
    "style_net": Case(style_net, image(256), dynamo=False),
    "vae_decoder": Case(vae_decoder, noise((1, 4, 32, 32))),
}

# No kernel or pass has been tuned on these. Once one is, it moves to the list above.
HELD_OUT = {
    "mobilenetv4_small": from_timm("mobilenetv4_conv_small", dynamo=False),
    "efficientformerv2_s0": from_timm("efficientformerv2_s0"),
    "rexnet_100": from_timm("rexnet_100", dynamo=False),
    "hrnet_w18_small": from_timm("hrnet_w18_small", dynamo=False),
    "xcit_nano": from_timm("xcit_nano_12_p16_224"),
    "inception_next_atto": from_timm("inception_next_atto", dynamo=False),
    "googlenet": Case(
        lambda: seeded(from_torchvision("googlenet", lambda m, x: m(x), aux_logits=False, init_weights=False)),
        image(),
        dynamo=False,
    ),
    "segformer_b0": Case(from_config("Segformer", "ForSemanticSegmentation", lambda m, x: m(x).logits), image(256)),
    "mobilebert": Case(from_config("MobileBert", "Model", hidden, num_hidden_layers=6), words),
    "conformer": Case(
        from_config(
            "Wav2Vec2Bert",
            "Model",
            hidden,
            hidden_size=256,
            intermediate_size=1024,
            num_hidden_layers=4,
            num_attention_heads=4,
        ),
        noise((1, 200, 160)),
    ),
}
CASES |= HELD_OUT


def export(name: str) -> None:
    """Writes the model, and an archive with its inputs and PyTorch's outputs."""
    case = CASES[name]
    model, inputs = case.build().eval(), case.inputs()
    with torch.no_grad():
        # Some architectures start with whole branches scaled to nothing, which would hide errors in them.
        for parameter in model.parameters():
            if parameter.abs().max() < 1e-4:
                parameter.normal_(0, 0.1)
        outputs = torch.utils._pytree.tree_leaves(model(*inputs))
        torch.onnx.export(model, tuple(inputs), FOLDER / f"{name}.onnx", dynamo=case.dynamo, verbose=False)
    np.savez(FOLDER / f"{name}.npz", *(tensor.numpy() for tensor in [*inputs, *outputs]))


def check(name: str) -> float:
    if not (FOLDER / f"{name}.npz").exists():
        export(name)
    arrays = list(np.load(FOLDER / f"{name}.npz").values())
    session = dunnock.Session(FOLDER / f"{name}.onnx")
    count = len(session.inputs)
    return relative_error(list(session.run(arrays[:count]).values()), arrays[count:])


def main() -> int:
    warnings.simplefilter("ignore")
    FOLDER.mkdir(parents=True, exist_ok=True)
    names = sys.argv[1:] or list(CASES)
    agreeing = 0
    for name in names:
        try:
            error = check(name)
            agreeing += error <= TOLERANCE
            print(f"{name}: relative error {error:.1e}", flush=True)
        except Exception as failure:
            print(f"{name}: {type(failure).__name__}: {str(failure)[:300]}", flush=True)
    print(f"{agreeing} of {len(names)} agree to {TOLERANCE}")
    return 0 if agreeing == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
