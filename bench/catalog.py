"""The benchmarked models, and the real photos and text that they are fed."""

import functools
import os
import wave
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
    # For a streaming model: the first input for each frame of speech. Its last outputs feed the inputs listed here.
    frame: Callable[[int], NDArray[np.float32]] | None = None
    state_inputs: tuple[int, ...] = ()
    # Inputs of changing shapes, which are timed in turn.
    make_stream: Callable[[], list[Arrays]] | None = None

    def path_for_peers(self) -> Path:
        """The same file, unless it has a custom operator that the peers lack."""
        if self.path.suffix != ".tflite" or b"Convolution2DTransposeBias" not in self.path.read_bytes():
            return self.path
        from rewrite_tflite import with_builtin_transpose_conv

        EXPORTS.mkdir(parents=True, exist_ok=True)
        (EXPORTS / self.path.name).write_bytes(with_builtin_transpose_conv(self.path.read_bytes()))
        return EXPORTS / self.path.name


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


def sentences() -> list[Arrays]:
    return [tokens(length) for length in np.random.default_rng(0).permutation(np.arange(5, 257))]


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def whisper_step(past: int) -> Arrays:
    """A token, and for each of four layers the keys and values of the past and of the audio."""
    keys = noise(1, 6, past, 64)
    layers = [
        [keys * scale, -keys * scale, *audio] for scale, audio in zip((1, 0.9, 0.8, 0.7), whisper_audio(), strict=True)
    ]
    return [np.array([[1000 + past]]), *(array for layer in layers for array in layer)]


@functools.cache
def whisper_audio() -> list[Arrays]:
    return [[noise(1, 6, 1500, 64) * scale for scale in (0.5 + layer / 8, -1)] for layer in range(4)]


def speech(samples: int, start: int = 0) -> NDArray[np.float32]:
    """From the two clips, played in a loop at 16 kHz."""
    clips = []
    for word in ("yes", "no"):
        with wave.open(str(CORPUS / "media" / f"{word}_1000ms.wav")) as file:
            clips.append(np.frombuffer(file.readframes(file.getnframes()), np.int16))
    return np.asarray(np.concatenate(clips).take(np.arange(start, start + samples), mode="wrap") / 32768, np.float32)


def magnitudes(frame: int) -> NDArray[np.float32]:
    return np.abs(np.fft.rfft(speech(512, frame * 128))).astype(np.float32).reshape(1, 1, 257)


def spectrum(frame: int) -> NDArray[np.float32]:
    bins = np.fft.rfft(speech(512, frame * 256) * np.hanning(512) ** 0.5)
    return np.stack([bins.real, bins.imag], -1).astype(np.float32).reshape(1, 257, 1, 2)


def waveform(frame: int) -> NDArray[np.float32]:
    """512 new samples after 64 old ones."""
    return speech(576, frame * 512)[None]


def zeros(*shape: int) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)


def streaming(file: str, frame: Callable[[int], NDArray[np.float32]], *rest: NDArray[Any]) -> Entry:
    state_inputs = tuple(i + 1 for i, array in enumerate(rest) if array.dtype == np.float32)
    return Entry(CORPUS / "models" / file, lambda: [frame(12), *rest], frame, state_inputs)


def text_line() -> Arrays:
    return [planar(photo(320, "text")[:, 100:132] * 2 - 1)]


def file_bytes(name: str = "chelsea.png") -> Arrays:
    return [np.frombuffer((CORPUS / "media" / name).read_bytes()[:2048], np.uint8).astype(np.int32)[None]]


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
    "basic_pitch_fp32.onnx": lambda: [speech(43844).reshape(1, -1, 1)],
    "magika_v3_3_fp32.onnx": file_bytes,
    "movie_review_text_fp32.tflite": lambda: [(tokens(256)[0] % 10000).astype(np.int32)],
    "mp_face_detection_full_sparse_fp16.tflite": lambda: [photo(192) * 2 - 1],
    "mp_selfie_segmentation_fp16.tflite": lambda: [photo(256)],
    "ppocr_v2_rec_en_fp32.onnx": text_line,
    "tflm_mnist_lstm_fp32.tflite": lambda: [photo(28, "text", "L")[..., 0]],
    "yolox_nano_nms_fp16.tflite": lambda: [photo(416) * 255],
}

STREAMING = [
    streaming("dtln_1_fp32.onnx", magnitudes, zeros(1, 2, 128, 2)),
    streaming("dtln_1_fp32.tflite", magnitudes, zeros(1, 2, 128, 2)),
    streaming("gtcrn_stream_fp32.onnx", spectrum, zeros(2, 1, 16, 16, 33), zeros(2, 3, 1, 1, 16), zeros(2, 1, 33, 16)),
    streaming("silero_vad_fp32.onnx", waveform, zeros(2, 1, 128), np.array(16000)),
    streaming("silero_vad_op18_fp32.onnx", waveform, np.array(16000), zeros(2, 1, 128)),
]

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
    **{entry.path.name: entry for entry in STREAMING},
    "minilm_5_to_256": Entry(EXPORTS / "minilm.onnx", lambda: tokens(5), make_stream=sentences),
    "whisper_200_tokens": Entry(
        EXPORTS / "whisper_step.onnx",
        lambda: whisper_step(40),
        make_stream=lambda: [whisper_step(past) for past in range(1, 201)],
    ),
}


def inputs_for_file(path: Path) -> Arrays:
    """The first arrays of the .npz file beside a model, or seeded ones: open dimensions and integers are all 1."""
    import dunnock

    declared = [(info.dtype, [size or 1 for size in info.shape or ()]) for info in dunnock.Session(path).inputs]
    if path.with_suffix(".npz").exists():
        return list(np.load(path.with_suffix(".npz")).values())[: len(declared)]
    return [noise(*shape).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype) for dtype, shape in declared]
