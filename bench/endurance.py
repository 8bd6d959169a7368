"""Checks that memory stays flat, that an idle session uses no CPU, and that two processes share two cores fairly."""

import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dunnock
import numpy as np

from resident import MIB, in_fresh_process, restart_peak

BLOCK: list[dict[str, Any]] = [{"type": "conv", "filters": 48, "size": 3, "activation": "relu"}]
SMALL: list[dict[str, Any]] = [
    {"type": "conv", "filters": 8, "size": 3, "activation": "relu"},
    {"type": "flatten"},
    {"type": "dense", "units": 4},
]


def report_growth(what: str, sizes: list[int]) -> None:
    print(f"{what}: {sizes[0] / MIB:.2f} MiB after the first tenth, and {max(sizes) / MIB:.2f} at most")


def changing_shapes(path: Path) -> list[int]:
    """There are more shapes than a session keeps plans for."""
    session, random = dunnock.Session(path), np.random.default_rng(0)
    images = np.ones((600, 4, 4, 3), np.float32)
    sizes = []
    for _ in range(10):
        for batch in random.integers(1, 600, 10_000):
            session.run([images[:batch]])
        sizes.append(restart_peak())
    return sizes


def loads(path: Path) -> list[int]:
    sizes = []
    for number in range(1, 1001):
        dunnock.Session(path).run([np.ones((1, 56, 56, 3), np.float32)])
        sizes += [restart_peak()] if number % 100 == 0 else []
    return sizes


def idle_seconds(path: Path) -> float:
    session = dunnock.Session(path, threads=2)
    session.run([np.ones((1, 56, 56, 3), np.float32)])
    time.sleep(0.5)
    start = time.process_time()
    time.sleep(3)
    return time.process_time() - start


def seconds_a_run(path: Path, start: float) -> float:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    session, image = dunnock.Session(path, threads=2), np.ones((1, 56, 56, 3), np.float32)
    time.sleep(max(start - time.time(), 0))
    runs = sum(
        1 for _ in itertools.takewhile(lambda _: time.time() < start + 2, iter(lambda: len(session.run([image])), 0))
    )
    return 2 / runs


def share_of_two(path: Path) -> float:
    """A fair share is twice the time that one process takes alone."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        alone = pool.submit(seconds_a_run, path, time.time() + 1).result()
        return max(pool.map(seconds_a_run, [path] * 2, [time.time() + 1] * 2)) / (2 * alone)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.onnx"), Path(folder, "large.onnx")
        dunnock.Trainer(dunnock.from_layers([4, 4, 3], SMALL)).export(small)
        dunnock.Trainer(dunnock.from_layers([56, 56, 3], BLOCK * 12)).export(large)
        report_growth("100,000 runs on 599 shapes", in_fresh_process(changing_shapes, small))
        report_growth("1,000 loads", in_fresh_process(loads, large))
        print(f"An idle session takes {in_fresh_process(idle_seconds, large) * 1e3:.2f} ms of CPU in 3 s")
        shares = [share_of_two(large) for _ in range(5)]
        print(f"Two busy processes take {statistics.median(shares):.2f}x their fair share, {max(shares):.2f}x at worst")


if __name__ == "__main__":
    main()
