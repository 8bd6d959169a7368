"""Generates with a seeded mixture of experts of over 2 GB, freely and in a twelfth of its size."""

import time
from pathlib import Path

import dunnock
import ml_dtypes

from language_models import FOLDER, config_of, seeded_weights, write_folder
from resident import MIB, in_fresh_process, peak_memory, restart_peak

CONFIG = config_of("qwen3_moe", 768, 384, 18, 12, num_experts=64, num_experts_per_tok=4, vocab_size=16000)


def generate(folder: Path, budget: int | None) -> tuple[list[int], float, float, int]:
    idle = restart_peak()
    start = time.perf_counter()
    stream = dunnock.Generator(folder, memory_budget=budget).stream_ids(range(100), 65)
    ids = [next(stream)]
    first = time.perf_counter()
    ids += stream
    return ids, first - start, 64 / (time.perf_counter() - first), peak_memory() - idle


def main() -> None:
    folder = FOLDER / "experts"
    if not (folder / "config.json").exists():
        write_folder(folder, CONFIG, seeded_weights(CONFIG, ml_dtypes.bfloat16), 4)
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    runs = [in_fresh_process(generate, folder, budget) for budget in (None, size // 12)]
    print(f"The model has {size / 1e9:.2f} GB. The tokens are the same: {runs[0][0] == runs[1][0]}")
    for _, first, rate, peak in runs:
        print(f"Peak {peak / MIB:.0f} MiB (1/{size / peak:.1f}); a token after {first:.2f} s, then {rate:.1f} a second")


if __name__ == "__main__":
    main()
