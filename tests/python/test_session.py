"""The Python interface."""

import gc
import itertools
import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dunnock
import numpy as np
import onnxruntime
import pytest
from onnx import helper

from models import onnx_graph, onnx_model, rand, value_info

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


def test_a_child_that_is_forked_while_another_thread_plans_can_run(model):
    session = dunnock.Session(model, threads=2)
    done = threading.Event()

    def plan_new_shapes():
        for rows in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(range(1, 400))):
            session.run([np.zeros((rows, 4), np.float32)])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(plan_new_shapes)
        children = [
            multiprocessing.get_context("fork").Process(target=session.run, args=([rand(999, 4)],), daemon=True)
            for _ in range(30)
        ]
        for child in children:
            child.start()
        done.set()
    for child in children:
        child.join(20)
    assert [child.exitcode for child in children] == [0] * 30


def test_a_child_cannot_write_to_its_parents_swap_file():
    layers = dunnock.from_layers([1024], [{"type": "dense", "units": 512}] * 8)
    trainer = dunnock.Trainer(layers, loss="mse", memory_budget=32 << 20)
    batch = (rand(2, 1024), rand(2, 512))
    trainer.step(*batch)
    assert trainer.memory(*batch).streamed > 0
    child = multiprocessing.get_context("fork").Process(
        target=pytest.raises, args=(dunnock.Error, trainer.step, *batch)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_signal_ends_a_run_and_other_threads_go_on_meanwhile():
    true = np.array(True)
    body = onnx_graph(
        [helper.make_node("Identity", ["c"], ["d"]), helper.make_node("Neg", ["v"], ["w"])],
        {"i": np.array(0), "c": true, "v": X},
        ["d", "w"],
    )
    endless = onnx_model([helper.make_node("Loop", ["", "go", "x"], ["y"], body=body)], {"go": true, "x": X}, ["y"])
    session = dunnock.Session(endless.SerializeToString())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.run([true, X])
    signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(session.run([~true, X])["y"], X)


class Foreign:
    """An array of another library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_an_input_is_not_copied(model, wrap):
    session, large = dunnock.Session(model), rand(100_000, 4)
    tracemalloc.start()
    result = session.run([wrap(large)])["y"]
    assert tracemalloc.get_traced_memory()[1] < large.nbytes / 10
    tracemalloc.stop()
    np.testing.assert_array_equal(session.run([wrap(large[::-2])])["y"], result[::-2])


def test_inference_session_answers_as_onnx_runtime_does(model):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    ours, theirs = (
        module.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        for module in (dunnock, onnxruntime)
    )
    assert ours.session.threads == 1
    described = [
        [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()]
        for session in (ours, theirs)
    ]
    assert described[0] == described[1]
    for names in (None, [], ["y"]):
        np.testing.assert_allclose(ours.run(names, {"x": X}), theirs.run(names, {"x": X}), atol=1e-6)
    with pytest.raises(dunnock.Error, match="no output named 'z'"):
        ours.run(["z"], {"x": X})
