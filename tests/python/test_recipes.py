"""`dunnock train`: recipes, their data, and runs that are cut short."""

import gzip
import json
import random
import resource
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from models import keep_as_seed, rand
from program import PROGRAM, dunnock

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

LABELS = np.arange(60) % 3
PIXELS = np.uint8(rand(60, 6, 6, 3) * 40 + 60 + 120 * np.eye(3)[LABELS][:, None, None])
MODEL = """
[model]
input = [6, 6, 3]
layers = [
  {type = "conv", filters = 8, size = 3},
  {type = "batch_norm", activation = "relu"},
  {type = "flatten"},
  {type = "dropout", rate = 0.1},
  {type = "dense", units = 3},
]
[optimizer]
lr = 0.01
"""
ARRAYS = '[data]\ninputs = "x.npy"\nlabels = "y.npy"\n'
TABLE = '[model]\ninput = [2]\nlayers = [{type = "dense", units = 2}]\n[data]\ncsv = "t.csv"\nlabel = "kind"\n'
ROWS = "width,kind,height\n1.5,cat,2\n-3,dog,0.25\n2e1,cat,4\n"


@pytest.fixture(autouse=True)
def arrays(in_scratch_folder):
    np.save("x.npy", PIXELS)
    np.save("y.npy", LABELS)


def train(recipe, *options, status=0):
    Path("r.toml").write_text(recipe)
    return dunnock("train", "r.toml", *(options or ["--restart"]), "--json", status=status)


def trained_model(recipe):
    train(recipe)
    return Path("r-run/model.onnx").read_bytes()


