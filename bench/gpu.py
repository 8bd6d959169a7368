"""Checks and times the opencl backend on a GPU, beside PyTorch eager and PyTorch with CUDA graphs.

Usage: python bench/gpu.py [--skip-checks] [NAME ...]
All run at batch 1 in true fp32, with inputs from the host and outputs back to it. Their weights are seeded, so
nothing is downloaded.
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
import torchvision
import transformers

from catalog import MODELS
from engines import Run, relative_error
from export_models import seeded
from signals import Arrays

TESTS = Path(__file__).resolve().parents[1] / "tests/python"
ROUNDS, ROUND_SECONDS = 5, 0.3


class MiniLm(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel(
            transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536), False
        )

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, kinds: torch.Tensor) -> Any:
        # A mask with four axes is taken as it is, which avoids a check that a CUDA graph cannot capture.
        return self.bert(ids, (mask[:, None, None] - 1) * 1e30, kinds).last_hidden_state


NETWORKS: dict[str, Callable[[], torch.nn.Module]] = {
    "mobilenet_v2": lambda: seeded(torchvision.models.mobilenet_v2),
    "resnet18": lambda: seeded(torchvision.models.resnet18),
    "resnet50": lambda: seeded(torchvision.models.resnet50),
    "minilm": MiniLm,
}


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


def compare(name: str, device: str, folder: str) -> None:
    import dunnock

    inputs = MODELS[name].make_inputs()
    model, path = NETWORKS[name]().eval(), Path(folder, f"{name}.onnx")
    torch.onnx.export(model, tuple(map(torch.from_numpy, inputs)), path, verbose=False)
    model.to(device)
    session = dunnock.Session(path, backends=["opencl"], strict=True, backend_options={"opencl.tune": "true"})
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
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--skip-checks", action="store_true")
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        torch.manual_seed(0)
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
