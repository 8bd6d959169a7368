"""Small stand-ins for the files that the docs and the examples speak of."""

import numpy as np
from onnx import helper
from PIL import Image

from decoders import TEXTS, write_tokenizer
from language_models import config_of, seeded_weights, write_folder, write_gguf
from models import TfliteBuilder, ints, onnx_model, rand, value_info

IMAGE = rand(1, 3, 224, 224)
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def classifier(shape=IMAGE.shape):
    """Its class is a picture's strongest colour."""
    nodes = [
        helper.make_node("Conv", ["input", "filters"], ["mixed"], "/stem/Conv", strides=[4, 4]),
        helper.make_node("Relu", ["mixed"], ["/layer2/Relu_output_0"], "/layer2/Relu"),
        helper.make_node("GlobalAveragePool", ["/layer2/Relu_output_0"], ["pooled"], "/pool"),
        helper.make_node("Flatten", ["pooled"], ["features"], "/head/Flatten"),
        helper.make_node("Gemm", ["features", "weights"], ["scores"], "/head/Gemm"),
    ]
    constants = {"filters": np.eye(8, 3, dtype=np.float32)[..., None, None], "weights": np.eye(8, 3, dtype=np.float32)}
    return onnx_model(nodes, [value_info("input", IMAGE, shape)], ["scores"], constants).SerializeToString()


def tflite_classifier():
    builder = TfliteBuilder()
    means = builder.operator(
        "MEAN",
        [builder.input(IMAGE), builder.constant(ints(2, 3, dtype=np.int32))],
        [builder.tensor((1, 3))],
        "Reducer",
    )
    operands = [*means, builder.constant(rand(4, 3)), builder.constant(rand(4))]
    builder.graph.outputs = builder.operator("FULLY_CONNECTED", operands, [builder.tensor((1, 4))], "FullyConnected")
    return builder.content()


def loudness_meter():
    """Like Silero VAD in its inputs and outputs. Its score is a running mean of the frames' magnitudes."""
    nodes = [
        helper.make_node("Abs", ["input"], ["magnitudes"]),
        helper.make_node("ReduceMean", ["magnitudes"], ["now"]),
        helper.make_node("Mean", ["state", "now"], ["stateN"]),
        helper.make_node("ReduceMean", ["stateN"], ["output"], keepdims=0),
    ]
    inputs = [
        value_info("input", IMAGE, ["n", "samples"]),
        value_info("state", IMAGE, [2, "n", 128]),
        value_info("sr", np.array(0)),
    ]
    return onnx_model(nodes, inputs, ["output", "stateN"]).SerializeToString()


def write_photos(folder):
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for i in range(4):
            Image.new("RGB", (60 + i, 40), tuple(value + 9 * i for value in colour)).save(folder / name / f"{i}.jpg")
    return folder


def write_language_model(folder):
    config = config_of("llama")
    return write_tokenizer(write_folder(folder, config, seeded_weights(config)))


def write_all(folder):
    for name in ("model", "resnet18", "mobilenet"):
        (folder / f"{name}.onnx").write_bytes(classifier())
        (folder / f"{name}.tflite").write_bytes(tflite_classifier())
    (folder / "detector.onnx").write_bytes(classifier([1, 3, "height", "width"]))
    (folder / "silero_vad.onnx").write_bytes(loudness_meter())
    text = {"ids": ints(1, 2)[None], "mask": ints(1, 1)[None]}
    nodes = [helper.make_node("Mul", ["ids", "mask"], ["kept"]), helper.make_node("Gather", ["table", "kept"], ["y"])]
    (folder / "bert.onnx").write_bytes(onnx_model(nodes, text, ["y"], {"table": rand(5, 4)}).SerializeToString())
    for name, array in (text | {"x": IMAGE}).items():
        np.save(folder / name, array)
    photo = Image.open(write_photos(folder / "photos") / "green/0.jpg")
    for name in ("photo.jpg", "cat.png"):
        photo.save(folder / name)
    for name in ("labels.txt", "imagenet.txt"):
        (folder / name).write_text("\n".join(COLOURS))
    (folder / "speech.raw").write_bytes(np.full(1024, 8192, np.int16).tobytes())
    (folder / "notes.txt").write_text(TEXTS[2] * 3)
    config = config_of("llama")
    write_gguf(
        folder / "model.gguf",
        config,
        seeded_weights(config),
        text=write_language_model(folder / "SmolLM2-135M-Instruct"),
        words="qwen2",
    )
