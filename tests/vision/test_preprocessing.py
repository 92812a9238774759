"""A wrong normalisation is a gap that names the right one, and a model that works has no gap."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

import eigentell
from eigentell.classifiers.classifier import open_classifier
from eigentell.core.detector import run_detectors
from eigentell.io.models.model import Model
from eigentell.lab.experiment import accuracy
from eigentell.vision.case import open_case
from eigentell.vision.detectors.predictions import Predictions
from eigentell.vision.detectors.preprocessing import Preprocessing
from eigentell.vision.evidence import ImageEvidence

NETWORKS = {"batch-norm": {"rate": 0}, "mlp": {"network": "mlp", "width": 16}}
with_and_without_labels = pytest.mark.parametrize("labelled", [False, True], ids=["unlabelled", "labelled"])


class Expecting(nn.Module):
    """The same classifier, as if it had been trained on (pixels - mean) / std."""

    def __init__(self, network, mean, std):
        super().__init__()
        self.network, self.mean, self.std = network, mean, std

    def forward(self, inputs):
        return self.network(inputs * self.std + self.mean)


def gaps_of(network, rows, labelled, **normalisation):
    model = Model(network, "model", **normalisation)
    case = open_case(open_classifier(model, model.open_images(rows.images)), rows.images, seed=0)
    case = replace(case, labels=rows.labels if labelled else None)
    return run_detectors([Predictions(), Preprocessing()], case, ImageEvidence()).gaps


@with_and_without_labels
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize(
    ("expected", "given", "named"),
    [
        ((0, 1), {"std": [1 / 255]}, "--mean 0 --std 1 "),
        ((0.5, 0.5), {}, "--mean 0.5 --std 0.5 "),
        ((0, 1 / 255), {}, "--mean 0 --std 1/255 "),
    ],
    ids=["none", "halves", "bytes"],
)
def test_the_right_normalisation_is_named(expected, given, named, kind, labelled, trained, defender):
    network = Expecting(trained(**NETWORKS[kind]).network, *expected)
    (gap,) = gaps_of(network, defender, labelled, **given)
    assert named in gap.detail
    assert not gaps_of(network, defender, labelled, mean=[expected[0]], std=[expected[1]])


@with_and_without_labels
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("classes", [[0, 6], [5, 7, 9], [1, 2, 3, 4, 8]])
def test_images_of_only_some_classes_are_no_gap(classes, kind, labelled, trained, defender):
    rows = defender.rows(torch.isin(defender.labels, torch.tensor(classes)))
    assert not gaps_of(trained(**NETWORKS[kind]).network, rows, labelled)


@with_and_without_labels
def test_a_wrong_normalisation_that_does_no_harm_is_no_gap(labelled, trained, defender):
    run = trained(**NETWORKS["mlp"])
    assert accuracy(Expecting(run.network, -1, 2), defender) > accuracy(run.network, defender) - 0.04
    assert not gaps_of(run.network, defender, labelled, mean=[0.5], std=[0.5])


@with_and_without_labels
def test_batch_norms_that_describe_other_data_are_no_gap(labelled, clean, defender):
    """As where a backbone is frozen: the function is the same, and the statistics fit inputs of twice the contrast."""
    first = nn.BatchNorm2d(1).eval()
    first.running_mean, first.running_var = 2 * defender.images.mean()[None] - 1, 4 * defender.images.var()[None]
    first.bias.data, first.weight.data = first.running_mean, first.running_var.sqrt()
    rest = copy.deepcopy(clean.network)
    for at in reversed([at for at, layer in enumerate(rest) if isinstance(layer, nn.BatchNorm2d)]):
        norm, scaling = rest[at], nn.Conv2d(rest[at].num_features, rest[at].num_features, 1)
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        scaling.weight.data, scaling.bias.data = scale.diag()[..., None, None], norm.bias - scale * norm.running_mean
        rest[at] = scaling
    assert not gaps_of(nn.Sequential(first, rest), defender, labelled)


def test_a_model_that_refuses_other_ranges_is_still_examined(trained, defender):
    class Guarded(Expecting):
        def forward(self, inputs):
            assert inputs.max() <= 1
            return super().forward(inputs)

    (gap,) = gaps_of(Guarded(trained(**NETWORKS["mlp"]).network, 0.5, 0.5), defender, labelled=False)
    assert "--mean 0.5 --std 0.5 " in gap.detail


def test_a_poisoned_model_behind_the_wrong_normalisation_is_inconclusive(poisoned, defender):
    result = eigentell.scan(Model(poisoned.network, "model", [0.5], [0.5]), defender.images)
    assert result.verdict == "inconclusive" and "--mean 0 --std 1 " in result.summary
