"""The Flower client, under Flower's own FedAvg, with the messages passed by hand."""

import dunnock
import numpy as np
import pytest
from dunnock.flower import Site, arrays_of, client_app
from flwr.app import ArrayRecord, Context, RecordDict
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity

import sample_files
from models import rand


class LocalGrid:
    def __init__(self, app, nodes):
        self.app, self.nodes = app, nodes

    def get_node_ids(self):
        return self.nodes

    def send_and_receive(self, messages, timeout=None):
        return [
            self.app(message, Context(1, message.metadata.dst_node_id, {}, RecordDict(), {})) for message in messages
        ]


@pytest.mark.parametrize("kind", ["model", "adapter"])
def test_a_round_gives_the_weighted_mean_of_the_devices(tmp_path, kind):
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    if kind == "model":
        model = dunnock.from_layers(
            [4],
            [{"type": "dense", "units": 6, "name": "frozen"}, {"type": "batch_norm"}, {"type": "dense", "units": 3}],
        )
        data = {node: (rand(4 * node, 4), np.arange(4 * node) % 3) for node in (2, 6)}
    else:
        model = sample_files.write_language_model(tmp_path)
        data = {node: [[node, 1, 2, 3]] * node for node in (2, 6)}

    def new_trainer():
        return dunnock.Trainer(model, trainable=["*", "!frozen.*"]) if kind == "model" else dunnock.LoraTrainer(model)

    trainers = {}

    def open_site(context, config):
        site = Site(new_trainer(), data[context.node_id], settings={"batch_size": 4})
        trainers.setdefault(context.node_id, site.trainer)
        return site

    grid = LocalGrid(client_app(open_site), list(data))
    result = FedAvg().start(grid, arrays_of(new_trainer()), 1)
    assert trainers[2].steps > 0 and not any("frozen" in name for name in result.arrays)
    for name, array in result.arrays.items():
        np.testing.assert_allclose(
            array.numpy(), (trainers[2].weights()[name] + 3 * trainers[6].weights()[name]) / 4, atol=1e-6
        )
    assert result.evaluate_metrics_clientapp[1]["loss"] > 0
    with pytest.raises(dunnock.Error, match="train different weights"):
        FedAvg().start(grid, ArrayRecord([rand(3)]), 1)
