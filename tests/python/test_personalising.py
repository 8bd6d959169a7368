"""Which weights train, new heads, LoRA, adapters, open batches and exports."""

from pathlib import Path

import dunnock
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from catalog import INTEGER_MODELS, MODELS
from engines import relative_error
from models import TfliteBuilder, ints, keep_as_seed, onnx_model, rand, value_info
from signals import crops

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
node = helper.make_node
IMAGES, LABELS = rand(6, 3, 8, 8), np.arange(6) % 3


def save(nodes, x, y_shape, weights):
    model = onnx_model(nodes, {"x": x}, [value_info("y", x, y_shape)], weights, 17)
    del model.opset_import[1:]
    onnx.save(model, "m.onnx")
    return "m.onnx"


def classifier():
    """As an exporter writes it for a batch of 1, with equal weights shared."""
    nodes = [
        node("Conv", ["x", "conv.weight", "conv.bias"], ["a"], "/conv", pads=[1] * 4),
        node("Identity", ["conv.bias"], ["bn.bias"]),
        node("BatchNormalization", ["a", "bn.weight", "bn.bias", "bn.mean", "bn.var"], ["b"], "/bn"),
        node("Mul", ["b", "half"], ["c"]),
        node("Relu", ["c"], ["d"]),
        node("GlobalAveragePool", ["d"], ["e"]),
        node("Reshape", ["e", "flat"], ["f"]),
        node("MatMul", ["f", "hidden.weight"], ["g"], "/hidden"),
        node("Gemm", ["g", "fc.weight", "fc.bias"], ["h"], "/fc", transB=1),
        node("Softmax", ["h"], ["y"]),
    ]
    weights = {"conv.weight": rand(8, 3, 3, 3), "conv.bias": rand(8), "half": np.array(0.5, np.float32)}
    weights |= {"bn.weight": rand(8) + 2, "bn.mean": rand(8) / 3, "bn.var": rand(8) + 3, "flat": ints(1, -1)}
    weights |= {"hidden.weight": rand(8, 9), "fc.weight": rand(5, 9), "fc.bias": rand(5)}
    return save(nodes, IMAGES[:1], [1, 5], weights)


def check_export(trainer, inputs, tolerance=1e-5):
    trainer.export("e.onnx")
    onnx.checker.check_model("e.onnx", full_check=True)
    expected = list(trainer.predict(inputs).values())
    found = onnxruntime.InferenceSession("e.onnx").run(None, {trainer.inputs[0].name: inputs})
    assert found[0].shape[0] == len(inputs)
    assert relative_error(found, expected) < tolerance
    assert relative_error(list(dunnock.Session("e.onnx").run([inputs]).values()), expected) < tolerance


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({}, "conv.weight conv.bias bn.weight bn.bias hidden.weight fc.weight fc.bias"),
        ({"trainable": ["fc.*", "/hid*"]}, "hidden.weight fc.weight fc.bias"),
        ({"trainable": ["!conv*", "!fc*", "half"]}, "bn.weight bn.bias half hidden.weight"),
        ({"biases_only": True}, "conv.bias bn.bias fc.bias"),
        ({"trainable": "bn.*", "live_batch_norm": True}, "bn.weight bn.bias bn.mean bn.var"),
        ({"head": 3}, "head.weight head.bias"),
        (
            {"lora": dunnock.Lora(2, 4, ["/conv", "hidden*"])},
            "conv.weight.lora_A conv.weight.lora_B hidden.weight.lora_A hidden.weight.lora_B",
        ),
    ],
)
def test_only_the_chosen_weights_change(settings, changed):
    trainer = dunnock.Trainer(classifier(), optimizer=dunnock.SGD(0.02), **settings)
    before = trainer.weights()
    losses = [trainer.step(IMAGES, LABELS) for _ in range(3)]
    assert losses[2] < losses[0]
    assert {name for name, value in trainer.weights().items() if (value != before[name]).any()} == set(changed.split())
    check_export(trainer, IMAGES[:4])
    assert not any("lora" in tensor.name for tensor in onnx.load("e.onnx").graph.initializer)


