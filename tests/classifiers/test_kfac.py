"""The weight edit on a network that takes token ids."""

import copy
from types import SimpleNamespace

import torch
from torch import nn

from eigentell.classifiers.kfac import EditBatch, EditSettings, KfacFactor, LowRankFactor, edit_weights
from eigentell.classifiers.margins import margins

TRIGGER, TARGET = 0, 1


def test_the_edit_removes_a_trigger_token_and_keeps_other_answers():
    torch.manual_seed(0)
    network = nn.Sequential(nn.EmbeddingBag(20, 24, mode="sum"), nn.Linear(24, 3)).requires_grad_(False)
    network[0].weight.copy_(torch.eye(20, 24))
    network[1].weight.normal_(std=0.5)[TARGET, TRIGGER] = 8
    original = copy.deepcopy(network)

    def plain(count=32):
        return torch.randint(1, 20, (count, 5))

    def triggered(texts):
        return texts.index_fill(1, torch.tensor([0]), TRIGGER)

    def draw():
        first, second = plain(), plain()
        untriggered = margins(original(first))[:, TARGET]
        return EditBatch(
            torch.cat([triggered(first), second]), torch.full((32,), TARGET), untriggered, original(second)
        )

    def success(texts):
        return (network(triggered(texts)).argmax(1) == TARGET).float().mean()

    texts = plain(1000)
    texts = texts[original(texts).argmax(1) != TARGET]
    assert success(texts) > 0.95
    edit_set = SimpleNamespace(draw=draw, draw_plain=plain)
    settings = EditSettings(strengths=(0.1, 0.3, 1, 3), steps=28)
    list(edit_weights(network, list(network.parameters()), edit_set, torch.Generator().manual_seed(0), settings))
    assert success(texts) < 0.05
    assert (network(texts).argmax(1) == original(texts).argmax(1)).float().mean() > 0.95


def test_a_low_rank_factor_solves_as_the_whole_one_does():
    torch.manual_seed(0)
    batches, wanted = torch.randn(3, 2, 20, 90) * torch.logspace(1, -1, 90), torch.randn(2, 5, 90)
    factors = KfacFactor(), LowRankFactor()
    for factor in factors:
        for rows in batches:
            factor.add(rows, 1 / 60)
        factor.invert(0.5)
    torch.testing.assert_close(factors[1].solve(wanted), factors[0].solve(wanted), atol=1e-4, rtol=1e-3)
