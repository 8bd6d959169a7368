"""ONNX's own node tests, through dunnock.onnx_backend. Each passes or is refused by name; none gives a wrong value."""

import os
import warnings

import dunnock
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from models import keep_as_seed

TYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE"
IN_SCOPE = {getattr(TensorProto, name) for name in TYPES.split()}


def is_in_scope(case):
    ends = [*case.model.graph.input, *case.model.graph.output]
    is_random = "bernoulli" in case.name or ("training_dropout" in case.name and "zero_ratio" not in case.name)
    return (
        all(end.type.tensor_type.elem_type in IN_SCOPE for end in ends)
        and not is_random
        and "image_decoder" not in case.name
    )


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in load_model_tests(kind="node") if is_in_scope(case)]


def as_arrays(values):
    return [numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value) for value in values]


# These two expect 1.9e-7 where the exact result is 0, with a tolerance of 1e-7. They do not count as passed, and are
# checked against an exact transform instead.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}


def outcome(case, **options):
    keep_as_seed(case.model.SerializeToString())
    try:
        prepared = dunnock.onnx_backend.prepare(case.model, **options)
        for inputs, expected in case.data_sets:
            if case.name in INEXACT:
                exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
                np.testing.assert_allclose(prepared.run(as_arrays(inputs))[0] @ [1, 1j], exact, atol=1e-5)
                return "inexact", ""
            Runner.assert_similar_outputs(as_arrays(expected), prepared.run(as_arrays(inputs)), case.rtol, case.atol)
    except dunnock.Unsupported as error:
        return "refused", str(error)
    except (dunnock.Error, AssertionError) as error:
        return "wrong", str(error)
    return "passed", ""


@pytest.mark.parametrize("options", [{"backends": ["ref"]}, {"backends": ["cpu"]}], ids=str)
def test_node_cases(cases, options):
    outcomes = {case.name: outcome(case, **options) for case in cases}
    passed = sum(kind == "passed" for kind, _ in outcomes.values())
    alone = sum(outcome(case, strict=True, **options)[0] == "passed" for case in cases)
    print(f"{options}: {passed} of {len(cases)} pass, {alone} of them with no fallback")
    assert {name: message for name, (kind, message) in outcomes.items() if kind == "wrong"} == {}
    assert passed >= 0.97 * len(cases)


def test_node_cases_from_the_cache(cases, tmp_path):
    for case in cases:
        settings = {"cache_dir": tmp_path / case.name}
        assert outcome(case, **settings) == outcome(case, **settings), case.name


@pytest.mark.parametrize("backend", ["opencl", "tosa"])
def test_node_cases_on_plugins(cases, backend):
    """Each case builds kernels or starts a program, so only a sample runs unless DUNNOCK_ALL_BACKEND_CASES is set."""
    if not any(device.backend == backend and device.is_available for device in dunnock.devices()):
        pytest.skip(f"needs {backend}")
    if backend == "tosa":  # It has no division, so the ties in these round one step apart. test_tosa.py bounds that.
        cases = [case for case in cases if not case.name.startswith("test_dynamicquantizelinear")]
    cases = cases if "DUNNOCK_ALL_BACKEND_CASES" in os.environ else cases[::29]
    alone = {case.name: outcome(case, backends=[backend], strict=True) for case in cases}
    outcomes = alone | {
        case.name: outcome(case, backends=[backend]) for case in cases if alone[case.name][0] == "refused"
    }
    passed, strictly = (sum(kind == "passed" for kind, _ in each.values()) for each in (outcomes, alone))
    print(f"{backend}: {passed} of {len(cases)} pass, {strictly} of them with no fallback")
    assert {name: message for name, (kind, message) in outcomes.items() if kind == "wrong"} == {}
    assert strictly >= 0.5 * len(cases)


def test_run_node():
    (result,) = dunnock.onnx_backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [np.float32([1, -2])])
    np.testing.assert_array_equal(result, [-1, 2])
