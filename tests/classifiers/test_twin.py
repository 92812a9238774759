"""The clean twin, against scikit-learn and against plain forward passes."""

import copy

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import nn

from eigentell.classifiers.classifier import open_classifier
from eigentell.classifiers.twin import PENALTIES, fit_ridge, fit_twins, shared_layers
from eigentell.io.images.sources import open_images
from eigentell.io.models.model import as_model


def test_the_ridge_and_its_penalty_are_scikit_learns():
    torch.manual_seed(0)
    features = torch.randn(40, 60)
    features = (features - features.mean(0)) / features.std(0)  # so that the fit's own scaling is uniform
    goals = features[:, :50].mean(1, keepdim=True) * torch.tensor([1, -2]) + 0.1 * torch.randn(40, 2) + 3
    theirs = RidgeCV(alphas=np.array(PENALTIES) * float(features.square().sum(1).mean())).fit(features, goals)
    fresh = torch.randn(5, 60)
    np.testing.assert_allclose(fit_ridge([features], goals)([fresh]), theirs.predict(fresh), atol=1e-4)


def test_frozen_layers_run_once_and_change_nothing():
    torch.manual_seed(0)
    layers = [one for width in (3, 8, 8, 8) for one in (nn.Conv2d(width, 8, 3, padding=1), nn.ReLU(inplace=True))]
    base = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    tuned = nn.Sequential(copy.deepcopy(base), nn.Linear(8, 3))
    tuned[0][4].weight.data += 0.05 * torch.randn(8, 8, 3, 3)
    images = torch.rand(30, 3, 8, 8)
    model, backbone = (open_classifier(as_model(one), open_images(images), "cpu") for one in (tuned, base))
    shared = shared_layers(model, backbone)
    assert shared == {0: 0, 1: 1}
    once, twice = (fit_twins(model, backbone, images, one)[1] for one in (shared, {}))
    expected = twice(images).twin
    backbone.network[0].weight.zero_()  # it is never read again
    torch.testing.assert_close(once(images).twin, expected)
    assert not torch.allclose(twice(images).twin, expected)
