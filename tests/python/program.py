"""Runs the dunnock program."""

import os
import subprocess
from pathlib import Path

PROGRAM = os.environ.get("DUNNOCK_PROGRAM", Path(__file__).resolve().parents[2] / "build/dunnock")


def dunnock(*words, status=0):
    result = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result