def save_pictures():
    for i, (label, pixels) in enumerate(zip(LABELS, PIXELS, strict=True)):
        folder = Path("pictures", ["amber", "green", "navy"][label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i}.png")
    Path("pictures/amber/Thumbs.db").write_text("")


def test_a_run_leaves_a_model_a_log_and_curves():
    save_pictures()
    report = json.loads(train(f'epochs = 8\n{MODEL}[data]\nfolder = "pictures"\n[validation]\nsplit = 0.2').stdout)
    assert report["validation_accuracy"] == 1
    log = np.genfromtxt("r-run/metrics.csv", delimiter=",", names=True)
    np.testing.assert_allclose(log["loss"], [epoch["loss"] for epoch in report["epochs"]], rtol=1e-6)
    lines = ElementTree.parse("r-run/curves.svg").findall(".//{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [8] * 4
    result = dunnock("run", "r-run/model.onnx", "-i", "pictures/navy/2.png", "--labels", "r-run/labels.txt", "--top", 1)
    assert "navy" in result.stdout
    assert "conv1.weight" in dunnock("inspect", "r-run/model.onnx", "--weights").stdout
    assert "--resume" in dunnock("train", "r.toml", status=1).stderr

    Path("tune.toml").write_text('model = "r-run/model.onnx"\nhead = "data"\nepochs = 2\n[data]\nfolder = "pictures"')
    dunnock("train", "tune.toml")
    dunnock(
        "run", "r-run/model.onnx", "--adapter", "tune-run/adapter.safetensors", "-i", "pictures/navy/2.png", "-o", "a"
    )
    dunnock("run", "tune-run/model.onnx", "-i", "pictures/navy/2.png", "-o", "b")
    np.testing.assert_allclose(np.load("a/output.npy"), np.load("b/output.npy"), atol=1e-6)


def idx(array, code):
    return bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_idx_files_give_what_arrays_give():
    Path("x.gz").write_bytes(gzip.compress(idx(PIXELS, 8)))
    Path("y").write_bytes(keep_as_seed(idx(LABELS.astype(">i4"), 12), "input"))
    recipe = f'{MODEL}[data]\ninputs = "x.gz"\nlabels = "y"'
    assert trained_model(recipe) == trained_model(MODEL + ARRAYS)
    Path("x.gz").write_bytes(Path("x.gz").read_bytes()[:-30])
    assert "x.gz: the file is cut short" in train(recipe, status=1).stderr


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("\ufeff" + ROWS.replace("\n", "\r\n") + "\r\n,,\r\n", ""),
        (ROWS.replace(",", "\t"), ""),
        ("sep=;\n" + ROWS.replace(",", ";").replace(".", ","), 'decimal = ","'),
        (ROWS.replace("cat", ' "cat" ').replace("\n", ",\n").replace("width", '"width"'), ""),
        ("".join(f'"a,""\nb",{row}\n' for row in ROWS.split()), 'ignore = "a,\\"\\nb"'),
    ],
)
def test_tables_as_people_save_them(content, settings):
    Path("t.csv").write_text(ROWS)
    expected = trained_model(TABLE)
    Path("t.csv").write_bytes(keep_as_seed(content.encode(), "input"))
    assert trained_model(TABLE + settings) == expected
    assert Path("r-run/labels.txt").read_text() == "cat\ndog\n"
    assert Path("r-run/columns.txt").read_text() == "width\nheight\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS.replace("-3", "n/a"), "line 3, column 'width': 'n/a' is not a number"),
        (ROWS.replace("-3", ""), "line 3, column 'width': the cell is empty"),
        (ROWS.replace(",", ";").replace(".", ","), 'set decimal = ","'),
        (ROWS + "1,cat\n", "line 5 has 2 cells"),
        (ROWS + "1,Cat,2\n", "line 5: the class 'Cat' is spelled 'cat' before"),
        (ROWS + "1,7,2\n", "line 5: the label is '7', but the first is a name"),
        (ROWS + "1,eel,2\n", "t.csv, line 5: the label 2 is not one of the classes 0 to 1"),
        (ROWS + "1,cat.,2\n", "3 classes, from 0: 'cat', 'cat.', 'dog'"),
        (ROWS.replace("kind", "Kind"), "did you mean 'Kind'"),
        ("1,0,2\n", "header = true or false"),
    ],
)
def test_doubtful_tables_stop(content, message):
    Path("t.csv").write_text(content)
    assert message in train(TABLE, status=1).stderr


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("epoch = 3" + MODEL + ARRAYS, "r.toml: line 1, epoch: there is no such key; did you mean 'epochs'?"),
        ('epochs = "3"' + MODEL + ARRAYS, 'line 1, epochs: it must be a whole number from 1 up, not "3"'),
        (MODEL + ARRAYS + "epochs = 3", "line 16, data.epochs: there is no such key"),
        (MODEL.replace("units", "unit") + ARRAYS, "line 9, model.layers[5].unit: there is no such key; did you mean"),
        (MODEL.replace('"flatten"', '"lstm", units = 2') + ARRAYS, "line 7, model.layers[3] (lstm of [6,6,8])"),
        (MODEL + "momentum = 0.9\n" + ARRAYS, "optimizer.momentum: there is no such key"),
        ("epochs = = 3", "r.toml: line 1: "),
        ('trainable = "fc*"' + MODEL + ARRAYS, "'fc*' matches no weight"),
        (MODEL.replace("units = 3", "units = 2") + ARRAYS + "shuffle = false", "y.npy, sample 2: the label 2 is not"),
        ("epochs = 9" + MODEL.replace("0.01", "1e30") + ARRAYS, "step 2: the loss is"),
        (MODEL + ARRAYS.replace("x.npy", "none.npy"), "none.npy"),
    ],
)
def test_faults_name_their_place(recipe, message):
    assert message in train(recipe, status=1).stderr
    assert not Path("r-run/model.onnx").exists()


def test_an_unreadable_picture_is_named():
    save_pictures()
    Path("pictures/green/7.png").write_bytes(Path("pictures/green/7.png").read_bytes()[:60])
    assert "pictures/green/7.png: " in train(f'{MODEL}[data]\nfolder = "pictures"', status=1).stderr


LONG_RUN = f"""epochs = 25
batch_size = 8
accumulate = 3
checkpoint_steps = 5
{MODEL}{ARRAYS}flip = true
crop = 1
[schedule]
type = "cosine"
[validation]
split = 0.1
"""


