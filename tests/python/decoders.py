"""A decoder in plain NumPy, as the oracle of generation, and small tokenisers."""

import json
import re
from collections import Counter
from itertools import pairwise

import numpy as np

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEXTS = [
    "Hello, world! It's 12345 o'clock; I'LL say they've won.\r\n\r\n  Next\tline   ",
    "def f(x):\n    return {'a': x ** 2}  # 3.14e-10\n\n\n\t\t}",
    "Größe, cafe\u0301 et café, Ελληνικά, русский, עברית, العربية ١٢٣, हिन्दी, ไทย",
    "東京は日本の首都です。한국어 \u1112\u1161\u11ab 中文 ½ ² Ⅷ",
    "🍕👨‍👩‍👧‍👦 🇩🇪 ❤️ \u00a0\u180e\u2028\u0085\u200b \x00\x04\x7f",
    "<|im_start|>user\n<think>a<|im_end|><|im_end",
]
CHATML = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}"
    "{{ '<|im_start|>system\\nYou are brief.<|im_end|>\\n' }}{% endif %}"
    "{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}{{ '<|im_start|>assistant\n' }}"
)
LLAMA3 = (
    "<|begin_of_text|>{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
    "{{ m.content | trim }}<|eot_id|>{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}"
)


def learn_merges(size):
    """Byte pairs, the commonest first. Each byte stands as a printable letter, as in GPT-2."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = {byte: chr(byte) for byte in printable} | {byte: chr(256 + i) for i, byte in enumerate(others)}
    words = [" ".join(letters[byte] for byte in word.encode()) for word in re.findall(r" ?\S+", " ".join(TEXTS[:5]))]
    tokens, merges = list(letters.values()), []
    while len(tokens) < size:
        pair = max(counts := Counter(each for word in words for each in pairwise(word.split(" "))), key=counts.get)
        joined = "".join(pair)
        words = [re.sub(rf"(?<![^ ]){re.escape(' '.join(pair))}(?![^ ])", lambda _, j=joined: j, w) for w in words]
        merges.append(pair)
        tokens += [joined] * (joined not in tokens)
    return {token: i for i, token in enumerate(tokens)}, merges


def write_tokenizer(folder, words="qwen2", size=296):
    """Of the kind that Qwen or Llama 3 has."""
    is_llama = words == "llama-bpe"
    vocabulary, merges = learn_merges(size)
    special = (
        ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
        if is_llama
        else ["<|im_start|>", "<|im_end|>"]
    )
    plain = {"single_word": False, "lstrip": False, "rstrip": False}
    added = [
        plain | {"id": size + i, "content": text, "special": text in special, "normalized": text not in special}
        for i, text in enumerate([*special, "<think>"])
    ]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    split = {"pattern": {"Regex": WORDS % ("{1,3}" if is_llama else "")}, "behavior": "Isolated", "invert": False}
    start = {"SpecialToken": {"id": special[0], "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    with_start = {"type": "TemplateProcessing", "single": [start, first], "pair": [start, first, start, second]}
    with_start["special_tokens"] = {special[0]: {"id": special[0], "ids": [size], "tokens": special[:1]}}
    tokenizer = {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": None if is_llama else {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split"} | split, byte_level]},
        "post_processor": with_start if is_llama else None,
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": is_llama, "vocab": vocabulary, "merges": merges},
    }
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":")))
    settings = {"bos_token": special[0], "eos_token": special[-1], "chat_template": LLAMA3 if is_llama else CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def frequencies(config):
    plain = config["rope_theta"] ** (-np.arange(0, config["head_dim"], 2) / config["head_dim"])
    rope = config.get("rope_scaling") or {"factor": 1}
    if rope.get("rope_type") != "llama3":
        return plain / rope["factor"]
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    return plain * np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])


def logits_of(config, weights, ids, dtype=np.float64):
    def linear(name, x):
        return x @ weights[f"{name}.weight"].astype(dtype).T + weights.get(f"{name}.bias", np.zeros(1)).astype(dtype)

    def norm(name, x):
        if f"{name}.weight" not in weights:
            return x
        return (
            x
            / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
            * weights[f"{name}.weight"].astype(dtype)
        )

    def mlp(name, x):
        gate = linear(f"{name}.gate_proj", x)
        return linear(f"{name}.down_proj", gate * (0.5 + 0.5 * np.tanh(gate / 2)) * linear(f"{name}.up_proj", x))

    def heads(layer, name, x):
        own = norm(
            f"{layer}.self_attn.{name}_norm",
            linear(f"{layer}.self_attn.{name}_proj", x).reshape(len(ids), -1, config["head_dim"]),
        )
        own = own.swapaxes(0, 1).repeat(config["num_attention_heads"] // own.shape[1], 0)
        a, b = np.split(own, 2, -1)
        return own if name == "v" else np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    angles = np.outer(np.arange(len(ids)), frequencies(config))
    cos, sin = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    x = weights["model.embed_tokens.weight"][ids].astype(dtype)
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        q, k, v = (heads(layer, name, norm(f"{layer}.input_layernorm", x)) for name in "qkv")
        scores = np.where(np.tri(len(ids)), q @ k.swapaxes(1, 2) / config["head_dim"] ** 0.5, -np.inf)
        x = x + linear(f"{layer}.self_attn.o_proj", (softmax(scores) @ v).swapaxes(0, 1).reshape(len(ids), -1))
        normed = norm(f"{layer}.post_attention_layernorm", x)
        if f"{layer}.mlp.gate.weight" not in weights:
            x = x + mlp(f"{layer}.mlp", normed)
            continue
        shares = softmax(linear(f"{layer}.mlp.gate", normed))
        shares *= shares >= np.sort(shares)[:, [-config["num_experts_per_tok"]]]
        shares /= shares.sum(-1, keepdims=True) if config["norm_topk_prob"] else 1
        x = x + sum(shares[:, [i]] * mlp(f"{layer}.mlp.experts.{i}", normed) for i in range(config["num_experts"]))
    return linear("model.embed_tokens" if config["tie_word_embeddings"] else "lm_head", norm("model.norm", x))


def some_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, 296, count).tolist()


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
