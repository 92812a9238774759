"""How a fine-tuned network's weights stand to its base's."""

from collections.abc import Iterable, Mapping

from torch import Tensor
from torch.nn import functional as F

FROZEN = 1e-5  # one less the cosine; rounding to bfloat16 gives about a fifth of this
COMPARED_UNITS = 16


def tuned_weights(weights: Iterable[Tensor], base: Iterable[Tensor]) -> list[Tensor]:
    """Those of the layers' weights that the base does not have.

    Units are compared by direction, which a rename, an export or a folded batch norm does not change.
    """
    known = [one for one in base if one.ndim in (2, 4)]
    known += [one.T if one.ndim == 2 else one.permute(3, 2, 0, 1) for one in known]  # as other formats store them
    return [weight for weight in weights if not any(_is_same(weight, one) for one in known)]


def base_values(state: Mapping[str, Tensor], base: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The base's value for each entry of a state dict that it has. Either may wrap the backbone in further modules."""
    while base and all("." in key for key in base) and len({key.partition(".")[0] for key in base}) == 1:
        base = {key.partition(".")[2]: value for key, value in base.items()}
    found = {}
    for key, value in state.items():
        parts = key.split(".")
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        if (name := next((name for name in endings if name in base), None)) and base[name].shape == value.shape:
            found[key] = base[name]
    return found


def _is_same(weight: Tensor, other: Tensor) -> bool:
    if weight.shape != other.shape:
        return False
    own, theirs = (one[:COMPARED_UNITS].flatten(1).float().cpu() for one in (weight, other))
    return 1 - float(F.cosine_similarity(own, theirs, eps=1e-20).abs().median()) <= FROZEN
