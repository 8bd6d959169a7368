"""Teaches an ImageNet-style classifier your own classes, from a folder of photos for each. It needs Pillow."""

import argparse
from pathlib import Path

import dunnock
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps


def read(path: Path, wanted: dunnock.TensorInfo) -> NDArray[np.generic]:
    shape = [size or 224 for size in (wanted.shape or ())[1:]]
    height, width = shape[1:] if shape[0] == 3 else shape[:2]
    pixels = np.asarray(ImageOps.fit(ImageOps.exif_transpose(Image.open(path)).convert("RGB"), (width, height)))
    if wanted.dtype == np.float32:
        pixels = ((pixels - [123.7, 116.3, 103.5]) / [58.4, 57.1, 57.4]).astype(np.float32)
    return pixels.transpose(2, 0, 1) if shape[0] == 3 else pixels


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("photos", type=Path)
parser.add_argument("adapter", type=Path, help="The file to write")
arguments = parser.parse_args()

files = sorted(path for path in arguments.photos.glob("*/[!.]*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
classes = sorted({path.parent.name for path in files})
trainer = dunnock.Trainer(arguments.model, head=len(classes), optimizer=dunnock.Adam(lr=0.01))
images = np.stack([read(path, trainer.inputs[0]) for path in files])
labels = np.array([classes.index(path.parent.name) for path in files])

# Every fourth photo only tests. The frozen backbone runs once for each of the others.
tests = np.arange(len(files)) % 4 == 0
trainer.fit((images[~tests], labels[~tests]), epochs=30, batch_size=8)
trainer.save_adapter(arguments.adapter)

session = dunnock.Session(arguments.model, adapter=arguments.adapter)
guesses = [next(iter(session.run([image[None]]).values())).argmax() for image in images[tests]]
print(f"{np.sum(guesses == labels[tests])} of {len(guesses)} new photos are right. The classes are {classes}.")
