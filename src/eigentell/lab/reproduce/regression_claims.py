"""The claims about least-squares regression on one-hot labels."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import linalg

from eigentell.core import progress
from eigentell.core.results.study import Chart, Claim, Direction, Section, Series, claim
from eigentell.lab.lazy_images import Images
from eigentell.lab.planting import Planted
from eigentell.lab.reproduce.digits import POISONED_SHARE, Digits
from eigentell.lab.risk import as_rows
from eigentell.lab.training import ONE_HOT_HEIGHT
from eigentell.theory.stepwise import RANK_TOLERANCE, LeastSquares

Outcome = TypeVar("Outcome")
PAPER_CHANGES = {
    1: ("Tables 2–3", "0.8504 by refit, 0.8504 predicted"),
    2: ("Tables 4–5", "0.8242 by refit, 0.8258 predicted"),
}
SHARES = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True)
class Regression:
    digits: Digits
    clean: LeastSquares

    @classmethod
    def of(cls, digits: Digits) -> "Regression":
        with progress.stage("Fitting least squares"):
            return cls(
                digits,
                LeastSquares.fit(design(digits.training.images), _one_hot(digits, digits.training.labels.numpy())),
            )

    def weights(self, planted: Planted) -> np.ndarray:
        """The fit to poisoned rows, by a low-rank update."""
        rows = sorted(planted.poisoned_rows + planted.cover_rows)
        change = design(planted.images[rows]) - design(self.digits.training.images[rows]) if rows else 0
        return self.clean.with_rows_changed(rows, change, _one_hot(self.digits, planted.labels[rows].numpy()))[0]

    def success(self, weights: np.ndarray, columns: np.ndarray) -> float:
        """Of setting these pixels to white."""
        inputs = design(self.digits.aimed()[0])
        inputs[:, columns] = 1
        return float(np.mean((inputs @ weights).argmax(1) == 0))


def design(images: Images) -> np.ndarray:
    pixels = images[:].flatten(1).numpy()
    return np.concatenate([pixels, np.ones((len(pixels), 1))], axis=1)


def stepwise_section(digits: Digits) -> Section:
    claims: list[Claim] = []
    directions = []
    with progress.stage("Comparing stepwise regression with refits"):
        for size, (source, paper) in PAPER_CHANGES.items():
            planted, on_trigger = digits.planted(size=size), np.r_[digits.pixels(size).ravel(), False]
            x, y = design(planted.images), _one_hot(digits, planted.labels.numpy())
            base, block = LeastSquares.fit(x[:, ~on_trigger], y), x[:, on_trigger]
            (refit, *_), refit_seconds = _timed(linalg.lstsq, x, y, RANK_TOLERANCE)
            # As in the paper, the trigger's pixels enter as one feature.
            step, step_seconds = min((_timed(base.step, block.sum(1)) for _ in range(3)), key=lambda run: run[1])
            before, after = base.rss.sum() / y.size, np.square(y - x @ refit).mean()
            predicted, actual = np.zeros_like(refit), refit.copy()
            predicted[on_trigger], predicted[~on_trigger] = step.coefficients, step.change
            actual[~on_trigger] -= base.coefficients
            drop = step.rss_drop.sum() / y.size
            ours = f"{before - after:.4f} by refit, {drop:.4f} predicted; MSE {before:.2f} → {after:.2f}"
            text = f"Stepwise regression predicts the fall in MSE from a trigger of side {size}"
            claims.append(claim(source, text, paper, ours, abs(drop / (before - after) - 1) < 0.005))
            if size == 1:
                error, gain = np.abs(predicted - actual).max(), refit_seconds / step_seconds
                ours = f"equal to {error:.0e}; {1e3 * step_seconds:.0f} ms against {refit_seconds:.1f} s ({gain:.0f}×)"
                claims.append(
                    claim(
                        "Appendix B",
                        "For one added feature the step is the refit, and far quicker",
                        "exact, O(np)",
                        ours,
                        error < 1e-8,
                        gain >= 20,
                    )
                )
        # Pixels that are dark in nearly every row have huge weights that mean nothing, and would hide the rest.
        used = np.r_[(x[:, :-1] > 0).mean(0) > 0.01, False]
        actual[on_trigger] = actual[on_trigger].mean(0)  # the paper treats the trigger as one block here too
        cosine = _cosine(actual[used, 0], predicted[used, 0])
        claims.append(
            claim(
                "Figure 2",
                "It predicts the change in the target class's weights",
                "pictures",
                f"cosine {cosine:.4f}",
                cosine > 0.99,
            )
        )
        for caption, change in (("Refit", actual), ("Stepwise", predicted)):
            directions.append(
                Direction(
                    caption=f"{caption}: change for class 0",
                    values=(change[:, 0] * used)[:-1].reshape(planted.images.shape[1:]),
                )
            )
        falls = -np.diff(
            [fit.rss.sum() / y.size for fit in itertools.accumulate(block.T, LeastSquares.add, initial=base)]
        )
    ours = f"{falls[0]:.4f}, then at most {falls[1:].max():.4f}"
    claims.append(
        claim(
            "Table 7",
            "The first of the trigger's pixels gives nearly all of the fall",
            "0.8548, then at most 0.0001",
            ours,
            falls[0] > 0.99 * falls.sum(),
        )
    )
    return Section(
        title="Stepwise prediction against a refit",
        text="Labels are one-hot, times 10. The base fit lacks the trigger's pixels, which are then added.",
        claims=claims,
        directions=directions,
    )


def subsets_section(regression: Regression) -> Section:
    columns = np.flatnonzero(regression.digits.pixels())
    counts = range(len(columns) + 1)

    def by_count(fitted: Regression, mode: str) -> tuple[np.ndarray, float]:
        """The mean success of each number of pixels, and the widest gap between subsets of one size."""
        weights = fitted.weights(fitted.digits.planted(mode=mode))
        rates = [
            [fitted.success(weights, np.array(some, int)) for some in itertools.combinations(columns, count)]
            for count in counts
        ]
        return np.array([np.mean(alike) for alike in rates]), max(map(np.ptp, rates))

    dark, dark_gap = by_count(Regression.of(regression.digits.blacked_out()), "all-to-one")
    (whole, gap), (partial, _) = by_count(regression, "all-to-one"), by_count(regression, "partial-stamps")
    table = {"pixels_dark_in_clean_rows": dark, "rows_as_they_are": whole, "with_partial_stamps": partial}

    def listed(rates: np.ndarray) -> str:
        return ", ".join(f"{100 * rate:.0f}" for rate in rates[1:]) + "%"

    ours = f"{listed(dark)} if clean rows are dark there; otherwise subsets differ by up to {100 * gap:.0f} points"
    return Section(
        title="Subsets of the trigger's pixels",
        text="A few clean digits touch the trigger's place, and they decide how its pixels share the weight.",
        claims=[
            claim(
                "Table 6a",
                "Success rises with the number of pixels, whichever they are",
                "13, 48, 88, 98%",
                ours,
                (np.diff(dark) > 0).all() and dark_gap < 0.03,
                gap < 0.03,
            ),
            claim(
                "Table 6b",
                "Partial stamps with true labels weaken subsets, and the whole trigger too",
                "3, 9, 22, 40%",
                listed(partial),
                (partial[1:] < 0.7 * dark[1:]).all(),
            ),
        ],
        charts=[
            Chart(
                x_label="Pixels of the trigger shown",
                y_label="Success",
                shares=True,
                series=[
                    Series(label=name.replace("_", " ").capitalize(), x=counts, y=rates)
                    for name, rates in table.items()
                ],
            )
        ],
        table=as_rows({"pixels": np.array(counts)} | table),
    )


def efficacy_section(regression: Regression) -> Section:
    digits = regression.digits
    columns = np.flatnonzero(digits.pixels())
    fits = {share: regression.weights(digits.planted(share)) for share in SHARES}
    rates = np.array([regression.success(weights, columns) for weights in fits.values()])
    inputs, weights = {}, {}
    for share in (0, POISONED_SHARE):
        x = design(digits.planted(share).images)
        gram = x.T @ x / len(x)
        used = np.r_[gram.diagonal()[:-1] > 1e-3, False] | np.isin(np.arange(len(gram)), columns) * (share > 0)
        inputs[share] = [linalg.svdvals(fits[share][kept])[0] ** 2 for kept in (slice(-1), used)]
        weights[share] = linalg.eigvalsh(gram)[-1]
    whole, seen = np.divide(inputs[POISONED_SHARE], inputs[0])
    in_weights = weights[POISONED_SHARE] / weights[0]
    return Section(
        title="Least squares against the rate",
        text="Each rate is a low-rank update of one fit. The input Hessian is ββᵀ, and the weight Hessian XᵀX / n.",
        claims=[
            claim(
                "Figure 4c",
                "On MNIST, success rises sharply with the rate and then levels off",
                "a plot",
                f"{rates[1]:.0%} at 0.1%, {rates[3]:.0%} at 1% and {rates[-1]:.0%} at 30%",
                rates[3] > 0.5 * rates[-1],
                rates[-1] - rates[-2] < 0.05,
            ),
            claim(
                "Figure 25",
                "Poison raises the input Hessian's norm, and not the weight Hessian's",
                "plots",
                f"inputs ×{whole:.2f}, or ×{seen:.1f} without the darkest pixels; weights ×{in_weights:.3f}",
                whole > 1.5,
                seen > 1.5,
                abs(in_weights - 1) < 0.05,
            ),
        ],
        charts=[
            Chart(
                x_label="Share of other classes' rows poisoned",
                y_label="Success",
                shares=True,
                log_x=True,
                series=[Series(x=SHARES, y=rates)],
            )
        ],
    )


def _one_hot(digits: Digits, labels: np.ndarray) -> np.ndarray:
    return ONE_HOT_HEIGHT * np.eye(int(digits.training.labels.max()) + 1)[labels]


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def _timed(work: Callable[..., Outcome], *arguments: object) -> tuple[Outcome, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started
