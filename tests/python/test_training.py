"""dunnock.Trainer: losses, optimisers, schedules, fitting and checkpoints, against formulas in NumPy."""

import json
import threading
from pathlib import Path

import dunnock
import numpy as np
import pytest
from onnx import helper

from models import onnx_model, rand, value_info

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

X, W, B = rand(7, 6), rand(4, 6), rand(4)
CLASSES = np.array([0, 3, 1, 2, 3, 0, 1])
TARGETS = np.abs(rand(7, 4)) / np.abs(rand(7, 4)).sum(1, keepdims=True)
LOGITS = X.astype(np.float64) @ W.T + B


def linear(*more, outputs=("y",)):
    nodes = [helper.make_node("Gemm", ["x", "w", "b"], ["y"], "layer", transB=1), *more]
    return onnx_model(nodes, [value_info("x", X, ["n", 6])], outputs, {"w": W, "b": B}).SerializeToString()


def log_softmax(y):
    return y - np.log(np.exp(y).sum(1, keepdims=True))


def smoothed(y, labels, weights=(2, 1, 0.5, 3), smoothing=0.2, ignored=3):
    kept = labels != ignored
    targets = (np.eye(4)[labels] * (1 - smoothing) + smoothing / 4) * weights
    return -(targets * log_softmax(y))[kept].sum() / np.take(weights, labels[kept]).sum()


def slopes(function, y):
    steps = np.eye(y.size).reshape(-1, *y.shape) * 1e-6
    return np.reshape([(function(y + step) - function(y - step)) / 2e-6 for step in steps], y.shape)


@pytest.mark.parametrize(
    ("loss", "labels", "formula"),
    [
        ("cross_entropy", CLASSES, lambda y: -log_softmax(y)[range(7), CLASSES].mean()),
        ("cross_entropy", CLASSES.astype(np.uint8)[:, None], lambda y: -log_softmax(y)[range(7), CLASSES].mean()),
        ("cross_entropy", TARGETS, lambda y: -(TARGETS * log_softmax(y)).sum(1).mean()),
        (
            dunnock.Loss(label_smoothing=0.2, class_weights=[2, 1, 0.5, 3], ignore_index=3),
            CLASSES,
            lambda y: smoothed(y, CLASSES),
        ),
        ("binary_cross_entropy", TARGETS, lambda y: (np.log1p(np.exp(y)) - y * TARGETS).mean()),
        ("mse", TARGETS.astype(np.float64), lambda y: ((y - TARGETS) ** 2).mean()),
        ("l1", TARGETS, lambda y: np.abs(y - TARGETS).mean()),
        ("kl", TARGETS, lambda y: (TARGETS * (np.log(TARGETS) - log_softmax(y))).sum() / 7),
        (dunnock.Loss("output", weight=3), None, lambda y: 3 * y.mean()),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "ref"])
def test_losses_and_their_gradients(loss, labels, formula, backend):
    trainer = dunnock.Trainer(linear(), loss, dunnock.SGD(lr=0.5), backends=[backend])
    dy = slopes(formula, LOGITS)
    found = trainer.gradients({"x": X}, labels, ["w", "x", "y"])
    for name, expected in {"w": dy.T @ X, "x": dy @ W, "y": dy}.items():
        np.testing.assert_allclose(found[name], expected, atol=2e-6)
    assert trainer.step({"x": X}, labels) == pytest.approx(formula(LOGITS), rel=1e-5)
    np.testing.assert_allclose(trainer.weights()["w"], W - 0.5 * dy.T @ X, atol=2e-6)
    np.testing.assert_allclose(trainer.weights()["b"], B - 0.5 * dy.sum(0), atol=2e-6)


def test_a_last_softmax_is_not_applied_twice():
    model = linear(helper.make_node("Softmax", ["y"], ["p"]), outputs=["p"])
    assert dunnock.Trainer(model).step(X, CLASSES) == dunnock.Trainer(linear()).step(X, CLASSES)


def test_several_outputs_have_their_own_labels():
    model = linear(helper.make_node("Tanh", ["y"], ["z"]), outputs=["y", "z"])
    losses = [dunnock.Loss("mse", "z", 0.25), dunnock.Loss(output="y")]
    expected = ((np.tanh(LOGITS) - TARGETS) ** 2).mean() / 4 - log_softmax(LOGITS)[range(7), CLASSES].mean()
    for labels in ([TARGETS, CLASSES], {"y": CLASSES, "z": TARGETS}):
        assert dunnock.Trainer(model, losses).step(X, labels) == pytest.approx(expected, rel=1e-5)


