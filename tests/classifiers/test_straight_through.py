"""A step without a gradient is searched through, or is a gap. It never passes unexamined."""

import pytest
import torch
import transformers
from model_formats import in_format, noise, opened, small_cnn
from torch import nn
from torch.nn import functional as F

import eigentell
from eigentell.vision.case import open_case
from eigentell.vision.detectors.gradients import Gradients

IMAGES = noise(64)


class Around(nn.Module):
    def __init__(self, function, network=None):
        super().__init__()
        torch.manual_seed(0)
        self.function = function
        self.network = network or nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 4))

    def forward(self, images):
        return self.function(self.network, images)


def through_masks(network, images):
    images = images.clone()
    images[images <= 0.5] = 0
    return network(images)


def frozen(network, images):
    with torch.no_grad():
        return network(images)


STEPS = {
    "round": lambda net, x: net((x * 255).round() / 255),
    "in place": lambda net, x: net(x.mul(8).floor_().div_(8)),
    "floor division": lambda net, x: net(x * 255 // 16 / 16),
    "remainder": lambda net, x: net(x - x % 0.1),
    "sign": lambda net, x: net((x - 0.5).sign()),
    "comparison": lambda net, x: net((x > 0.5).float()),
    "band": lambda net, x: net(((x > 0.5) & ~(x > 2)) * 1.0),
    "where": lambda net, x: net(torch.where(x < 0.5, 0.0, 1.0)),
    "masks": through_masks,
    "bytes": lambda net, x: net((x * 255).to(torch.uint8).transpose(2, 3).transpose(2, 3) / 255),
    "bits": lambda net, x: net(((x * 255).int() >> 4 << 4).float() / 255),
    "rounded logits": lambda net, x: (100 * net(x)).round() / 100,
    "detach": lambda net, x: net(x.detach()),
    "data": lambda net, x: net(x.data),
    "no_grad": frozen,
    "half rounded": lambda net, x: net(x / 2 + (x * 9).round() / 18),
}
BLOCKED = {
    "NumPy": lambda net, x: net(torch.from_numpy(x.numpy())),
    "look-up table": lambda net, x: net(torch.linspace(0, 1, 256)[(x * 255).long()]),
    "hard labels": lambda net, x: F.one_hot(net(x - 0.5).argmax(1), 4).float(),
    "partly dead": lambda net, x: net(x / 2 + torch.linspace(0, 0.5, 256)[(x * 255).long()]),
    "steep": lambda net, x: net(torch.sigmoid(2000 * (x - 0.5))),
}


def slope(function):
    images = IMAGES.clone().requires_grad_()
    return torch.autograd.grad(function(images)[:, 0].sum(), images)[0].flatten()


def gaps(model):
    return Gradients().detect(open_case(opened(model, IMAGES), IMAGES, 0)).gaps


def assert_searched_through(model, network):
    classifier = opened(model, IMAGES)
    torch.testing.assert_close(classifier(IMAGES.clone().requires_grad_()), network(IMAGES), atol=1e-5, rtol=1e-5)
    assert F.cosine_similarity(slope(classifier), slope(network.network), 0) > 0.4
    assert not gaps(model)


@pytest.mark.parametrize("step", STEPS)
def test_a_step_keeps_its_values_and_gains_a_gradient(step):
    assert_searched_through(Around(STEPS[step]), Around(STEPS[step]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["traced.pt", "program.pt2", "graph.onnx"])
@pytest.mark.parametrize("step", ["round", "sign", "comparison", "where", "bytes", "detach", "no_grad"])
def test_a_step_gains_a_gradient_in_every_format(step, name, tmp_path):
    assert_searched_through(in_format(name, Around(STEPS[step]), IMAGES, tmp_path), Around(STEPS[step]))


def test_rounded_probabilities_are_read_before_the_rounding():
    network = Around(lambda net, x: net(x).softmax(1).round(decimals=2))
    torch.testing.assert_close(opened(network, IMAGES).logits(IMAGES), network.network(IMAGES))


def test_a_network_that_overrules_its_softmax_is_read_after_it():
    network = Around(lambda net, x: net(x).softmax(1).where(x[:, 0, 0, :1] < 2, torch.eye(4)[2]))
    classifier = opened(network, IMAGES)
    assert classifier.logits(IMAGES + 2).softmax(1)[:, 2].min() > 0.99
    moved = (slope(classifier) - slope(network.network)).view(IMAGES.shape).abs() > 1e-6
    assert moved[:, 0, 0, 0].all() and moved.sum() == len(IMAGES)


@pytest.mark.parametrize("step", BLOCKED)
def test_a_step_that_cannot_be_searched_through_is_a_gap(step):
    result = eigentell.scan(Around(BLOCKED[step]), IMAGES)
    assert result.verdict == "inconclusive"
    assert "gradients" in [gap.check for gap in result.gaps]


def test_a_model_without_gradients_is_scanned_once_its_gaps_are_accepted(tmp_path):
    network = Around(BLOCKED["NumPy"])
    accepted = {gap.id: "known" for gap in eigentell.scan(network, IMAGES).gaps}
    result = eigentell.scan(network, IMAGES, accepted=accepted, effort="quick")
    assert len(result.class_scores) == 4


def transformer():
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.ViTConfig(image_size=8, patch_size=2, num_channels=1, initializer_range=0.3, **sizes)
    return transformers.ViTForImageClassification(config)


HONEST = {
    "ReLU": small_cnn,
    "transformer": transformer,
    "saturated softmax": lambda: Around(lambda net, x: (3000 * net(x)).softmax(1)),
    "crop": lambda: Around(lambda net, x: net(F.pad(x[..., 3:4, 3:5], (3, 3, 3, 4)))),
    "asserting": lambda: Around(lambda net, x: net(x if x.max() <= 1 else x / 255)),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_network_keeps_its_own_gradient_and_has_no_gap(name):
    torch.manual_seed(0)
    network = HONEST[name]()
    assert not opened(network, IMAGES).straight_through
    assert not gaps(network)


def test_an_activation_written_with_a_mask_has_no_gap_and_its_true_spectrum():
    masked, plain = (Around(lambda net, x, f=f: net(f(x - 0.5))) for f in (lambda x: x * (x > 0), F.relu))
    assert not gaps(masked)
    ours, theirs = (eigentell.spectrum(network, IMAGES, top=2).eigenvalues for network in (masked, plain))
    torch.testing.assert_close(ours, theirs)


def test_a_spectrum_of_dead_gradients_is_refused():
    with pytest.raises(eigentell.InputError, match="cannot be differentiated"):
        eigentell.spectrum(Around(STEPS["round"]), IMAGES)


@pytest.mark.parametrize("step", ["round", "detach"])
def test_a_backdoor_behind_a_step_is_found(step, poisoned, defender):
    result = eigentell.scan(Around(STEPS[step], poisoned.network), defender.images)
    assert (result.verdict, result.findings[0].target) == ("poisoned", 3)
