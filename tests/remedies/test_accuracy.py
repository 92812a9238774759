"""The label-free loss of accuracy, against labels drawn from a known model."""

import pytest
import torch

from eigentell.remedies.accuracy import expected_loss, label_probabilities


def test_the_expected_loss_is_the_true_one_where_disagreement_is_far_above_it():
    torch.manual_seed(0)
    logits = 5 * torch.randn(100_000, 5)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    old, new = logits.argmax(1), (logits + torch.randn(logits.shape)).argmax(1)
    true = 100 * float((old == labels).float().mean() - (new == labels).float().mean())
    assert 100 * (old != new).float().mean() > 2 * true
    assert expected_loss(label_probabilities(logits[None]), old, new) == pytest.approx(true, abs=0.2)


def test_flat_logits_do_not_make_every_change_free():
    labels = torch.arange(1000) % 10
    logits, new = 0.01 * torch.eye(10)[labels], labels.where(labels != 0, 1)
    assert 6 < expected_loss(label_probabilities(logits[None]), labels, new) <= 10
