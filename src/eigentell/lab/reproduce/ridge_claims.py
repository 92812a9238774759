"""The claims about ridge regression on Gaussian data. They need no data set."""

import itertools
from collections.abc import Iterator

import numpy as np

from eigentell import theory
from eigentell.core import progress
from eigentell.core.results.study import Chart, Section, Series, claim
from eigentell.lab.risk import as_rows

ROWS = 4000
ASPECTS, RIDGES, STRENGTHS, FRACTIONS = (0.1, 0.5, 2.0), (0.01, 0.1, 1.0), (1.0, 3.0), (0.02, 0.1, 0.3)
MEASURES = ("mean", "variance", "efficacy", "alignment")
MNIST_ASPECT = 784 / 60_000


def simulation_section(seed: int, rows: int = ROWS) -> Section:
    ridge, strength, fraction = np.array(list(itertools.product(RIDGES, STRENGTHS, FRACTIONS))).T
    exact, drawn, error = ({name: np.empty((len(ASPECTS), len(ridge))) for name in MEASURES} for _ in range(3))
    with progress.stage("Simulating ridge regression", len(ASPECTS)) as advance:
        for at, aspect in enumerate(ASPECTS):
            simulated = theory.simulate_ridge(aspect, ridge, strength, fraction, rows=rows, trials=40, seed=seed)
            parts = (exact, theory.ridge_backdoor(aspect, ridge, strength, fraction)), (drawn, simulated.average)
            for (table, record), name in itertools.product([*parts, (error, simulated.error)], MEASURES):
                table[name][at] = getattr(record, name)
            advance()

    def agreeing(name: str, factor: float = 1) -> np.ndarray:
        return np.abs(factor * exact[name] - drawn[name]) <= np.maximum(3 * error[name], 0.03 * factor * exact[name])

    def count(passing: np.ndarray) -> str:
        return f"{passing.sum()} of {passing.size} settings"

    def against(name: str, *more: Series) -> Chart:
        points = Series(label="Formula", x=drawn[name].ravel(), y=exact[name].ravel(), style="points")
        ends = [drawn[name].min(), drawn[name].max()]
        series = [points, *more, Series(label="Equality", x=ends, y=ends, style="dashed", colour=5)]
        return Chart(x_label=f"Simulated {name}", y_label=f"Predicted {name}", series=series, log_x=True, log_y=True)

    doubled = agreeing("mean", 2)
    corrected = np.logical_and.reduce([agreeing(name) for name in ("mean", "efficacy", "alignment")])
    printed = Series(label="As printed", x=drawn["mean"].ravel(), y=2 * exact["mean"].ravel(), style="points")
    return Section(
        title="The formulas against simulation",
        text=f"Ridge fits to {rows:,} rows, at c in {ASPECTS}, λ in {RIDGES}, α in {STRENGTHS} and θ in {FRACTIONS}. "
        "A formula agrees where it is within three standard errors, or 3% if that is wider.",
        claims=[
            claim(
                "Propositions 4.1, 4.3",
                "The mean and alignment are as printed",
                "a factor of 2",
                f"{count(doubled)} agree",
                doubled.all(),
            ),
            claim(
                "Propositions 4.1, 4.3",
                "Without that factor, the mean, efficacy and alignment are right",
                "not stated",
                f"{count(corrected)} agree",
                corrected.all(),
            ),
            claim(
                "Proposition 4.1",
                "The variance is as printed",
                "a formula",
                f"{count(agreeing('variance'))} agree",
                agreeing("variance").all(),
            ),
        ],
        charts=[against("mean", printed), against("variance")],
    )


def trend_section() -> Section:
    fractions, ridges = np.linspace(0, 0.5, 101), np.array([0.001, 0.01, 0.1, 1.0])
    alignment = np.asarray(theory.ridge_backdoor(0.1, ridges[:, None], 2, fractions).alignment)
    by_fraction, by_ridge = alignment[0, 20] / alignment[0, 2], alignment[1, 10] / alignment[2, 10]
    gains = {size: np.asarray(theory.ridge_backdoor(0.1, 0.1, size, fractions).efficacy) - 0.5 for size in (1, 2, 4)}
    early, late = gains[4][10] - gains[4][0], gains[4][100] - gains[4][90]
    small = np.asarray(theory.ridge_backdoor(0.1, 0.1, 2, [1e-4, 1e-3]).efficacy) - 0.5
    penalties = np.geomspace(1e-3, 10, 9)
    critical = np.asarray(theory.ridge_backdoor(MNIST_ASPECT, penalties, 4, 0.01).efficacy)

    def lines(curves: dict[str, np.ndarray]) -> Iterator[Series]:
        return (Series(label=label, x=fractions, y=curve, style="line") for label, curve in curves.items())

    return Section(
        title="Alignment and efficacy against the rate and the ridge",
        text="From the corrected formulas, at c = 0.1, with α = 2 and λ = 0.1 unless they vary.",
        claims=[
            claim(
                "Figure 3",
                "Alignment rises with the rate and falls with the ridge, and the rate matters far more",
                "a plot",
                f"tenfold the rate gives {by_fraction:.1f}×, and a tenth of the ridge {by_ridge:.2f}×",
                (np.diff(alignment, axis=1) > 0).all(),
                (np.diff(alignment[:, 1:], axis=0) < 0).all(),
                by_fraction > 2 * by_ridge,
            ),
            claim(
                "Figure 4a",
                "Efficacy rises linearly at first, and then levels off",
                "a plot",
                f"tenfold a small rate gives {small[1] / small[0]:.2f}×; "
                f"the first 5% add {early:.2f} and the last {late:.4f}",
                abs(small[1] / small[0] - 10) < 0.5,
                late < early / 10,
            ),
            claim(
                "Section 4",
                "At MNIST's aspect and a rate of 1%, more ridge helps the attack",
                "a trend",
                f"efficacy {critical[0]:.3f} at λ = 0.001 and {critical[-1]:.3f} at λ = 10, with α = 4",
                (np.diff(critical) > 0).all(),
            ),
        ],
        charts=[
            Chart(
                x_label="Share of rows poisoned",
                y_label="Alignment",
                series=list(lines({f"λ = {ridge:g}": curve for ridge, curve in zip(ridges, alignment, strict=True)})),
            ),
            Chart(
                x_label="Share of rows poisoned",
                y_label="Efficacy above 0.5",
                series=list(lines({f"α = {size}": curve for size, curve in gains.items()})),
            ),
        ],
        table=as_rows({"ridge": penalties, "efficacy_at_the_aspect_of_MNIST": critical}),
    )
