"""Federated averaging of a small CNN on Fashion-MNIST, which is split among the devices.

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, from Debian's dataset-fashion-mnist.
"""

import gzip
from pathlib import Path
from typing import Any

import dunnock
import numpy as np
from dunnock.flower import Site, arrays_of, client_app, set_arrays
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from numpy.typing import NDArray

DEVICES = 3
LAYERS: list[dict[str, Any]] = [
    {"type": "conv", "filters": 32, "size": 3, "activation": "relu", "init": "he"},
    {"type": "max_pool"},
    {"type": "conv", "filters": 64, "size": 3, "activation": "relu", "init": "he"},
    {"type": "max_pool"},
    {"type": "flatten"},
    {"type": "dense", "units": 128, "activation": "relu"},
    {"type": "dense", "units": 10},
]


def read(part: str, chosen: slice) -> tuple[NDArray[Any], NDArray[Any]]:
    def content(name: str, offset: int) -> NDArray[np.uint8]:
        packed = Path(f"/usr/share/datasets/fashion-mnist/{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=offset)

    return content("images-idx3", 16).reshape(-1, 28, 28, 1)[chosen] / np.float32(255), content("labels-idx1", 8)[
        chosen
    ]


def new_trainer(seed: int = 0) -> dunnock.Trainer:
    return dunnock.Trainer(
        dunnock.from_layers([28, 28, 1], LAYERS), optimizer=dunnock.Adam(lr=1.5e-3), seed=seed, threads=1
    )


def open_site(context: Context, config: ConfigRecord) -> Site:
    own = slice(int(context.node_config["device"]), None, DEVICES)
    return Site(new_trainer(seed=int(str(config["server-round"]))), read("train", own), settings={"batch_size": 64})


def serve(grid: Grid, context: Context) -> None:
    trainer, tests = new_trainer(), read("t10k", slice(None))

    def evaluate(number: int, arrays: ArrayRecord) -> MetricRecord:
        set_arrays(trainer, arrays)
        accuracy = trainer.evaluate(tests, 100).accuracy
        print(f"After round {number}, {accuracy:.2%} of the test images are right.", flush=True)
        return MetricRecord({"accuracy": accuracy})

    # A round goes on without a device that has not answered within the timeout.
    FedAvg(fraction_evaluate=0).start(
        grid, arrays_of(trainer), int(context.run_config["rounds"]), timeout=60, evaluate_fn=evaluate
    )
    trainer.export(str(context.run_config["out"]))


client = client_app(open_site)
server = ServerApp()
server.main()(serve)