def test_live_batch_norm_keeps_pytorchs_statistics():
    trainer = dunnock.Trainer(classifier(), live_batch_norm=True)
    before = trainer.weights()
    session = dunnock.Session("m.onnx", outputs=["a"])
    a = np.concatenate([session.run([image[None]])["a"] for image in IMAGES])
    trainer.step(IMAGES, LABELS)
    for name, seen in [("bn.mean", a.mean((0, 2, 3))), ("bn.var", a.var((0, 2, 3), ddof=1))]:
        np.testing.assert_allclose(trainer.weights()[name], 0.9 * before[name] + 0.1 * seen, atol=1e-6)


def test_a_frozen_backbone_has_no_backward_pass_and_is_cached():
    trainers = [dunnock.Trainer(classifier(), head=3) for _ in range(3)]
    kernels = [record.kernel for record in trainers[2].profile(IMAGES, LABELS)]
    assert sum("gradient" in kernel or kernel.startswith("conv") for kernel in kernels) == 2
    for trainer, caches in zip(trainers, (False, True), strict=False):
        reads = []
        data = dunnock.Dataset(6, lambda i, reads=reads: reads.append(i) or (IMAGES[i], LABELS[i]))
        trainer.fit(data, 3, batch_size=4, cache_features=caches)
        assert len(reads) == (6 if caches else 18)
    np.testing.assert_allclose(trainers[0].weights()["head.weight"], trainers[1].weights()["head.weight"], atol=1e-6)


def test_adapters_swap_in_a_live_session():
    session, x = dunnock.Session(classifier()), IMAGES[:1]
    plain = session.run([x])["y"]
    for settings in ({"head": 3}, {"lora": dunnock.Lora(2)}, {"biases_only": True}):
        trainer = dunnock.Trainer("m.onnx", optimizer=dunnock.Adam(0.05), **settings)
        trainer.fit((IMAGES, LABELS), 3)
        trainer.save_adapter("a.safetensors")
        keep_as_seed(Path("a.safetensors").read_bytes(), "input")
        session.set_adapter("a.safetensors")
        for adapted in (session, dunnock.Session("m.onnx", adapter="a.safetensors")):
            np.testing.assert_allclose(adapted.run([x])["y"], trainer.predict(x)["y"], atol=1e-5)
            assert adapted.outputs[0].shape == (1, settings.get("head", 5))
    session.set_adapter(None)
    np.testing.assert_array_equal(session.run([x])["y"], plain)
    trainer.export("tuned.onnx")
    with pytest.raises(dunnock.Error, match="trained on another model"):
        dunnock.Session("tuned.onnx", adapter="a.safetensors")
    with pytest.raises(dunnock.Error, match="overwrite the model itself"):
        trainer.save("m.onnx")


@pytest.mark.parametrize("shape", [(4,), (5, 4)])
def test_a_model_that_ends_in_features_gets_a_first_head(shape):
    x, w = rand(6, *shape), rand(4, 7)
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Tanh", ["a"], ["y"])]
    trainer = dunnock.Trainer(save(nodes, x[:1], [1, *shape[:-1], 7], {"w": w}), head=3)
    trainer.step(x, LABELS)
    weights, first = trainer.weights(), x.reshape(6, -1, 4)[:, 0]
    expected = np.tanh(first @ w) @ weights["head.weight"].T + weights["head.bias"]
    np.testing.assert_allclose(trainer.predict(x)["y"], expected, atol=1e-5)
    check_export(trainer, x[:4])