def adam(lr, decay, decoupled):
    def update(w, g, state, t):
        w, g = (w * (1 - lr * decay), g) if decoupled else (w, g + decay * w)
        state[:] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
        return w - lr * state[0] / (1 - 0.9**t) / (np.sqrt(state[1] / (1 - 0.999**t)) + 1e-8)

    return update


def momentum(looks_ahead):
    def update(w, g, state, t):
        state[0] = 0.8 * state[0] + g + 0.1 * w
        return w - 0.1 * (g + 0.1 * w + 0.8 * state[0] if looks_ahead else state[0])

    return update


@pytest.mark.parametrize(
    ("optimizer", "update"),
    [
        (dunnock.SGD(0.1, 0.8, 0.1), momentum(False)),
        (dunnock.SGD(0.1, 0.8, 0.1, nesterov=True), momentum(True)),
        (dunnock.Adam(0.01, weight_decay=0.1), adam(0.01, 0.1, False)),
        (dunnock.AdamW(0.01), adam(0.01, 0.01, True)),
    ],
)
@pytest.mark.parametrize(("clip", "accumulate", "backend"), [(0, 1, "cpu"), (0.3, 2, "cpu"), (0.3, 1, "ref")])
def test_optimisers_with_clipping_and_accumulation(optimizer, update, clip, accumulate, backend):
    trainer = dunnock.Trainer(linear(), "mse", optimizer, "w", None, [backend], clip_norm=clip, accumulate=accumulate)
    w, state = W.astype(np.float64), [0, 0]
    for t in range(1, 6):
        parts = [slice(i, 5 + i) for i in range(accumulate)]
        g = np.mean([2 * (X[part] @ w.T + B - TARGETS[part]).T @ X[part] / 20 for part in parts], 0)
        w = update(w, g * min(clip / (np.linalg.norm(g) + 1e-6), 1) if clip else g, state, t)
        for part in parts:
            trainer.step(X[part], TARGETS[part])
    np.testing.assert_allclose(trainer.weights()["w"], w, atol=2e-6)
    np.testing.assert_array_equal(trainer.weights()["b"], B)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (dunnock.Schedule(warmup_steps=4), [0.25, 0.5, 0.75, 1, 1, 1]),
        (dunnock.Schedule("step", step_size=2, gamma=0.5), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (dunnock.Schedule("exponential", 1, gamma=0.5), [1, 1, 0.5, 0.25, 0.125, 0.0625]),
        (dunnock.Schedule("linear", 2), [0.5, 1, 1, 0.75, 0.5, 0.25]),
        (dunnock.Schedule("cosine", steps=3, final_factor=0.2), [1, 0.8, 0.4, 0.2, 0.2, 0.2]),
    ],
)
def test_schedules(schedule, factors):
    rates = []
    trainer = dunnock.Trainer(linear(), optimizer=dunnock.SGD(0.1), schedule=schedule)
    trainer.fit((X, CLASSES), 3, batch_size=4, on_step=lambda record: rates.append(record.lr))
    np.testing.assert_allclose(rates, np.multiply(factors, 0.1))


