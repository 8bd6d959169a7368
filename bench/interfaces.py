"""Times the same call through C++, C, Python and the command line, on one thread. It needs `make test` first.

Usage: python bench/interfaces.py [NAME ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import dunnock
import numpy as np

from catalog import SUITES, Entry
from operators import seconds_of

BUILD = Path(__file__).resolve().parents[1] / "build"
NAMES = [
    "movie_review_text_fp32",
    "mlperf_ad_int8",
    "dtln_1_fp32.onnx",
    "mlperf_vww_int8",
    "mobilenet_v2",
    "minilm",
    "yunet_1024",
    "mobilenet_v2_batch_32",
]


def output_of(*command: object) -> str:
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stdout


def measure(entry: Entry, folder: Path) -> list[float]:
    inputs = entry.make_inputs()
    files = [folder / f"{i}.npy" for i in range(len(inputs))]
    for file, array in zip(files, inputs, strict=True):
        np.save(file, array)
    native = map(float, output_of(BUILD / "tests/dunnock_interfaces", entry.path, *files).split())
    session = dunnock.Session(entry.path, threads=1)
    options = [word for info, file in zip(session.inputs, files, strict=True) for word in ("-i", f"{info.name}={file}")]
    report = json.loads(output_of(BUILD / "dunnock", "bench", entry.path, "--threads", 1, "--json", *options))
    return [*native, seconds_of(lambda: session.run(inputs), 0.3), report["median_seconds"]]


def main() -> None:
    known = {name: entry for suite in SUITES.values() for name, entry in suite.items()}
    print("| Model | C++, us | C | Python | Command line |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or NAMES:
            best = np.min([measure(known[name], Path(folder)) for _ in range(2)], axis=0) * 1e6
            print(f"| {name} | {' | '.join(f'{each:,.{2 * (each < 100)}f}' for each in best)} |", flush=True)


if __name__ == "__main__":
    main()
