"""The dunnock program, and the input files that it reads."""

import json
import os
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

from catalog import MODELS
from models import keep_as_seed, onnx_model, rand, single_node, value_info
from program import dunnock
from signals import CORPUS

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)


def save_identity(shape, dtype=np.float32, output="y"):
    onnx.save(
        onnx_model(
            [helper.make_node("Identity", ["x"], [output])], [value_info("x", np.zeros(1, dtype), shape)], [output]
        ),
        "m.onnx",
    )


def as_input(path, shape, dtype=np.float32, *options):
    """The tensor that the model is given for this file."""
    save_identity(shape, dtype)
    keep_as_seed(Path(path.removeprefix("x=")).read_bytes(), "input")
    dunnock("run", "m.onnx", "-i", path, "-o", "out", *options)
    return np.load("out/y.npy")


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_in_any_order(store):
    np.save("x.npy", store(rand(2, 3, 4)))
    np.testing.assert_array_equal(as_input("x=x.npy", [2, 3, 4]), rand(2, 3, 4))


def test_onnx_tensor_file():
    onnx.save_tensor(numpy_helper.from_array(rand(2, 3)), "x.pb")
    np.testing.assert_array_equal(as_input("x.pb", [2, 3]), rand(2, 3))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_png_of_any_kind(mode):
    Image.fromarray(PIXELS).convert(mode).save("x.png")
    np.testing.assert_array_equal(as_input("x.png", [1, "h", "w", 3], np.uint8)[0], Image.open("x.png").convert("RGB"))


def test_png_with_16_bits_and_with_transparency():
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(as_input("deep.png", [1, 1, 12, 20], np.uint8)[0, 0], PIXELS[..., 0])
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save("clear.png")
    assert (as_input("clear.png", [1, 2, 2, 3]) == 1).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_progressive_jpeg_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(PIXELS).save("x.jpg", exif=exif, progressive=True)
    expected = ImageOps.exif_transpose(Image.open("x.jpg"))
    np.testing.assert_allclose(as_input("x.jpg", [1, "h", "w", 3], np.uint8)[0].astype(int), expected, atol=2)


def test_a_picture_is_not_stretched_to_a_row():
    Image.fromarray(PIXELS).save("x.png")
    save_identity([1, 784], np.float32)
    assert "does not take a picture" in dunnock("run", "m.onnx", "-i", "x.png", status=1).stderr


def test_pictures_are_resized_normalised_and_reported():
    Image.fromarray(PIXELS).save("x.png")
    options = ["--mean", "1,2,3", "--scale", "0.5", "--bgr"]
    resized = np.asarray(Image.fromarray(PIXELS).resize((7, 15), Image.Resampling.BILINEAR))
    expected = ((resized[..., ::-1] - np.float32([1, 2, 3])) * 0.5).transpose(2, 0, 1)
    np.testing.assert_allclose(as_input("x.png", [1, 3, 15, 7], np.float32, *options)[0], expected, atol=0.6)
    said = dunnock("run", "m.onnx", "-i", "x.png", *options).stderr
    assert "20x12 stretched to 7x15, BGR, (pixel - 1,2,3) * 0.5, channels first" in said
    np.testing.assert_array_equal(as_input("x.png", [1, 12, 12, 3], np.uint8, "--resize", "crop")[0], PIXELS[:, 4:16])


@pytest.mark.parametrize("name", ["x.png", "x.jpg", "x.npy"])
def test_cut_input_files_are_refused(name):
    np.save(name, PIXELS) if name == "x.npy" else Image.fromarray(PIXELS).save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-60])
    save_identity([12, 20, 3], np.uint8)
    said = dunnock("run", "m.onnx", "-i", name, status=1).stderr
    assert said.startswith(f"dunnock: {name}: ")
    assert "cut short" in said or "Premature end" in said


