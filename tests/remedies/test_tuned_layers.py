"""Telling a fine-tuned network's own weights from its base's."""

import torch

from eigentell.remedies.tuned_layers import base_values, tuned_weights


def test_a_rescaled_rounded_or_transposed_layer_is_frozen_and_a_slightly_turned_one_is_not():
    torch.manual_seed(0)
    convolution, linear, last = torch.randn(20, 8, 3, 3), torch.randn(30, 20), torch.randn(40, 30)
    folded = (convolution * torch.randn(20, 1, 1, 1)).bfloat16().float()
    tuned, head = last + 0.02 * torch.randn(40, 30), torch.randn(3, 40)
    found = tuned_weights([folded, linear.T, tuned, head], [convolution, linear, last, torch.ones(20)])
    assert list(map(id, found)) == [id(tuned), id(head)]


def test_the_bases_values_are_found_under_other_wrappers():
    stem, inner = torch.zeros(2), torch.ones(2)
    base = {"encoder.conv.weight": stem, "encoder.layer.conv.weight": inner, "encoder.fc.weight": torch.ones(9)}
    state = dict.fromkeys(["a.b.conv.weight", "a.b.layer.conv.weight", "a.b.fc.weight", "head.weight"], torch.rand(2))
    torch.testing.assert_close(base_values(state, base), {"a.b.conv.weight": stem, "a.b.layer.conv.weight": inner})