def test_sizes_that_an_exporter_fixed_are_opened():
    nodes = [
        node("Resize", ["x", "", "", "sizes"], ["a"]),
        node("Reshape", ["a", "tokens"], ["b"]),
        node("Concat", ["first", "b"], ["c"], axis=1),
        node("Transpose", ["c"], ["d"], perm=[1, 0, 2]),
        node("Reshape", ["d", "rows"], ["e"]),
        node("MatMul", ["e", "w"], ["f"]),
        node("Reshape", ["f", "steps"], ["g"]),
        node("GRU", ["g", "input_weights", "state_weights", "", "", "state"], ["", "h"], hidden_size=3),
        node("Reshape", ["h", "last"], ["y"]),
    ]
    lists = {"sizes": (1, 3, 4, 4), "tokens": (1, 6, 8), "rows": (7, 8), "steps": (7, 1, 5), "last": (1, 3)}
    weights = {"first": rand(1, 1, 8), "w": rand(8, 5), "state": rand(1, 1, 3)}
    weights |= {"input_weights": rand(1, 9, 5), "state_weights": rand(1, 9, 3)}
    path = save(nodes, IMAGES[:1], [1, 3], weights | {name: ints(*values) for name, values in lists.items()})
    trainer = dunnock.Trainer(path)
    alone = [dunnock.Session(path).run([image[None]])["y"][0] for image in IMAGES]
    np.testing.assert_allclose(trainer.predict(IMAGES)["y"], alone, atol=1e-5)
    each = [trainer.gradients(IMAGES[i : i + 1], LABELS[i : i + 1]) for i in range(6)]
    for name, gradient in trainer.gradients(IMAGES, LABELS).items():
        np.testing.assert_allclose(gradient, np.mean([one[name] for one in each], 0), atol=1e-5)
    trainer.step(IMAGES, LABELS)
    check_export(trainer, IMAGES[:4])


def test_opening_the_batch_leaves_another_open_length_as_it_is():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Shape", ["a"], ["length"], start=1, end=2),
        node("Concat", ["one", "length", "heads"], ["split"], axis=0),
        node("Reshape", ["a", "split"], ["b"]),
        node("Concat", ["one", "length", "whole"], ["spread"], axis=0),
        node("Expand", ["b", "spread"], ["c"]),
        node("Transpose", ["c"], ["d"], perm=[0, 2, 1, 3]),
        node("Concat", ["two", "length", "three"], ["merged"], axis=0),
        node("Reshape", ["d", "merged"], ["e"]),
        node("Softmax", ["e"], ["f"], axis=1),
        node("Concat", ["one", "two", "length", "three"], ["apart"], axis=0),
        node("Reshape", ["f", "apart"], ["y"]),
    ]
    lists = {"one": [1], "two": [2], "three": [3], "heads": [-1, 3], "whole": [2, 3]}
    weights = {"w": rand(4, 6)} | {name: ints(*values) for name, values in lists.items()}
    x = rand(3, 10, 4)
    ends = [value_info("x", x, [1, "steps", 4])], [value_info("y", x, [1, 2, "steps", 3])]
    model = onnx_model(nodes, *ends, weights, 17)
    del model.opset_import[1:]
    onnx.save(model, "m.onnx")
    trainer = dunnock.Trainer("m.onnx", loss="mse")
    alone = [dunnock.Session("m.onnx").run([sample[None]])["y"][0] for sample in x]
    np.testing.assert_allclose(trainer.predict(x)["y"], alone, atol=1e-6)
    check_export(trainer, x)
    assert onnx.load("e.onnx").graph.input[0].type.tensor_type.shape.dim[1].dim_param == "steps"


def test_a_dropout_with_a_seed_trains():
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Dropout", ["a", "rate"], ["y"], seed=42)]
    trainer = dunnock.Trainer(save(nodes, rand(1, 4), [1, 3], {"w": rand(4, 3), "rate": np.array(0.5, np.float32)}))
    trainer.step(rand(6, 4), LABELS)
    assert not np.array_equal(trainer.weights()["w"], rand(4, 3))


def test_an_export_does_not_overwrite_the_weights_of_its_model():
    onnx.save(onnx.load(classifier()), "m.onnx", save_as_external_data=True, location="w.onnx", size_threshold=200)
    with pytest.raises(dunnock.Error, match="would overwrite the model's own weights"):
        dunnock.Trainer("m.onnx").export("w.onnx")


