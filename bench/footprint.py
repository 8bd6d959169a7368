"""Measures, beside the peers, the time from opening a file to the first result, and the memory that this adds.

Usage: python bench/footprint.py [NAME ...] [--threads N] [--rounds N]
"""

import argparse
import importlib
import os
import statistics
import tempfile
import time
import timeit
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from catalog import SUITES, Entry
from engines import ENGINES, MODULES, PEERS, relative_error
from resident import MIB, in_fresh_process, peak_memory, restart_peak
from signals import Arrays

# The times count only for larger files.
SMALL_FILE = 1_000_000


@dataclass
class Start:
    seconds: float
    added_bytes: int
    outputs: Arrays
    later_seconds: float  # Of a run alone.


def start(engine: str, path: Path, inputs: Arrays, threads: int, cache: str) -> Start:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Peers log freely.
    importlib.import_module(MODULES[engine])
    idle, began = restart_peak(), time.perf_counter()
    # Fixing the shapes would only make the others start later.
    run = ENGINES[engine](path, inputs if engine == "ncnn" else None, threads, **({"cache": cache} if cache else {}))
    outputs = run(inputs)
    seconds, added_bytes = time.perf_counter() - began, peak_memory() - idle
    outputs = [output.copy() for output in outputs]
    return Start(seconds, added_bytes, outputs, timeit.timeit(lambda: run(inputs), number=1))


def measure(entry: Entry, threads: int, rounds: int) -> dict[str, Start]:
    """The median for each engine that gives the right outputs. A name that ends in "+" has a warm cache."""
    inputs, peers_path = entry.make_inputs(), entry.path_for_peers()
    starts: dict[str, list[Start]] = {
        name: [] for name in [*PEERS[entry.path.suffix], "openvino+", "dunnock", "dunnock+"]
    }
    with tempfile.TemporaryDirectory() as cache:
        for name in [name for name in starts if name.endswith("+")] + [*starts] * rounds:
            engine = name.removesuffix("+")
            path = entry.path if engine == "dunnock" else peers_path
            with suppress(() if engine == "dunnock" else Exception):  # type: ignore[arg-type]
                starts[name].append(in_fresh_process(start, engine, path, inputs, threads, cache * (engine != name)))
    found = {
        name: sorted(all[-rounds:], key=lambda one: one.seconds)[len(all[-rounds:]) // 2]
        for name, all in starts.items()
        if all
    }
    expected = next(iter(found.values())).outputs
    return {
        name: one
        for name, one in found.items()
        if relative_error(one.outputs, expected) <= max(1e-2, 2 * entry.tolerance)
    }


def main() -> None:
    import dunnock

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    models = {
        name: entry for suite in ("float", "integer") for name, entry in SUITES[suite].items() if not entry.make_stream
    }
    print(
        "| Model | ms | Warm | Run | Fastest peer | ms | Speed-up | Warm |"
        " Weights | Winograd | Beyond | Leanest peer | Beyond | Share | Arena |"
    )
    print(f"|---|{'--:|' * 14}")
    cold, warm, limits, shares = [], [], [], []
    for name in arguments.names or models:
        entry = models[name]
        starts = measure(entry, arguments.threads, arguments.rounds)
        ours, cached = starts.pop("dunnock"), starts.pop("dunnock+")
        use = dunnock.Session(entry.path, threads=arguments.threads).memory(entry.make_inputs())
        fastest = min((peer for peer in starts if not peer.endswith("+")), key=lambda peer: starts[peer].seconds)
        speedups = [
            starts[fastest].seconds / ours.seconds,
            min(one.seconds for one in starts.values()) / cached.seconds,
        ]
        leanest = min(starts, key=lambda peer: starts[peer].added_bytes)
        # A peer is taken to hold the tables from which Dunnock reads only rows, if it adds that much.
        theirs = starts[leanest].added_bytes - use.weights + use.enlarged_weights
        theirs -= use.tables if theirs > use.tables else 0
        shares.append((ours.added_bytes - use.weights) / max(theirs, MIB))
        if sum(file.stat().st_size for file in entry.path.parent.glob(f"{entry.path.name}*")) > SMALL_FILE:
            cold.append(speedups[0])
            warm.append(speedups[1])
            limits.append(speedups[1] * cached.seconds / cached.later_seconds)
        sizes = [use.weights - use.enlarged_weights, use.enlarged_weights, ours.added_bytes - use.weights]
        cells = [
            name,
            f"{ours.seconds * 1e3:.1f}",
            f"{cached.seconds * 1e3:.1f}",
            f"{cached.later_seconds * 1e3:.1f}",
            fastest,
            f"{starts[fastest].seconds * 1e3:.1f}",
        ]
        cells += [*(f"{speedup:.2f}x" for speedup in speedups), *(f"{size / MIB:.1f}" for size in sizes), leanest]
        cells += [f"{theirs / MIB:.1f}", f"{shares[-1]:.2f}", f"{use.arena / max(use.peak_live, 1):.3f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    mean = statistics.geometric_mean
    print(f"\nStart, over the {len(cold)} files above 1 MB: {mean(cold):.2f}x, and {mean(warm):.2f}x with a warm cache")
    print(f"A start that took no longer than the second run would be {mean(limits):.2f}x")
    print(f"Memory beyond the weights: {mean(shares):.2f} of the leanest peer's")


if __name__ == "__main__":
    main()
