"""The drift of a batch norm's inputs is the same in every format."""

import math
import os

import numpy as np
import pytest
import torch
from torch import nn

import eigentell
from eigentell.classifiers.batch_norms import BatchNormDrift

pytestmark = pytest.mark.filterwarnings("ignore")


def network():
    return nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(3 * 8 * 8, 4)).eval()


def save_keras(path):
    os.environ["KERAS_BACKEND"] = "torch"
    keras = pytest.importorskip("keras")
    layers = [keras.Input((8, 8, 3)), keras.layers.BatchNormalization(), keras.layers.Flatten(), keras.layers.Dense(4)]
    keras.Sequential(layers).save(path)


EXAMPLE = (torch.rand(1, 3, 8, 8),)
SAVERS = {
    "pickled.pt": lambda path: torch.save(network(), path),
    "script.pt": lambda path: torch.jit.script(network()).save(path),
    "model.pt2": lambda path: torch.export.save(torch.export.export(network(), EXAMPLE), path),
    "model.onnx": lambda path: torch.onnx.export(network(), EXAMPLE, path, dynamo=False),
    "model.keras": save_keras,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVERS)
def test_drift_is_the_distance_from_the_running_statistics(name, tmp_path):
    SAVERS[name](tmp_path / name)
    loaded = eigentell.load_model(tmp_path / name, trust_code=True).network
    images = torch.from_numpy(np.random.default_rng(0).normal(0.6, 1.8, (200, 3, 8, 8))).float()
    with torch.no_grad(), BatchNormDrift() as norms:
        for batch in images.split(50):
            loaded(batch)
    assert norms.drift() == pytest.approx(math.hypot(0.6, 1.8 - 1), abs=0.04)
