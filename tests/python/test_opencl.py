"""The opencl backend, on whichever device comes first. In CI that is PoCL."""

import json
import os
import subprocess
from pathlib import Path

import dunnock
import numpy as np
import pytest
from onnx import helper

from catalog import MODELS
from engines import relative_error
from models import assert_same, ints, onnx_model, rand, single_node
from program import PROGRAM
from program import dunnock as command
from signals import CORPUS

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

STRICT = {"backends": ["opencl"], "strict": True}
COPYING = {"opencl.zero_copy": "false"}
# Building all their kernels takes minutes.
ALL_MODELS = "DUNNOCK_ALL_BACKEND_CASES" in os.environ
IMAGE = rand(2, 5, 9, 7)


def layers():
    """One of each kind of kernel that uses local memory, on sizes that fill no tile."""
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["a"], "conv", pads=[1, 1, 1, 1], strides=[1, 2]),
        node("Relu", ["a"], ["b"], "relu"),
        node("Conv", ["b", "depthwise"], ["c"], "depthwise", group=6, pads=[1, 1, 1, 1]),
        node("Reshape", ["c", "rows"], ["d"], "flatten"),
        node("LayerNormalization", ["d", "scale"], ["e"], "norm"),
        node("Attention", ["e", "e", "e"], ["f"], "attention", q_num_heads=2, kv_num_heads=2),
        node("Reshape", ["f", "long"], ["g"], "join"),
        node("MatMul", ["g", "dense"], ["h"], "dense"),
        node("Softmax", ["h"], ["y"], "softmax"),
    ]
    constants = {"filters": rand(6, 5, 3, 3), "bias": rand(6), "depthwise": rand(6, 1, 3, 3), "scale": rand(36)}
    constants |= {"rows": ints(2, 6, 36), "long": ints(1, 432), "dense": rand(432, 11) / 8}
    return onnx_model(nodes, {"x": IMAGE}, ["y"], constants, opset=23).SerializeToString()


def test_an_empty_part_of_a_concatenation_falls_back():
    parts = {"a": rand(3, 4), "b": rand(3, 0)}
    model = onnx_model([helper.make_node("Concat", ["a", "b"], ["y"], axis=1)], parts, ["y"]).SerializeToString()
    assert_same(dunnock.Session(model, backends=["opencl", "cpu"], optimize=False).run(parts).values(), [parts["a"]])


def with_tail():
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["a"], "conv"),
        helper.make_node("RandomUniformLike", ["a"], ["y"], 'the "tail"'),
    ]
    return onnx_model(nodes, {"x": IMAGE}, ["a", "y"], {"filters": rand(6, 5, 3, 3)}).SerializeToString()


def launch(*words, **environment):
    return subprocess.run(
        list(map(str, words)), env=os.environ | environment, capture_output=True, text=True, check=False
    )


@pytest.fixture
def files():
    Path("model.onnx").write_bytes(layers())
    np.save("x.npy", IMAGE)
    return dunnock.Session("model.onnx").run([IMAGE])["y"]


@pytest.mark.parametrize("options", [{}, COPYING], ids=["shared", "copied"])
def test_layers_agree_with_cpu_and_are_timed(files, options):
    session = dunnock.Session("model.onnx", backend_options=options, **STRICT)
    assert_same(session.run([IMAGE]).values(), [files])
    records = {record.kernel: record for record in session.profile([IMAGE], 2)}
    assert records["conv+max"].nodes == ["conv", "relu"]
    assert records["conv+max"].flops == 2 * 45 * 2 * 6 * 9 * 4
    assert all(record.seconds > 0 for record in records.values())


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_kernels_are_clean_under_oclgrind(files, precision):
    # With its optimiser on, Oclgrind 21.10 takes x % 16 to be 16.
    checks = [
        "--data-races",
        "--uniform-writes",
        "--check-api",
        "--build-options",
        "-cl-opt-disable",
        "--log",
        "findings",
    ]
    words = [
        "run",
        "model.onnx",
        "-i",
        "x.npy",
        "-o",
        ".",
        "--backends",
        "opencl",
        "--strict",
        "--precision",
        precision,
    ]
    result = launch("oclgrind", *checks, PROGRAM, *words, "--backend-option", "opencl.device=Oclgrind")
    assert (result.returncode, Path("findings").read_text()) == (0, ""), result.stderr
    assert relative_error([np.load("y.npy")], [files]) < (1e-5 if precision == "fp32" else 5e-3)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_narrow_weights(precision):
    model = single_node("MatMul", rand(3, 40), rand(40, 9)).SerializeToString()
    error = relative_error(
        [dunnock.Session(model, precision=precision, **STRICT).run([rand(3, 40)])["y0"]], [rand(3, 40) @ rand(40, 9)]
    )
    assert 1e-5 < error < (1e-3 if precision == "fp16" else 8e-3)


