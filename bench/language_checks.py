"""Compares generation with transformers, tokenizers and llama.cpp. Each line that it prints is one check."""

import json
import tempfile
from pathlib import Path
from typing import Any

import dunnock
import llama_cpp
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from generation import english, gguf_file
from language_models import config_of, seeded_weights, smol, write_folder

PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a small village by the sea,",
    "def fibonacci(n):\n    ",
    "Q: Why is the sky blue?\nA:",
    "1, 1, 2, 3, 5, 8,",
    "Die Hauptstadt von Deutschland ist",
    "東京は日本の",
    "To bake bread, you first",
    "I love pizza 🍕 because",
    "SELECT name FROM users WHERE",
]
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
FAMILIES = [
    config_of("llama", attention_bias=True, rope_scaling=LLAMA3 | {"original_max_position_embeddings": 64}),
    config_of("llama", tie_word_embeddings=True, rope_scaling={"rope_type": "linear", "factor": 2.0}),
    config_of("qwen2"),
    config_of("qwen3", head_dim=24),
    config_of("qwen3_moe"),
    config_of("qwen3_moe", norm_topk_prob=False, mlp_only_layers=[0]),
]


def beside_transformers(folder: Path, prompts: list[list[int]]) -> str:
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ours = dunnock.Generator(folder)
    error, same, stepwise = 0.0, 0, True
    for ids in prompts:
        whole = peer.generate(
            torch.tensor([ids]), max_new_tokens=64, do_sample=False, eos_token_id=None, pad_token_id=0
        )
        same += ours.generate_ids(ids, 64, stop_tokens=[]) == whole[0, len(ids) :].tolist()
        last = ours.logits(whole[0, :-1].tolist(), -1)
        ours.reset()
        logits = ours.logits(whole[0].tolist())
        stepwise &= np.array_equal(last[0], logits[-2])
        expected = peer(whole).logits[0].detach().numpy()
        error = max(error, np.abs(logits - expected).max() / np.abs(expected).max())
    return f"logits within {error:.1e}; same tokens for {same} of {len(prompts)}; same bits stepwise: {stepwise}"


def perplexity(logits: list[NDArray[Any]], windows: list[list[int]]) -> float:
    losses = [
        torch.nn.functional.cross_entropy(torch.tensor(each[:-1]), torch.tensor(ids[1:]))
        for each, ids in zip(logits, windows, strict=True)
    ]
    return float(torch.stack(losses).mean().exp())


def beside_llama(path: Path, windows: list[list[int]]) -> str:
    peer = llama_cpp.Llama(str(path), n_ctx=512, logits_all=True, verbose=False)
    theirs = []
    for ids in windows:
        peer.reset()
        peer.eval(ids)
        theirs.append(peer.scores[: len(ids)].copy())
    generator = dunnock.Generator(path)
    ours, expected = perplexity([generator.logits(ids) for ids in windows], windows), perplexity(theirs, windows)
    return f"perplexity {ours:.3f} against {expected:.3f} ({ours / expected - 1:+.2%})"


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol())
    print("SmolLM2:", beside_transformers(smol(), [tokenizer.encode(prompt) for prompt in PROMPTS]))
    for config in FAMILIES:
        with tempfile.TemporaryDirectory() as name:
            folder = write_folder(Path(name, "ours"), config, seeded_weights(config))
            # So that the files are as transformers writes them.
            transformers.AutoModelForCausalLM.from_pretrained(folder).save_pretrained(name, max_shard_size="100KB")
            prompts = np.random.default_rng(1).integers(0, config["vocab_size"], (3, 70)).tolist()
            print(
                config["model_type"],
                json.dumps(config.get("rope_scaling", {}).get("rope_type")),
                beside_transformers(Path(name), prompts),
            )
    ids = tokenizer.encode(english())
    windows = [ids[first : first + 512] for first in range(0, 8 * 512, 512)]
    for kind in ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K_M", "Q5_K_M", "Q6_K"]:
        print(kind, beside_llama(gguf_file("smol", kind), windows), flush=True)


if __name__ == "__main__":
    main()
