"""Times what MiniLM's first call at an unseen length costs beyond its second."""

import time

import dunnock
import numpy as np

from catalog import EXPORTS
from signals import Arrays, tokens

LENGTHS = range(5, 256, 5)
SESSIONS = 7


def timed(session: dunnock.Session, inputs: Arrays) -> float:
    start = time.perf_counter()
    session.run(inputs)
    return time.perf_counter() - start


def extra_seconds() -> list[float]:
    session = dunnock.Session(EXPORTS / "minilm.onnx", threads=1)
    session.run(tokens(256))
    return [timed(session, inputs) - timed(session, inputs) for inputs in map(tokens, LENGTHS)]


if __name__ == "__main__":
    samples = np.array([extra_seconds() for _ in range(SESSIONS)]) * 1e3
    by_length = np.median(samples, axis=0)
    print(f"Extra ms: median {np.median(samples):.2f}, 95th percentile {np.percentile(samples, 95):.2f}, ", end="")
    print(f"worst length {by_length.max():.2f} (median of {SESSIONS} sessions)")
