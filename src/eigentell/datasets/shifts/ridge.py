"""Ridge regression of a group's indicator on features that are whitened once.

With Z the whitened rows and h their squared lengths, the fit to an indicator y is ZZᵀy, and the score of a row when it
is left out of the fit is (ZZᵀy − hy) / (1 − h). A new group therefore costs two matrix products and no solve.
"""

import tempfile
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

CHUNK = 2048
FULL_SCALE = 32767  # whitened entries lie in [−1, 1], and are kept as 16-bit integers
SHRINKAGE = 0.02  # of the median variance, for each feature that there is to a row


def feature_store(rows: int, width: int) -> np.ndarray:
    """Room for whole-number features in a nameless file, so that a large set need not fit in memory."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.int16, "w+", shape=(rows, width)))


def as_features(values: np.ndarray) -> np.ndarray:
    """Real columns as whole numbers, in steps of 1/64 of each one's standard deviation."""
    spread = values.std(0)
    standard = (values - values.mean(0)) / np.where(spread > 0, spread, 1)
    return np.clip(np.rint(64 * standard), -FULL_SCALE, FULL_SCALE).astype(np.int16)


class Ridge:
    """Takes over `features`, and whitens them in place. One unit of a feature is taken to be noise."""

    def __init__(self, features: np.ndarray) -> None:
        count, width = features.shape
        self.stored = features
        mean = features.mean(0, dtype=np.float64).astype(np.float32)
        gram = np.zeros((width, width))
        for part in self._parts():
            centred = features[part] - mean
            gram += centred.T @ centred
        self.penalty = count + SHRINKAGE * width / count * float(np.median(gram.diagonal()))
        gram[np.diag_indices(width)] += self.penalty + 1e-6 * gram.diagonal()  # the last covers rounding in the sums
        whitener = lapack.dtrtri(np.linalg.cholesky(gram), lower=True)[0].T.astype(np.float32)
        self.leverage = np.empty(count, np.float32)
        for part in self._parts():
            white = (features[part] - mean) @ whitener
            self.leverage[part] = np.einsum("ij,ij->i", white, white).clip(1e-12, 0.999)
            features[part] = np.rint(white * FULL_SCALE, out=white)

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """The whitened rows at unit length, so that no outlier outweighs the rest of a group."""
        return self.stored[rows] * (1 / FULL_SCALE / np.sqrt(self.leverage[rows]))[:, None]

    def left_out_scores(self, members: np.ndarray) -> np.ndarray:
        """For every row, what a fit to the indicator of `members` predicts for it when fitted without it."""
        weights = (self.stored[members].sum(0, dtype=np.int64) / FULL_SCALE**2).astype(np.float32)
        fitted = np.concatenate([self.stored[part].astype(np.float32) @ weights for part in self._parts()])
        fitted[members] -= self.leverage[members]
        return fitted / (1 - self.leverage)

    def _parts(self) -> Iterator[slice]:
        return (slice(start, start + CHUNK) for start in range(0, len(self.stored), CHUNK))
