import json
import re

import dunnock
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from safetensors.numpy import load_file

from decoders import TEXTS, distance, logits_of, softmax, some_ids, write_tokenizer
from language_models import config_of, seeded_weights, write_folder, write_gguf
from program import dunnock as run

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
# The vocabulary takes the loss several rounds.
CONFIG = config_of("llama", vocab_size=4500)
BATCH = [some_ids(40), some_ids(7, 1)]
LABELS = [[-100] * 25 + BATCH[0][25:], BATCH[1]]


def factors_of(trainer):
    trainer.save_adapter("adapter")
    return load_file("adapter/adapter_model.safetensors")


def merged(weights, factors):
    """As PEFT applies them, with a rank of 8 and an alpha of 16."""
    result = dict(weights)
    for name in (name for name in factors if "lora_A" in name):
        own = name.removeprefix("base_model.model.").replace(".lora_A", "")
        result[own] = weights[own] + 2 * factors[name.replace("lora_A", "lora_B")].astype(np.float64) @ factors[name]
    return result


def loss_of(config, weights):
    losses = []
    for ids, labels in zip(BATCH, LABELS, strict=True):
        chances = softmax(logits_of(config, weights, ids))
        losses += [-np.log(chances[i, label]) for i, label in enumerate(labels[1:]) if label >= 0]
    return np.mean(losses)


@pytest.mark.parametrize("as_gguf", [False, True])
@pytest.mark.parametrize("config", [CONFIG, config_of("qwen2"), config_of("qwen3"), config_of("qwen3_moe")])
def test_the_loss_and_its_gradients_match_the_oracle(tmp_path, config, as_gguf):
    weights = seeded_weights(config)
    path = write_gguf(tmp_path / "m.gguf", config, weights) if as_gguf else write_folder(tmp_path, config, weights)
    trainer = dunnock.LoraTrainer(path, optimizer=dunnock.SGD(lr=0.25))
    trainer.step(BATCH, LABELS)
    before = factors_of(trainer)
    assert (
        distance(
            dunnock.Generator(path, adapter="adapter").logits(BATCH[0]),
            logits_of(config, merged(weights, before), BATCH[0]),
        )
        < 2e-5
    )
    assert trainer.step(BATCH, LABELS) == pytest.approx(loss_of(config, merged(weights, before)), rel=1e-5)
    after = factors_of(trainer)
    for name in (name for name in before if "layers.0" in name):
        gradient = (before[name].astype(np.float64) - after[name]) / 0.25
        up, down = (
            loss_of(config, merged(weights, before | {name: before[name] + step * gradient})) for step in (1e-5, -1e-5)
        )
        assert (up - down) / 2e-5 == pytest.approx((gradient**2).sum(), rel=2e-3), name


@pytest.mark.parametrize("kind", [Kind.BF16, Kind.Q8_0, Kind.Q4_1])
def test_it_learns_over_a_narrow_base(tmp_path, kind):
    path = write_gguf(tmp_path / "m.gguf", CONFIG, seeded_weights(CONFIG), kind)
    trainer = dunnock.LoraTrainer(path, optimizer=dunnock.AdamW(lr=0.02), clip_norm=1)
    for _ in range(80):
        trainer.step([BATCH[1]])
    trainer.save_adapter("adapter")
    generator = dunnock.Generator(path)
    untuned = generator.generate_ids(BATCH[1][:1], 6)
    generator.set_adapter("adapter/adapter_model.safetensors")
    assert generator.generate_ids(BATCH[1][:1], 6) == BATCH[1][1:] != untuned
    generator.set_adapter(None)
    assert generator.generate_ids(BATCH[1][:1], 6) == untuned


def test_a_checkpoint_threads_and_a_budget_change_no_bit(tmp_path):
    write_folder(tmp_path, CONFIG, seeded_weights(CONFIG))
    first, second = (
        dunnock.LoraTrainer(tmp_path, threads=1),
        dunnock.LoraTrainer(tmp_path, threads=2, seed=5, memory_budget=16 << 20),
    )
    first.step(BATCH[:1])
    first.save("run.safetensors", "a note")
    assert (second.load("run.safetensors"), second.steps) == ("a note", 1)
    assert [first.step(BATCH[:1]) for _ in range(3)] == [second.step(BATCH[:1]) for _ in range(3)]


