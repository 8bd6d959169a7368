"""Times Dunnock beside its peers, checks every engine's outputs, and prints a table for each thread count."""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import dunnock

from catalog import EXPORTS, SUITES, Entry, inputs_for_file
from engines import ENGINES, PEERS, relative_error
from signals import Arrays
from worker import Worker

# A peer is taken to be wrong, and does not count, if its error is past both this and twice the model's tolerance.
PEER_TOLERANCE = 1e-2


@dataclass
class Row:
    name: str
    flops: float
    tolerance: float

    seconds: dict[str, float] = field(default_factory=dict)
    memory: dict[str, tuple[int, int]] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    error: float = float("inf")
    peer_error: float | None = None

    @property
    def fastest_peer(self) -> str:
        return min((engine for engine in self.seconds if engine != "dunnock"), key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds["dunnock"]


def count_flops(path: Path, feeds: list[Arrays]) -> float:
    session = dunnock.Session(path, threads=1)
    return statistics.mean(sum(record.flops for record in session.profile(inputs, repeats=1)) for inputs in feeds)


@contextmanager
def noting_failure(row: Row, engine: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if engine == "dunnock":
            raise
        print(f"{row.name}: {engine} fails: {str(error)[:200]}", file=sys.stderr)
        row.remarks[engine] = "fails"


def measure(name: str, entry: Entry, threads: int, rounds: int, seconds: float, skipped: list[str]) -> Row:
    feeds = entry.make_stream() if entry.make_stream else [entry.make_inputs()]
    row = Row(name, count_flops(entry.path, feeds), entry.tolerance)
    workers: dict[str, Worker] = {}
    try:
        peers = PEERS[entry.path.suffix] if entry.precision == "fp32" else ["openvino"]
        for engine in [*(peer for peer in peers if peer not in skipped), "dunnock"]:
            with noting_failure(row, engine):
                path = entry.path if engine == "dunnock" else entry.path_for_peers()
                workers[engine] = Worker(engine, path, feeds, threads, entry.precision)
        expected = next(iter(workers.values())).outputs
        if entry.precision != "fp32":
            expected = ENGINES["onnxruntime"](entry.path, None, 1)(feeds[0])
            row.peer_error = relative_error(workers["openvino"].outputs, expected)
        row.error = relative_error(workers["dunnock"].outputs, expected)
        for engine in [engine for engine in workers if engine != "dunnock"]:
            if relative_error(workers[engine].outputs, expected) > max(PEER_TOLERANCE, 2 * entry.tolerance):
                workers.pop(engine).close()
                row.remarks[engine] = "differs"
        for _ in range(rounds):
            for engine in list(workers):
                with noting_failure(row, engine):
                    worker = workers.pop(engine)
                    worker.take_turn(seconds)
                    workers[engine] = worker
    finally:
        for worker in workers.values():
            worker.close()
    for engine, worker in workers.items():
        row.seconds[engine] = statistics.median(worker.times)
        row.memory[engine] = (worker.peak_bytes, worker.peak_bytes - worker.idle_bytes)
    return row


def format_row(row: Row, peak_flops: float) -> str:
    times = [f"{row.seconds[e] * 1e3:.4g}" if e in row.seconds else row.remarks.get(e, "") for e in ENGINES]
    memory = [
        "{:.0f} / {:.0f}".format(*(size / 2**20 for size in row.memory[e])) for e in ("dunnock", row.fastest_peer)
    ]
    share = row.flops / row.seconds["dunnock"] / peak_flops
    error = f"{row.error:.0e}" if row.peer_error is None else f"{row.error:.1e} / {row.peer_error:.1e}"
    return "| " + " | ".join([row.name, *times, f"{row.speedup:.2f}x", f"{share:.0%}", error, *memory]) + " |"


def chosen_models(names: list[str]) -> dict[str, Entry]:
    models = {}
    known = {name: entry for suite in SUITES.values() for name, entry in suite.items()}
    for name in [name for word in names for name in SUITES.get(word, [word])]:
        entry = known.get(name) or Entry(Path(name), lambda name=name: inputs_for_file(Path(name)))  # type: ignore[misc]
        if entry.path.parent == EXPORTS and not entry.path.exists():
            subprocess.run(
                [sys.executable, Path(__file__).with_name("export_models.py"), entry.path.stem],
                stdout=sys.stderr,
                check=True,
            )
        if entry.path.exists():
            models[name if name in known else entry.path.stem] = entry
        else:
            print(f"skipped {name}: {entry.path} is absent", file=sys.stderr)
    return models


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=["float"],
        help=f"{', '.join(SUITES)}, names from catalog.py, or files with fixed shapes",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5, help="turns for each engine")
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a turn")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="for a quick look only")
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own pool would spin beside the engines.
    models = chosen_models(arguments.models)
    if not models:
        return 1

    peak = dunnock.measure_peak_flops()
    packages = ["onnxruntime", "openvino", "ai-edge-litert", "ncnn"]
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print(f"One core ({dunnock.devices()[0].instruction_sets[0]}): {peak / 1e9:.0f} GFLOP/s, ", end="")
    print(f"{dunnock.measure_memory_bandwidth() / 1e9:.0f} GB/s from memory")
    all_right = True
    for threads in arguments.threads:
        header = ["Model", *ENGINES, "Speed-up", "Of peak", "Error", "MiB", "Peer's MiB"]
        print(f"\n{threads} thread(s), median ms\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
        rows = []
        for name, entry in models.items():
            rows.append(measure(name, entry, threads, arguments.rounds, arguments.seconds, arguments.skip))
            print(format_row(rows[-1], peak * threads), flush=True)
        speedups = [row.speedup for row in rows]
        print(f"\nGeometric mean {statistics.geometric_mean(speedups):.2f}x, lowest {min(speedups):.2f}x")
        all_right &= all(row.error <= row.tolerance for row in rows)
    if not all_right:
        print("An error is above its model's tolerance.", file=sys.stderr)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
