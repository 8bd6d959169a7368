"""Times the same job through C++, C, Python and the command line, on one thread. It needs `make test` first.

Usage: python bench/interfaces.py [JOB:NAME ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dunnock
import numpy as np

from catalog import SUITES
from generation import gguf_file
from operators import seconds_of
from resident import in_fresh_process
from signals import Arrays

BUILD = Path(__file__).resolve().parents[1] / "build"
# A call, the time from opening to the first result, a step of training, and a token.
JOBS = {
    "run": "movie_review_text_fp32 mlperf_ad_int8 dtln_1_fp32.onnx mlperf_vww_int8 mobilenet_v2 minilm minilm_int8"
    " yunet_1024 mobilenet_v2_batch_32",
    "start": "mlperf_vww_int8 mobilenet_v2",
    "train": "mlperf_resnet8_fp32 mobilenet_v2",
    "generate": "Q8_0",
}
BATCH = 4
STEPS = 4
PROMPT = "1, 2, 3,"


def output_of(*command: object) -> str:
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stdout


def through_python(job: str, path: Path, arrays: Arrays) -> float:
    began = time.perf_counter()
    if job == "train":
        trainer = dunnock.Trainer(path, threads=1)
        return seconds_of(lambda: trainer.step(*arrays), 0.3)
    if job == "generate":
        pieces = dunnock.Generator(path, 1).stream(PROMPT)
        return seconds_of(lambda: next(pieces), 0.3)
    session = dunnock.Session(path, threads=1)
    session.run(arrays)
    return time.perf_counter() - began if job == "start" else seconds_of(lambda: session.run(arrays), 0.3)


def through_command(job: str, path: Path, files: list[Path]) -> float:
    def report(*words: object) -> Any:
        return json.loads(output_of(BUILD / "dunnock", *words, "--threads", 1, "--json"))

    if job == "generate":
        return 1 / float(report("generate", path, "--prompt", PROMPT, "--max-tokens", 64)["tokens_per_second"])
    if job == "train":
        for file in files:
            np.save(file, np.concatenate([np.load(file)] * STEPS))
        recipe = files[0].with_name("recipe.toml")
        data = f'[data]\ninputs = "{files[0].name}"\nlabels = "{files[1].name}"'
        recipe.write_text(f"model = {json.dumps(str(path))}\nepochs = 2\nbatch_size = {BATCH}\n{data}")
        return float(report("train", recipe, "--restart")["epochs"][1]["seconds"]) / STEPS
    named = zip(dunnock.Session(path).inputs, files, strict=True)
    times = report("bench", path, *(word for info, file in named for word in ("-i", f"{info.name}={file}")))
    return float(times["load_seconds"] + times["first_run_seconds"] if job == "start" else times["median_seconds"])


def measure(job: str, name: str, folder: Path) -> list[float]:
    entry = {key: entry for suite in SUITES.values() for key, entry in suite.items()}.get(name)
    path, arrays = (entry.path, entry.make_inputs()) if entry else (gguf_file("smol", name), [])
    if job == "train":
        arrays = [np.concatenate(arrays * BATCH), np.arange(BATCH)]
    files = [folder / f"{i}.npy" for i in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    native = [float(output_of(BUILD / "tests/dunnock_interfaces", way, job, path, *files)) for way in ("cpp", "c")]
    return [*native, in_fresh_process(through_python, job, path, arrays), through_command(job, path, files)]


def main() -> None:
    print("| Job | Model | C++, us | C | Python | Command line |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case in sys.argv[1:] or [f"{job}:{name}" for job, names in JOBS.items() for name in names.split()]:
            job, name = case.split(":")
            best = np.min([measure(job, name, Path(folder)) for _ in range(3)], axis=0) * 1e6
            print(f"| {job} | {name} | {' | '.join(f'{each:,.{2 * (each < 100)}f}' for each in best)} |", flush=True)


if __name__ == "__main__":
    main()