def assert_same_weights(trainer, expected):
    np.testing.assert_equal(trainer.weights(), expected)


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (X, CLASSES + 1, "sample 1 of the batch: the label 4 is not one of the classes 0 to 3"),
        (X, CLASSES - 1, "sample 0 of the batch: the label -1"),
        (X, CLASSES + 0.5, "the label 0.5"),
        (X, CLASSES[:5], r"the labels are \[5\]"),
        (X, None, "take 1 label tensor"),
        (X[:, :5], CLASSES, "input 'x' has the wrong shape"),
        (X * np.nan, CLASSES, "step 2: the loss is NaN"),
    ],
)
def test_a_bad_batch_changes_nothing(inputs, labels, message):
    trainer, other = dunnock.Trainer(linear()), dunnock.Trainer(linear())
    trainer.step(X, CLASSES)
    with pytest.raises(dunnock.Error, match=message):
        trainer.step(inputs, labels)
    trainer.step(X, CLASSES)
    other.fit([(X, CLASSES)], 2)
    assert_same_weights(trainer, other.weights())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainable": ["w", "fc.*"]}, r"'fc\.\*' matches no weight"),
        ({"loss": "cross-entropy"}, "did you mean 'cross_entropy'"),
        ({"optimizer": dunnock.SGD(-1)}, "lr must be 0 or more"),
        ({"schedule": dunnock.Schedule("step")}, "needs a step_size"),
        ({"live_batch_norm": True}, "no batch norm"),
        ({"lora": dunnock.Lora(targets=["b"])}, "matches no dense layer"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Trainer(linear(), **settings)


def test_an_overflow_halves_the_loss_scale_and_misses_the_weights():
    trainer = dunnock.Trainer(linear(), "mse", dunnock.SGD(1e-20), precision="fp16")
    before = trainer.weights()
    trainer.step(X * np.float32(1e4), TARGETS * 1e13)
    assert trainer.loss_scale == 32768
    assert_same_weights(trainer, before)


CNN = [
    {"type": "conv", "filters": 20, "size": 3, "bias": False},
    {"type": "batch_norm", "activation": "relu"},
    {"type": "max_pool"},
    {"type": "flatten"},
    {"type": "dropout", "rate": 0.2},
    {"type": "dense", "units": 3},
]
SIDES = np.arange(50) % 3
PICTURES = rand(50, 6, 6, 3) + np.eye(3, dtype=np.float32)[SIDES][:, None, None]


def cnn(**settings):
    return dunnock.Trainer(dunnock.from_layers([6, 6, 3], CNN), **{"optimizer": dunnock.Adam(0.01)} | settings)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_fit_learns_and_keeps_a_short_last_batch(precision):
    trainer, steps = cnn(precision=precision), []
    history = trainer.fit((PICTURES, SIDES), 4, batch_size=16, flip=True, crop=1, on_step=steps.append)
    assert [(record.epoch, record.step) for record in history] == [(1, 4), (2, 8), (3, 12), (4, 16)]
    assert (steps[-1].batch, steps[-1].batches) == (4, 4)
    assert trainer.evaluate((PICTURES, SIDES)).accuracy == 1


def test_the_checkpoint_of_a_finished_fit_starts_a_new_one(tmp_path):
    cnn().fit((PICTURES, SIDES), 2, batch_size=25, checkpoint=tmp_path / "c.safetensors")
    trainer = cnn()
    trainer.load(tmp_path / "c.safetensors")
    trainer.fit((PICTURES, SIDES), 2, batch_size=25)
    assert trainer.steps == 8


def test_pictures_are_not_flipped_away_from_their_masks():
    trainer = dunnock.Trainer(dunnock.from_layers([6, 6, 3], [{"type": "conv", "filters": 3, "size": 1}]), loss="mse")
    with pytest.raises(dunnock.Error, match="flip and crop move only the picture"):
        trainer.fit((PICTURES, PICTURES), 1, flip=True)


def test_a_wide_lstm_trains_to_the_same_bits_on_any_threads():
    layers = [{"type": "lstm", "units": 288}, {"type": "dense", "units": 3}]
    one, two = (
        dunnock.Trainer(dunnock.from_layers([4, 5], layers), threads=threads).gradients(rand(2, 4, 5), [0, 2])
        for threads in (1, 2)
    )
    assert all(np.array_equal(one[name], two[name]) for name in one)


def test_all_kinds_of_data_and_thread_counts_give_the_same_bits():
    batches = [(PICTURES[i : i + 25], SIDES[i : i + 25]) for i in (0, 25)]
    samples = dunnock.Dataset(50, lambda i: (PICTURES[i], SIDES[i]))
    results = []
    for threads, data in enumerate([(PICTURES, SIDES), samples, batches, lambda: iter(batches)], 1):
        trainer = cnn(threads=threads)
        trainer.fit(data, 2, batch_size=25, shuffle=False)
        results.append(trainer.weights())
        assert_same_weights(trainer, results[0])
    with pytest.raises(dunnock.Error, match="read only once"):
        cnn().fit(iter(batches), 2)


def test_early_stopping_keeps_the_best_epoch():
    trainer, wrong = cnn(), (PICTURES, (SIDES + 1) % 3)
    history = trainer.fit((PICTURES, SIDES), 20, validation=wrong, patience=2)
    assert len(history) == 3
    assert trainer.evaluate(wrong).loss == history[0].validation.loss


@pytest.mark.parametrize("stop", [1, 4, 7])
def test_a_stopped_fit_resumes_to_the_same_bits(stop):
    settings = {"accumulate": 3, "schedule": dunnock.Schedule("cosine", 1)}
    run = {"data": (PICTURES, SIDES), "epochs": 3, "batch_size": 16, "flip": True, "validation": (PICTURES, SIDES)}
    whole, first, second = (cnn(**settings) for _ in range(3))
    expected = whole.fit(**run)
    first.fit(**run, checkpoint="c.safetensors", on_step=lambda record: record.step == stop and first.request_stop())
    assert first.steps == stop
    second.load("c.safetensors")
    assert [record.training.loss for record in second.fit(**run)] == [record.training.loss for record in expected]
    assert_same_weights(second, whole.weights())


def test_ctrl_c_saves_and_raises():
    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cnn().fit((PICTURES, SIDES), 5, checkpoint="c.safetensors", on_step=interrupt)
    trainer = cnn()
    trainer.load("c.safetensors")
    assert trainer.steps == 1


def test_a_stop_from_another_thread_leaves_whole_steps():
    model = dunnock.from_layers([200], [{"type": "dense", "units": 200, "activation": "tanh"}] * 12)
    trainer, other, x = dunnock.Trainer(model, "mse"), dunnock.Trainer(model, "mse"), rand(64, 200)
    for delay in np.linspace(0.002, 0.01, 10):
        started = threading.Event()
        stopper = threading.Timer(delay, lambda started=started: started.wait() and trainer.request_stop())
        stopper.start()
        trainer.fit(lambda started=started: started.set() or [(x, x)], 10**6, resume=False)
        stopper.join()
    while other.steps < trainer.steps:
        other.step(x, x)
    assert_same_weights(trainer, other.weights())


def header_of(path):
    content = Path(path).read_bytes()
    size = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + size]), content[8 + size :]


