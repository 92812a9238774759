"""Private copies of a network, so that the caller's is never changed."""

import copy

from torch import Tensor, nn


def copy_network(network: nn.Module) -> nn.Module:
    # Tensors that a module derived from its weights, as weight_norm does, refuse a plain deep copy.
    derived = (value for module in network.modules() for value in vars(module).values() if isinstance(value, Tensor))
    return copy.deepcopy(network, {id(value): value.detach().clone() for value in derived if not value.is_leaf})