def start_until_checkpoint():
    """Returns once the run has written one, or has ended."""
    path = Path("r-run/checkpoint.safetensors")
    before = path.read_bytes() if path.exists() else None
    process = subprocess.Popen([PROGRAM, "train", "r.toml", "--resume"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    while process.poll() is None and (not path.exists() or path.read_bytes() == before):
        time.sleep(0.001)
    return process


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_bits(number):
    expected = trained_model(LONG_RUN)
    for path in Path("r-run").iterdir():
        path.unlink()
    moments, statuses = random.Random(0), []
    while 0 not in statuses:
        process = start_until_checkpoint()
        time.sleep(moments.uniform(0, 0.006))
        process.send_signal(number)
        message = process.communicate()[1]
        statuses.append(process.returncode)
        assert process.returncode != 1 or b"go on with --resume" in message
    assert Path("r-run/model.onnx").read_bytes() == expected
    assert not list(Path("r-run").glob("checkpoint*.tmp"))


def test_a_restart_leaves_no_names_of_the_last_run():
    Path("t.csv").write_text(ROWS)
    train(TABLE)
    assert Path("r-run/labels.txt").exists()
    train(MODEL + ARRAYS)
    assert not list(Path("r-run").glob("*.txt"))


def test_a_restart_that_fails_leaves_no_checkpoint_to_resume():
    train(MODEL + ARRAYS)
    np.save("x.npy", np.full(PIXELS.shape, np.nan, np.float32))
    train(MODEL + ARRAYS, status=1)
    assert not Path("r-run/checkpoint.safetensors").exists()


def test_a_recipe_takes_the_flags_of_backends():
    Path("r.toml").write_text(MODEL + ARRAYS)
    assert "nothing.here" in dunnock("inspect", "r.toml", "--backend-option", "nothing.here=1", status=1).stderr
    assert "--dot takes a model" in dunnock("inspect", "r.toml", "--dot", "g.dot", status=2).stderr


def test_a_full_disk_leaves_the_last_checkpoint():
    train(MODEL + ARRAYS)
    before = Path("r-run/checkpoint.safetensors").read_bytes()
    Path("r.toml").write_text("epochs = 2" + MODEL + ARRAYS)
    result = subprocess.run(
        [PROGRAM, "train", "r.toml", "--resume"],
        capture_output=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert result.returncode == 1
    assert b"checkpoint.safetensors: cannot write" in result.stderr
    assert Path("r-run/checkpoint.safetensors").read_bytes() == before
    assert not list(Path("r-run").glob("*.tmp"))


def test_a_run_that_would_overwrite_its_model_does_not_start():
    before = trained_model(MODEL + ARRAYS), Path("r-run/checkpoint.safetensors").read_bytes()
    assert "overwrite the model itself" in train('model = "r-run/model.onnx"\n' + ARRAYS, status=1).stderr
    assert before == tuple(Path("r-run", name).read_bytes() for name in ("model.onnx", "checkpoint.safetensors"))


def test_a_folder_of_arrays_is_scaled():
    def trained_on(folder, factor, keys):
        for i, label in enumerate(LABELS[:6]):
            Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
            np.save(f"{folder}/{label}/{i}.npy", np.float32(PIXELS[i : i + 1]) * factor)
        return trained_model(f'{MODEL}[data]\nfolder = "{folder}"\n{keys}')

    assert trained_on("plain", 1, "scale = 0.25") == trained_on("scaled", 0.25, "")


def test_a_head_counts_the_classes_of_one_hot_labels():
    Path("m.onnx").write_bytes(trained_model(MODEL + ARRAYS))
    np.save("y.npy", np.eye(4, dtype=np.float32)[LABELS])
    train('model = "m.onnx"\nhead = "data"\n' + ARRAYS)
    inspected = json.loads(dunnock("inspect", "--shape", "1x6x6x3", "r-run/model.onnx", "--json").stdout)
    assert inspected["outputs"][0]["shape"][-1] == 4


def test_inspect_applies_its_options_to_a_recipe():
    Path("r.toml").write_text(MODEL + ARRAYS)
    assert "nonsense" in dunnock("inspect", "r.toml", "--backends", "nonsense", status=1).stderr
