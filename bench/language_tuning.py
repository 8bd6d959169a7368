"""Fits LoRA to SmolLM2 beside PEFT: the loss curve, the time of a step, and the peak memory above idle."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dunnock
import numpy as np

from generation import english, gguf_file
from language_models import smol
from resident import MIB, in_fresh_process, peak_memory, restart_peak

RATE = 1e-3
Batch = list[list[int]]
Run = tuple[list[float], float, int]


def follow(step: Callable[[Batch], float], batches: list[Batch], idle: int) -> Run:
    losses, times = [], []
    for batch in batches:
        start = time.perf_counter()
        losses.append(step(batch))
        times.append(time.perf_counter() - start)
    return losses, statistics.median(times), peak_memory() - idle


def train_ours(model: Path, first: str, batches: list[Batch], last: str, budget: int | None) -> Run:
    idle = restart_peak()
    trainer = dunnock.LoraTrainer(model, optimizer=dunnock.AdamW(lr=RATE), memory_budget=budget)
    trainer.load(first)
    run = follow(trainer.step, batches, idle)
    trainer.save_adapter(last)
    return run


def open_peer(adapter: str) -> tuple[Any, int]:
    import peft
    import torch
    from transformers import LlamaForCausalLM

    idle = restart_peak()
    base = LlamaForCausalLM.from_pretrained(smol(), dtype=torch.float32)
    return peft.PeftModel.from_pretrained(base, adapter, is_trainable=True), idle


def train_peer(first: str, batches: list[Batch]) -> Run:
    import torch

    model, idle = open_peer(first)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], RATE, fused=True)

    def step(batch: Batch) -> float:
        loss = model(torch.tensor(batch), labels=torch.tensor(batch), use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return follow(step, batches, idle)


def peer_loss(adapter: str, batch: Batch) -> float:
    import torch

    return float(open_peer(adapter)[0](torch.tensor(batch), labels=torch.tensor(batch)).loss.item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--kinds", nargs="*", default=["BF16", "Q8_0", "Q4_0"], help="Of GGUF bases")
    parser.add_argument("--budget", type=int, help="Ours, in MiB")
    arguments = parser.parse_args()
    budget = arguments.budget and arguments.budget * MIB
    ids = dunnock.Tokenizer(smol()).encode(english())
    batches = np.resize(ids, (arguments.steps, arguments.batch, arguments.length)).tolist()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as last:
        dunnock.LoraTrainer(smol()).save_adapter(first)
        expected, seconds, memory = in_fresh_process(train_peer, first, batches)
        print(f"PEFT: loss {expected[0]:.4f} to {expected[-1]:.4f}, {seconds:.2f} s a step, {memory / MIB:.0f} MiB")
        for name, model in [("folder", smol()), *((kind, gguf_file("smol", kind)) for kind in arguments.kinds)]:
            losses, own_seconds, own_memory = in_fresh_process(train_ours, model, first, batches, last, budget)
            trainer = dunnock.LoraTrainer(model)
            trainer.load(last)
            print(
                f"{name}: curve within {np.abs(np.subtract(losses, expected)).max():.1e}, "
                f"{own_seconds:.2f} s ({seconds / own_seconds:.2f}x), "
                f"{own_memory / MIB:.0f} MiB ({own_memory / memory:.2f}); "
                f"its adapter gives {trainer.evaluate(batches[0]):.4f}, "
                f"and {in_fresh_process(peer_loss, last, batches[0]):.4f} in PEFT",
                flush=True,
            )


if __name__ == "__main__":
    main()
