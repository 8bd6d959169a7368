"""Runs the dunnock program."""

import os
import subprocess
from pathlib import Path

PROGRAM = os.environ.get("DUNNOCK_PROGRAM", Path(__file__).resolve().parents[2] / "build/dunnock")


ROOT = Path(__file__).resolve().parents[2]


def run(*words, **settings):
    """Any other program, which has to succeed."""
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dunnock(*words, status=0):
    result = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result