def test_cached_features_do_not_take_time_for_the_batch():
    nodes = [
        node("MatMul", ["x", "frozen"], ["a"]),
        node("Transpose", ["a"], ["b"], perm=[1, 0, 2]),
        node("MatMul", ["b", "w"], ["c"]),
        node("ReduceMean", ["c"], ["y"], axes=[0], keepdims=0),
    ]
    x = rand(6, 3, 4)
    path = save(nodes, x[:1], [1, 3], {"frozen": rand(4, 5), "w": rand(5, 3)})
    cached, plain = (
        dunnock.Trainer(path, trainable=["w"]).fit((x, LABELS), 3, batch_size=3, cache_features=caches)
        for caches in (True, False)
    )
    assert [each.training.loss for each in cached] == pytest.approx([each.training.loss for each in plain], rel=1e-5)


def test_a_model_that_mixes_its_batch_keeps_its_size():
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("ReduceMax", ["a"], ["b"]), node("Sub", ["a", "b"], ["y"])]
    trainer = dunnock.Trainer(save(nodes, rand(1, 40), [1, 3], {"w": rand(40, 3)}))
    trainer.step(rand(1, 40), [2])
    with pytest.raises(dunnock.Error, match="fixed at 1, since output 'y' would mix the samples"):
        trainer.step(rand(2, 40), [2, 1])


def test_tflite_weights_keep_their_names_and_layout():
    builder, x = TfliteBuilder(), rand(4, 5, 5, 2)
    stored = [rand(6, 3, 3, 2), rand(6), rand(1, 3, 3, 6), rand(6), rand(3, 6).astype(np.float16)]
    numbers = [builder.constant(array) for array in stored]
    window = {"strideH": 1, "strideW": 1, "padding": 1}
    y = builder.operator("CONV_2D", [builder.input(x[:1]), *numbers[:2]], [builder.tensor()], "Conv2D", **window)
    y = builder.operator("DEPTHWISE_CONV_2D", y + numbers[2:4], [builder.tensor()], "DepthwiseConv2D", **window)
    wide = builder.operator("DEQUANTIZE", numbers[4:], [builder.tensor()])
    builder.graph.outputs = builder.operator("FULLY_CONNECTED", y + wide, [builder.tensor()])
    trainer = dunnock.Trainer(builder.content(), optimizer=dunnock.SGD(1))
    np.testing.assert_equal(trainer.weights(), {f"t{i}": array for i, array in enumerate(stored)})
    gradients = trainer.gradients(x, LABELS[:4])
    trainer.step(x, LABELS[:4])
    for i, array in enumerate(stored):
        np.testing.assert_allclose(trainer.weights()[f"t{i}"], array - gradients[f"t{i}"], atol=1e-5)
    check_export(trainer, x[:3])


@pytest.mark.parametrize("mode", ["int8", "weights8"])
def test_gradients_flow_through_quantised_layers(mode):
    dunnock.quantize(classifier(), "q.onnx", [[image[None]] for image in IMAGES], mode=mode, max_error=np.inf)
    lora = dunnock.Lora(2, 4, ["/conv"])
    found, expected = (dunnock.Trainer(path, lora=lora).gradients(IMAGES, LABELS, "x") for path in ("q.onnx", "m.onnx"))
    assert relative_error([found["x"]], [expected["x"]]) < 0.3
    trainer = dunnock.Trainer("q.onnx", optimizer=dunnock.Adam(0.03), lora=lora)
    history = trainer.fit((IMAGES, LABELS), 30)
    assert history[-1].training.loss < 0.8 * history[0].training.loss


@pytest.mark.parametrize(
    "name",
    ["mobilenet_v2_224_int8", "mlperf_vww_int8", "mlperf_vww_fp32", "mlperf_resnet8_fp32", "mlperf_kws_dynrange"],
)
def test_published_classifiers_take_a_new_head(name):
    entry = (MODELS | INTEGER_MODELS)[name]
    if not entry.path.exists():
        pytest.skip("needs the corpus; set DUNNOCK_CORPUS")
    sample = entry.make_inputs()[0]
    pictures = crops(6, max(sample.shape[1:3]))[:, : sample.shape[1], : sample.shape[2], : sample.shape[3]]
    x = (pictures * (float(sample.max()) - float(sample.min())) + sample.min()).astype(sample.dtype)
    trainer = dunnock.Trainer(entry.path, head=3, optimizer=dunnock.Adam(0.003))
    history = trainer.fit((x, LABELS), 20)
    assert history[-1].training.loss < history[0].training.loss
    check_export(trainer, x[:4], 0.1 if "int8" in name else 1e-4)
    trainer.save_adapter("a.safetensors")
    assert Path("a.safetensors").stat().st_size < 20000
    adapted = dunnock.Session(entry.path, adapter="a.safetensors").run([x[:1]])
    assert relative_error(list(adapted.values()), list(trainer.predict(x[:1]).values())) < 1e-5


