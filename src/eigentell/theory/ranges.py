"""Check parameters, and name the range when one is outside it."""

import numpy as np
from numpy.typing import ArrayLike

from eigentell.core.errors import InputError, explained

Values = float | np.ndarray


def within(name: str, values: ArrayLike, low: float, high: float = np.inf, ends: str = "[]") -> np.ndarray:
    """`values` as floats. `ends` says which ends belong to the range, as in interval notation."""
    with explained(f"{name} must be a number or an array of numbers"):
        array = np.asarray(values, float)
    above = array >= low if ends[0] == "[" else array > low
    below = array <= high if ends[1] == "]" else array < high
    if not (good := above & below & np.isfinite(array)).all():
        interval = f"{ends[0]}{low:g}, " + ("∞)" if high == np.inf else f"{high:g}{ends[1]}")
        raise InputError(f"{name} must lie in {interval}, and {array[~good].flat[0]:g} does not.")
    return array


def plain(array: np.ndarray) -> Values:
    """A float where the inputs were single numbers."""
    return float(array) if np.ndim(array) == 0 else array


def finite_matrix(name: str, values: ArrayLike, rows: int | None = None) -> np.ndarray:
    """A vector counts as one column."""
    with explained(f"{name} must be numbers"):
        matrix = np.asarray(values, float)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size or len(matrix) != (rows or len(matrix)):
        raise InputError(f"{name} must be a matrix{f' of {rows} rows' if rows else ''}, not of shape {matrix.shape}.")
    if not np.isfinite(matrix.sum()):
        raise InputError(f"{name} must not hold NaN or infinite values.")
    return matrix
