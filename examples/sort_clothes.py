"""Runs the model that fashion_mnist.toml trains and exports, on the test images."""

import gzip
from pathlib import Path

import dunnock
import numpy as np

DATA = Path("/usr/share/datasets/fashion-mnist")
MODEL = Path(__file__).resolve().parents[1] / "build/fashion_mnist/model.onnx"
NAMES = ["T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]

pixels = np.frombuffer(gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
labels = np.frombuffer(gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
session = dunnock.Session(MODEL)
batches = pixels.reshape(-1, 100, 28, 28, 1) / np.float32(255)
guesses = np.concatenate([session.run([batch])["output"].argmax(1) for batch in batches])
for guess, label in zip(guesses[:5], labels, strict=False):
    print(f"Seen as {NAMES[guess]}, labelled {NAMES[label]}")
print(f"{np.mean(guesses == labels):.2%} of {len(labels):,} test images are right.")
