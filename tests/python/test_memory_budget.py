"""memory_budget: the same results by every means, refusals, and storage that fails."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import dunnock
import numpy as np
import onnx
import pytest
from onnx import helper

from models import assert_same, ints, onnx_model, rand, value_info
from program import dunnock as program

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

MIB = 1 << 20
node = helper.make_node


@pytest.fixture(autouse=True)
def swap_on_storage(monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)


def smallest(work):
    with pytest.raises(dunnock.Error, match="the memory budget is too small") as refusal:
        work(1)
    return int(re.search(r"smallest that works is (\d+) bytes", str(refusal.value))[1])


def saved(nodes, inputs, constants, outputs=("y",)):
    onnx.save(onnx_model(nodes, inputs, outputs, constants), "model.onnx")
    return "model.onnx"


def layers(width=1024, count=4):
    nodes = [node("MatMul", [f"h{i}", f"w{i}"], [f"m{i}"]) for i in range(count)]
    nodes += [node("Tanh", [f"m{i}"], [f"h{i + 1}"]) for i in range(count)]
    weights = {f"w{i}": np.roll(rand(width, width), i) / 16 for i in range(count)}
    ordered = [each for pair in zip(nodes[:count], nodes[count:], strict=True) for each in pair]
    return saved(ordered, [value_info("h0", rand(1), ["n", width])], weights, [f"h{count}"])


def network(middle=(), batch="n", size=48):
    """Convolutions with a skip connection. `middle` leads from "r1" to "d"."""
    nodes = [
        *[node("Conv", ["x", "w0"], ["c0"], pads=[1] * 4), node("Relu", ["c0"], ["r0"])],
        *[node("Conv", ["r0", "w1", "b1"], ["c1"], pads=[1] * 4), node("Relu", ["c1"], ["r1"])],
        *(middle or [node("Identity", ["r1"], ["d"])]),
        *[node("Conv", ["d", "w2"], ["c2"]), node("Add", ["c2", "r0"], ["s"]), node("Relu", ["s"], ["r2"])],
        *[node("Conv", ["r2", "w3"], ["c3"]), node("Tanh", ["c3"], ["t"])],
        *[node("GlobalAveragePool", ["t"], ["p"]), node("Flatten", ["p"], ["f"]), node("MatMul", ["f", "w4"], ["y"])],
    ]
    weights = {"w0": rand(48, 3, 3, 3) / 3, "w1": rand(48, 48, 3, 3) / 12, "b1": rand(48), "w2": rand(48, 48, 1, 1) / 4}
    weights |= {"w3": rand(32, 48, 1, 1) / 4, "w4": rand(32, 5), "ratio": np.float32(0.3)}
    weights |= {
        "scale": rand(48) + 2,
        "shift": rand(48) / 2,
        "mean": rand(48) / 3,
        "variance": rand(48) + 3,
        "axes": ints(0),
    }
    return saved(nodes, [value_info("x", rand(1), [batch, 3, size, size])], weights)


IMAGES, LABELS = rand(12, 3, 48, 48), np.array([0, 1, 2, 3, 4, 0, 3, 3, 3, 1, 3, 2])
NORM = [node("BatchNormalization", ["r1", "scale", "shift", "mean", "variance"], ["d"])]
MIXING = [node("ReduceMean", ["r1", "axes"], ["mix"]), node("Sub", ["r1", "mix"], ["d"])]


def check_session(path, inputs):
    """Runs at the smallest budget and at larger ones. Returns what they were predicted to take."""
    free = dunnock.Session(path)
    least = smallest(lambda budget: dunnock.Session(path, memory_budget=budget).run(inputs))
    with pytest.raises(dunnock.Error, match=str(least)):
        dunnock.Session(path, memory_budget=least - 1).run(inputs)
    reports = []
    for budget in np.geomspace(least, free.memory(inputs).total + MIB, 5).round().astype(int).tolist():
        session = dunnock.Session(path, memory_budget=budget)
        for _ in range(2):
            assert_same(session.run(inputs).values(), free.run(inputs).values())
        reports.append(session.memory(inputs))
        assert reports[-1].total <= budget
    assert (reports[-1].streamed, reports[-1].swapped, reports[-1].micro_batches) == (0, 0, 1)
    return reports


def test_weights_larger_than_the_budget_are_streamed():
    least = check_session(layers(), [rand(3, 1024)])[0]
    assert least.total < 10 * MIB < least.streamed


def test_a_table_stays_in_the_file():
    for table in (rand(20000, 128), rand(20000, 128).astype(np.float16)):
        nodes = [node("Cast", ["table"], ["wide"], to=1), node("Gather", ["wide", "ids"], ["y"])]
        ids = ints(5, -1, 19999, 0)
        path = saved(nodes, {"ids": ids}, {"table": table})
        session = dunnock.Session(path, memory_budget=8 * MIB)
        np.testing.assert_array_equal(session.run([ids])["y"], table[ids])
        with pytest.raises(dunnock.Error, match="index 20000 is out of range"):
            session.run([ids + 1])


def test_a_batch_is_split_if_its_samples_are_independent():
    assert check_session(network(), [IMAGES])[0].micro_batches > 1


def test_a_batch_whose_samples_mix_is_not_split():
    assert {report.micro_batches for report in check_session(network(MIXING), [IMAGES])} == {1}


def test_dynamic_quantisation_keeps_its_batch_whole():
    nodes = [node("DynamicQuantizeLinear", ["r1"], ["q", "k", "z"]), node("DequantizeLinear", ["q", "k", "z"], ["d"])]
    path = network(nodes)
    least = smallest(lambda budget: dunnock.Session(path, memory_budget=budget).run([IMAGES]))
    assert dunnock.Session(path, memory_budget=least).memory([IMAGES]).micro_batches == 1


def test_a_large_picture_runs_in_bands():
    nodes = [node("Conv", [f"h{i}", f"w{i}"], [f"h{i + 1}"], pads=[1] * 4) for i in range(4)]
    weights = {f"w{i}": rand(32 if i < 3 else 1, 32 if i else 1, 3, 3) / 12 for i in range(4)}
    picture = rand(1, 1, 512, 512)
    assert check_session(saved(nodes, {"h0": picture}, weights, ["h4"]), [picture])[0].total < 512 * 512 * 32 * 4 / 2


def test_tensors_are_recomputed_and_as_a_last_resort_swapped():
    down = [node("MatMul", [f"h{i}", "w"], [f"h{i + 1}"]) for i in range(16)]
    up = [node("MatMul", [f"u{i + 1}" if i < 15 else "h16", "w"], [f"m{i}"]) for i in range(16)]
    joins = [node("Add", [f"m{i}", f"h{i}"], [f"u{i}"]) for i in range(16)]
    nodes = down + [each for i in reversed(range(16)) for each in (up[i], joins[i])]
    x = rand(4096, 64)
    reports = check_session(saved(nodes, {"h0": x}, {"w": rand(64, 64) / 5}, ["u0"]), [x])
    assert reports[0].swapped > 0
    assert reports[-2].recomputed_steps > reports[-2].swapped == 0


def test_shapes_change_and_threads_take_turns():
    path = layers()
    free, session = dunnock.Session(path), dunnock.Session(path, memory_budget=12 * MIB)
    with ThreadPoolExecutor(3) as pool:
        feeds = [[rand(rows, 1024)] for rows in (1, 7, 1, 64, 7, 2)]
        for feed, found in zip(feeds, pool.map(session.run, feeds), strict=True):
            assert_same(found.values(), free.run(feed).values())


def test_a_shape_that_depends_on_data():
    nodes = [
        node("MatMul", ["x", "a"], ["m"]),
        node("Compress", ["m", "keep"], ["c"], axis=0),
        node("MatMul", ["c", "b"], ["y"]),
    ]
    inputs = {"x": rand(4, 1024), "keep": np.array([True, False, True, True])}
    path = saved(nodes, inputs, {"a": rand(1024, 1024) / 16, "b": rand(1024, 1025) / 16})
    session = dunnock.Session(path, memory_budget=9 * MIB)
    for _ in range(2):
        assert_same(session.run(inputs).values(), dunnock.Session(path).run(inputs).values())


def check_training(path, steps=3, **settings):
    def train(budget):
        trainer = dunnock.Trainer(path, optimizer=dunnock.SGD(lr=0.05, momentum=0.9), memory_budget=budget, **settings)
        return trainer, [trainer.step(IMAGES, np.roll(LABELS, step)) for step in range(steps)]

    free, losses = train(None)
    reports = []
    for budget in (
        np.geomspace(smallest(train) + IMAGES.nbytes, free.memory(IMAGES, LABELS).total, 5)[:-1]
        .round()
        .astype(int)
        .tolist()
    ):
        trainer, found = train(budget)
        assert found == pytest.approx(losses, rel=2e-5)
        assert_same(trainer.weights().values(), free.weights().values())
        assert_same(trainer.predict(IMAGES).values(), free.predict(IMAGES).values())
        assert trainer.evaluate((IMAGES, LABELS)).loss == pytest.approx(free.evaluate((IMAGES, LABELS)).loss, rel=2e-5)
        reports.append(trainer.memory(IMAGES, LABELS))
        assert reports[-1].total <= budget
    return reports


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": dunnock.Loss(label_smoothing=0.1, class_weights=[1, 2, 0.5, 1, 3], ignore_index=3)},
        {"clip_norm": 0.05, "accumulate": 2, "steps": 4},
        {"biases_only": True},
    ],
)
def test_micro_batches_train_as_the_whole_batch_does(settings):
    assert check_training(network(), **settings)[0].micro_batches > 1


def test_micro_batches_drop_out_the_same_elements():
    path = network([node("Dropout", ["r1", "ratio"], ["d"])], batch=1)
    assert check_training(path)[0].micro_batches > 1


def test_live_batch_norm_recomputes():
    reports = check_training(network(NORM), live_batch_norm=True)
    assert {report.micro_batches for report in reports} == {1}
    assert reports[-1].recomputed_steps > reports[-1].swapped == 0


def test_samples_that_mix_train_together():
    assert {report.micro_batches for report in check_training(network(MIXING))} == {1}


ROWS, CLASSES = rand(8, 1024), np.arange(8)


def swapping_trainer():
    return dunnock.Trainer("model.onnx", memory_budget=28 * MIB, swap_dir=".")


def test_swapped_state_fits_resumes_and_exports():
    layers()
    free, trainer = dunnock.Trainer("model.onnx"), swapping_trainer()
    assert trainer.memory(ROWS, CLASSES).streamed > 28 * MIB
    settings = {"batch_size": 4, "validation": (ROWS, CLASSES)}
    expected = [record.training.loss for record in free.fit((ROWS, CLASSES), epochs=3, **settings)]
    trainer.fit((ROWS, CLASSES), epochs=2, checkpoint="state.safetensors", **settings)
    trainer = swapping_trainer()
    trainer.load("state.safetensors")
    history = trainer.fit((ROWS, CLASSES), epochs=3, resume=True, **settings)
    assert [record.training.loss for record in history] == pytest.approx(expected, rel=1e-4)
    trainer.export("tuned.onnx")
    assert_same(dunnock.Session("tuned.onnx").run([ROWS]).values(), trainer.predict(ROWS).values())


def test_a_frozen_backbone_caches_its_features_if_they_fit():
    path = network()

    def losses(budget):
        trainer = dunnock.Trainer(path, trainable="w4", memory_budget=budget)
        return [record.training.loss for record in trainer.fit((IMAGES, LABELS), epochs=3, batch_size=4)]

    for budget in (64 * MIB, smallest(losses)):
        assert losses(budget) == pytest.approx(losses(None), rel=1e-5)


def test_predictions_follow_the_weights_at_every_budget():
    path = network()
    for budget in range(
        smallest(lambda budget: dunnock.Trainer(path, memory_budget=budget).step(IMAGES, LABELS)), 12 * MIB, MIB // 2
    ):
        trainer = dunnock.Trainer(path, memory_budget=budget)
        before = trainer.predict(IMAGES[:1])["y"]
        trainer.step(IMAGES, LABELS)
        assert np.abs(trainer.predict(IMAGES[:1])["y"] - before).max() > 1e-3


def test_swap_space_in_memory_is_refused():
    with pytest.raises(dunnock.Error, match="/dev/shm is on tmpfs, which is memory"):
        dunnock.Session(layers(), memory_budget=12 * MIB, swap_dir="/dev/shm").run([ROWS])
    dunnock.Session("model.onnx", memory_budget=64 * MIB, swap_dir="/dev/shm").run([ROWS])


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_an_error_that_changes_nothing():
    session = dunnock.Session(layers(), memory_budget=12 * MIB, swap_dir=".")
    with files_of_at_most(4 * MIB), pytest.raises(dunnock.Error, match=r"bytes to the swap file in \.: File too large"):
        session.run([ROWS])
    assert_same(session.run([ROWS]).values(), dunnock.Session("model.onnx").run([ROWS]).values())
    with files_of_at_most(4 * MIB), pytest.raises(dunnock.Error, match="to the swap file in"):
        swapping_trainer()
    assert os.listdir() == ["model.onnx"]


def cut_swap_files(share):
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if re.fullmatch(rf"{re.escape(os.getcwd())}/#\d+ \(deleted\)", os.readlink(link)):
                os.truncate(link, int(link.stat().st_size * share))


def test_a_failed_read_of_weights_is_an_error():
    session = dunnock.Session(layers(), memory_budget=12 * MIB, swap_dir=".")
    session.run([ROWS])
    cut_swap_files(0.5)
    with pytest.raises(dunnock.Error, match="cannot read the swap file"):
        session.run([ROWS])


def test_a_failed_read_in_training_leaves_the_last_checkpoint_whole():
    layers()
    trainer = swapping_trainer()
    trainer.step(ROWS, CLASSES)
    trainer.save("state.safetensors")
    expected, stored = trainer.step(ROWS, CLASSES), Path("state.safetensors").read_bytes()
    cut_swap_files(0.95)
    with pytest.raises(dunnock.Error, match="cannot read the swap file"):
        trainer.step(ROWS, CLASSES)
    with pytest.raises(dunnock.Error, match="swap"):
        trainer.save("state.safetensors")
    assert Path("state.safetensors").read_bytes() == stored
    assert sorted(os.listdir()) == ["model.onnx", "state.safetensors"]
    trainer = swapping_trainer()
    trainer.load("state.safetensors")
    assert trainer.step(ROWS, CLASSES) == expected


def test_a_killed_process_leaves_no_swap_file():
    layers()
    script = """if True:
        import dunnock, numpy as np
        trainer = dunnock.Trainer("model.onnx", memory_budget=28 << 20, swap_dir=".")
        while True:
            print(trainer.step(np.ones((8, 1024), np.float32), np.arange(8)), flush=True)"""
    path = {"PYTHONPATH": str(Path(dunnock.__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=os.environ | path) as process:
        assert float(process.stdout.readline()) > 0
        process.send_signal(signal.SIGKILL)
    assert os.listdir() == ["model.onnx"]


def test_the_command_line_predicts_and_refuses():
    shape = [layers(), "--shape", "2x1024"]
    memory = json.loads(program("inspect", *shape, "--memory-budget", "12 MiB", "--json").stdout)["memory"]
    parts = ("weights", "arena", "scratch", "window", "data", "loading", "program")
    assert sum(memory[part] for part in parts) == memory["total"] <= 12 * MIB
    assert "streamed in each run" in program("inspect", *shape, "--memory-budget", "12MiB").stdout
    least = re.search(r"\((.*MiB)\)", program("bench", *shape, "--memory-budget", "1MB", status=1).stderr)[1]
    program("bench", *shape, "--memory-budget", least, "--runs", 1)
    assert "'lots' is not a size" in program("run", "model.onnx", "--memory-budget", "lots", status=2).stderr


def test_a_recipe_has_a_budget_too():
    np.save("x.npy", ROWS)
    np.save("y.npy", CLASSES)
    data = '[data]\ninputs = "x.npy"\nlabels = "y.npy"'
    Path("job.toml").write_text(f'model = "{layers()}"\nbatch_size = 4\nmemory_budget = "28MiB"\n{data}')
    memory = json.loads(program("inspect", "job.toml", "--json").stdout)["memory"]
    assert memory["total"] <= 28 * MIB < memory["streamed"]
    assert "the smallest that works is" in program("train", "job.toml", "--memory-budget", "8MiB", status=1).stderr
    program("train", "job.toml")
    assert Path("job-run/model.onnx").exists()