def test_checkpoints_are_safetensors_in_the_files_layout():
    trainer = cnn()
    trainer.step(PICTURES, SIDES)
    trainer.save("c.safetensors")
    header, data = header_of("c.safetensors")
    assert json.loads(header["__metadata__"]["dunnock"])["version"] == 1
    assert header["dunnock/square/conv1.weight"]["shape"] == [20, 3, 3, 3]
    for name, value in trainer.weights().items():
        assert data[slice(*header[name]["data_offsets"])] == value.tobytes()


def test_wrong_checkpoints_change_nothing():
    cnn().save("c.safetensors")
    content = Path("c.safetensors").read_bytes()
    Path("short").write_bytes(content[:-9])
    Path("later").write_bytes(content.replace(b'version\\":1', b'version\\":2'))
    Path("text").write_text("not a checkpoint")
    dunnock.Trainer(linear()).save("other")
    trainer = cnn(optimizer=dunnock.SGD(0.1, 0.9))
    trainer.step(PICTURES, SIDES)
    before = trainer.weights()
    causes = {"short": "cut short", "later": "upgrade", "text": "not a safetensors", "other": "another model"}
    for path, message in (causes | {"c.safetensors": "another optimiser"}).items():
        with pytest.raises(dunnock.Error, match=f"{path}: .*{message}"):
            trainer.load(path)
    assert_same_weights(trainer, before)
    trainer.load("c.safetensors", weights_only=True)
    assert_same_weights(trainer, cnn().weights())


