"""The Python interface."""

import gc
import multiprocessing

import dunnock
import numpy as np
import pytest
from onnx import helper

from models import onnx_model, rand, value_info

X, W = rand(2, 4), rand(4, 3)


@pytest.fixture
def model():
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "fc"),
        helper.make_node("Relu", ["product"], ["y"], "act"),
    ]
    return onnx_model(
        nodes, [value_info("x", X, ["batch", 4])], [value_info("y", X, ["batch", 3])], {"w": W}
    ).SerializeToString()


def test_declares_its_inputs_and_outputs(model):
    session = dunnock.Session(model, threads=2)
    assert [(info.name, info.dtype, info.shape) for info in session.inputs + session.outputs] == [
        ("x", np.float32, (None, 4)),
        ("y", np.float32, (None, 3)),
    ]


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), X.tolist(), rand(6, 4)[::-2], X[:0]])
def test_takes_arrays_however_they_are_stored(model, x):
    session = dunnock.Session(model)
    for feed in ({"x": x}, [x]):
        np.testing.assert_allclose(session.run(feed)["y"], np.maximum(np.asarray(x) @ W, 0), atol=1e-6)


def test_results_belong_to_the_caller(model):
    session = dunnock.Session(model)
    first = session.run([X])["y"]
    expected = first.copy()
    session.run([-X])["y"][:] = 7
    del session
    gc.collect()
    np.testing.assert_array_equal(first, expected)


def test_gives_inner_tensors_by_name(model):
    result = dunnock.Session(model, outputs=["y", "product"]).run([X])
    assert list(result) == ["y", "product"]
    np.testing.assert_allclose(result["product"], X @ W, atol=1e-6)


def test_profile_names_the_nodes_of_the_file(model):
    (record,) = dunnock.Session(model).profile([X])
    assert (record.kernel, record.nodes, record.flops) == ("dense+clamp", ["fc", "act"], 48)


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        ({"image": X}, "no input named 'image'; the inputs are 'x'"),
        ({}, r"input 'x', float32\[\?,4\], is missing"),
        ([X, X], r"takes 1 input\(s\), but the list has 2"),
        (X, "must be a dict by name or a list"),
        ([X.astype(np.float64)], r"input 'x' has the wrong type: it takes float32\[\?,4\], but got float64"),
        ([X.T], r"input 'x' has the wrong shape: it takes float32\[\?,4\], but got float32\[4,2\]"),
        ([np.array(["a"])], "input 'x' has the wrong type"),
        ([[[1], [2, 3]]], "input 'x' cannot be made an array"),
    ],
)
def test_wrong_inputs_are_named(model, feed, words):
    with pytest.raises(dunnock.Error, match=words):
        dunnock.Session(model).run(feed)


def test_unknown_instruction_set_is_named(model, monkeypatch):
    monkeypatch.setenv("DUNNOCK_ISA", "mmx")
    with pytest.raises(dunnock.Error, match="DUNNOCK_ISA is 'mmx'"):
        dunnock.Session(model)


def test_a_forked_child_can_run(model):
    session = dunnock.Session(model, threads=2)
    large = rand(50000, 4)
    expected = session.run([large])["y"]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(session.run([large])["y"], expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
