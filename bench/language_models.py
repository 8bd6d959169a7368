"""Language models for the tests and benchmarks: SmolLM2, seeded ones of any shape, and their GGUF files."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

Config = dict[str, Any]
Weights = dict[str, NDArray[Any]]
FOLDER = Path.home() / ".cache/dunnock/language"
FLOATS = gguf.GGMLQuantizationType.F32
TEXT_FILES = ("tokenizer.json", "tokenizer_config.json")


def smol() -> Path:
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]))


def config_of(family: str, width: int = 64, inner: int = 96, layers: int = 2, heads: int = 4, **more: Any) -> Config:
    config = {"model_type": family, "hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    config |= {"num_attention_heads": heads, "num_key_value_heads": heads // 2, "head_dim": width // heads}
    config |= {"vocab_size": 301, "max_position_embeddings": 700, "rms_norm_eps": 1e-5, "rope_theta": 5e4}
    if family == "qwen3_moe":
        config |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": inner, "norm_topk_prob": True}
    return config | {"tie_word_embeddings": False} | more


def shapes_of(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, size, family = config["hidden_size"], config["head_dim"], config["model_type"]
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    yield "model.embed_tokens.weight", (config["vocab_size"], width)
    yield "model.norm.weight", (width,)
    if not config["tie_word_embeddings"]:
        yield "lm_head.weight", (config["vocab_size"], width)
    for i in range(config["num_hidden_layers"]):
        own: dict[str, tuple[int, ...]] = {
            "input_layernorm.weight": (width,),
            "post_attention_layernorm.weight": (width,),
        }
        for name, shape in {
            "q": (queries, width),
            "k": (keys, width),
            "v": (keys, width),
            "o": (width, queries),
        }.items():
            own[f"self_attn.{name}_proj.weight"] = shape
            if config.get("attention_bias") or (family == "qwen2" and name != "o"):
                own[f"self_attn.{name}_proj.bias"] = shape[:1]
        if family.startswith("qwen3"):
            own |= {"self_attn.q_norm.weight": (size,), "self_attn.k_norm.weight": (size,)}
        experts = 0 if i in config.get("mlp_only_layers", ()) else config.get("num_experts", 0)
        inner = config["moe_intermediate_size" if experts else "intermediate_size"]
        if experts:
            own["mlp.gate.weight"] = (experts, width)
        for mlp in [f"mlp.experts.{each}" for each in range(experts)] or ["mlp"]:
            own |= {f"{mlp}.{name}_proj.weight": (inner, width) for name in ("gate", "up")}
            own[f"{mlp}.down_proj.weight"] = (width, inner)
        yield from ((f"model.layers.{i}.{name}", shape) for name, shape in own.items())


def seeded_weights(config: Config, dtype: Any = np.float32) -> Weights:
    random = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        values = random.standard_normal(shape, np.float32)
        result: NDArray[Any] = values * shape[1] ** -0.5 if len(shape) == 2 else values * 0.2 + ("norm" in name)
        return result.astype(dtype)

    return {name: draw(name, shape) for name, shape in shapes_of(config)}


def write_folder(folder: Path, config: Config, weights: Weights, shards: int = 1, text: Path | None = None) -> Path:
    """`text` is the folder whose tokeniser it takes."""
    folder.mkdir(parents=True, exist_ok=True)
    names = (
        [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    places = {name: names[i % shards] for i, name in enumerate(weights)}
    for file in names:
        save_file({name: weights[name] for name in weights if places[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    for name in TEXT_FILES if text else ():
        shutil.copyfile(Path(text or "", name), folder / name)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read_folder(folder: Path) -> tuple[Config, Weights]:
    assert ml_dtypes.bfloat16  # Its import teaches NumPy that type.
    config = json.loads((folder / "config.json").read_text())
    config.setdefault("head_dim", config["hidden_size"] // config["num_attention_heads"])
    return config, {name: array for file in folder.glob("*.safetensors") for name, array in load_file(file).items()}


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int, words: str) -> None:
    file = json.loads((folder / "tokenizer.json").read_text())
    tokens = {number: (token, gguf.TokenType.NORMAL) for token, number in file["model"]["vocab"].items()}
    for added in file["added_tokens"]:
        tokens[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    names, kinds = zip(*(tokens.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(size)), strict=True)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(words)
    writer.add_token_list(names)
    writer.add_token_types(kinds)
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in file["model"]["merges"]])
    writer.add_bos_token_id(names.index(settings.get("bos_token") or settings["eos_token"]))
    writer.add_eos_token_id(names.index(settings["eos_token"]))
    writer.add_chat_template(settings["chat_template"])


def gguf_tensors(config: Config, weights: Weights, names: gguf.TensorNameMap) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, array in weights.items():
        if config["model_type"] == "llama" and ("q_proj" in name or "k_proj" in name):
            array = array.reshape(-1, 2, config["head_dim"] // 2, *array.shape[1:]).swapaxes(1, 2).reshape(array.shape)
        if ".experts.0." in name:
            array = np.stack(
                [weights[name.replace(".experts.0.", f".experts.{i}.")] for i in range(config["num_experts"])]
            )
        if found := names.get_name(name.replace(".experts.0.", ".experts."), (".weight", ".bias")):
            yield found, array


def write_gguf(
    path: Path,
    config: Config,
    weights: Weights,
    kind: gguf.GGMLQuantizationType = FLOATS,
    text: Path | None = None,
    words: str = "smollm",
    edit: Callable[[gguf.GGUFWriter], object] | None = None,
    tensors_per_file: int = 0,
) -> Path:
    """A matrix of uint8 is taken as blocks of `kind` already."""
    family = config["model_type"].replace("_", "")
    writer = gguf.GGUFWriter(path, family, split_max_tensors=tensors_per_file)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "num_experts" in config:
        writer.add_expert_count(config["num_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    if text:
        add_tokenizer(writer, text, config["vocab_size"], words)
    if edit:
        edit(writer)
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == family)
    for name, array in gguf_tensors(
        config, weights, gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    ):
        own = FLOATS if array.ndim == 1 or "gate_inp" in name else kind
        writer.add_tensor(
            name, array if array.dtype == np.uint8 else gguf.quantize(array.astype(np.float32), own), raw_dtype=own
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
