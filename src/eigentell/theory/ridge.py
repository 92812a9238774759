"""A backdoor in ridge regression on Gaussian data, in the limit of many rows and features.

There are n rows of p = cn standard normal features, with labels ±1 in equal halves. A share θ of all rows, taken from
those labelled −1, gets αv added and the label +1. The fit minimises |y − Xβ|²/n + λ|β|².
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from eigentell.core.errors import InputError
from eigentell.theory.ranges import Values, plain, within

LARGEST = 1e12
BISECTIONS = 64


@dataclass(frozen=True)
class RidgeBackdoor:
    mean: Values  # of the output on a fresh input with the trigger
    variance: Values
    efficacy: Values  # the chance that this output is positive: 0.5 with no poison
    alignment: Values  # βᵀv
    cosine: Values  # of the angle between β and v


def ridge_backdoor(aspect: ArrayLike, ridge: ArrayLike, strength: ArrayLike, fraction: ArrayLike) -> RidgeBackdoor:
    """`aspect` is c, `ridge` λ, `strength` α and `fraction` θ. Arrays broadcast.

    With g = 1 − λm(−λ) and τ = α²θ, the mean is τg / (1 + τg).

    >>> result = ridge_backdoor(aspect=0.1, ridge=0.1, strength=2, fraction=0.1)
    >>> round(result.mean, 3), round(result.variance, 3), round(result.efficacy, 3)
    (0.265, 0.103, 0.795)
    """
    c, ridge, strength, fraction = check_setting(aspect, ridge, strength, fraction)
    # g is the smaller root of cg² − (1 + c + λ)g + 1. In this form nothing cancels, at any λ and on either side of 1.
    root = np.sqrt((1 - c) ** 2 + ridge * (2 + 2 * c + ridge))
    g = 2 / (1 + c + ridge + root)
    signal = strength**2 * fraction
    damping = 1 + signal * g
    variance = g / root * (c * (1 - fraction) + fraction * (signal + c) / damping**2)
    alignment = strength * fraction * g / damping
    mean, cosine = strength * alignment, alignment / np.sqrt(variance)
    return RidgeBackdoor(*map(plain, (mean, variance, ndtr(strength * cosine), alignment, cosine)))


def least_fraction(aspect: ArrayLike, ridge: ArrayLike, strength: ArrayLike, efficacy: ArrayLike) -> Values:
    """The least share of poison that reaches `efficacy`, and NaN where even a half does not.

    >>> round(least_fraction(aspect=0.1, ridge=0.1, strength=2, efficacy=0.795), 3)
    0.1
    """
    wanted = within("efficacy", efficacy, 0.5, 1, "[)")
    reachable = np.asarray(ridge_backdoor(aspect, ridge, strength, 0.5).efficacy >= wanted)
    low, high = np.full(reachable.shape, np.log(1e-40)), np.full(reachable.shape, np.log(0.5))
    for _ in range(BISECTIONS):  # efficacy rises with the fraction
        middle = (low + high) / 2
        enough = ridge_backdoor(aspect, ridge, strength, np.exp(middle).clip(max=0.5)).efficacy >= wanted
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return plain(np.where(reachable, np.exp(high).clip(max=0.5) * (wanted > 0.5), np.nan))


def check_setting(aspect: ArrayLike, ridge: ArrayLike, strength: ArrayLike, fraction: ArrayLike) -> list[np.ndarray]:
    given = [
        within("aspect", aspect, 0, LARGEST, "(]"),
        within("ridge", ridge, 0, LARGEST),
        within("strength", strength, 0, LARGEST),
        within("fraction", fraction, 0, 0.5),
    ]
    try:
        arrays = np.broadcast_arrays(*given)
    except ValueError:
        raise InputError(f"The shapes {[array.shape for array in given]} do not broadcast together.") from None
    if ((arrays[0] == 1) & (arrays[1] == 0)).any():
        raise InputError("At an aspect of 1 the variance is infinite unless the ridge is above 0.")
    return list(arrays)
