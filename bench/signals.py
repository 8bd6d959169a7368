"""The real photos, speech and text that the models are fed, and the features that audio models take."""

import functools
import os
import wave
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CORPUS = Path(os.environ.get("DUNNOCK_CORPUS", Path(__file__).resolve().parents[2] / "shared"))

Arrays = list[NDArray[Any]]


def photo(size: int, name: str = "astronaut", mode: str = "RGB") -> NDArray[np.float32]:
    """[1, size, size, channels], from 0 to 1."""
    picture = Image.open(CORPUS / "media" / f"{name}.png").convert(mode).resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(np.asarray(picture).reshape(1, size, size, -1) / 255, np.float32)


def planar(image: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2), np.float32)


def imagenet_input() -> Arrays:
    return [for_imagenet(photo(224, "chelsea"))]


def tokens(length: int, seed: int | None = None) -> Arrays:
    """Seeded word ids between [CLS] and [SEP], with their mask and segment ids."""
    ids = np.random.default_rng(length if seed is None else seed).integers(1996, 20000, (1, length))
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


def log_mel(word: str, window: int, highest: float, normalised: bool = False) -> NDArray[np.float64]:
    """[49 frames, 40 bands] of one of the clips, a frame every 20 ms."""
    samples = speech(16000, 0 if word == "yes" else 16000)
    samples = samples / samples.max() if normalised else samples
    frames = np.lib.stride_tricks.sliding_window_view(samples, window)[::320] * np.hanning(window + 1)[:-1]
    size = 1 << (window - 1).bit_length()
    mels = np.log1p(np.fft.rfftfreq(size, 1 / 16000) / 700)
    edges = np.linspace(np.log1p(20 / 700), np.log1p(highest / 700), 42)
    bands = np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]), 0)
    return np.asarray(np.log(np.abs(np.fft.rfft(frames, size)) @ bands + 1e-6))


def cepstrum(word: str, window: int, normalised: bool = False) -> NDArray[np.float32]:
    """The [49, 10] MFCCs that keyword spotters take."""
    cosines = np.cos(np.pi * np.outer(np.arange(40) + 0.5, np.arange(10)) / 40) * np.sqrt(2 / 40)
    return np.asarray(log_mel(word, window, 4000, normalised) @ cosines, np.float32)


def band_levels(word: str) -> NDArray[np.int8]:
    """Close to what TensorFlow Lite Micro's front end gives: each band's level above its quietest frames."""
    levels = log_mel(word, 480, 7500)
    return np.asarray(np.clip((levels - np.percentile(levels, 30, axis=0)) * 60, 0, 255) - 128, np.int8)


def pixels(size: int, name: str = "astronaut", mode: str = "RGB") -> NDArray[np.uint8]:
    return np.asarray(np.round(photo(size, name, mode) * 255), np.uint8)


def int8(real: NDArray[Any], scale: float, zero_point: int) -> NDArray[np.int8]:
    return np.asarray(np.clip(np.round(real / scale) + zero_point, -128, 127), np.int8)


def crops(count: int, size: int, seed: int = 0) -> NDArray[np.float32]:
    """Seeded parts of the three pictures, as [count, size, size, 3] from 0 to 1."""
    random = np.random.default_rng(seed)
    pictures = [
        Image.open(CORPUS / "media" / f"{name}.png").convert("RGB") for name in ("chelsea", "astronaut", "text")
    ]
    parts = []
    for i in range(count):
        picture = pictures[i % 5 % 3]
        corner = random.uniform(0, 0.4, 2) * picture.size
        box = (*corner, *(corner + random.uniform(0.4, 0.6, 2) * picture.size))
        parts.append(
            np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR, box))[:, :: random.choice([1, -1])]
        )
    return np.asarray(np.stack(parts) / 255, np.float32)


def for_imagenet(images: NDArray[np.float32]) -> NDArray[np.float32]:
    return planar((images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
