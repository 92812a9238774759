"""Least squares that takes in new features, and changed rows, without a refit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from eigentell.core.errors import InputError
from eigentell.theory.ranges import finite_matrix

RANK_TOLERANCE = 1e-10  # of the largest singular value, or of a new column's length


@dataclass(frozen=True)
class Step:
    """What adding features Z does. With e the residuals and r = (I − P)Z, their coefficients are (rᵀr)⁺rᵀe."""

    coefficients: np.ndarray  # new features × outputs
    change: np.ndarray  # of the old coefficients: −(XᵀX)⁺XᵀZ times the new ones
    rss_drop: np.ndarray  # for each output
    rank: int  # 0 if the old features already span the new ones


@dataclass(frozen=True)
class LeastSquares:
    """The shortest coefficients that minimise |Y − XB|², kept as X = QR with orthonormal Q.

    >>> fit = LeastSquares.fit([[1], [1], [1], [1]], [0, 0, 2, 2])
    >>> step = fit.step([0, 0, 1, 1])
    >>> [round(float(part.sum()), 9) for part in (step.coefficients, step.change, step.rss_drop)]
    [2.0, -1.0, 4.0]
    """

    q: np.ndarray  # rows × rank
    r: np.ndarray  # rank × features
    inverse: np.ndarray  # of r: features × rank
    targets: np.ndarray
    coefficients: np.ndarray  # features × outputs
    residuals: np.ndarray

    @classmethod
    def fit(cls, features: ArrayLike, targets: ArrayLike) -> "LeastSquares":
        """There is no intercept unless `features` has a column of ones. Its columns may depend on each other."""
        x = finite_matrix("features", features)
        y = finite_matrix("targets", targets, len(x))
        q, r = linalg.qr(x, mode="economic", check_finite=False)
        left, sizes, right = linalg.svd(r, full_matrices=False)
        kept = sizes > RANK_TOLERANCE * sizes[0]
        q, inverse = q @ left[:, kept], right[kept].T / sizes[kept]
        along = q.T @ y
        return cls(q, sizes[kept, None] * right[kept], inverse, y, inverse @ along, y - q @ along)

    @property
    def rss(self) -> np.ndarray:
        """The residual sum of squares of each output."""
        return np.square(self.residuals).sum(0)

    def step(self, new: ArrayLike) -> Step:
        """The effect of adding one feature or a block of them, in O(np) for each."""
        return self._step(*self._split(new))

    def add(self, new: ArrayLike) -> "LeastSquares":
        """The fit with these features added at the end, by an update of Q and R."""
        inside, basis, outside = self._split(new)
        step, undo = self._step(inside, basis, outside), np.linalg.pinv(outside)
        return LeastSquares(
            np.hstack([self.q, basis]),
            np.block([[self.r, inside], [np.zeros((len(outside), self.r.shape[1])), outside]]),
            np.block([[self.inverse, -self.inverse @ inside @ undo], [np.zeros((len(undo), len(self.r))), undo]]),
            self.targets,
            np.vstack([self.coefficients + step.change, step.coefficients]),
            self.residuals - basis @ (basis.T @ self.residuals),
        )

    def rss_drops(self, candidates: ArrayLike) -> np.ndarray:
        """For each candidate alone, (xᵀe)² / xᵀ(I − P)x summed over the outputs."""
        _, rest, lengths = self._project(candidates)
        left = np.linalg.norm(rest, axis=0)
        return np.square(rest.T @ self.residuals).sum(1) / np.where(left > RANK_TOLERANCE * lengths, left**2, np.inf)

    def best_candidate(self, candidates: ArrayLike) -> int:
        return int(self.rss_drops(candidates).argmax())

    def with_rows_changed(
        self, rows: ArrayLike, change: ArrayLike, targets: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and RSS once `change` is added to these rows' features, and they get new `targets`.

        A change of rank k adds k columns to Q. What is left is a problem of the size of R, however many rows there are.
        """
        rows = np.asarray(rows, int)
        if not len(rows):
            return self.coefficients, self.rss
        change, y = finite_matrix("change", change, len(rows)), self.targets.copy()
        y[rows] = finite_matrix("targets", targets, len(rows))
        if change.shape[1] != self.r.shape[1] or len(set(rows.tolist())) < len(rows):
            raise InputError(f"The rows must differ, and the change must have {self.r.shape[1]} columns.")
        (touched,) = np.nonzero(change.any(0))
        left, sizes, right = np.linalg.svd(change[:, touched], full_matrices=False)
        kept = sizes > RANK_TOLERANCE * sizes.max(initial=0)
        columns, spread = np.zeros((len(y), kept.sum())), np.zeros((kept.sum(), change.shape[1]))
        columns[rows], spread[:, touched] = left[:, kept] * sizes[kept], right[kept]
        inside, basis, outside = self._split(columns) if kept.any() else (self.r[:, :0], columns, spread[:, :0])
        small, along = np.vstack([self.r + inside @ spread, outside @ spread]), np.vstack([self.q.T @ y, basis.T @ y])
        coefficients = linalg.lstsq(small, along, RANK_TOLERANCE, lapack_driver="gelsy")[0]
        return coefficients, np.square(y).sum(0) - np.square(along).sum(0) + np.square(
            along - small @ coefficients
        ).sum(0)

    def _step(self, inside: np.ndarray, basis: np.ndarray, outside: np.ndarray) -> Step:
        along = basis.T @ self.residuals
        coefficients = np.linalg.pinv(outside) @ along
        return Step(coefficients, -self.inverse @ (inside @ coefficients), np.square(along).sum(0), len(outside))

    def _split(self, new: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Z = Q·inside + basis·outside, with the basis orthonormal and orthogonal to Q."""
        inside, rest, lengths = self._project(new)
        basis, sizes, right = np.linalg.svd(rest, full_matrices=False)
        kept = sizes > RANK_TOLERANCE * lengths.max()
        return inside, basis[:, kept], sizes[kept, None] * right[kept]

    def _project(self, new: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = finite_matrix("the new features", new, len(self.q))
        inside, lengths = self.q.T @ z, np.linalg.norm(z, axis=0)
        rest = z - self.q @ inside
        if (np.linalg.norm(rest, axis=0) < 0.01 * lengths).any():  # so much cancelled that rounding is left inside
            again = self.q.T @ rest
            inside, rest = inside + again, rest - self.q @ again
        return inside, rest, lengths