def layer(kind, **keys):
    return {"type": kind, **keys}


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        (
            [8, 8, 3],
            [
                layer("conv", filters=8, size=3, stride=2, name="down", init="he"),
                layer("batch_norm", activation="relu6"),
                layer("depthwise", size=3, activation="hard_swish"),
                layer("add", **{"from": "down"}),
                layer("average_pool"),
                layer("conv_transpose", filters=20, size=3, stride=2),
                layer("upsample", mode="linear"),
                layer("concat", **{"from": "input"}),
                layer("global_max_pool"),
            ],
        ),
        (
            [12, 2],
            [layer("conv", filters=6, size=4, dilation=2), layer("max_pool"), layer("upsample"), layer("flatten")],
        ),
        (
            [5, 4],
            [layer("lstm", units=6, sequence=True, bidirectional=True), layer("gru", units=5, bidirectional=True)],
        ),
        (
            [20],
            [layer("reshape", shape=[4, -1]), layer("lstm", units=3), layer("dropout", rate=0.1), layer("batch_norm")],
        ),
        (
            [7],
            [
                layer("embedding", entries=11, units=8),
                layer("positions", name="tokens"),
                layer("attention", heads=2, causal=True),
                layer("add", **{"from": "tokens"}),
                layer("layer_norm"),
                layer("attention", heads=1),
                layer("global_average_pool", activation="gelu"),
            ],
        ),
    ],
)
def test_layer_lists_train_and_export(shape, layers):
    model = dunnock.from_layers(shape, [*layers, layer("dense", units=3)], seed=1)
    x = rand(6, *shape) if model.inputs[0].dtype == np.float32 else np.int64(rand(6, *shape) * 5 + 5)
    trainer = dunnock.Trainer(model, optimizer=dunnock.Adam(0.02))
    before = trainer.weights()
    assert relative_error([trainer.predict(x)["output"][:2]], [dunnock.Session(model).run([x[:2]])["output"]]) < 1e-5
    history = trainer.fit((x, LABELS), 30)
    assert history[-1].training.loss < 0.5 * history[0].training.loss
    assert all((value != before[name]).any() for name, value in trainer.weights().items())
    check_export(trainer, x[:5], 1e-4)
    assert dunnock.Trainer("e.onnx").weights().keys() == before.keys()


def test_initialisers_are_seeded_and_scaled():
    def weights(init, seed):
        model = dunnock.from_layers([300], [layer("dense", units=100, init=init)], seed=seed)
        return dunnock.Trainer(model).weights()["dense1.weight"]

    assert weights("he", 1).std() == pytest.approx((2 / 300) ** 0.5, rel=0.02)
    assert weights("xavier", 1).std() == pytest.approx((2 / 400) ** 0.5, rel=0.02)
    assert (weights("he", 1) == weights("he", 1)).all()
    assert abs(np.corrcoef(weights("he", 1).ravel(), weights("he", 2).ravel())[0, 1]) < 0.02


def test_frozen_weights_stay_while_their_features_are_cached():
    trainer = dunnock.Trainer(classifier(), trainable=["fc.*"])
    change = {"conv.weight": rand(8, 3, 3, 3) * 2}
    with pytest.raises(dunnock.Error, match="cannot change during a fit"):
        trainer.fit((IMAGES, LABELS), 2, on_epoch=lambda _: trainer.set_weights(change))
    trainer.set_weights(change)


