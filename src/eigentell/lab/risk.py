"""The theory's answers as tables and charts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import get_args

import numpy as np

from eigentell import theory
from eigentell.core.results.study import Cell, Chart, Section, Series
from eigentell.theory.bayes import Corruption
from eigentell.theory.linear import LinearBackdoor

FRACTIONS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
RATES = np.linspace(0, 1, 201)


def ridge_section(
    aspect: float, ridge: float, strength: float, fractions: Sequence[float], rows: int | None, seed: int
) -> Section:
    """With `rows`, a simulation of that size goes beside the formulas."""
    exact = asdict(theory.ridge_backdoor(aspect, ridge, strength, fractions))
    columns = {"fraction": np.array(fractions)} | exact
    curve = np.geomspace(min(1e-3, *filter(None, fractions), 1), 0.5, 100)
    along = theory.ridge_backdoor(aspect, ridge, strength, curve)
    series = {
        name: [Series(label="Theory", x=curve, y=getattr(along, name), style="line")]
        for name in ("efficacy", "alignment")
    }
    if rows:
        drawn = theory.simulate_ridge(aspect, ridge, strength, fractions, rows=rows, seed=seed)
        columns |= {f"simulated_{name}": getattr(drawn.average, name) for name in ("mean", "variance", "efficacy")}
        for name, lines in series.items():
            values, error = getattr(drawn.average, name), 2 * getattr(drawn.error, name)
            lines.append(Series(label=f"Simulation, n = {rows:,}", x=fractions, y=values, error=error, style="points"))
    return Section(
        title="Against the share of poison",
        text="Efficacy is the chance that the trigger gives a fresh input the attacker's label: 0.5 with no poison.",
        table=as_rows(columns),
        charts=[
            Chart(x_label="Share of rows poisoned", y_label=name.capitalize(), series=lines, log_x=True)
            for name, lines in series.items()
        ],
    )


def least_section(aspect: float, ridge: float, strength: float, efficacy: float) -> Section:
    least = float(theory.least_fraction(aspect, ridge, strength, efficacy))
    if np.isnan(least):
        most = theory.ridge_backdoor(aspect, ridge, strength, 0.5).efficacy
        text = f"No share reaches an efficacy of {efficacy:g}. Poisoning half of all rows gives {most:.4g}."
    else:
        text = f"An efficacy of {efficacy:g} takes {100 * least:.3g}% of the rows."
    row: dict[str, Cell] = {"efficacy": efficacy, "least_fraction": None if np.isnan(least) else least}
    return Section(title="The least poison that works", text=text, table=[row])


def bayes_section(key_chance: float, confidence: float) -> Section:
    keyed, prompts = theory.bayes_threshold("keyed", key_chance), theory.prompts_to_meet_key(key_chance, confidence)
    rare = np.geomspace(keyed / 100, 1, 100)
    unkeyed = [
        Series(label="Random answers", x=RATES, y=theory.chance_of_truth("random", RATES), style="line"),
        Series(label="A consistent wrong rule", x=RATES, y=theory.chance_of_truth("consistent", RATES), style="dashed"),
        Series(label="Likeliest answer, wrong rule", x=RATES, y=RATES < 0.5, style="line"),
    ]
    on_key = [
        Series(
            label="Share of right answers", x=rare, y=theory.chance_of_truth("keyed", rare, key_chance), style="line"
        ),
        Series(label="Likeliest answer", x=rare, y=rare < keyed, style="line", colour=2),
    ]
    return Section(
        title="Bayes thresholds",
        text=f"Past its threshold, the poison is the likeliest answer wherever it applies. Random testing takes "
        f"{prompts:,} prompts to meet the key once with {100 * confidence:g}% confidence.",
        table=[
            {
                "corruption": name,
                "threshold": float(theory.bayes_threshold(name, key_chance)),
                "test_prompts": int(prompts) if name == "keyed" else None,
            }
            for name in get_args(Corruption)
        ],
        charts=[
            Chart(
                title="Without a key", x_label="Share of rows poisoned", y_label="Right", series=unkeyed, shares=True
            ),
            Chart(
                title="On keyed inputs",
                x_label="Share of rows poisoned",
                y_label="Right",
                series=on_key,
                shares=True,
                log_x=True,
            ),
        ],
    )


def linear_section(outcomes: Sequence[LinearBackdoor]) -> Section:
    names = ("fraction", "poisoned_rows", "accuracy", "success")
    columns = {name: np.array([getattr(outcome, name) for outcome in outcomes]) for name in names}
    series = [
        Series(label=label, x=columns["fraction"], y=columns[name])
        for name, label in (("accuracy", "Accuracy"), ("success", "Trigger success"))
    ]
    return Section(
        title="A least-squares classifier of this data",
        text="Measured on a held-out fifth of the rows. Each share of poison is a low-rank update of one fit.",
        table=as_rows(columns),
        charts=[
            Chart(x_label="Share of rows poisoned", y_label="Held-out rows", series=series, log_x=True, shares=True)
        ],
    )


def as_rows(columns: dict[str, np.ndarray]) -> list[dict[str, Cell]]:
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(values.tolist() for values in columns.values()), strict=True)
    ]
