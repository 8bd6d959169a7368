"""dunnock profile's files, and dunnock compare."""

import json
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

import sample_files
from models import onnx_model, rand
from program import dunnock

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
NAME = "</title><script>alert(\"{0}\")</script> &amp; ' onmouseover='x \\"
X = rand(4, 32)


def write_model(nodes, constants=None, outputs=("y",)):
    made = [helper.make_node(op, inputs, [output], name) for op, inputs, output, name in nodes]
    Path("m.onnx").write_bytes(onnx_model(made, {"x": X}, outputs, constants).SerializeToString())
    np.save("x.npy", X)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def slices_of(path):
    events = [event for event in json.loads(Path(path).read_text())["traceEvents"] if event["ph"] == "X"]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(events))
    return events


def test_names_stay_text_in_the_page_and_the_trace():
    write_model(
        [("MatMul", ["x", "w"], "h", NAME), ("ReduceProd", ["h", "axis"], "y", "sums")],
        {"w": rand(32, 32), "axis": np.array([1])},
    )
    dunnock("profile", "m.onnx", "--runs", 3, "--html", "p.html", "--trace", "t.json")
    page = Page("p.html")
    assert NAME in page.text and "has no kernel for" in page.text
    assert {"circle", "rect", "table"} <= page.tags and "script" not in page.tags
    assert not page.attributes & {"src", "href", "onmouseover"}
    product, sums = slices_of("t.json")
    assert (product["args"]["nodes"], product["cat"], sums["cat"]) == ([NAME], "cpu", "ref")
    assert product["args"]["bytes"] >= 4 * (2 * X.size + 32 * 32) and product["args"]["live_bytes"] >= X.nbytes


@pytest.mark.parametrize(
    ("target", "kernel"), [("r.toml", "adam"), ("lora.toml", "attention_gradient"), ("model.gguf", "cached_attention")]
)
def test_training_and_generation_have_traces_too(target, kernel):
    sample_files.write_all(Path())
    Path("r.toml").write_text('model = "model.onnx"\n[data]\nfolder = "photos"')
    Path("lora.toml").write_text('model = "model.gguf"\n[data]\ntext = "notes.txt"')
    dunnock("profile", target, "--trace", "t.json", "--html", "p.html")
    assert kernel in {event["name"] for event in slices_of("t.json")}
    assert kernel in Page("p.html").text and not list(Path().glob("*-run"))


def divergence(*words):
    return json.loads(dunnock("compare", "m.onnx", *words, "--json", status=1).stdout)["cases"][0]["divergence"]


def test_the_pass_that_loses_precision_is_named():
    # Folded into the weights, the factor makes them subnormal.
    nodes = [
        ("Exp", ["x"], "a", "first"),
        ("Mul", ["a", "large"], "b", "grow"),
        ("MatMul", ["b", "w"], "c", "layer"),
        ("Mul", ["c", "small"], "d", "shrink"),
        ("Tanh", ["d"], "y", "last"),
    ]
    write_model(nodes, {"large": np.float32(1e30), "w": rand(32, 32) * np.float32(1e-16), "small": np.float32(1e-30)})
    found = divergence("-i", "x.npy")
    assert (found["node"], found["op_type"], found["pass"]) == ("shrink", "Mul", "fold_affine")
    assert "agrees" in dunnock("compare", "m.onnx", "-i", "x.npy", "--skip-pass", "fold_affine").stdout


def test_the_kernel_that_loses_precision_is_named():
    write_model(
        [("Abs", ["x"], "a", "first"), ("MatMul", ["a", "w"], "b", NAME), ("Tanh", ["b"], "y", "last")],
        {"w": rand(32, 32)},
    )
    assert json.loads(dunnock("compare", "m.onnx", "--precision", "bf16", "--json").stdout)["agrees"]
    found = divergence("--precision", "bf16", "--tolerance", 1e-5)
    assert (found["node"], found["pass"]) == (NAME, None) and found["kernels"][0].endswith("on cpu")


def test_recorded_outputs_in_both_layouts():
    write_model([("Abs", ["x"], "a/b", "first"), ("Neg", ["a/b"], "y", "last")])
    for case, y in enumerate([-abs(X), np.where(X > 0.9, np.nan, -abs(X))]):
        Path(f"data/test_data_set_{case}").mkdir(parents=True)
        for name, array in {"input_0": X, "output_0": y}.items():
            Path(f"data/test_data_set_{case}/{name}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    report = json.loads(dunnock("compare", "m.onnx", "--expected", "data", "--json", status=1).stdout)
    assert [case["agrees"] for case in report["cases"]] == [True, False]

    dunnock("run", "m.onnx", "-i", "x.npy", "-o", "mine")
    assert "give one with -i" in dunnock("compare", "m.onnx", "--expected", "mine", status=2).stderr
    dunnock("compare", "m.onnx", "--expected", "mine", "-i", "x.npy")
    np.save("mine/y.npy", -X)
    np.save("mine/a_b.npy", X)
    assert divergence("--expected", "mine", "-i", "x.npy")["node"] == "first"
    assert "neither y.npy nor output_0.pb" in dunnock("compare", "m.onnx", "--expected", ".", status=1).stderr


def test_a_tflite_file_agrees_with_the_reference():
    Path("m.tflite").write_bytes(sample_files.tflite_classifier())
    assert "agrees" in dunnock("compare", "m.tflite").stdout
    assert (
        "first node that diverges is 't2' (MEAN)" in dunnock("compare", "m.tflite", "--tolerance", 0, status=1).stdout
    )
