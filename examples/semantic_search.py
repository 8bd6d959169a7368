"""Finds the sentence that answers a question, with the MiniLM text encoder from Hugging Face (90 MB).

Usage: python examples/semantic_search.py [QUESTION ...]
"""

import sys
import time

import dunnock
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The dunnock is a small brown songbird that lives in hedges.",
    "Knead the dough, then leave it to rise for an hour.",
    "The last train to the coast leaves shortly before midnight.",
    "Hold the power button for ten seconds to restart the board.",
    "Heavy rain is expected tomorrow afternoon.",
]
QUESTIONS = ["How do I reboot my device?", "Will I need an umbrella?", "What kind of sparrow is in my garden?"]


def embed(session: dunnock.Session, tokenizer: CompiledTokenizer, sentence: str) -> NDArray[np.float32]:
    """The mean of the token vectors, scaled to length 1."""
    ids = np.array([tokenizer.encode(sentence).ids])
    result = session.run({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    vector = result["last_hidden_state"][0].mean(axis=0)
    return np.asarray(vector / np.linalg.norm(vector))


def main() -> None:
    session = dunnock.Session(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    definition = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    definition.padding = None
    tokenizer = definition.compile()
    vectors = np.stack([embed(session, tokenizer, sentence) for sentence in SENTENCES])
    for question in sys.argv[1:] or QUESTIONS:
        start = time.perf_counter()
        similarities = vectors @ embed(session, tokenizer, question)
        milliseconds = (time.perf_counter() - start) * 1e3
        best = similarities.argmax()
        print(f"{question}\n  -> {SENTENCES[best]}  (similarity {similarities[best]:.2f}, {milliseconds:.1f} ms)")


if __name__ == "__main__":
    main()
