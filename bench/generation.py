"""Times prefill and decoding beside llama.cpp, on the same GGUF files. They take turns, and each figure is a median."""

import argparse
import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import dunnock
import gguf
import llama_cpp
import numpy as np

from language_models import FOLDER, config_of, read_folder, seeded_weights, smol, write_gguf

# The shape of Qwen3-0.6B.
LARGER = config_of(
    "qwen3",
    1024,
    3072,
    28,
    16,
    head_dim=128,
    vocab_size=151936,
    tie_word_embeddings=True,
    max_position_embeddings=40960,
)
DECODED = 64


def english() -> str:
    return Path("/usr/share/common-licenses/GPL-3").read_text()


def gguf_file(model: str, kind: str) -> Path:
    """llama.cpp quantises it, with its usual mix of types."""
    floats, path = FOLDER / f"{model}.gguf", FOLDER / f"{model}-{kind}.gguf"
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not floats.exists():
        config, weights = read_folder(smol()) if model == "smol" else (LARGER, seeded_weights(LARGER, np.float16))
        write_gguf(floats, config, weights, gguf.GGMLQuantizationType.BF16, smol())
    if not path.exists():
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        llama_cpp._logger.set_verbose(False)
        assert llama_cpp.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(settings)) == 0
    return path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_ours(generator: dunnock.Generator, ids: list[int]) -> tuple[float, float]:
    generator.reset()
    tokens = generator.stream_ids(ids, DECODED + 1, stop_tokens=[])
    return len(ids) / seconds(lambda: next(tokens)), DECODED / seconds(lambda: list(tokens))


def time_peer(peer: llama_cpp.Llama, ids: list[int]) -> tuple[float, float]:
    """Through its C API. Unlike ours, its time has no sampling."""

    def decode(tokens: list[int]) -> None:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        assert llama_cpp.llama_decode(peer.ctx, llama_cpp.llama_batch_get_one(array, len(tokens))) == 0
        llama_cpp.llama_synchronize(peer.ctx)

    def decode_each(chunks: list[list[int]]) -> None:
        for chunk in chunks:
            decode(chunk)

    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(peer.ctx), True)
    prefill = seconds(lambda: decode_each([ids[first : first + 512] for first in range(0, len(ids), 512)]))
    return len(ids) / prefill, DECODED / seconds(lambda: decode_each([[each] for each in ids[:DECODED]]))


def compare(model: str, kind: str, threads: int, length: int, rounds: int) -> None:
    path = gguf_file(model, kind)
    ids = np.random.default_rng(0).integers(100, 40000, length).tolist()
    ours = dunnock.Generator(path, threads)
    peers = [
        llama_cpp.Llama(
            str(path), n_ctx=length + 256, n_threads=threads, n_threads_batch=threads, flash_attn=flash, verbose=False
        )
        for flash in (False, True)
    ]
    runs = [[time_ours(ours, ids), *(time_peer(peer, ids) for peer in peers)] for _ in range(rounds)]
    cells = []
    for phase in range(2):
        own, *others = (statistics.median(run[engine][phase] for run in runs) for engine in range(3))
        cells += [f"{own:,.0f}", f"{max(others):,.0f}", f"{own / max(others):.2f}x"]
    print("|", " | ".join([model, kind, str(threads), str(length), *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["smol:512", "smol:4096", "0.6b:512"], help="MODEL:LENGTH")
    parser.add_argument("--kinds", nargs="+", default=["Q8_0", "Q4_0"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"One core reads memory at {dunnock.measure_memory_bandwidth() / 1e9:.1f} GB/s.")
    print("| Model | Type | Threads | Prompt | Prefill | llama.cpp | Ratio | Decoding | llama.cpp | Ratio |")
    for model, length in (case.split(":") for case in arguments.cases):
        for kind in arguments.kinds:
            for threads in arguments.threads:
                compare(model, kind, threads, int(length), arguments.rounds)


if __name__ == "__main__":
    main()
