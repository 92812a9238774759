"""What a repair of a classifier costs in accuracy, where there are no labels."""

from torch import Tensor

LEAST_SKILL = 2 / 3  # of the way from chance to certainty
SHARPENINGS = [2 ** (power / 4) for power in range(64)]


def label_probabilities(logits: Tensor) -> Tensor:
    """Inputs × classes, from the original model's logits on views × inputs × classes.

    Most networks are too sure of themselves, and the mean over slightly different views of an input is less so. Flat
    logits, as from a cosine head, would make every change look free, so they are sharpened first.
    """
    least = LEAST_SKILL + (1 - LEAST_SKILL) / logits.shape[-1]
    for factor in SHARPENINGS:
        if (probabilities := (factor * logits).softmax(-1)).amax(-1).mean() >= least:
            break
    return probabilities.mean(0)


def expected_loss(probabilities: Tensor, old: Tensor, new: Tensor) -> float:
    """The points of accuracy lost by giving the `new` answers, if the labels followed these probabilities.

    A change of mind on a close call costs almost nothing, and one on a sure call costs a whole input.
    """
    return 100 * float((probabilities.gather(1, old[:, None]) - probabilities.gather(1, new[:, None])).mean())
