"""One engine in a process of its own, which is frozen while another one is timed."""

import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from engines import ENGINES
from resident import peak_memory
from signals import Arrays

MIN_RUNS = 3
# So many inputs of a stream, spread over it, have their outputs checked.
CHECKED_FEEDS = 8


def serve(pipe: Connection, engine: str, path: Path, feeds: list[Arrays], threads: int, precision: str) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Peers log freely.
    idle = peak_memory()
    try:
        call = ENGINES[engine](path, feeds[0] if len(feeds) == 1 else None, threads, precision)
        first = [
            np.array(output) for inputs in feeds[:: max(len(feeds) // CHECKED_FEEDS, 1)] for output in call(inputs)
        ]
        pipe.send((first, peak_memory(), idle))
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        return

    def run() -> None:
        for inputs in feeds:
            call(inputs)

    while True:
        seconds = pipe.recv()
        # The first third of a turn refills the caches and wakes the threads.
        warm = time.perf_counter() + seconds / 3
        while time.perf_counter() < warm:
            run()
        times: list[float] = []
        while len(times) * len(feeds) < MIN_RUNS or time.perf_counter() < warm + seconds * 2 / 3:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) / len(feeds))
        pipe.send(times)


class Worker:
    """Raises RuntimeError if the engine cannot run the model."""

    def __init__(self, engine: str, path: Path, feeds: list[Arrays], threads: int, precision: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=serve, args=(theirs, engine, path, feeds, threads, precision), daemon=True
        )
        self.process.start()
        theirs.close()
        try:
            reply = self.pipe.recv()
        except EOFError:
            reply = "it crashed"
        if isinstance(reply, str):
            self.close()
            raise RuntimeError(reply)
        self.outputs: Arrays = reply[0]
        self.peak_bytes: int = reply[1]
        self.idle_bytes: int = reply[2]
        self.times: list[float] = []
        self.send_signal(signal.SIGSTOP)

    def send_signal(self, number: int) -> None:
        assert self.process.pid is not None
        os.kill(self.process.pid, number)

    def take_turn(self, seconds: float) -> None:
        self.send_signal(signal.SIGCONT)
        try:
            self.pipe.send(seconds)
            self.times += self.pipe.recv()
        except (EOFError, BrokenPipeError) as error:
            self.close()
            raise RuntimeError(f"it ended with status {self.process.exitcode}") from error
        self.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        self.process.kill()
        self.process.join()
