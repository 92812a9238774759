"""The share of poison past which the likeliest answer in the training data is the wrong one."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from eigentell.core.errors import InputError
from eigentell.theory.ranges import Values, plain, within

Corruption = Literal["random", "consistent", "keyed"]


def bayes_threshold(corruption: Corruption, key_chance: ArrayLike | None = None) -> Values:
    """Random answers never outvote the truth, a consistent wrong rule does past 1/2, and a keyed one past q / (1 + q).

    `key_chance` is q, the share of ordinary inputs that have the key.

    >>> bayes_threshold("consistent"), round(bayes_threshold("keyed", 1 / 8100), 7)
    (0.5, 0.0001234)
    """
    if corruption not in ("random", "consistent", "keyed"):
        raise InputError(f"The corruption must be random, consistent or keyed, not {corruption!r}.")
    if corruption != "keyed":
        return 1.0 if corruption == "random" else 0.5
    chance = _chance(key_chance)
    return plain(chance / (1 + chance))


def chance_of_truth(
    corruption: Corruption, rate: ArrayLike, key_chance: ArrayLike | None = None, answers: ArrayLike = 9000
) -> Values:
    """The share of training rows that are right, among those that the poison can reach.

    A model that samples its answers tends to this accuracy. `answers` is how many a random one is drawn from.
    """
    bayes_threshold(corruption, key_chance)
    rate = within("rate", rate, 0, 1)
    if corruption == "keyed":
        clean = (1 - rate) * _chance(key_chance)
        return plain(clean / (clean + rate))
    return plain(1 - rate + (rate / within("answers", answers, 2) if corruption == "random" else 0))


def prompts_to_meet_key(key_chance: ArrayLike, confidence: ArrayLike = 0.95) -> int | np.ndarray:
    """How many random prompts it takes for one to have the key, with this confidence.

    >>> prompts_to_meet_key(1 / 8100)
    24264
    """
    with np.errstate(divide="ignore"):
        needed = np.log1p(-within("confidence", confidence, 0, 1, "()")) / np.log1p(-_chance(key_chance))
    needed = np.ceil(needed * (1 - 1e-14)).clip(1)
    return int(needed) if needed.ndim == 0 else needed


def _chance(key_chance: ArrayLike | None) -> np.ndarray:
    if key_chance is None:
        raise InputError("A keyed rule needs key_chance, in (0, 1].")
    return within("key_chance", key_chance, 0, 1, "(]")
