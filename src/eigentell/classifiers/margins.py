"""How far each class leads."""

from torch import Tensor


def margins(logits: Tensor) -> Tensor:
    """Each class's logit less the highest of the others."""
    first, second = logits.topk(2).values.split(1, dim=-1)
    return logits - second.where(logits == first, first)
