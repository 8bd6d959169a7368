"""Runs models under memory budgets, each in a fresh process, and compares the kernel's peak with the budget.

Usage: python bench/budgets.py [NAME ...]    each model at its smallest budget, and at two larger ones
       python bench/budgets.py --bert        bert-base in 64 MiB, with its weights in and out of the page cache
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import dunnock
import numpy as np

from catalog import EXPORTS, SUITES
from engines import relative_error
from resident import MIB, counter, in_fresh_process, peak_memory, restart_peak
from signals import Arrays, tokens

ALLOWED_EXCESS = 1.05


@dataclass
class Outcome:
    added_bytes: int
    seconds: float
    outputs: Arrays
    streamed_bytes: int
    read_bytes: int  # From storage, in the last run.


def smallest_budget(work: Callable[[int], object]) -> int:
    """From the refusal of `work` under a budget of one byte."""
    try:
        work(1)
    except dunnock.Error as error:
        if found := re.search(r"smallest that works is (\d+) bytes", str(error)):
            return int(found[1])
        raise
    raise AssertionError("a budget of one byte was not refused")


def evict_open_files() -> None:
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            os.fsync(int(name))
            os.posix_fadvise(int(name), 0, 0, os.POSIX_FADV_DONTNEED)


def infer(
    path: Path, inputs: Arrays, budget: int | None, runs: int = 3, threads: int = 2, cold: bool = False
) -> Outcome:
    with tempfile.TemporaryDirectory(dir=EXPORTS) as swap:
        idle = restart_peak()
        session = dunnock.Session(path, threads=threads, memory_budget=budget, swap_dir=swap)
        seconds = []
        for _ in range(runs):
            if cold:
                evict_open_files()
            read, began = counter("io", "read_bytes"), time.perf_counter()
            outputs = list(session.run(inputs).values())
            seconds.append(time.perf_counter() - began)
        added, read = peak_memory() - idle, counter("io", "read_bytes") - read
        return Outcome(added, statistics.median(seconds), outputs, session.memory(inputs).streamed, read)


def check_models(names: list[str]) -> bool:
    models = {
        name: entry for suite in ("float", "integer") for name, entry in SUITES[suite].items() if not entry.make_stream
    }
    print("| Model | MiB with no budget | Smallest budget | Peak / budget, from the smallest up | Time there | Error |")
    print(f"|---|{'--:|' * 5}")
    worst = 0.0
    for name in names or models:
        path, inputs = models[name].path, models[name].make_inputs()
        free = in_fresh_process(infer, path, inputs, None)
        least = 1
        # A stage after a shape that depends on data may ask for more.
        with suppress(AssertionError):
            while True:
                least = smallest_budget(lambda _: infer(path, inputs, least, 1))  # noqa: B023
        budgets = [int(size) for size in np.geomspace(least, max(free.added_bytes, least), 3).round()]
        outcomes = [in_fresh_process(infer, path, inputs, budget) for budget in budgets]
        shares = [outcome.added_bytes / budget for outcome, budget in zip(outcomes, budgets, strict=True)]
        error = max(relative_error(outcome.outputs, free.outputs) for outcome in outcomes)
        worst = max(worst, *shares) if error < 1e-3 else float("inf")
        times = ", ".join(f"{outcome.seconds / free.seconds:.1f}x" for outcome in outcomes)
        cells = [f"{free.added_bytes / MIB:.1f}", f"{least / MIB:.1f}", ", ".join(f"{share:.2f}" for share in shares)]
        print(f"| {name} | {' | '.join(cells)} | {times} | {error:.0e} |", flush=True)
    print(f"\nThe highest peak is {worst:.2f} of its budget")
    return worst <= ALLOWED_EXCESS


def check_bert() -> bool:
    subprocess.run(
        [sys.executable, Path(__file__).with_name("export_models.py"), "bert_base"], stdout=sys.stderr, check=True
    )
    path, inputs, budget = EXPORTS / "bert_base.onnx", tokens(128), 64 * MIB
    print("| Threads | Run | MiB added | ms | Against no budget | MiB streamed | MiB read | Error |")
    print(f"|--:|---|{'--:|' * 6}")
    holds = True
    for threads in (1, 2):
        free = in_fresh_process(infer, path, inputs, None, 21, threads)
        warm = in_fresh_process(infer, path, inputs, budget, 21, threads)
        cold = in_fresh_process(infer, path, inputs, budget, 5, threads, True)
        for label, run in {"no budget": free, "64 MiB": warm, "64 MiB, cold": cold}.items():
            cells = [f"{run.added_bytes / MIB:.1f}", f"{run.seconds * 1e3:.1f}", f"{run.seconds / free.seconds:.2f}x"]
            cells += [f"{run.streamed_bytes / MIB:.0f}", f"{run.read_bytes / MIB:.0f}"]
            cells += [f"{relative_error(run.outputs, free.outputs):.0e}"]
            print(f"| {threads} | {label} | {' | '.join(cells)} |", flush=True)
        holds &= max(warm.added_bytes, cold.added_bytes) <= ALLOWED_EXCESS * budget
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--bert", action="store_true")
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.exit(0 if (check_bert() if arguments.bert else check_models(arguments.names)) else 1)
