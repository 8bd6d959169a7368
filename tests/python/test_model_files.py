"""Ordinary files open, and bad ones are refused with the cause."""

import contextlib

import dunnock
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from models import TfliteBuilder, check_against, onnx_model, rand, single_node, value_info

X, W = rand(2, 40), rand(40, 3)


def onnx_content():
    return single_node("MatMul", X, W).SerializeToString()


def tflite_content(name="FULLY_CONNECTED"):
    builder = TfliteBuilder()
    builder.graph.outputs = builder.operator(name, [builder.input(X), builder.constant(W.T.copy())], [builder.tensor()])
    return builder.content()


def refusal(model):
    with pytest.raises(dunnock.Error) as caught:
        dunnock.Session(model)
    return str(caught.value)


def test_a_missing_file_or_a_folder(tmp_path):
    assert refusal(tmp_path / "no.onnx") == f"{tmp_path}/no.onnx: cannot open the file: No such file or directory"
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"some notes about a model\n", "not an ONNX or TFLite model"),
    ],
)
def test_foreign_files(content, words):
    assert words in refusal(content)


@pytest.mark.parametrize("content", [onnx_content(), tflite_content()], ids=["onnx", "tflite"])
@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.9])
def test_cut_files(content, fraction):
    assert "cut short" in refusal(content[: int(len(content) * fraction)])


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.sampled_from([onnx_content(), tflite_content()]), st.data())
def test_a_damaged_file_opens_or_raises_our_error(content, data):
    damaged = bytearray(content)
    for _ in range(3):
        damaged[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(dunnock.Error):
        assert dunnock.Session(damaged).outputs


def test_every_unsupported_operator_is_listed_with_its_node():
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["a"], "first", domain="local"),
        helper.make_node("Relu", ["a"], ["b"], "second", flavour=1),
    ]
    message = refusal(onnx_model(nodes, {"x": X}, ["b"]).SerializeToString())
    assert "node 'first': the operator local.Frobnicate is not supported" in message
    assert "node 'second': the attribute 'flavour' of Relu is not supported" in message
    assert "node 't2': the operator MyOp is not supported" in refusal(tflite_content("MyOp"))


def test_a_shape_fault_names_its_node():
    message = refusal(single_node("MatMul", X, X).SerializeToString())
    assert "node 'the_node' (MatMul): cannot multiply float32[2,40] by float32[2,40]" in message


def test_a_cycle_is_named():
    nodes = [helper.make_node("Add", ["x", "b"], ["a"]), helper.make_node("Relu", ["a"], ["b"])]
    assert "cycle" in refusal(onnx_model(nodes, {"x": X}, ["b"]).SerializeToString())


def test_unsorted_nodes_newer_stamps_and_a_wrong_declared_shape_do_no_harm():
    nodes = [helper.make_node("Relu", ["a"], ["y"]), helper.make_node("Neg", ["x"], ["a"])]
    model = onnx_model(nodes, {"x": X}, [value_info("y", W)], opset=99)
    model.ir_version = 99
    check_against(model.SerializeToString(), [X], [np.maximum(-X, 0)])


def save_with_external_data(path):
    path.parent.mkdir(exist_ok=True)
    onnx.save(single_node("MatMul", X, W), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path.with_name("weights.bin")


def test_external_data(tmp_path):
    data = save_with_external_data(tmp_path / "model.onnx")
    check_against(tmp_path / "model.onnx", [X], [X @ W])
    assert "open the model by its path" in refusal((tmp_path / "model.onnx").read_bytes())
    data.write_bytes(data.read_bytes()[:100])
    assert "external data 'weights.bin': the file is cut short" in refusal(tmp_path / "model.onnx")
    data.unlink()
    assert "external data 'weights.bin': cannot open the file" in refusal(tmp_path / "model.onnx")


def test_links_into_a_hub_cache_open(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    save_with_external_data(blobs / "1f").rename(blobs / "2e")
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/1f")
    (snapshot / "weights.bin").symlink_to("../blobs/2e")
    check_against(snapshot / "model.onnx", [X], [X @ W])


def test_data_outside_the_folder_is_refused(tmp_path):
    path = tmp_path / "model/model.onnx"
    data = save_with_external_data(path)
    data.symlink_to(data.rename(tmp_path / "weights.bin"))
    assert "outside the model's folder" in refusal(path)
    for location in ("../weights.bin", str(tmp_path / "weights.bin")):
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "outside the model's folder" in refusal(path)