def test_both_sides_broadcast_and_nan_passes():
    x, other = rand(2, 1, 4), rand(1, 1, 3, 1)
    x[0, 0, 0] = np.nan
    nodes = [helper.make_node("Add", ["x", "other"], ["a"]), helper.make_node("Relu", ["a"], ["y"])]
    model = onnx_model(nodes, {"x": x, "other": other}, ["y"]).SerializeToString()
    assert_same(dunnock.Session(model, **STRICT).run([x, other]).values(), [np.maximum(x + other, 0)])


def test_an_index_out_of_range_fails_only_its_own_run():
    model = onnx_model(
        [helper.make_node("Gather", ["table", "i"], ["y"])], {"i": ints(0, 0)}, ["y"], {"table": rand(5, 2)}
    )
    session = dunnock.Session(model.SerializeToString(), **STRICT)
    with pytest.raises(dunnock.Error, match="index -6 is out of range for an axis of size 5"):
        session.run([ints(1, -6)])
    assert_same(session.run([ints(1, -5)]).values(), [rand(5, 2)[[1, 0]]])


@pytest.mark.parametrize(
    ("optimizer", "options"), [(dunnock.Adam(), {}), (dunnock.SGD(0.05, 0.9, 0.01, True), COPYING)], ids=["adam", "sgd"]
)
def test_the_small_cnn_trains_as_on_cpu(optimizer, options):
    block = [{"type": "conv", "size": 3, "activation": "relu"}, {"type": "max_pool"}]
    stack = [block[0] | {"filters": 32}, block[1], block[0] | {"filters": 64}, block[1], {"type": "flatten"}]
    stack += [{"type": "dense", "units": 128, "activation": "relu"}, {"type": "dense", "units": 10}]
    model = dunnock.from_layers((28, 28, 1), stack)
    images, labels = rand(8, 28, 28, 1), np.arange(8)
    trainers = [
        dunnock.Trainer(model, optimizer=optimizer, **more) for more in ({}, STRICT | {"backend_options": options})
    ]
    on_cpu, on_device = ([trainer.step([images], labels) for _ in range(6)] for trainer in trainers)
    np.testing.assert_allclose(on_device, on_cpu, rtol=2e-3)
    assert on_device[-1] < 0.9 * on_device[0]
    assert relative_error(*(list(trainer.weights().values()) for trainer in trainers)) < 1e-3


def test_inspect_shows_the_split(files):
    words = ["inspect", "model.onnx", "--backends", "opencl", "--strict", "--place", "*norm=cpu"]
    report = json.loads(command(*words, "--json", "--dot", "plan.dot").stdout)
    assert [kernel["nodes"] for kernel in report["kernels"] if kernel["backend"] == "cpu"] == [["norm"]]
    assert {edge["strategy"] for edge in report["edges"]} <= {"direct", "export", "copy"}
    assert len({line.split("fillcolor=")[1] for line in Path("plan.dot").read_text().splitlines() if "@" in line}) == 3
    shown = command(*words, "--backend-option", "opencl.zero_copy=false").stdout
    assert "'norm' runs on cpu" in shown
    assert "copy    1.7 KiB  in opencl  cpu 'norm' -> opencl" in shown


