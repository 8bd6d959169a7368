"""Large models open, and those past a stated limit are refused without taking the memory that they ask for."""

import subprocess
import sys

import dunnock
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from models import ints, onnx_graph, onnx_model, rand, single_node

X = rand(2, 3)
CAPPED = """
import resource, sys, dunnock, numpy
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
try:
    dunnock.Session(sys.stdin.buffer.read(), threads=1).run([numpy.ones((2, 3), "f")])
except dunnock.Error as error:
    print(error)
"""


def nested_branches(depth):
    node = helper.make_node("Neg", ["x"], ["y"])
    for _ in range(depth):
        leaf = onnx_graph([helper.make_node("Abs", ["x"], ["y"])], [], ["y"])
        node = helper.make_node("If", ["c"], ["y"], then_branch=onnx_graph([node], [], ["y"]), else_branch=leaf)
    return onnx_model([node], {"x": X}, ["y"], {"c": np.array(True)})


def doubling_functions(depth):
    def call(level, source, target):
        return helper.make_node(
            f"F{level}" if level else "Identity", [source], [target], domain="local" if level else ""
        )

    opsets = [helper.make_opsetid("", 21)]
    functions = [
        helper.make_function("local", f"F{i + 1}", ["a"], ["c"], [call(i, "a", "b"), call(i, "b", "c")], opsets)
        for i in range(depth)
    ]
    return onnx_model([call(depth, "x", "y")], {"x": X}, ["y"], functions=functions)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (single_node("Reshape", X, ints(6, *[1] * 12)), "13 axes are more than the limit of 12"),
        (single_node("Expand", X, ints(2**40, 2, 3)), "past the limit of 64 GiB"),
        (single_node("Expand", X, ints(2**62, 2**62, 2, 3)), "past the limit"),
        (single_node("Tile", X, ints(2**15, 2**15)), "out of memory"),
        (single_node("Resize", X, None, None, ints(2, 2**33)), "past the limit"),
        (single_node("Resize", X, None, np.float32([1, 1e30])), "past the limit"),
        (doubling_functions(30), "past the limit of 2000000 nodes"),
        (doubling_functions(40), "nested deeper than the limit of 32"),
    ],
    ids=["rank", "size", "overflow", "memory", "taps", "scale", "nodes", "nesting"],
)
def test_refused_under_a_memory_cap(model, words):
    result = subprocess.run(
        [sys.executable, "-c", CAPPED], input=model.SerializeToString(), capture_output=True, check=True
    )
    assert words in result.stdout.decode()


def test_deeply_nested_branches():
    np.testing.assert_array_equal(dunnock.Session(nested_branches(25).SerializeToString()).run([X])["y"], -X)


def test_a_chain_of_100000_nodes():
    nodes = [helper.make_node("Neg" if i % 3 else "Transpose", [f"v{i}"], [f"v{i + 1}"]) for i in range(100_002)]
    session = dunnock.Session(onnx_model(nodes, {"v0": X}, ["v100002"]).SerializeToString())
    np.testing.assert_array_equal(session.run([X])["v100002"], X)


def test_external_data_past_2_gib(tmp_path):
    """The file is sparse, and only the row that is looked up is ever read."""
    rows, row = 2**20 + 1, rand(1024)
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * row.nbytes)
        file.write(row.tobytes())
    model = onnx_model([helper.make_node("Gather", ["table", "x"], ["y"])], {"x": ints(0)}, ["y"])
    table = model.graph.initializer.add(
        name="table", dims=[rows, 1024], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
    )
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, tmp_path / "model.onnx")
    np.testing.assert_array_equal(dunnock.Session(tmp_path / "model.onnx").run([ints(-1)])["y"][0], row)