@pytest.mark.parametrize(
    ("nodes", "x", "expected"),
    [
        ([("Elu", ["h"], ["y"])], [100, 1, 0, -1], [100, 1, 0, -np.exp(-1)]),
        ([("Celu", ["h"], ["y"])], [100, 1, 0, -1], [100, 1, 0, -np.exp(-1)]),
        ([("ReduceL2", ["h"], ["n"]), ("Max", ["n", "high"], ["m"]), ("Div", ["h", "m"], ["y"])], [0] * 4, [0] * 4),
        ([("LpNormalization", ["h"], ["y"])], [0] * 4, [0] * 4),
        ([("Mul", ["h", "h"], ["s"]), ("Sqrt", ["s"], ["y"])], [0, 0, 1, -2], [0, 0, 1, 2]),
        ([("Abs", ["h"], ["a"]), ("Pow", ["a", "third"], ["y"])], [0, 0, 1, 8], [0, 0, 1 / 3, 2 / 3]),
        ([("Sigmoid", ["h"], ["s"]), ("Log", ["s"], ["y"])], [-200, 0, 0, 200], [-200, 0, 0, 0]),
        (
            [
                ("Add", ["h", "masked"], ["m"]),
                ("Softmax", ["m"], ["p"]),
                ("IsNaN", ["p"], ["n"]),
                ("Where", ["n", "low", "p"], ["y"]),
            ],
            [1, 2, 3, 4],
            [0] * 4,
        ),
        ([("Clip", ["h", "low", "high"], ["y"])], [-1, 1, 0.5, 2], [0, 0, 0.5, 0]),
    ],
)
def test_gradients_at_edges_are_finite_and_are_what_a_step_takes(nodes, x, expected):
    x, weights = np.float32([x]), {"w": np.ones(4, np.float32), "low": np.float32(-1), "high": np.float32(1)}
    weights |= {"third": np.float32(1 / 3), "masked": np.float32(-np.inf)}
    nodes = [helper.make_node(*node) for node in [("Mul", ["x", "w"], ["h"]), *nodes]]
    model = onnx_model(nodes, {"x": x}, ["y"], weights).SerializeToString()
    trainer = dunnock.Trainer(model, loss="output", optimizer=dunnock.SGD(lr=4), trainable=["w"])
    np.testing.assert_allclose(4 * trainer.gradients(x)["w"], expected, atol=1e-6)
    trainer.step(x)
    np.testing.assert_allclose(1 - trainer.weights()["w"], expected, atol=1e-5)


def test_a_checkpoint_never_overwrites_the_model():
    Path("m.onnx").write_bytes(linear())
    with pytest.raises(dunnock.Error, match="overwrite the model itself"):
        dunnock.Trainer("m.onnx").fit((X, CLASSES), checkpoint="m.onnx")
    assert Path("m.onnx").read_bytes() == linear()


def test_saving_keeps_permissions_and_links():
    Path("link").symlink_to("saved")
    dunnock.Trainer(linear()).save("link")
    Path("saved").chmod(0o600)
    dunnock.Trainer(linear()).save("link")
    assert (Path("link").is_symlink(), Path("saved").stat().st_mode & 0o777) == (True, 0o600)


def test_a_fit_that_resumes_with_no_validation_keeps_its_last_weights():
    resumed, whole = dunnock.Trainer(linear()), dunnock.Trainer(linear())
    resumed.fit((X, CLASSES), 5, validation=(X, CLASSES), on_epoch=lambda _: resumed.request_stop())
    for trainer in (resumed, whole):
        trainer.fit((X, CLASSES), 5)
    np.testing.assert_array_equal(resumed.weights()["w"], whole.weights()["w"])


def test_ctrl_c_while_data_is_read_saves_too():
    def batches():
        yield X, CLASSES
        yield X, CLASSES
        raise KeyboardInterrupt

    trainer, later = dunnock.Trainer(linear()), dunnock.Trainer(linear())
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(batches, checkpoint="saved")
    later.load("saved")
    assert later.steps == trainer.steps > 0


def test_loading_undoes_a_change_to_a_frozen_weight():
    trainer = dunnock.Trainer(linear(), trainable=["b"])
    trainer.save("saved")
    trainer.set_weights({"w": W * 0})
    trainer.load("saved")
    np.testing.assert_allclose(trainer.predict(X)["y"], LOGITS, atol=1e-5)


def test_labels_in_place_of_a_count_are_explained():
    for call in (dunnock.Trainer(linear()).fit, dunnock.Trainer(linear()).evaluate):
        with pytest.raises(TypeError, match="one pair"):
            call(X, CLASSES)


def test_a_gradient_that_is_not_finite_leaves_its_weight():
    x, ones = np.float32([[1, 0.5]]), np.ones(2, np.float32)
    nodes = [helper.make_node("Mul", ["x", "w"], ["h"]), helper.make_node("Acos", ["h"], ["y"])]
    trainer = dunnock.Trainer(onnx_model(nodes, {"x": x}, ["y"], {"w": ones}).SerializeToString(), loss="output")
    with pytest.raises(dunnock.Error, match="gradient is not finite"):
        trainer.step(x)
    np.testing.assert_array_equal(trainer.weights()["w"], ones)
    assert np.isfinite(trainer.step(x / 2))