def test_a_fallback_has_its_reason():
    records = dunnock.Session(with_tail(), backends=["opencl", "cpu"]).profile([IMAGE], 1)
    assert {record.fallback_reason for record in records if record.kernel == "random"} == {
        "backend 'opencl': it has no kernel for random"
    }
    with pytest.raises(dunnock.Unsupported, match="""no backend may run node 'the "tail"'"""):
        dunnock.Session(with_tail(), **STRICT)


def test_with_no_driver(files):
    Path("none").mkdir()

    def run(*more):
        return launch(PROGRAM, "run", "model.onnx", "-i", "x.npy", "--backends", *more, OCL_ICD_VENDORS="none")

    for words, status in [(["opencl,cpu"], 0), (["opencl"], 1), (["opencl,cpu", "--strict"], 1)]:
        assert run(*words).returncode == status
        assert "backend 'opencl' is not available: no OpenCL driver is installed" in run(*words).stderr


def test_a_failed_build_falls_back(files):
    broken = {"backend_options": {"opencl.build_options": "-Dfault=1"}}
    session = dunnock.Session("model.onnx", backends=["opencl", "cpu"], **broken)
    assert_same(session.run([IMAGE]).values(), [files])
    assert "its kernels did not build" in session.profile([IMAGE], 1)[0].fallback_reason
    with pytest.raises(dunnock.Unsupported, match="its kernels did not build"):
        dunnock.Session("model.onnx", **STRICT, **broken)


@pytest.mark.skipif("pthread" not in str([device.description for device in dunnock.devices()]), reason="needs PoCL")
def test_device_memory_runs_out():
    nodes = [helper.make_node("Expand", ["x", "shape"], ["a"]), helper.make_node("MatMul", ["a", "a"], ["b"])]
    nodes.append(helper.make_node("ReduceSum", ["b"], ["y"]))
    Path("large.onnx").write_bytes(
        onnx_model(nodes, {"x": rand(1)}, ["y"], {"shape": ints(16000, 16000)}).SerializeToString()
    )
    words = ["bench", "large.onnx", "--backends", "opencl", "--backend-option", "opencl.device=pthread"]
    result = launch(PROGRAM, *words, POCL_MEMORY_LIMIT="1")
    assert result.returncode == 1
    assert "backend 'opencl': cannot allocate 2048" in result.stderr


def test_tuning_and_programs_are_cached():
    model = single_node("MatMul", rand(70, 40), rand(40, 50)).SerializeToString()

    def run(**options):
        result = dunnock.Session(model, cache_dir="cache", backend_options=options, **STRICT).run([rand(70, 40)])["y0"]
        return result, {path: path.stat().st_mtime_ns for path in Path("cache").glob("opencl-*/*")}

    tuned, entries = run(**{"opencl.tune": "true"})
    assert len(entries) == 2
    assert run()[1] == entries
    for path in entries:
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    np.testing.assert_array_equal(run()[0], tuned)
    assert_same([tuned], [rand(70, 40) @ rand(40, 50)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend_options": {"opencl.devise": "0"}}, "it has no option 'devise'"),
        ({"backend_options": {"opencl.device": "99"}}, "there is no device '99'; the devices are 0: "),
        ({"backend_options": {"tosa.out": "."}}, "no backend in use takes the option 'tosa.out'"),
        ({"memory_budget": 1 << 30}, "a memory budget cannot hold with the backend 'opencl'"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Session(layers(), backends=["opencl", "cpu"], **settings)


@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus; set DUNNOCK_CORPUS")
@pytest.mark.parametrize("name", MODELS if ALL_MODELS else ["mnist_cnn_fp32"])
def test_real_models_agree_with_cpu(name):
    entry = MODELS[name]
    if not entry.path.exists():
        pytest.skip("needs bench/export_models.py")
    inputs = entry.make_inputs()
    tail = {"*NonMaxSuppression*": "ref"} if "nms" in name else {}
    session = dunnock.Session(entry.path, placements=tail, **STRICT)
    assert relative_error(*(list(each.run(inputs).values()) for each in (session, dunnock.Session(entry.path)))) <= 1e-4
