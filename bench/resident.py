"""Resident memory as the kernel counts it, and fresh processes to count it in."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

MIB = 1 << 20
Result = TypeVar("Result")


def counter(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return int(next(line for line in lines if line.startswith(name)).split()[1])


def peak_memory() -> int:
    return counter("status", "VmHWM") * 1024


def restart_peak() -> int:
    """Returns what is resident now."""
    Path("/proc/self/clear_refs").write_text("5")
    return counter("status", "VmRSS") * 1024


def in_fresh_process(work: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()
