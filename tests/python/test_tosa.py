"""The tosa backend, through the TOSA reference model."""

import shutil
import subprocess
from pathlib import Path

import dunnock
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

from catalog import INTEGER_MODELS, MODELS
from engines import relative_error
from models import onnx_model, rand, single_node
from program import dunnock as command
from signals import CORPUS
from test_integer_models import alone, reference

pytestmark = [
    pytest.mark.usefixtures("in_scratch_folder"),
    pytest.mark.skipif(not shutil.which("tosa_reference_model"), reason="needs tosa-tools in PATH"),
]
needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus; set DUNNOCK_CORPUS")

STRICT = {"backends": ["tosa"], "strict": True}
INTEGER = ["mobilenet_v2_224_int8", "mlperf_ad_int8", "mlperf_kws_int8", "mlperf_vww_int8"]
FLOAT = [
    "mobilenet_v2",
    "mlperf_ad_fp32",
    "mlperf_resnet8_fp32",
    "mlperf_vww_fp32",
    "mlperf_ad_dynrange",
    "mlperf_kws_dynrange",
]


def both(model, inputs):
    return [list(dunnock.Session(model, **options).run(inputs).values()) for options in (STRICT, {"backends": ["ref"]})]


def steps_apart(results):
    return max(np.abs(a.astype(int) - b).max() for a, b in zip(*results, strict=True))


def validate(file):
    words = [
        "--flatbuffer_dir",
        ".",
        "--output_dir",
        ".",
        "--tosa_file",
        file,
        "--tosa_level",
        "EIGHTK",
        "--validate_only",
        "1",
    ]
    names = ["--ifm_name", "input0", "--ifm_file", "input0.npy", "--ofm_name", "output0", "--ofm_file", "output0.npy"]
    result = subprocess.run(["tosa_reference_model", *words, *names], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_corpus
@pytest.mark.parametrize("name", FLOAT + INTEGER)
def test_a_model_is_one_valid_file(name):
    entry = (MODELS | INTEGER_MODELS)[name]
    if not entry.path.exists():
        pytest.skip("needs bench/export_models.py")
    command("inspect", entry.path, "--backends", "tosa", "--strict", "--backend-option", "tosa.out=files")
    assert [file.name for file in Path("files").iterdir()] == ["part0.tosa"]
    validate("files/part0.tosa")
    error = relative_error(*both(entry.path, entry.make_inputs()))
    print(name, f"{error:.1e}")
    assert error <= (1e-4 if name in FLOAT else 0.05)


@needs_corpus
@pytest.mark.parametrize("name", INTEGER)
def test_each_integer_operator_is_within_one_step(name):
    content = INTEGER_MODELS[name].path.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    whole = reference(content, INTEGER_MODELS[name].make_inputs())
    singles = (alone(model, op) for op in model.subgraphs[0].operators)
    steps = [steps_apart(both(single, [whole.get_tensor(i) for i in fed])) for single, fed in singles]
    print(name, f"{steps.count(0)} of {len(steps)} operators are exact")
    assert max(steps) <= 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Conv", {"strides": [2, 2], "pads": [1, 0, 1, 0]}),
        ("Conv", {"group": 4}),
        ("ConvTranspose", {"strides": [2, 2]}),
        ("MatMul", {}),
        ("Add", {}),
        ("Sub", {}),
        ("Mul", {}),
        ("Sigmoid", {}),
        ("Softmax", {}),
        ("GlobalAveragePool", {}),
        ("AveragePool", {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
        ("MaxPool", {"kernel_shape": [3, 2], "strides": [2, 2]}),
    ],
)
def test_quantised_operators(op, attributes, dtype):
    middle = 128 if dtype == np.uint8 else 0
    shapes = {"Conv": (4, 4 // attributes.get("group", 1), 3, 3), "ConvTranspose": (4, 3, 3, 3), "MatMul": (7, 5)}
    shape = shapes.get(op, (1, 4, 1, 7) if op in ("Add", "Sub", "Mul") else None)
    x = (rand(1, 4, 6, 7) * 127 + middle).astype(dtype)
    constants = {
        "scale": np.float32(0.02),
        "zero": dtype(middle + 3),
        "step": np.float32(1 / 256 if op == "Softmax" else 0.05),
    }
    constants |= {"codes": (rand(*shape or ()) * 100).astype(np.int8), "fine": np.float32(0.01)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "scale", "zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["codes", "fine"], ["b"]),
        helper.make_node(op, ["a", "b"] if shape else ["a"], ["c"], **attributes),
        helper.make_node("QuantizeLinear", ["c", "step", "zero"], ["y"]),
    ]
    model = onnx_model(nodes, {"x": x}, ["y"], {name: np.asarray(value) for name, value in constants.items()})
    assert steps_apart(both(model.SerializeToString(), [x])) <= 1


def test_dynamic_quantisation_is_within_one_step():
    x = np.float32([0, 2, -3, -2.5, 1.34, 0.5])
    results = both(single_node("DynamicQuantizeLinear", x, outputs=3).SerializeToString(), [x])
    assert steps_apart(results) <= 1


def test_files_are_written_without_the_reference_model(monkeypatch):
    model = single_node("Tanh", rand(3)).SerializeToString()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        with pytest.raises(dunnock.Unsupported, match="pip install tosa-tools"):
            dunnock.Session(model, backends=["tosa"])
        session = dunnock.Session(model, backends=["tosa"], backend_options={"tosa.out": "a folder; $(name)"})
        with pytest.raises(dunnock.Error, match="the TOSA reference model is not in PATH"):
            session.run([rand(3)])
    validate("a folder; $(name)/part0.tosa")
