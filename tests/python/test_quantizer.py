"""dunnock.quantize and `dunnock quantize`."""

import json
import math
from pathlib import Path

import dunnock
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

from catalog import MODELS
from engines import relative_error
from models import TfliteBuilder, onnx_model, rand, single_node, value_info
from program import dunnock as program

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
MODES = ["int8", "weights8", "weights4"]


def save_classifier(opset=13, outlier=1):
    """Its batch and image size are open. An outlier makes one channel of `second`'s input large, to no effect."""
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "first", pads=[1] * 4),
        helper.make_node("BatchNormalization", ["a", "gain", "shift", "mean", "variance"], ["b"]),
        helper.make_node("Relu", ["b"], ["c"]),
        helper.make_node("Conv", ["c", "w2", "b2"], ["d"], "second"),
        helper.make_node("Conv", ["d", "w3"], ["e"], "third", pads=[1] * 4, group=32),
        helper.make_node("Add", ["d", "e"], ["f"]),
        helper.make_node("MaxPool", ["f"], ["g"], kernel_shape=[2, 2]),
        helper.make_node("GlobalAveragePool", ["g"], ["h"]),
        helper.make_node("Flatten", ["h"], ["i"]),
        helper.make_node("Gemm", ["i", "w4", "b4"], ["y"], "last", transB=1),
    ]
    gain = np.float32([outlier, *[1] * 23])
    weights = {
        "w1": rand(24, 3, 3, 3),
        "gain": gain,
        "shift": rand(24) * gain,
        "mean": rand(24) / 2,
        "variance": rand(24) + 2,
        "w2": rand(32, 24, 1, 1) / gain[:, None, None],
        "b2": rand(32),
        "w3": rand(32, 1, 3, 3),
        "w4": rand(10, 32),
        "b4": rand(10),
    }
    declared = [value_info("x", rand(1), ["batch", 3, "height", "width"])], [value_info("y", rand(1), ["batch", 10])]
    model = onnx_model(nodes, *declared, weights, opset)
    del model.opset_import[1:]
    onnx.save(model, "m.onnx")


def images(count, seed=0, size=8):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 1, 3, size, size)).astype(np.float32)


def samples(count):
    return ({"x": image} for image in images(count))


