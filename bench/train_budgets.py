"""Times a training step against its memory budget, beside PyTorch, and draws docs/budgets.svg.

Usage: python bench/train_budgets.py [--no-peer]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dunnock
import numpy as np

from budgets import smallest_budget
from catalog import EXPORTS
from resident import MIB, in_fresh_process, peak_memory, restart_peak

THREADS, STEPS = 2, 5
BUDGETS = {"mobilenet_v2_frozen": [400, 200, 100, 64, 56, 48], "resnet18_live": [500, 400, 300, 260, 200, 160]}


@dataclass
class Outcome:
    added_bytes: int
    peak_bytes: int
    seconds: float
    losses: list[float]
    means: str = ""


def measure(prepare: Callable[[], Callable[[], float]]) -> Outcome:
    idle = restart_peak()
    step = prepare()
    losses, seconds = [], []
    for _ in range(STEPS):
        began = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - began)
    return Outcome(peak_memory() - idle, peak_memory(), statistics.median(seconds[1:]), losses)


def open_trainer(path: Path, recipe: tuple[str, dict[str, Any], bool], budget: int | None) -> dunnock.Trainer:
    optimizer = getattr(dunnock, recipe[0])(**recipe[1])
    return dunnock.Trainer(
        path,
        optimizer=optimizer,
        live_batch_norm=recipe[2],
        threads=THREADS,
        memory_budget=budget,
        swap_dir=path.parent,
    )


def train(path: Path, recipe: tuple[str, dict[str, Any], bool], batch: Any, budget: int | None) -> Outcome:
    trainers = []

    def prepare() -> Callable[[], float]:
        trainers.append(open_trainer(path, recipe, budget))
        return lambda: trainers[0].step(*batch)

    outcome = measure(prepare)
    use = trainers[0].memory(*batch)
    outcome.means = f"{use.micro_batches} | {use.recomputed_steps} | {use.streamed / MIB:.0f} | {use.swapped / MIB:.0f}"
    return outcome


def train_peer(name: str, mode: str) -> Outcome:
    from train import torch_step
    from training_models import TIMED

    model = TIMED[name].model()
    return measure(lambda: torch_step(TIMED[name], model, mode, THREADS))


def compare(name: str, with_peer: bool) -> tuple[dict[int | None, Outcome], dict[str, Outcome]]:
    from train import MODES
    from training_models import TIMED

    workload = TIMED[name]
    recipe, batch = (workload.optimizer, workload.settings, workload.is_live), workload.batch(0)
    print(
        f"\n{name}\n\n| Budget | MiB added | In all | ms | Losses differ by |"
        " Micro-batches | Steps run again | MiB streamed | Swapped |"
    )
    print(f"|---|{'--:|' * 8}")
    ours: dict[int | None, Outcome] = {}
    with tempfile.TemporaryDirectory(dir=EXPORTS) as folder:
        path = Path(folder, "model.onnx")
        workload.export(workload.model(), path)
        least = smallest_budget(lambda budget: open_trainer(path, recipe, budget).step(*batch))
        for budget in [None, *(size * MIB for size in BUDGETS[name] if size * MIB > least), least]:
            run = ours[budget] = in_fresh_process(train, path, recipe, batch, budget)
            label = f"{budget / MIB:g}" if budget else "none"
            print(f"| {label} | {cells(run)} | {drift(run, ours[None])} | {run.means} |", flush=True)
        nudged = in_fresh_process(train, path, recipe, (np.nextafter(batch[0], np.inf), batch[1]), None)
        print(f"| none, with the inputs one bit higher | | | | {drift(nudged, ours[None])} | | | | |")
    modes = MODES[: 5 if name.endswith("frozen") else 3] if with_peer else []
    theirs = {mode: in_fresh_process(train_peer, name, mode) for mode in modes}
    for mode, run in theirs.items():
        print(f"| PyTorch, {mode} | {cells(run)} | | | | | |")
    return ours, theirs


def drift(run: Outcome, free: Outcome) -> str:
    """At the second step and at the last, since training magnifies any rounding."""
    return ", ".join(f"{abs(run.losses[step] / free.losses[step] - 1):.0e}" for step in (1, -1))


def cells(run: Outcome) -> str:
    return f"{run.added_bytes / MIB:.0f} | {run.peak_bytes / MIB:.0f} | {run.seconds * 1e3:.0f}"


def main() -> None:
    from matplotlib import pyplot, ticker

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="for a quick look; draws nothing")
    arguments = parser.parse_args()
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, charts = pyplot.subplots(1, len(BUDGETS), figsize=(9, 3.4), layout="constrained")
    for name, chart in zip(BUDGETS, charts, strict=True):
        ours, theirs = compare(name, not arguments.no_peer)
        points = [((budget or run.added_bytes) / MIB, run.seconds * 1e3) for budget, run in ours.items()]
        chart.plot(*zip(*sorted(points), strict=True), "o-", label="Dunnock")
        peers = list(theirs.values())
        chart.plot(
            [run.added_bytes / MIB for run in peers], [run.seconds * 1e3 for run in peers], "s", label="PyTorch's modes"
        )
        chart.set(title=f"{name}, batch 16", xscale="log", xlabel="Budget, or memory added (MiB)", ylabel="ms a step")
        chart.set_ylim(bottom=0)
        chart.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
        chart.legend()
    if not arguments.no_peer:
        figure.savefig(Path(__file__).parents[1] / "docs/budgets.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
