"""Times a training step beside PyTorch in each of its modes, and prints a table.

Usage: python bench/train.py [NAME ...] [--threads N] [--rounds N]
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.optimization import fuse

from training_models import TIMED, MiniLM, Workload

# All but the first are channels-last. The last two fold frozen batch norm away once, so they have less to do.
MODES = ["eager", "channels-last", "compiled", "folded", "folded and compiled"]
steps: list[Callable[[], float]] = []  # Each process has one.


def torch_step(workload: Workload, model: Any, mode: str, threads: int) -> Callable[[], float]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    inputs, labels = map(torch.from_numpy, workload.batch(0))
    if isinstance(model, MiniLM):
        model.add_lora()
    if mode.startswith("folded"):
        model = fuse(model.eval())
    if mode != "eager" and inputs.ndim == 4:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    optimizer = getattr(torch.optim, workload.optimizer)(trained, fused=True, **workload.settings)

    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of) if mode.endswith("compiled") else loss_of

    def step() -> float:
        optimizer.zero_grad()
        loss: Any = forward(inputs, labels)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def prepare(name: str, mode: str, threads: int) -> float:
    """Returns the first loss."""
    workload = TIMED[name]
    model = workload.model()
    if mode == "dunnock":
        with tempfile.TemporaryDirectory() as folder:
            workload.export(model, Path(folder, "model.onnx"))
            trainer, batch = workload.trainer(Path(folder, "model.onnx"), threads=threads), workload.batch(0)
        steps.append(lambda: trainer.step(*batch))
    else:
        steps.append(torch_step(workload, model, mode, threads))
    return steps[0]()


def timed_round() -> list[float]:
    steps[0]()
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < 0.3:
        start = time.perf_counter()
        steps[0]()
        seconds.append(time.perf_counter() - start)
    time.sleep(0.25)  # Until its threads have stopped spinning.
    return seconds


def measure(name: str, threads: int, rounds: int) -> dict[str, float]:
    modes = ["dunnock", *MODES[: 5 if name.endswith("frozen") else 3]]
    if len(TIMED[name].shape) != 4:
        modes.remove("channels-last")
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {mode: stack.enter_context(ProcessPoolExecutor(1, context)) for mode in modes}
        losses = [job.result() for job in [pool.submit(prepare, name, mode, threads) for mode, pool in pools.items()]]
        assert max(losses) - min(losses) < 1e-4, f"the first losses differ: {losses}"
        seconds: dict[str, list[float]] = {mode: [] for mode in modes}
        for mode in modes * rounds:
            seconds[mode] += pools[mode].submit(timed_round).result()
    return {mode: statistics.median(samples) * 1e3 for mode, samples in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TIMED))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {arguments.threads} thread(s), median ms\n")
    print(f"| Workload | Dunnock | PyTorch: {' | '.join(MODES)} | Speed-up |\n|---|{'--:|' * 7}")
    ratios = []
    for name in arguments.names:
        times = measure(name, arguments.threads, arguments.rounds)
        ratios.append(min(times[mode] for mode in MODES if mode in times) / times["dunnock"])
        cells = [f"{times[mode]:.4g}" if mode in times else "" for mode in ["dunnock", *MODES]]
        print(f"| {name} | {' | '.join(cells)} | {ratios[-1]:.2f}x |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