def test_bad_settings_batches_and_adapters_are_named(tmp_path):
    write_folder(tmp_path, CONFIG, seeded_weights(CONFIG))
    trainer = dunnock.LoraTrainer(tmp_path, dunnock.Lora(4, targets=["q_proj", "*.1.mlp.up_proj"]))
    assert len(trainer.targets) == 3
    trainer.save_adapter("adapter")
    other = config_of("llama", 32)
    for work, message in [
        (lambda: dunnock.LoraTrainer(tmp_path, dunnock.Lora(targets=["query"])), "no layer matches 'query'"),
        (lambda: trainer.step([[1]]), "no token counts"),
        (lambda: trainer.step([[1, 2], [1, 4500]]), "example 1: there is no token 4500"),
        (lambda: trainer.step([[1] * 701]), "more tokens than the context"),
        (lambda: dunnock.LoraTrainer(tmp_path).load("adapter"), "rank 4"),
        (
            lambda: dunnock.Generator(
                write_folder(tmp_path / "other", other, seeded_weights(other)), adapter="adapter"
            ),
            "trained on another",
        ),
    ]:
        with pytest.raises(dunnock.Error, match=message):
            work()
    assert trainer.steps == 0


def write_recipe(tmp_path, name, content, epochs=2):
    if not (tmp_path / "model").exists():
        write_tokenizer(write_folder(tmp_path / "model", CONFIG, seeded_weights(CONFIG)))
    (tmp_path / name).write_bytes(content)
    (tmp_path / "r.toml").write_text(
        f'model = "model"\nepochs = {epochs}\n[data]\ntext = "{name}"\nlength = 48\n[validation]\ntext = "{name}"\n'
    )
    return "r.toml"


def losses_of(recipe, *flags):
    return [epoch["validation_loss"] for epoch in json.loads(run("train", recipe, "--json", *flags).stdout)["epochs"]]


RECORDS = [
    {"text": TEXTS[1]},
    {"prompt": "Size?", "completion": " Größe"},
    {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "world"}]},
]


@pytest.mark.parametrize(
    ("name", "content"), [("a.txt", "\n".join(TEXTS[1:4])), ("a.JSONL", "\n\n".join(map(json.dumps, RECORDS)))]
)
def test_a_recipe_learns_resumes_and_reads_files_as_users_save_them(tmp_path, name, content):
    whole = losses_of(write_recipe(tmp_path, name, content.encode(), 3))
    assert whole == sorted(whole, reverse=True)
    windows = content.replace("\n", "\r\n").encode("utf-8-sig")
    assert losses_of(write_recipe(tmp_path, name, windows, 1), "--restart") == whole[:1]
    assert losses_of(write_recipe(tmp_path, name, windows, 3), "--resume") == whole
    assert json.loads(run("inspect", "r.toml", "--json").stdout)["memory"]
    assert json.loads(run("generate", "model", "--adapter", "r-run", "-p", "Size?", "-n", 2, "--json").stdout)["ids"]
    assert (
        "differ"
        in run(
            "train", write_recipe(tmp_path, name, content.replace("return", "yield").encode()), "--resume", status=1
        ).stderr
    )


def test_a_reply_that_opens_a_chat_counts_without_its_header(tmp_path):
    reply = {"role": "assistant", "content": "world"}
    recipe = write_recipe(tmp_path, "a.jsonl", json.dumps({"messages": [reply]}).encode(), 1)
    tokenizer = dunnock.Tokenizer("model")
    ids = tokenizer.encode_chat([reply], ask_reply=False)
    start = next(i for i in range(len(ids)) if tokenizer.decode(ids[i:]).startswith("world"))
    expected = dunnock.LoraTrainer("model").evaluate([ids], [[-100] * start + ids[start:]])
    assert json.loads(run("train", recipe, "--json").stdout)["epochs"][0]["loss"] == pytest.approx(expected)


def test_only_a_completion_counts(tmp_path):
    recipe = write_recipe(tmp_path, "a.jsonl", json.dumps(RECORDS[1]).encode(), 1)
    tokenizer = dunnock.Tokenizer("model")
    ids, start = [*tokenizer.encode("Size? Größe"), tokenizer.end_token], len(tokenizer.encode("Size?"))
    expected = dunnock.LoraTrainer("model").evaluate([ids], [[-100] * start + ids[start:]])
    assert json.loads(run("train", recipe, "--json").stdout)["epochs"][0]["loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "no text to learn from"),
        ("a.txt", "Größe".encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "Größe".encode("latin-1"), "not UTF-8 at byte 3"),
        ("a.jsonl", b'{"text": "ab"}\n{"text": "a', "line 2: each line must be one record"),
        ("a.jsonl", b'{"body": "ab"}', 'line 1: a record needs "text".*this has body'),
    ],
)
def test_bad_data_is_named(tmp_path, name, content, message):
    assert re.search(message, run("train", write_recipe(tmp_path, name, content), status=1).stderr)
