"""The benchmarked models against their peers, on the reference backend and on every instruction set."""

import dunnock
import numpy as np
import pytest

from catalog import CORPUS, MODELS
from engines import ENGINES, PEERS, relative_error


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_its_peer(name, monkeypatch):
    entry = MODELS[name]
    if not (entry.path.exists() and CORPUS.exists()):
        pytest.skip("needs the corpus (DUNNOCK_CORPUS), and bench/export_models.py for the exported models")
    inputs = entry.make_inputs()
    expected = ENGINES[PEERS[entry.path.suffix][0]](entry.path, inputs, 1)()

    def run(**settings):
        return list(dunnock.Session(entry.path, **settings).run(inputs).values())

    errors = {"ref": relative_error(run(backends=["ref"]), expected)}
    for instruction_set in dunnock.devices()[0].instruction_sets:
        monkeypatch.setenv("DUNNOCK_ISA", instruction_set)
        outputs = run(threads=1, strict=True)
        errors[instruction_set] = relative_error(outputs, expected)
        for threads in (2, 3):
            for alone, shared in zip(outputs, run(threads=threads), strict=True):
                np.testing.assert_array_equal(alone, shared)
    print(name, {key: f"{error:.1e}" for key, error in errors.items()})
    assert max(errors.values()) <= 1e-4
