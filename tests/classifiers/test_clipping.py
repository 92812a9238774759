"""The clipped twin and the layers that a repair edits are the same in every format."""

import copy

import pytest
import torch
from model_formats import SAVERS, in_format, noise, opened, small_cnn
from torch import nn

import eigentell
from eigentell.classifiers.clipping import clipped_twin
from eigentell.classifiers.layers import LayerCalls

CLEAN, BRIGHT = noise(32) / 2, 3 * noise(16, seed=1)


def clipped_by_hooks(network, layers):
    """The same clipping, written with module hooks."""
    network, ranges = copy.deepcopy(network), {}

    def clip(layer, inputs):
        return inputs[0].clamp(*ranges.setdefault(layer, inputs[0].detach().aminmax(dim=0)))

    for name in layers:
        network.get_submodule(name).register_forward_pre_hook(clip)
    network(CLEAN)
    return network


def assert_clipped_like(model, network, layers):
    twin, expected = clipped_twin(opened(model, CLEAN), CLEAN), clipped_by_hooks(network, layers)
    images = BRIGHT.clone().requires_grad_()
    assert (expected(images) - network(images)).abs().max() > 0.01
    torch.testing.assert_close(twin.logits(BRIGHT), expected(images), atol=1e-4, rtol=1e-4)
    ours, theirs = (torch.autograd.grad(one(images)[:, 0].sum(), images) for one in (twin, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


class Transformer(nn.Module):
    """It has as many tokens as `BRIGHT` has images, and its attention puts the tokens first."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.head = nn.Conv2d(1, 8, 2, 2), nn.Linear(8, 3)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, images):
        return self.head(self.block(self.stem(images).flatten(2).transpose(1, 2)).mean(1))


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.Linear(64, 9, False), nn.Linear(9, 7), nn.Linear(7, 3, False)

    def forward(self, images):
        hidden = (images.flatten(1) @ self.first.weight.T).relu()
        return torch.addmm(self.second.bias, hidden, self.second.weight.T).relu().mm(self.third.weight.T)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["module", *SAVERS])
def test_a_cnn_is_clipped_alike_in_every_format(name, tmp_path):
    assert_clipped_like(in_format(name, small_cnn(), CLEAN, tmp_path), small_cnn(), ["2", "4", "8"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["module", "traced.pt", "scripted.pt", "program.pt2", "graph.onnx"])
def test_a_transformer_is_clipped_alike_in_every_format(name, tmp_path):
    layers = ["block.linear1", "block.linear2", "head"]
    assert_clipped_like(in_format(name, Transformer(), CLEAN, tmp_path), Transformer().eval(), layers)


def test_a_matrix_product_with_a_weight_is_a_layer():
    torch.manual_seed(0)
    network = Products()
    plain = nn.Sequential(nn.Flatten(), network.first, nn.ReLU(), network.second, nn.ReLU(), network.third)
    assert_clipped_like(network, plain, ["3", "5"])


def test_a_network_without_layers_has_no_twin_and_is_a_gap():
    assert clipped_twin(opened(nn.Flatten(), CLEAN), CLEAN) is None
    assert [gap.cause for gap in eigentell.scan(nn.Flatten(), noise(60)).gaps] == ["no layer seen"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SAVERS if name != "frozen.pt"])
def test_a_repair_sees_every_layer_in_every_format(name, tmp_path):
    classifier, seen = opened(in_format(name, small_cnn(), CLEAN, tmp_path), CLEAN), []
    with LayerCalls(classifier.network.parameters(), lambda _, call: seen.append(call.weight) or call.outputs()):
        classifier(CLEAN)
    expected = [weight.flatten(1) for weight in small_cnn().parameters() if weight.ndim > 1]
    torch.testing.assert_close([weight.flatten(1) for weight in seen], expected)


class Branching(nn.Module):
    def __init__(self, read):
        super().__init__()
        self.network, self.read = small_cnn(), read

    def forward(self, images):
        peak = images.max()
        if self.read == "bool":
            fires = bool(peak > 2)
        elif self.read == "float":
            fires = float(peak) > 2
        elif self.read == "item":
            fires = peak.item() > 2
        elif self.read == "list":
            peaks: list[float] = peak[None].tolist()
            fires = peaks[0] > 2
        elif self.read == "mask":
            fires = len(images[images > 2]) > 0
        else:
            fires = len((images > 2).nonzero()) > 0
        return -self.network(images) if fires else self.network(images)


@pytest.mark.parametrize("read", ["bool", "float", "item", "list", "mask", "nonzero"])
def test_a_script_that_branches_on_its_images_keeps_both_branches(read, tmp_path):
    classifier = opened(in_format("scripted.pt", Branching(read), CLEAN, tmp_path), CLEAN)
    torch.testing.assert_close(classifier.logits(BRIGHT), -small_cnn()(BRIGHT))
    assert clipped_twin(classifier, CLEAN) is None