def test_a_new_head_behind_a_random_node():
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("RandomNormalLike", ["a"], ["e"]), node("Add", ["a", "e"], ["y"])]
    trainer = dunnock.Trainer(save(nodes, rand(2, 4), [2, 3], {"w": rand(4, 3)}), head=5)
    assert trainer.predict(rand(2, 4))["y"].shape == (2, 5)


def test_a_new_head_on_a_sequence_as_long_as_its_classes():
    path = save([node("MatMul", ["x", "w"], ["y"])], rand(2, 3, 4), [2, 3, 3], {"w": rand(4, 3)})
    assert dunnock.Trainer(path, head=5).outputs[0].shape[1:] == (3, 5)


def test_lora_on_a_weight_that_is_tied_to_its_transpose():
    nodes = [node("Gemm", ["x", "w"], ["h"], "in", transB=1), node("Gemm", ["h", "w"], ["y"], "out")]
    path = save(nodes, rand(2, 4), [2, 4], {"w": rand(3, 4)})
    with pytest.raises(dunnock.Error, match="both transposed and not"):
        dunnock.Trainer(path, lora=dunnock.Lora(targets=["w"], rank=2))


def test_an_early_file_exports_as_a_valid_one():
    model = onnx.load(save([node("MatMul", ["x", "w"], ["y"])], rand(2, 4), [2, 3], {"w": rand(4, 3)}))
    model.ir_version = 3
    model.graph.input.append(value_info("w", rand(4, 3)))
    dunnock.Trainer(model.SerializeToString()).export("out.onnx")
    onnx.checker.check_model("out.onnx")


def test_an_adapter_keeps_a_tflite_files_open_batch():
    b = TfliteBuilder()
    b.graph.outputs = b.operator("FULLY_CONNECTED", [b.input(rand(1, 8)), b.constant(rand(5, 8))], [b.tensor((1, 5))])
    b.graph.tensors[0].shapeSignature = [-1, 8]
    dunnock.Trainer(b.content()).save_adapter("adapter")
    (y,) = dunnock.Session(b.content(), adapter="adapter").run([rand(3, 8)]).values()
    np.testing.assert_allclose(y, rand(3, 8) @ rand(5, 8).T, atol=1e-5)


def test_an_adapter_keeps_the_scales_of_the_tensors_that_stay_quantised():
    path = INTEGER_MODELS["mlperf_kws_int8"].path
    if not path.exists():
        pytest.skip("there is no corpus")
    dunnock.Trainer(path, head=3).save_adapter("adapter")
    plain, adapted = dunnock.Session(path), dunnock.Session(path, adapter="adapter")
    scale = plain.outputs[0].scale
    assert (adapted.inputs[0].scale, adapted.outputs[0].scale) == (plain.inputs[0].scale, None)
    adapted.set_adapter(None)
    plain.set_adapter("adapter")
    assert (adapted.outputs[0].scale, plain.outputs[0].scale) == (scale, None)


def test_each_sample_keeps_its_own_mask_when_the_export_indexed_a_batch_of_one():
    nodes = [
        node("Flatten", ["x"], ["flat"], axis=2),
        node("Gather", ["flat", "places"], ["picked"]),
        node("Reshape", ["picked", "row"], ["mask"]),
        node("Mul", ["mask", "w"], ["y"]),
    ]
    weights = {"places": ints(3, 0, 1, 2).reshape(1, 1, 4), "row": ints(1, 4), "w": rand(4)}
    x = rand(3, 4)
    y = dunnock.Trainer(save(nodes, x[:1], [1, 4], weights), loss="mse").predict(x)["y"]
    np.testing.assert_allclose(y, np.roll(x, 1, 1) * rand(4), atol=1e-6)


def test_a_slight_mixing_of_the_batch_is_found():
    nodes = [node("ReduceMean", ["x"], ["mean"], axes=[0]), node("Gemm", ["x", "w", "mean"], ["y"], beta=0.02)]
    trainer = dunnock.Trainer(save(nodes, rand(1, 4), [1, 4], {"w": np.eye(4, dtype=np.float32)}))
    with pytest.raises(dunnock.Error, match="would mix the samples"):
        trainer.predict(rand(3, 4))
