"""Checks and times the opencl backend on a GPU, beside PyTorch eager and PyTorch with CUDA graphs.

Usage: python bench/gpu.py [--skip-checks] [NAME ...]
All run at batch 1 in true fp32, with inputs from the host and outputs back to it. It needs bench/export_models.py.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from catalog import MODELS
from engines import Run, relative_error
from export_models import ARCHITECTURES
from signals import Arrays

NAMES = ["mobilenet_v2", "resnet18", "resnet50", "minilm"]
TESTS = Path(__file__).resolve().parents[1] / "tests/python"
ROUNDS, ROUND_SECONDS = 5, 0.3


def torch_model(name: str, device: str) -> Callable[..., Any]:
    if name != "minilm":
        network: Callable[..., Any] = ARCHITECTURES[name]().eval().to(device)
        return network
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval().to(device)
    # A mask with four axes is taken as it is, which avoids a check that a CUDA graph cannot capture.
    return lambda ids, mask, types: model(ids, (mask[:, None, None] - 1) * 1e30, types).last_hidden_state


def eager(model: Callable[..., Any], device: str) -> Run:
    return lambda inputs: [model(*(torch.from_numpy(array).to(device) for array in inputs)).cpu().numpy()]


def captured(model: Callable[..., Any], examples: Arrays) -> Run:
    held = [torch.from_numpy(array).cuda() for array in examples]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = model(*held)

    def run(inputs: Arrays) -> Arrays:
        for tensor, array in zip(held, inputs, strict=True):
            tensor.copy_(torch.from_numpy(array))
        graph.replay()
        return [result.cpu().numpy()]

    return run


def median_seconds(engines: dict[str, Run], inputs: Arrays) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(ROUNDS):
        for name, run in engines.items():
            end = time.perf_counter() + ROUND_SECONDS
            while (start := time.perf_counter()) < end:
                run(inputs)
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def compare(name: str, device: str, cache: str) -> None:
    import dunnock

    inputs = MODELS[name].make_inputs()
    session = dunnock.Session(
        MODELS[name].path, backends=["opencl"], strict=True, cache_dir=cache, backend_options={"opencl.tune": "true"}
    )
    model = torch_model(name, device)
    engines = {"dunnock": lambda arrays: list(session.run(arrays).values()), "eager": eager(model, device)}
    error = relative_error(engines["dunnock"](inputs), engines["eager"](inputs))
    if device == "cuda":
        engines["graphs"] = captured(model, inputs)
    seconds = median_seconds(engines, inputs)
    ratios = ", ".join(
        f"{peer} {each * 1e3:.2f} ms ({each / seconds['dunnock']:.2f}x)" for peer, each in seconds.items()
    )
    print(f"{name}: {ratios}; error {error:.1e}", flush=True)
    if error > 1e-4:
        sys.exit(f"{name} does not agree with PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--skip-checks", action="store_true")
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        if device == "cuda":  # NVIDIA's OpenCL driver may not be registered.
            Path(folder, "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
            os.environ["OCL_ICD_VENDORS"] = folder
        import dunnock

        print(
            next(each.description for each in dunnock.devices() if each.backend == "opencl"),
            f"beside PyTorch on {device}",
        )
        if not arguments.skip_checks:
            words = [sys.executable, "-m", "pytest", str(TESTS), "-k", "opencl and not oclgrind"]
            subprocess.run(words, env=os.environ | {"DUNNOCK_ALL_BACKEND_CASES": "1"}, check=True)
        for name in arguments.names:
            compare(name, device, folder)


if __name__ == "__main__":
    main()
