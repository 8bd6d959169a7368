"""Runs each benchmark that the docs name, at its smallest. That takes the peers and the corpus, and so is slow."""

import os
from pathlib import Path

import pytest

from program import ROOT, run
from test_docs import mentions

SMALLEST = {
    "architectures.py": "squeezenet",
    "budgets.py": "mnist_cnn_fp32",
    "endurance.py": "",
    "experts.py": "",
    "export_models.py": "mobilenet_v2",
    "follow_pytorch.py": "cnn_live_sgd",
    "footprint.py": "mnist_cnn_fp32 --rounds 1",
    "generation.py": "smol:64 --kinds Q8_0 --threads 1 --rounds 1",
    "gpu.py": "mobilenet_v2 --skip-checks",
    "interfaces.py": "run:mlperf_ad_int8 train:mlperf_resnet8_fp32",
    "language_checks.py": "",
    "language_tuning.py": "--batch 1 --length 32 --steps 3 --kinds BF16",
    "long_chains.py": "",
    "new_shapes.py": "",
    "operators.py": "Pad",
    "quantizer.py": "fastestdet_fp32",
    "run.py": "mnist_cnn_fp32 --rounds 1",
    "train.py": "small_cnn --rounds 1",
    "train_budgets.py": "--no-peer",
    "transfer.py": "",
}
VENV = Path(os.environ.get("VENVS", Path.home() / ".cache/dunnock/venvs")) / "bench"


def test_every_benchmark_in_the_docs_is_listed():
    named = {command.split()[0].removeprefix("bench/") for command in mentions(r"bench/\w+\.py")}
    assert named - {"catalog.py"} <= SMALLEST.keys()


@pytest.mark.skipif("DUNNOCK_SLOW_TESTS" not in os.environ, reason="DUNNOCK_SLOW_TESTS is not set")
@pytest.mark.parametrize("script", SMALLEST)
def test_a_benchmark_runs(script):
    run("make", "-C", ROOT, VENV / "ready")
    run(ROOT / "cmake/install_packages.sh", "dataset-fashion-mnist")
    assert run(VENV / "bin/python", f"bench/{script}", *SMALLEST[script].split(), cwd=ROOT).strip()
