"""Times Dunnock beside its peers, checks every engine's outputs, and prints a table."""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import dunnock

from catalog import EXPORTS, SUITES, Entry, inputs_for_file
from engines import ENGINES, PEERS, relative_error
from report import Row, draw, summary, table_head, table_line
from signals import Arrays
from worker import Worker

# A peer is taken to be wrong, and does not count, if its error is past both this and twice the model's tolerance.
PEER_TOLERANCE = 1e-2
# Products of narrower numbers, against fp32, on the instruction sets that multiply more of them at once.
INTEGER_GAINS = {"avx2": 2, "avx512": 2, "neon_i8mm": 8}
INTEGER_GAINS |= dict.fromkeys(["avx2_vnni", "avx512_vnni", "avx512_bf16", "neon_dot"], 4)
BF16_GAINS = {"avx512_bf16": 2, "neon_i8mm": 2}


def fp32_work(entry: Entry, feeds: list[Arrays]) -> float:
    """The operations of a call, where each narrower one counts as the share of an fp32 one that it takes."""
    session = dunnock.Session(entry.path, threads=1)
    isa = dunnock.devices()[0].instruction_sets[0]
    gain = BF16_GAINS.get(isa, 1) if entry.precision == "bf16" else 1
    records = [record for inputs in feeds for record in session.profile(inputs, repeats=1)]
    return sum(each.flops / (INTEGER_GAINS.get(isa, 1) if "int8" in each.kernel else gain) for each in records) / len(
        feeds
    )


@contextmanager
def noting_failure(row: Row, engine: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if engine == "dunnock":
            raise
        print(f"{row.name}: {engine} fails: {str(error)[:200]}", file=sys.stderr)


def measure(name: str, entry: Entry, threads: int, peak: float, arguments: argparse.Namespace) -> Row:
    feeds = entry.make_stream() if entry.make_stream else [entry.make_inputs()]
    row = Row(name, fp32_work(entry, feeds) / peak / threads, entry.tolerance)
    workers: dict[str, Worker] = {}
    try:
        peers = PEERS[entry.path.suffix] if entry.precision == "fp32" else ["openvino"]
        for engine in [*(peer for peer in peers if peer not in arguments.skip), "dunnock"]:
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
                print(f"{name}: {engine} differs", file=sys.stderr)
        for _ in range(arguments.rounds):
            for engine in list(workers):
                with noting_failure(row, engine):
                    worker = workers.pop(engine)
                    worker.take_turn(arguments.seconds)
                    workers[engine] = worker
    finally:
        for worker in workers.values():
            worker.close()
    for engine, worker in workers.items():
        row.seconds[engine] = statistics.median(worker.times)
        row.memory[engine] = worker.peak_bytes - worker.idle_bytes
    return row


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
    parser.add_argument("--avx2", action="store_true", help="caps Dunnock and OpenVINO, and skips the others")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ |= {"DUNNOCK_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
        arguments.skip += ["onnxruntime", "litert", "ncnn"]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's own pool would spin beside the engines.
    models = chosen_models(arguments.models)
    if not models:
        return 1

    peak = dunnock.measure_peak_flops()
    packages = ["onnxruntime", "openvino", "ai-edge-litert", "ncnn"]
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print(f"One core ({dunnock.devices()[0].instruction_sets[0]}): {peak / 1e9:.0f} GFLOP/s, ", end="")
    print(f"{dunnock.measure_memory_bandwidth() / 1e9:.0f} GB/s from memory")
    print(f"\n{table_head(arguments.threads)}")
    results = {}
    for name, entry in models.items():
        results[name] = [measure(name, entry, threads, peak, arguments) for threads in arguments.threads]
        print(table_line(results[name]), flush=True)
    print()
    groups = {"All": [*results.values()]}
    for name, rows in results.items():
        suite = next((suite for suite, members in SUITES.items() if name in members), "other")
        groups.setdefault(f"{suite}, {'exported' if models[name].path.parent == EXPORTS else 'given'}", []).append(rows)
    print("\n".join(summary(*group) for group in groups.items()))
    if arguments.chart:
        draw(groups["All"], arguments.threads, arguments.chart)
    all_right = all(row.error <= row.tolerance for rows in results.values() for row in rows)
    if not all_right:
        print("An error is above its model's tolerance.", file=sys.stderr)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
