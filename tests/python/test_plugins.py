"""The examples of plug-ins, built outside the tree against the installed package."""

import json
from pathlib import Path

import dunnock
import numpy as np
import pytest
from onnx import helper

from models import TfliteBuilder, onnx_model, rand, single_node, value_info
from program import dunnock as command
from program import run

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/plugins"
X, W = rand(5, 3), rand(3, 3)


@pytest.fixture(scope="module")
def built(tmp_path_factory, prefix):
    folder = tmp_path_factory.mktemp("plugins")
    run("cmake", "-G", "Ninja", "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


def clipped_layer(limit=2.0):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], "layer"),
        helper.make_node("SoftClip", ["h"], ["y"], "clip", domain="com.example", limit=limit),
    ]
    model = onnx_model(nodes, [value_info("x", X, ["n", 3])], ["y"], {"w": W})
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    return model.SerializeToString()


def test_a_backend_takes_its_nodes(built):
    dunnock.load_plugin(built / "libtable_backend.so")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"], "layer"), helper.make_node("Tanh", ["h"], ["y"], "squash")]
    model = onnx_model(nodes, {"x": X}, ["y"], {"w": W}).SerializeToString()
    session = dunnock.Session(model, backends=["table", "cpu"])
    np.testing.assert_allclose(session.run([X])["y"], np.tanh(X @ W), atol=1e-5)
    assert [(record.backend, record.nodes) for record in session.profile([X])] == [
        ("cpu", ["layer"]),
        ("table", ["squash"]),
    ]
    coarse = dunnock.Session(model, placements={"squ*": "table"}, backend_options={"table.entries": "2"})
    np.testing.assert_allclose(coarse.run([X])["y"], X @ W / 16, atol=1e-5)
    with pytest.raises(dunnock.Error, match="backend 'table': its only option is entries"):
        dunnock.Session(model, backends=["table"], backend_options={"table.size": "2"})
    with pytest.raises(dunnock.Error, match="no node that runs matches 'sqash'"):
        dunnock.Session(model, placements={"sqash": "table"})


def test_a_custom_operator_runs_and_trains(built):
    Path("model.onnx").write_bytes(clipped_layer())
    assert "com.example.SoftClip is not supported" in command("inspect", "model.onnx", status=1).stdout
    command("inspect", "model.onnx", "--shape", "5x3", "--plugin", built / "libsoft_clip.so")
    dunnock.load_plugin(built / "libsoft_clip.so")
    divisor = 1 + np.abs(X @ W) / 2
    y = X @ W / divisor
    np.testing.assert_allclose(dunnock.Session("model.onnx").run([X])["y"], y, atol=1e-6)
    trainer = dunnock.Trainer("model.onnx", loss="mse", optimizer=dunnock.SGD(lr=1))
    trainer.step([X], np.zeros_like(y))
    np.testing.assert_allclose(trainer.weights()["w"], W - X.T @ (2 * y / y.size / divisor**2), atol=1e-6)
    with pytest.raises(dunnock.Error, match=r"node 'clip' .*: com\.example\.SoftClip: its limit must be positive"):
        dunnock.Session(clipped_layer(-1.0)).run([X])


def test_a_custom_operator_in_tflite(built):
    dunnock.load_plugin(built / "libsoft_clip.so")
    builder = TfliteBuilder()
    builder.graph.outputs = builder.operator("com.example.SoftClip", [builder.input(X)], [builder.tensor()])
    np.testing.assert_allclose(dunnock.Session(builder.content()).run([X])["t1"], X / (1 + np.abs(X)), atol=1e-6)


def test_the_installed_program_finds_its_plugins_and_no_others(built, prefix):
    Path("dunnock-plugins").mkdir()
    Path("dunnock-plugins/table.so").symlink_to(built / "libtable_backend.so")
    listed = json.loads(run(prefix / "bin/dunnock", "devices", "--json"))["devices"]
    assert [device["backend"] for device in listed] == ["cpu", "ref", "opencl", "tosa"]
    assert "cannot load the plug-in libm.so.6" in command("devices", "--plugin", "libm.so.6", status=1).stderr


def test_a_caller_binds_opencl_buffers(built, prefix):
    assert run(built / "opencl_buffers", *prefix.glob("lib*/dunnock/opencl.so")).split() == ["0", "4", "0", "8"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const unsigned dnk_plugin_table[16] = {7};", "built for version 7 of the plug-in interface"),
        ("int something_else;", "it is not one of Dunnock's"),
    ],
)
def test_a_wrong_library_is_refused(source, message):
    Path("wrong.c").write_text(source)
    run("cc", "-shared", "wrong.c", "-o", "wrong.so")
    assert message in command("devices", "--plugin", "wrong.so", status=1).stderr


def test_results_go_into_a_mapped_file():
    session = dunnock.Session(single_node("Neg", X).SerializeToString())
    target = np.memmap("results", np.float32, "w+", shape=X.shape)
    session.run_into([X], {"y0": target})
    np.testing.assert_array_equal(np.fromfile("results", np.float32), -X.ravel())
    with pytest.raises(dunnock.Error, match="output 'y0' needs a writable, contiguous array"):
        session.run_into([X], [np.zeros((3, 5), np.float32).T])


def test_two_operators_on_one_input_are_not_taken_for_each_other(built):
    dunnock.load_plugin(built / "libsoft_clip.so")
    Path("other.so").write_bytes((built / "libsoft_clip.so").read_bytes().replace(b"SoftClip", b"SoftCopy"))
    dunnock.load_plugin(Path("other.so").resolve())
    nodes = [helper.make_node(name, ["x"], [name], name, domain="com.example") for name in ("SoftClip", "SoftCopy")]
    model = onnx_model(nodes, {"x": X}, ["SoftClip", "SoftCopy"])
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    records = dunnock.Session(model.SerializeToString()).profile([X])
    assert [record.nodes for record in records] == [["SoftClip"], ["SoftCopy"]]