def test_stereo_24_bit_wav():
    with wave.open("x.wav", "wb") as file:
        file.setparams((2, 3, 16000, 0, "NONE", ""))
        file.writeframes(b"".join(int(v * 2**23).to_bytes(3, "little", signed=True) for v in [0.5, 0.25, -0.5, 0]))
    np.testing.assert_array_equal(as_input("x.wav", ["batch", "samples"]), [[0.375, -0.25]])
    np.testing.assert_array_equal(as_input("x.wav", [3], np.int16), [12288, -8192, 0])


@pytest.mark.parametrize("content", [b"a\nb\nc\n", b"\xef\xbb\xbfa\r\nb \r\nc\r\n\r\n", b"background\na\nb\nc"])
def test_labels(content):
    Path("labels.txt").write_bytes(content)
    np.save("x.npy", np.float32([[2, 3, 1]]))
    save_identity([1, 3])
    report = json.loads(dunnock("run", "m.onnx", "-i", "x.npy", "--labels", "labels.txt", "--json").stdout)
    assert [entry["label"] for entry in report["outputs"][0]["top"][0]] == ["b", "a", "c"]
    Path("labels.txt").write_text("a\nb\nc\nd\n")
    assert (
        "no output is a list of 4 scores"
        in dunnock("run", "m.onnx", "-i", "x.npy", "--labels", "labels.txt", status=1).stderr
    )


def test_output_names_stay_inside_the_folder():
    np.save("x.npy", rand(1))
    save_identity([1], output="../up/\x1b[2J")
    said = dunnock("run", "m.onnx", "-i", "x.npy", "-o", "out").stdout
    assert os.listdir("out") == ["_.._up___2J.npy"]
    assert "\x1b" not in said


def test_exit_statuses():
    save_identity(["batch", "length"])
    np.save("x.npy", rand(1, 2).astype(np.float64))
    assert "no.onnx: cannot open the file" in dunnock("run", "no.onnx", status=1).stderr
    assert "x.npy: input 'x' has the wrong type" in dunnock("run", "m.onnx", "-i", "x.npy", status=1).stderr
    assert "no input named 'z'" in dunnock("run", "m.onnx", "-i", "z=x.npy", status=1).stderr
    assert "has no file" in dunnock("run", "m.onnx", status=2).stderr
    assert "--shape" in dunnock("bench", "m.onnx", status=2).stderr
    assert "not a shape" in dunnock("bench", "m.onnx", "--shape", "1xa", status=2).stderr
    dunnock("run", "m.onnx", "--threads", "0", status=2)
    dunnock("fly", status=2)


def test_inspect_bench_profile_and_devices():
    onnx.save(single_node("Conv", rand(1, 3, 8, 8), rand(4, 3, 3, 3)), "m.onnx")
    assert "float32[1,4,6,6]" in dunnock("inspect", "m.onnx", "--dot", "m.dot").stdout
    assert "the_node" in Path("m.dot").read_text()
    timing = json.loads(dunnock("bench", "m.onnx", "--runs", 7, "--json").stdout)
    assert timing["runs"] == 7
    assert 0 < timing["median_seconds"] <= timing["p99_seconds"]
    kernels = json.loads(dunnock("profile", "m.onnx", "--runs", 3, "--json").stdout)["kernels"]
    assert [(each["nodes"], each["flops"]) for each in kernels if each["flops"]] == [(["the_node"], 2 * 36 * 4 * 27)]
    assert "GFLOP/s" in dunnock("devices").stdout


def test_inspect_lists_blockers_and_fails():
    onnx.save(single_node("Frobnicate", rand(1)), "m.onnx")
    assert "node 'the_node': the operator Frobnicate is not supported" in dunnock("inspect", "m.onnx", status=1).stdout


@pytest.mark.skipif(
    not (MODELS["resnet18"].path.exists() and CORPUS.exists()), reason="needs the corpus and bench/export_models.py"
)
def test_resnet18_calls_the_cat_a_cat():
    media = CORPUS / "media"
    said = dunnock(
        "run",
        MODELS["resnet18"].path,
        "-i",
        media / "chelsea.png",
        "--labels",
        media / "imagenet_labels.txt",
        "--top",
        1,
    )
    assert "cat" in said.stdout.splitlines()[1]
