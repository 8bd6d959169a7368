"""The benchmarked models, and the real photos and text that they are fed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CORPUS = Path(os.environ.get("DUNNOCK_CORPUS", Path(__file__).resolve().parents[2] / "shared"))
EXPORTS = Path(os.environ.get("DUNNOCK_EXPORTS", Path.home() / ".cache/dunnock/exports"))

Arrays = list[NDArray[Any]]


@dataclass(frozen=True)
class Entry:
    path: Path
    make_inputs: Callable[[], Arrays]


def photo(size: int, name: str = "astronaut", mode: str = "RGB") -> NDArray[np.float32]:
    """[1, size, size, channels], from 0 to 1."""
    picture = Image.open(CORPUS / "media" / f"{name}.png").convert(mode).resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(np.asarray(picture).reshape(1, size, size, -1) / 255, np.float32)


def planar(image: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2), np.float32)


def imagenet_input() -> Arrays:
    return [planar((photo(224, "chelsea") - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])]


def tokens(length: int) -> Arrays:
    """Seeded word ids between [CLS] and [SEP], with their mask and segment ids."""
    ids = np.random.default_rng(length).integers(1996, 20000, (1, length))
    ids[0, 0], ids[0, -1] = 101, 102
    return [ids, np.ones_like(ids), np.zeros_like(ids)]


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


CORPUS_INPUTS: dict[str, Callable[[], Arrays]] = {
    "mlperf_ad_fp32.tflite": lambda: [noise(1, 640) * 10 - 20],
    "mlperf_resnet8_fp32.tflite": lambda: [photo(32, "chelsea") * 255],
    "mlperf_vww_fp32.tflite": lambda: [photo(96)],
    "deeplabv3_257_fp32.tflite": lambda: [photo(257) * 2 - 1],
    "mp_face_detection_short_fp16.tflite": lambda: [photo(128) * 2 - 1],
    "mp_pose_landmark_lite_fp16.tflite": lambda: [photo(256)],
    "fastestdet_fp32.onnx": lambda: [planar(photo(352))],
    "yunet_n_dynamic_fp32.onnx": lambda: [planar(photo(640)[..., ::-1] * 255)],
    "ppocr_v3_det_fp32.onnx": lambda: [planar(photo(480, "text") * 4 - 2)],
    "espcn_super_resolution_fp32.onnx": lambda: [planar(photo(224, mode="L"))],
    "mnist_cnn_fp32.onnx": lambda: [planar(photo(28, "text", "L"))],
}

IMAGE_EXPORTS = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "shufflenet_v2",
    "vit_tiny",
]

MODELS: dict[str, Entry] = {
    **{Path(file).stem: Entry(CORPUS / "models" / file, inputs) for file, inputs in CORPUS_INPUTS.items()},
    **{name: Entry(EXPORTS / f"{name}.onnx", imagenet_input) for name in IMAGE_EXPORTS},
    "minilm": Entry(EXPORTS / "minilm.onnx", lambda: tokens(128)),
}


def inputs_for_file(path: Path) -> Arrays:
    """Seeded inputs for a model outside the catalogue. Open dimensions are 1, and integers are all ones."""
    import dunnock

    declared = [(info.dtype, [size or 1 for size in info.shape or ()]) for info in dunnock.Session(path).inputs]
    return [noise(*shape).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype) for dtype, shape in declared]
