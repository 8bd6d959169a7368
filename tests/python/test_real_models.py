"""The benchmarked models against their peers, on the reference backend and on every instruction set."""

import dunnock
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from catalog import INTEGER_MODELS, MODELS, STREAMING, file_bytes
from engines import ENGINES, PEERS, relative_error
from signals import CORPUS

pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus; set DUNNOCK_CORPUS")

ALL = MODELS | INTEGER_MODELS


def peer_for(entry):
    if not entry.path.exists():
        pytest.skip("needs bench/export_models.py")
    return ENGINES[PEERS[entry.path.suffix][0]](entry.path_for_peers(), None, 1)


@pytest.mark.parametrize("name", [name for name, entry in ALL.items() if entry.path.is_relative_to(CORPUS)])
def test_a_start_from_the_cache_makes_the_same_plan(name, tmp_path):
    inputs = ALL[name].make_inputs()

    def start():
        session = dunnock.Session(ALL[name].path, cache_dir=tmp_path)
        outputs = [output.tobytes() for output in session.run(inputs).values()]
        return outputs, [(each.kernel, each.nodes) for each in session.profile(inputs)], set(tmp_path.iterdir())

    assert start() == start()


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_its_peer(name, monkeypatch):
    entry = MODELS[name]
    peer = peer_for(entry)
    inputs = entry.make_inputs()
    expected = peer(inputs)

    def run(**settings):
        return list(dunnock.Session(entry.path, **settings).run(inputs).values())

    errors = {"ref": relative_error(run(backends=["ref"]), expected)}
    for instruction_set in dunnock.devices()[0].instruction_sets:
        monkeypatch.setenv("DUNNOCK_ISA", instruction_set)
        outputs = run(threads=1)
        errors[instruction_set] = relative_error(outputs, expected)
        for threads in (2, 3):
            for alone, shared in zip(outputs, run(threads=threads), strict=True):
                np.testing.assert_array_equal(alone, shared)
    print(name, {key: f"{error:.1e}" for key, error in errors.items()})
    assert max(errors.values()) <= 1e-4


def test_magika_agrees_with_float64_where_its_peers_do_not():
    """On this file, ONNX Runtime and OpenVINO are both 1.1e-4 from the float64 result."""
    path = MODELS["magika_v3_3_fp32"].path
    inputs = file_bytes("imagenet_labels.txt")
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            wide = onnx.numpy_helper.to_array(tensor).astype(np.float64)
            tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    exact = ReferenceEvaluator(model).run(None, {"bytes": inputs[0]})
    assert relative_error(list(dunnock.Session(path).run(inputs).values()), exact) <= 2e-5


@pytest.mark.parametrize("entry", STREAMING, ids=lambda entry: entry.path.name)
def test_streams_200_frames_of_speech(entry):
    """Each engine carries its own state: the peer through its caller, and ours inside the session."""
    peer = peer_for(entry)
    plain = dunnock.Session(entry.path)
    links = {plain.inputs[i].name: output.name for i, output in zip(entry.state_inputs, plain.outputs[1:], strict=True)}
    session = dunnock.Session(entry.path, state=links)
    inputs = entry.make_inputs()
    for i in entry.state_inputs:
        session.set_state(plain.inputs[i].name, inputs[i])
    ours, theirs = [], []
    for frame in range(200):
        inputs[0] = entry.frame(frame)
        ours += session.run([array for i, array in enumerate(inputs) if i not in entry.state_inputs]).values()
        result, *state = peer(inputs)
        theirs.append(result)
        for i, array in zip(entry.state_inputs, state, strict=True):
            inputs[i] = array
    last_state = [session.state(name) for name in links]
    error = relative_error([np.stack(ours), *last_state], [np.stack(theirs), *state])
    print(entry.path.name, f"{error:.1e} over 200 frames")
    assert error <= 1e-4
