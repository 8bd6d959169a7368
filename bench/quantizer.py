"""Compares the quantiser with ONNX Runtime's on inputs that neither saw, and measures its memory.

Usage: python bench/quantizer.py [MODEL ...]
Each file must pass onnx.checker. ONNX Runtime runs them all, so that only the quantisers differ.
"""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dunnock
import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

from catalog import MODELS
from engines import open_onnxruntime, relative_error
from peer_quantizer import quantize_with_onnxruntime
from resident import MIB, in_fresh_process, peak_memory
from signals import Arrays, crops, for_imagenet, planar, tokens

# Sample number i of each model.
SAMPLES: dict[str, Callable[[int], Arrays]] = {
    "resnet18": lambda i: [for_imagenet(crops(i % 5 + 1, 224, i)[-1:])],
    "minilm": lambda i: tokens(32, i),
    "fastestdet_fp32": lambda i: [planar(crops(i % 5 + 1, 352, i)[-1:])],
}
CALIBRATION = range(32)
HELD_OUT = range(1000, 1032)


def outputs_of(path: Path, held_out: list[Arrays]) -> Arrays:
    run = open_onnxruntime(path, None, 2)
    return [np.stack(output) for output in zip(*map(run, held_out), strict=True)]


def quantised_files(name: str, target: Path) -> Iterator[str]:
    """Writes `target` with each quantiser in turn, and names it."""
    source = MODELS[name].path
    names = [info.name for info in dunnock.Session(source).inputs]
    samples = [dict(zip(names, SAMPLES[name](i), strict=True)) for i in CALIBRATION]
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "every node": {"max_error": math.inf},
        "weights8": {"mode": "weights8"},
        "weights4": {"mode": "weights4"},
    }
    for label, settings in variants.items():
        report = dunnock.quantize(source, target, samples, threads=1, **settings)
        onnx.checker.check_model(target, full_check=True)
        kept = sum(node.form != settings.get("mode", "int8") for node in report.nodes)
        speed = report.seconds_before / report.seconds_after
        yield f"Dunnock, {label} ({kept} of {len(report.nodes)} kept wider, {speed:.1f}x as fast)"
    for method in ("MinMax", "Percentile", "Entropy"):
        quantize_with_onnxruntime(source, target, samples, method)
        yield f"ONNX Runtime, {method}"
    if name == "minilm":
        quantize_dynamic(source, target)
        yield "ONNX Runtime, dynamic"


def compare(name: str, folder: Path) -> None:
    held_out = list(map(SAMPLES[name], HELD_OUT))
    expected = outputs_of(MODELS[name].path, held_out)
    target = folder / f"{name}.onnx"
    for label in quantised_files(name, target):
        error = relative_error(outputs_of(target, held_out), expected)
        print(f"| {name} | {label} | {target.stat().st_size / 1e6:.2f} | {error:.2%} |", flush=True)


def peak_mib(count: int, target: Path) -> float:
    """In a process of its own."""
    images = for_imagenet(crops(8, 224))
    samples = ([images[i % 8][None] * np.float32(1 + i / count)] for i in range(count))
    dunnock.quantize(MODELS["resnet18"].path, target, samples, max_error=math.inf)
    return peak_memory() / MIB


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print("| Model | Quantiser | MB | Error |\n|---|---|--:|--:|")
        for name in sys.argv[1:] or SAMPLES:
            compare(name, Path(folder))
        for count in [] if sys.argv[1:] else [32, 3200]:
            peak = in_fresh_process(peak_mib, count, Path(folder, "model.onnx"))
            print(f"Peak memory for ResNet-18 with {count} samples: {peak:.1f} MiB")


if __name__ == "__main__":
    main()
