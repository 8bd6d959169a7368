"""cache_dir: whatever happens to the model or to the folder, the results are right."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dunnock
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from models import assert_same, ints, onnx_model, rand, value_info
from program import dunnock as program

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

X, A, B = rand(3, 256), rand(256, 300) / 8, rand(300, 7)


def save(a=A, **settings):
    nodes = [helper.make_node("MatMul", ["x", "a"], ["m"]), helper.make_node("MatMul", ["m", "b"], ["y"])]
    Path("weights.bin").unlink(missing_ok=True)
    onnx.save(onnx_model(nodes, {"x": X}, ["y"], {"a": a, "b": B}), "model.onnx", **settings)


def check(a=A, folder="cache", **settings):
    session = dunnock.Session("model.onnx", cache_dir=folder, **settings)
    assert_same(session.run([X]).values(), [X @ a @ B])
    return session


def packs():
    return {path: path.stat().st_ino for path in Path("cache").iterdir()}


def test_the_second_start_maps_what_the_first_one_packed():
    save()
    check()
    first = packs()
    session = check()
    assert packs() == first and len(first) == 1
    assert str(next(iter(first))) in Path("/proc/self/maps").read_text()
    del session


@pytest.mark.parametrize("settings", [{}, {"save_as_external_data": True, "location": "weights.bin"}])
def test_a_changed_model_replaces_its_entries(settings):
    sessions = []
    for factor in (1, 2, 3):
        save(A * factor, **settings)
        os.utime("model.onnx", (0, 0))
        sessions.append(check(A * factor))
        assert len(packs()) == 1


def test_external_data_that_changes_alone():
    save(save_as_external_data=True, location="weights.bin")
    check()
    with open("weights.bin", "r+b") as file:
        file.write((-A).tobytes())
    check(-A)


def test_external_data_of_a_node_that_changes_alone():
    nodes = [helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.float32([2]), "c"))]
    model = onnx_model([*nodes, helper.make_node("Mul", ["x", "c"], ["y"])], {"x": X}, ["y"])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="c", size_threshold=0, convert_attribute=True)
    for factor in np.float32([2, 3]):
        Path("c").write_bytes(factor.tobytes())
        assert_same(dunnock.Session("model.onnx", cache_dir="cache").run([X]).values(), [X * factor])


def test_a_graph_is_kept_for_its_shapes_outputs_and_answers():
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["m"]), helper.make_node("Softmax", ["m"], ["y"])]
    inputs = [value_info("x", X, ["n", 256]), value_info("shape", ints(1, 1))]
    onnx.save(onnx_model(nodes, inputs, ["y"]), "model.onnx")
    for rows, columns, output in [(1, 4, "y"), (2, 4, "y"), (2, 8, "y"), (2, 8, "m")] * 2:
        fed = [X[:rows], ints(-1, columns)]
        results = [
            dunnock.Session("model.onnx", outputs=[output], **each).run(fed) for each in ({"cache_dir": "cache"}, {})
        ]
        np.testing.assert_equal(*results)


def test_the_second_start_takes_its_graph_from_the_cache():
    save()
    check()
    (pack,) = packs()
    assert b"MatMul" not in pack.read_bytes() and b"my" in pack.read_bytes()  # The names of the two nodes.
    pack.write_bytes(pack.read_bytes().replace(b"my", b"zz", 1))
    assert [name for each in check().profile([X]) for name in each.nodes] == ["m", "y"]
    assert b"my" in pack.read_bytes()


def test_each_thread_count_keeps_its_own_groups_of_layers():
    x, weights = rand(1, 16, 96, 96), {f"w{i}": rand(16, 16, 3, 3) / (12 + i) for i in range(5)}
    names = ["x", "a", "b", "c", "d", "y"]
    nodes = [helper.make_node("Conv", [names[i], f"w{i}"], [names[i + 1]], pads=[1] * 4) for i in range(5)]
    onnx.save(onnx_model(nodes, {"x": x}, ["y"], weights), "model.onnx")

    def start(threads, **settings):
        session = dunnock.Session("model.onnx", threads=threads, **settings)
        steps = [(each.kernel, each.step) for each in session.profile([x])]
        return steps, session.memory([x]).arena, session.run([x])["y"].tobytes()

    for count, threads in enumerate([1, 3], 1):
        assert start(threads, cache_dir="cache") == start(threads, cache_dir="cache") == start(threads)
        assert len(packs()) == count


def test_many_shapes_do_not_push_the_weights_out():
    onnx.save(
        onnx_model([helper.make_node("MatMul", ["x", "a"], ["y"])], [value_info("x", X, ["n", 256])], ["y"], {"a": A}),
        "model.onnx",
    )
    first = {}
    for rows in range(30, 50):
        dunnock.Session("model.onnx", cache_dir="cache").run([rand(rows, 256)])
        first = first or packs()
    assert first.items() <= packs().items() and len(packs()) == 16


def test_models_given_as_bytes():
    for a in (A, -A, A):
        save(a)
        assert_same(dunnock.Session(Path("model.onnx").read_bytes(), cache_dir="cache").run([X]).values(), [X @ a @ B])
    assert len(packs()) == 2


@pytest.mark.parametrize("budget", [None, 1 << 30])
def test_damage_anywhere_is_found_and_mended(budget):
    save()
    check(memory_budget=budget)
    (pack,) = packs()
    whole = pack.read_bytes()
    places = [*np.random.default_rng(0).integers(0, len(whole), 6), *range(len(whole) - 300, len(whole), 23)]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :] for at in places]
    for damaged in [*flipped, b"", whole[:100], whole[:-1], whole[4096:], whole + b"more", bytes(len(whole))]:
        for path in packs():
            path.unlink()
        pack.write_bytes(damaged)
        check(memory_budget=budget)
        check(memory_budget=budget)
    assert [path.read_bytes() for path in packs()] == [whole]


def test_a_computed_table_is_kept_and_checked():
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "scale"], ["real"]),
        helper.make_node("Tanh", ["real"], ["y"]),
        helper.make_node("QuantizeLinear", ["y", "scale", "zero"], ["z"]),
    ]
    x = np.arange(-32768, 32768).astype(np.int16)
    onnx.save(onnx_model(nodes, {"x": x}, ["z"], {"scale": np.float32(2**-12), "zero": np.int16(0)}), "model.onnx")

    def check_table():
        (z,) = dunnock.Session("model.onnx", cache_dir="cache").run([x]).values()
        np.testing.assert_allclose(z, np.tanh(x / 4096) * 4096, atol=0.501)

    check_table()
    (pack,) = first = packs()
    whole = pack.read_bytes()
    assert len(whole) > x.nbytes
    check_table()
    assert packs() == first
    pack.write_bytes(whole[:1000] + bytes(1000) + whole[2000:])
    check_table()
    assert [path.read_bytes() for path in packs()] == [whole]


def test_options_and_processors_do_not_share_entries(monkeypatch):
    save()
    np.save("x.npy", X)
    sets = next(device for device in dunnock.devices() if device.backend == "cpu").instruction_sets
    for name, *words in [[sets[0], "--precision", "bf16"], [sets[0], "--threads", 1], [sets[-1]], [sets[0]]] * 2:
        monkeypatch.setenv("DUNNOCK_ISA", name)
        results = []
        for cache in (["--cache", "cache"], []):
            program("run", "model.onnx", "-i", "x.npy", "-o", "out", *words, *cache)
            results.append(np.load("out/y.npy"))
        np.testing.assert_array_equal(*results)


def test_another_build_makes_its_own_entries():
    save()
    program("bench", "model.onnx", "--cache", "cache", "--runs", 1)
    of_the_program = packs()
    check()
    assert packs() and not packs().keys() & of_the_program.keys()


def test_several_writers_at_once():
    save()
    np.save("x.npy", X)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: program("run", "model.onnx", "-i", "x.npy", "-o", i, "--cache", "cache"), range(12)))
    assert_same([np.load(f"{i}/y.npy") for i in range(12)], [X @ A @ B] * 12)
    assert len(packs()) == 1


@pytest.mark.parametrize("folder", ["read-only", "model.onnx", "/proc/self/none"])
def test_a_folder_that_cannot_be_written(folder):
    save()
    Path("read-only").mkdir(0o555)
    check(folder=folder)