def errors_of(source, inputs):
    """Of q.onnx, in Dunnock and in ONNX Runtime."""
    onnx.checker.check_model("q.onnx", full_check=True)
    expected = list(dunnock.Session(source).run(inputs).values())
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # Without VNNI, its sums would saturate.
    peer = onnxruntime.InferenceSession("q.onnx", options)
    theirs = peer.run(None, {info.name: array for info, array in zip(peer.get_inputs(), inputs, strict=True)})
    return [relative_error(found, expected) for found in (list(dunnock.Session("q.onnx").run(inputs).values()), theirs)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("opset", [9, 13, 21])
def test_files_are_standard_and_keep_open_shapes(mode, opset):
    save_classifier(opset)
    report = dunnock.quantize("m.onnx", "q.onnx", samples(20), mode=mode)
    assert 0 < report.error <= report.max_error
    assert max(errors_of("m.onnx", [images(5, 1, 11)[:, 0]])) < 1.5 * report.max_error
    assert (report.samples, report.bytes_before, report.bytes_after) == (
        20,
        *(Path(name).stat().st_size for name in ("m.onnx", "q.onnx")),
    )
    assert min(report.seconds_before, report.seconds_after) > 0
    assert mode in {node.form for node in report.nodes}


def test_an_int8_model_runs_on_integers():
    save_classifier()
    dunnock.quantize("m.onnx", "q.onnx", samples(8), max_error=math.inf)
    kernels = [record.kernel for record in dunnock.Session("q.onnx", strict=True).profile([images(1)[0]], repeats=1)]
    assert [kernel for kernel in kernels if "quantize" not in kernel] == [
        "int8_conv",
        "int8_conv_1x1",
        "int8_depthwise+integer_add",
        "int8_max_pool",
        "integer_sum",
        "int8_dense",
    ]


def test_the_worst_node_is_kept_wider():
    save_classifier(outlier=300)
    report = dunnock.quantize("m.onnx", "q.onnx", samples(20))
    assert report.error <= report.max_error < report.error_of_all
    assert [node.name for node in report.nodes if node.form != "int8" and node.op_type != "Add"] == ["second"]
    assert report.nodes[0].name == "second"
    assert dunnock.quantize("m.onnx", "q.onnx", samples(2), max_error=0).error == 0


def test_the_same_samples_give_the_same_file():
    save_classifier()
    for threads in (1, 2):
        dunnock.quantize("m.onnx", f"{threads}.onnx", samples(40), threads=threads)
    assert Path("1.onnx").read_bytes() == Path("2.onnx").read_bytes()


def test_tflite_keeps_its_names_and_layout():
    builder, x = TfliteBuilder(), rand(1, 9, 9, 16)
    operands = [builder.input(x), builder.constant(rand(20, 3, 3, 16)), builder.constant(rand(20))]
    window = {"strideH": 2, "strideW": 2, "fusedActivationFunction": 3}
    builder.graph.outputs = builder.operator("CONV_2D", operands, [builder.tensor()], "Conv2D", **window)
    dunnock.quantize(builder.content(), "q.onnx", [[x]])
    assert max(errors_of(builder.content(), [x])) < 0.02
    session = dunnock.Session("q.onnx")
    assert [info.name for info in (*session.inputs, *session.outputs)] == ["t0", "t3"]


@pytest.mark.parametrize("mode", ["int8", "weights4"])
@pytest.mark.parametrize(
    "name",
    ["fastestdet_fp32", "mlperf_vww_fp32", "mp_selfie_segmentation_fp16", "magika_v3_3_fp32", "dtln_1_fp32.tflite"],
)
def test_published_models(name, mode):
    if not MODELS[name].path.exists():
        pytest.skip("needs the corpus; set DUNNOCK_CORPUS")
    inputs = MODELS[name].make_inputs()
    report = dunnock.quantize(MODELS[name].path, "q.onnx", [inputs], mode=mode)
    ours, theirs = errors_of(MODELS[name].path, inputs)
    assert ours <= report.max_error
    assert theirs <= 1.3 * report.max_error


def test_constant_and_zero_tensors_get_usable_scales():
    x = np.zeros((2, 40), np.float32)
    weights = rand(40, 6) * np.float32([0, 1, 1e-40, 1e30, 1, 1])
    content = single_node("MatMul", x, weights).SerializeToString()
    dunnock.quantize(content, "q.onnx", [[x]])
    scales = [onnx.numpy_helper.to_array(t) for t in onnx.load("q.onnx").graph.initializer if "scale" in t.name]
    assert scales
    assert all(np.isfinite(scale).all() and (scale > 0).all() for scale in scales)
    assert not dunnock.Session("q.onnx").run([x])["y0"].any()


def failing_samples():
    yield from samples(3)
    raise KeyError("mine")


@pytest.mark.parametrize(
    ("given", "settings", "error", "message"),
    [
        ([], {}, dunnock.Error, "there are no samples"),
        ({"x": images(1)[0]}, {}, dunnock.Error, "not one dict"),
        ([*samples(2), {"x": rand(1, 4, 8, 8)}], {}, dunnock.Error, r"sample 3: input 'x'.*\[1,4,8,8\]"),
        ([{"x": rand(3, 8, 8)}], {}, dunnock.Error, "sample 1: input 'x'"),
        ([{"z": images(1)[0]}], {}, dunnock.Error, "sample 1: .*'z'"),
        ([{"x": images(1)[0] * np.nan}], {}, dunnock.Error, "sample 1: input 'x' holds NaN"),
        (list(samples(1)), {"mode": "int3"}, dunnock.Error, "not 'int3'"),
        (list(samples(1)), {"max_error": math.nan}, dunnock.Error, "error bound must be 0 or more"),
        (failing_samples(), {}, KeyError, "mine"),
    ],
)
def test_a_failure_leaves_the_old_file(given, settings, error, message):
    save_classifier()
    Path("q.onnx").write_text("old")
    with pytest.raises(error, match=message):
        dunnock.quantize("m.onnx", "q.onnx", given, **settings)
    assert Path("q.onnx").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["m.onnx", "q.onnx"]


def test_bad_targets_and_models():
    save_classifier()
    for target, message in [("m.onnx", "overwrite the model itself"), ("none/q.onnx", "folder does not exist")]:
        with pytest.raises(dunnock.Error, match=message):
            dunnock.quantize("m.onnx", target, samples(1))
    with pytest.raises(dunnock.Error, match="nothing to quantise"):
        dunnock.quantize(single_node("Relu", rand(3)).SerializeToString(), "q.onnx", [[rand(3)]])


def test_the_command_reads_stacks_folders_and_pictures():
    save_classifier()
    np.save("stack.npy", images(6))
    Path("photos/cats").mkdir(parents=True)
    Path("photos/notes.txt").write_text("not a sample")
    for i, image in enumerate(images(3)):
        Image.fromarray(np.uint8(image[0].transpose(1, 2, 0) * 127 + 128)).save(f"photos/cats/{i or 'x'}.png")
    for data, count in [("stack.npy", 6), ("photos", 3)]:
        report = json.loads(program("quantize", "m.onnx", "--data", data, "-o", "q.onnx", "--json").stdout)
        assert report["samples"] == count
        onnx.checker.check_model("q.onnx")
    text = program("quantize", "m.onnx", "--data", "stack.npy", "-o", "q.onnx", "--mode", "weights8").stdout
    assert all(word in text for word in ("size", "time", "error", "second"))


def test_the_command_names_bad_data():
    save_classifier()
    Path("empty").mkdir()
    np.save("wrong.npy", rand(2, 5))
    for data, message in [("empty", "no samples"), ("none", "no such file"), ("wrong.npy", "wrong.npy: input 'x'")]:
        assert message in program("quantize", "m.onnx", "--data", data, "-o", "q.onnx", status=1).stderr
    assert not Path("q.onnx").exists()


@pytest.mark.parametrize(
    "tail",
    [
        [helper.make_node("Resize", ["c", "scales"], ["y"])],
        [
            helper.make_node("Cast", ["c"], ["half"], to=10),
            helper.make_node("Clip", ["half"], ["clipped"], min=0.0, max=6.0),
            helper.make_node("Cast", ["clipped"], ["y"], to=1),
        ],
    ],
)
def test_operators_of_opset_10_keep_their_meaning(tail):
    weights = {"w": rand(16, 3, 3, 3), "scales": np.float32([1, 1, 0.6, 0.6])}
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"]), *tail]
    onnx.save(onnx_model(nodes, {"x": images(1)[0]}, ["y"], weights, 10), "m.onnx")
    dunnock.quantize("m.onnx", "q.onnx", samples(8), max_error=math.inf)
    before, after = (dunnock.Session(name).run([images(1)[0]])["y"] for name in ("m.onnx", "q.onnx"))
    assert relative_error([after], [before]) < 0.05


def test_a_softmax_in_a_branch_keeps_its_axes():
    body = helper.make_graph(
        [helper.make_node("Softmax", ["c"], ["s"], axis=-2)], "body", [], [onnx.ValueInfoProto(name="s")]
    )
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("If", ["yes"], ["y"], then_branch=body, else_branch=body),
    ]
    onnx.save(
        onnx_model(nodes, {"x": images(1)[0]}, ["y"], {"w": rand(16, 3, 3, 3) / 4, "yes": np.array(True)}, 11), "m.onnx"
    )
    dunnock.quantize("m.onnx", "q.onnx", samples(8), max_error=math.inf)
    y = dunnock.Session("q.onnx").run([images(1)[0]])["y"]
    np.testing.assert_allclose(y.sum((2, 3)), 1, atol=1e-4)


def test_a_pad_may_have_an_empty_value():
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("Pad", ["c", "pads", "none"], ["y"])]
    constants = {"w": rand(16, 3, 3, 3), "pads": np.int64([0, 0, 1, 1] * 2), "none": np.zeros(0, np.float32)}
    onnx.save(onnx_model(nodes, {"x": images(1)[0]}, ["y"], constants), "m.onnx")
    assert dunnock.quantize("m.onnx", "q.onnx", samples(8), max_error=math.inf).error < 0.05


def test_the_bias_makes_up_only_for_the_taps_that_meet_the_image():
    data = np.abs(rand(16, 1, 64, 1, 1))
    model = single_node("Conv", data[0], rand(32, 64, 3, 3), rand(32), pads=[1] * 4).SerializeToString()
    assert dunnock.quantize(model, "q.onnx", [[x] for x in data], max_error=math.inf).error < 0.008
