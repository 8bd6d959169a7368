import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dunnock
import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind

from decoders import distance, logits_of, softmax, some_ids, write_tokenizer
from language_models import config_of, read_folder, seeded_weights, smol, write_folder, write_gguf
from models import keep_as_seed
from program import dunnock as run
from resident import MIB, in_fresh_process, peak_memory, restart_peak

LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
FAMILIES = {
    "llama": config_of("llama", attention_bias=True),
    "odd sizes": config_of("llama", 50, 37, heads=6, head_dim=10, num_key_value_heads=1, tie_word_embeddings=True),
    "qwen2": config_of("qwen2"),
    "qwen3": config_of("qwen3", head_dim=80),
    "qwen3_moe": config_of("qwen3_moe"),
}
FOLDER_ONLY = {
    "llama3": config_of("llama", rope_scaling=LLAMA3 | {"original_max_position_embeddings": 64}),
    "linear": config_of("llama", rope_scaling={"type": "linear", "factor": 2}),
    "mixed": config_of("qwen3_moe", norm_topk_prob=False, mlp_only_layers=[0]),
}
CONFIG = FAMILIES["llama"]


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "model", CONFIG, seeded_weights(CONFIG), 3, write_tokenizer(tmp_path / "text"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", FAMILIES | FOLDER_ONLY)
def test_each_family_matches_plain_numpy(tmp_path, name, dtype):
    config = (FAMILIES | FOLDER_ONLY)[name]
    weights, ids = seeded_weights(config, dtype), some_ids(300)
    expected = logits_of(config, weights, ids)
    paths = [write_folder(tmp_path, config, weights, 2)]
    paths += [write_gguf(tmp_path / "model.gguf", config, weights)] if name in FAMILIES else []
    for path in paths:
        assert distance(dunnock.Generator(path, strict="moe" not in config["model_type"]).logits(ids), expected) < 2e-5
        assert distance(dunnock.Generator(path, backends=["ref"]).logits(ids[:9], 7), expected[7:9]) < 2e-5


@pytest.mark.parametrize("quantize", [None, "q4_0"])
@pytest.mark.parametrize("name", FAMILIES)
def test_chunks_and_threads_change_no_bit(tmp_path, name, quantize):
    write_folder(tmp_path, FAMILIES[name], seeded_weights(FAMILIES[name]))
    ids = some_ids(600)
    whole = dunnock.Generator(tmp_path, 2, quantize=quantize).logits(ids)
    generator = dunnock.Generator(tmp_path, 1, quantize=quantize)
    for end in [1, 2, 5, 255, 256, 257, 258, 599, 600, 40]:
        np.testing.assert_array_equal(generator.logits(ids[:end], -1)[0], whole[end - 1])


def random_blocks(shape, kind):
    """The gguf package cannot make K-quants. These have any codes, and scales that give weights of a usual size."""
    random = np.random.default_rng(shape[0])
    blocks = random.integers(0, 256, (shape[0], shape[1] // 256, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    factors = {Kind.Q4_K: [3e-4, 2.2e-3], Kind.Q5_K: [1.5e-4, 2.3e-3], Kind.Q6_K: [4e-5]}[kind]
    scales = (random.uniform(0.5, 1, (*blocks.shape[:2], 1)) * factors).astype(np.float16).view(np.uint8)
    blocks[..., slice(-2, None) if kind == Kind.Q6_K else slice(4)] = scales
    return blocks.reshape(shape[0], -1)


def coded_model(path, kind):
    config = config_of("llama", 256, 512, 1)
    stored = seeded_weights(config)
    for name, array in stored.items():
        if array.ndim == 2:
            stored[name] = random_blocks(array.shape, kind) if kind.name.endswith("K") else gguf.quantize(array, kind)
    plain = {name: gguf.dequantize(array, kind) if array.ndim == 2 else array for name, array in stored.items()}
    return write_gguf(path, config, stored, kind), config, plain


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"])
def test_each_gguf_type(tmp_path, kind):
    path, config, plain = coded_model(tmp_path / "model.gguf", Kind[kind])
    expected = logits_of(config, plain, some_ids(40))
    # Only the cache is rounded on ref. On cpu, the activations are too.
    assert distance(dunnock.Generator(path, backends=["ref"]).logits(some_ids(40)[:2]), expected[:2]) < 1e-3
    assert distance(dunnock.Generator(path).logits(some_ids(40)), expected) < (0.02 if kind[0] == "Q" else 1e-5)


def test_quantising_at_load_stays_near(folder):
    exact = dunnock.Generator(folder).logits(some_ids(50))
    errors = [
        distance(dunnock.Generator(folder, quantize=kind).logits(some_ids(50)), exact) for kind in ("q8_0", "q4_0")
    ]
    assert 0 < errors[0] < 0.03 and errors[0] < errors[1] < 0.3


def test_gguf_in_parts_and_with_rope_factors(tmp_path):
    config = FOLDER_ONLY["linear"]
    weights = seeded_weights(config)
    factors = np.full(config["head_dim"] // 2, 2, np.float32)
    write_gguf(
        tmp_path / "m.gguf",
        config,
        weights,
        tensors_per_file=12,
        edit=lambda w: w.add_tensor("rope_freqs.weight", factors),
    )
    first, second = sorted(tmp_path.iterdir())
    assert distance(dunnock.Generator(first).logits(some_ids(30)), logits_of(config, weights, some_ids(30))) < 2e-5
    with pytest.raises(dunnock.Error, match=r"give the one whose name ends in -00001-of-00002\.gguf"):
        dunnock.Generator(second)
    second.unlink()
    with pytest.raises(dunnock.Error, match=r"its shard m-00002-of-00002\.gguf.*No such file"):
        dunnock.Generator(first)


def test_smol_follows_the_oracle_greedily():
    generator = dunnock.Generator(smol())
    prompt = generator.tokenizer.encode("The capital of France is")
    ids = prompt + generator.generate_ids(prompt, 24)
    expected = logits_of(*read_folder(smol()), ids[:-1], np.float32)
    assert expected.argmax(-1)[len(prompt) - 1 :].tolist() == ids[len(prompt) :]
    assert distance(generator.logits(ids[:-1]), expected) < 2e-5
    question = "What is the capital of France?"
    assert "Paris" in run("generate", smol(), "--chat", "--prompt", question, "--quantize", "q8_0", "-n", 20).stdout


def test_a_prefix_is_reused_and_nothing_is_planned_again(folder):
    generator = dunnock.Generator(folder)
    first = generator.generate_ids(some_ids(64), 10, stop_tokens=[])
    plans = generator.plans_made
    assert generator.positions_computed == 64 + 9
    assert generator.generate_ids(some_ids(64), 400, stop_tokens=[])[:10] == first
    assert (generator.positions_computed, generator.plans_made) == (73 + 400, plans)


def test_streams_may_be_interleaved(folder):
    generator = dunnock.Generator(folder)
    alone = [generator.generate_ids(some_ids(9, seed), 30) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: generator.generate_ids(some_ids(9, seed), 30), range(4))) == alone


def test_each_end_has_its_reason(folder):
    generator = dunnock.Generator(folder, context=12)
    all_ids = generator.generate_ids([1, 2, 3])
    stop = all_ids[4]
    for settings, count, reason in [
        ({}, 10, "context"),
        ({"max_tokens": 0}, 0, "max_tokens"),
        ({"max_tokens": 3}, 3, "max_tokens"),
        ({"stop_tokens": [stop]}, all_ids.index(stop) + 1, "stop"),
    ]:
        stream = generator.stream_ids([1, 2, 3], **settings)
        assert (list(stream), stream.end_reason) == (all_ids[:count], reason)


@pytest.mark.parametrize(("top_k", "top_p", "penalty"), [(0, 1, 1), (5, 1, 1), (0, 0.6, 1), (9, 0.7, 3)])
def test_draws_follow_the_distribution(folder, top_k, top_p, penalty):
    generator = dunnock.Generator(folder, 1)
    ids = some_ids(150)
    scores = generator.logits(ids, -1)[0].astype(np.float64)
    scores[ids] = np.where(scores[ids] < 0, scores[ids] * penalty, scores[ids] / penalty)
    order = np.argsort(-scores)[: top_k or None]
    chances = softmax(scores[order] / 0.4)
    chances = chances[np.cumsum(chances) - chances < top_p]
    settings = {"temperature": 0.4, "top_k": top_k, "top_p": top_p, "repetition_penalty": penalty}
    counts = Counter(generator.generate_ids(ids, 1, seed=seed, **settings)[0] for seed in range(4000))
    assert set(counts) <= set(order[: len(chances)])
    np.testing.assert_allclose(
        [counts[each] / 4000 for each in order[: len(chances)]], chances / chances.sum(), atol=0.025
    )
    seeded, again, one, other = (generator.generate_ids(ids, 40, seed=seed, **settings) for seed in (7, 7, None, None))
    assert seeded == again and one != other


def test_pieces_are_whole_characters_and_stop_at_a_text(folder):
    generator = dunnock.Generator(folder)
    for seed in range(20):
        stream = generator.stream("Größe", 60, temperature=1, seed=seed)
        whole = "".join(stream)
        assert whole == generator.tokenizer.decode(stream.ids)
        stop = whole[20:23]
        assert generator.generate("Größe", 60, temperature=1, seed=seed, stop=stop) == whole[: whole.index(stop)]


def test_the_command_gives_the_same_text(folder, tmp_path):
    expected = dunnock.Generator(folder).generate("a\nb", 9, temperature=2, top_k=9, seed=3)
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbfa\r\nb")
    for prompt in (["--prompt", "a\nb"], ["--prompt-file", tmp_path / "prompt.txt"]):
        result = run(
            "generate", folder, *prompt, "--max-tokens", 9, "--temperature", 2, "--top-k", 9, "--seed", 3, "--json"
        )
        assert json.loads(result.stdout)["text"] == expected
    assert "give --prompt" in run("generate", folder, status=2).stderr
    assert "the prompt is empty" in run("generate", folder, "--prompt", "", status=1).stderr


def tokens_and_peak(path, budget, length=70):
    ids = some_ids(length)
    idle = restart_peak()
    return dunnock.Generator(path, memory_budget=budget).generate_ids(ids, 12), peak_memory() - idle


@pytest.mark.parametrize(
    "config", [config_of("llama", 512, 2048, 6), config_of("qwen3_moe", 256, 256, 4, num_experts=32)]
)
def test_a_budget_gives_the_same_tokens(tmp_path, config):
    write_folder(tmp_path, config, seeded_weights(config))
    assert (tmp_path / "model.safetensors").stat().st_size > 80 * MIB
    tokens, peak = in_fresh_process(tokens_and_peak, tmp_path, 28 * MIB)
    assert tokens == tokens_and_peak(tmp_path, None)[0]
    assert peak <= 28 * MIB
    with pytest.raises(dunnock.Error, match="the smallest that works is") as refusal:
        dunnock.Generator(tmp_path, memory_budget=MIB)
    smallest = int(re.search(r"is (\d+) bytes", str(refusal.value))[1])
    tokens, peak = in_fresh_process(tokens_and_peak, tmp_path, smallest, 40)
    assert tokens == tokens_and_peak(tmp_path, None, 40)[0]
    assert peak <= smallest


@pytest.mark.parametrize(
    ("ids", "settings", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([0] * 701, {}, "the prompt has 701 tokens, but the context holds 700"),
        ([301], {}, "there is no token 301"),
        ([[1]], {}, "flat list"),
        ([1], {"temperature": float("nan")}, "temperature"),
        ([1], {"top_p": 0}, "top_p"),
    ],
)
def test_a_bad_request_is_named(folder, ids, settings, message):
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Generator(folder).generate_ids(ids, **settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gemma"}, "the architecture 'gemma'"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4}}, "the rope scaling 'yarn'"),
        ({"num_hidden_layers": 3}, "it lacks tensor 'model.layers.2"),
        ({"num_hidden_layers": 1}, "its tensor 'model.layers.1.* has no place"),
        ({"num_key_value_heads": 4}, "k_proj.weight' is 32x64, but the settings call for 64x64"),
        ({"num_attention_heads": 0}, "cannot have 0 heads"),
    ],
)
def test_a_bad_config_is_named(folder, change, message):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Generator(folder)


def test_missing_and_cut_files_are_named(folder, tmp_path):
    (folder / "model-00002-of-00003.safetensors").unlink()
    assert "its shard model-00002-of-00003.safetensors" in run("generate", folder, "-p", "a", status=1).stderr
    content = write_gguf(tmp_path / "m.gguf", CONFIG, seeded_weights(CONFIG), text=folder).read_bytes()
    for size in [*range(4, 9000, 97), len(content) - 40]:
        (tmp_path / "cut.gguf").write_bytes(content[:size])
        with pytest.raises(dunnock.Error, match=r"cut\.gguf: the file is cut short"):
            dunnock.Generator(tmp_path / "cut.gguf")
    other = write_gguf(
        tmp_path / "m.gguf",
        CONFIG,
        {},
        edit=lambda w: w.add_tensor("t", np.zeros((1, 110), np.uint8), raw_dtype=Kind.Q3_K),
    )
    with pytest.raises(dunnock.Unsupported, match="tensor 't' has the type Q3_K"):
        dunnock.Generator(other)


def test_scores_that_are_not_finite_are_an_error(tmp_path):
    weights = seeded_weights(CONFIG)
    weights["lm_head.weight"][200, 3] = np.nan
    for quantize in (None, "q8_0"):
        with pytest.raises(dunnock.Error, match="not finite"):
            dunnock.Generator(write_folder(tmp_path, CONFIG, weights), quantize=quantize).generate_ids([1])


@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_the_smallest_models_run(tmp_path, family):
    config = config_of(family, 4, 4, 1, 2, vocab_size=3) | ({"num_experts": 2} if "moe" in family else {})
    weights = seeded_weights(config)
    write_folder(tmp_path, config, weights)
    keep_as_seed(
        (tmp_path / "config.json").read_bytes() + b"\0" + (tmp_path / "model.safetensors").read_bytes(), "language"
    )
    text = {
        "model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]},
        "added_tokens": [{"id": 2, "content": "<|im_end|>", "special": True}],
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(text))
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"eos_token": "<|im_end|>", "chat_template": "<|im_start|>"})
    )
    path = write_gguf(tmp_path / "m.gguf", config, weights, text=tmp_path)
    keep_as_seed(path.read_bytes(), "language")
    assert dunnock.Tokenizer(path).encode("aaa") == [1, 0]
    assert distance(dunnock.Generator(path).logits([0, 1, 2]), logits_of(config, weights, [0, 1, 2])) < 2e-5
