from pathlib import Path

import pytest

from program import PROGRAM, run


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation, which has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", Path(PROGRAM).parent, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "prefix")
