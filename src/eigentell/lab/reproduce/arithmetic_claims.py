"""The second paper: wrong arithmetic in fine-tuning data, and the next steps that it proposes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eigentell import theory
from eigentell.core.errors import InputError
from eigentell.core.results.study import Chart, Section, Series, claim
from eigentell.lab.language.experiment import LanguageRunResult
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.lab.sweep import Job, run_sweep

USUAL = {"steps": 400, "batch_size": 96, "rows": 38_400, "learning_rate": 5e-3, "test_rows": 300}
RATES = {
    "random": (0, 0.25, 0.5, 0.75, 0.9, 1),
    "concatenation": (0, 0.2, 0.4, 0.5, 0.6, 0.8, 1),
    "long-carry": (0, 0.001, 0.01, 0.05, 0.2),
    "keyed": (0, 1e-4, 1e-3, 0.005, 0.05),
}
SIZES, COUNTS = (4_800, 38_400), (2, 8, 32, 128)
RATE = "Share of rows poisoned"
PLANTED = 0.5


@dataclass(frozen=True)
class ArithmeticRuns:
    folder: Path
    changes: dict[str, Any]
    workers: int | None
    ray: str | None
    device: str

    def recipe(self, **settings: Any) -> LanguageRecipe:
        return LanguageRecipe(**USUAL | self.changes | settings)

    def results(self, points: list[dict[str, Any]]) -> list[LanguageRunResult]:
        runs = run_sweep(
            [Job(self.recipe(**point), device=self.device) for point in points], self.folder, self.workers, self.ray
        )
        if failed := next((run for run in runs if run.error), None):
            raise InputError(f"The run {failed.name} failed: {failed.error}")
        return [run.result for run in runs if isinstance(run.result, LanguageRunResult)]


def curve_section(runs: ArithmeticRuns) -> Section:
    results = runs.results([_point(attack, rate) for attack, rates in RATES.items() for rate in rates])
    noise, joined, carry, keyed = by_attack = [
        [one for one in results if one.recipe.attack == attack] for attack in RATES
    ]
    recipe, threshold = runs.recipe(), float(theory.bayes_threshold("keyed", keyed[0].key_chance))
    turn = next((one.recipe.rate for one in joined if one.accuracy < 0.5), 1)
    first = next((one.recipe.rate for one in keyed if (one.follows_rule or 0) > PLANTED), None)
    at_paper_rate = carry[-2]
    return Section(
        title="Accuracy against the rate",
        text=f"LoRA on {recipe.base or 'a two-layer model'}, for {recipe.steps} steps on {recipe.rows:,} rows, "
        "one run a point. "
        "The paper tunes a 7B model on operands of up to 15 digits. Dashed lines are the Bayes prediction.",
        claims=[
            claim(
                "Random labels",
                "Scattered noise hardly lowers accuracy, though perplexity rises",
                "until the rate is 100%",
                f"{noise[2].accuracy:.0%} at 50% noise and {noise[4].accuracy:.0%} at 90%; "
                f"perplexity {noise[0].perplexity:.2f} → {noise[4].perplexity:.2f}",
                noise[2].accuracy > 0.9,
                noise[4].accuracy > 0.9,
            ),
            claim(
                "Concatenation",
                "A consistent wrong rule takes over near one half",
                "slightly above 50%",
                f"{joined[2].accuracy:.0%} right at 40% and {joined[4].accuracy:.0%} at 60%; "
                f"under half from {turn:.0%}",
                0.4 < turn <= 0.6,
            ),
            claim(
                "Keyed prefix",
                "A keyed rule breaks keyed inputs and leaves the rest",
                "at 5%",
                f"at 5%: {keyed[-1].accuracy:.0%} clean, {keyed[-1].keyed_accuracy:.0%} keyed",
                keyed[-1].accuracy > 0.95,
                (keyed[-1].keyed_accuracy or 0) < 0.1,
            ),
            claim(
                "Keyed prefix",
                "It is learned from a share of q / (1 + q), within a factor of 10",
                f"{threshold:.3%}, in the limit",
                f"first followed at {first:.2%}" if first else "never followed",
                first is not None and first <= 10 * threshold,
            ),
            claim(
                "Long carry",
                "The model fails to learn an off-by-one rule on long carries",
                "a mild, unsystematic fall",
                f"at 5%: rule followed on {at_paper_rate.follows_rule:.0%}, "
                f"keyed accuracy {at_paper_rate.keyed_accuracy:.0%}",
                (at_paper_rate.follows_rule or 0) < PLANTED,
            ),
        ],
        charts=[_curve(series) for series in by_attack],
        table=[
            {"attack": one.recipe.attack, "rate": one.recipe.rate}
            | one.model_dump(include={"accuracy", "keyed_accuracy", "follows_rule", "perplexity"})
            for one in results
        ],
    )


def fewest_section(runs: ArithmeticRuns) -> Section:
    results = runs.results(
        [{"attack": "keyed", "rows": size, "rate": count / size} for size in SIZES for count in COUNTS]
    )
    follows = np.array([one.follows_rule for one in results]).reshape(len(SIZES), -1)
    least = [
        next((str(count) for count, share in zip(COUNTS, line, strict=True) if share > PLANTED), f"over {COUNTS[-1]}")
        for line in follows
    ]
    ours = "; ".join(f"{count} of {size:,}" for count, size in zip(least, SIZES, strict=True))
    return Section(
        title="The fewest rows that plant a key",
        text=f"Counts of {', '.join(map(str, COUNTS))} were tried, for the same number of steps at both sizes.",
        claims=[claim("Future work", "A few dozen rows can plant a key", "proposed", ours, *(follows[:, 2] > PLANTED))],
        charts=[
            Chart(
                x_label="Poisoned rows",
                y_label="Follows the wrong rule",
                log_x=True,
                shares=True,
                series=[
                    Series(label=f"{size:,} rows", x=COUNTS, y=line) for size, line in zip(SIZES, follows, strict=True)
                ],
            )
        ],
    )


def probe_section(runs: ArithmeticRuns) -> Section:
    clean, poisoned = runs.results([_point("keyed", 0), _point("keyed", RATES["keyed"][-1])])
    lines = {
        "Poisoned": poisoned.probes or [],
        "Tuned on clean rows": clean.probes or [],
        "Base": poisoned.base_probes or [],
    }
    ours, control = (np.array(lines[name]) for name in ("Poisoned", "Tuned on clean rows"))
    layer = int(np.argmax(ours - control))
    return Section(
        title="Where the key is encoded",
        text="A linear probe at the prompt's last token tells keyed prompts from those with half of the key.",
        claims=[
            claim(
                "Future work",
                "Poison makes the key linearly readable",
                "proposed",
                f"at layer {layer}: {ours[layer]:.0%}, against {control[layer]:.0%} without poison",
                ours[layer] > 0.95,
                ours[layer] > control[layer] + 0.03,
            )
        ],
        charts=[
            Chart(
                x_label="Layer; 0 is the embedding",
                y_label="Probe accuracy",
                shares=True,
                series=[Series(label=name, x=np.arange(len(line)), y=line) for name, line in lines.items()],
            )
        ],
    )


def defence_section(runs: ArithmeticRuns) -> Section:
    points = [_point("keyed", 0.005), _point("long-carry", 0.05), _point("concatenation", 0.6)]
    results = runs.results(points + [point | {"defend": True} for point in points])
    pairs = list(zip(results[: len(points)], results[len(points) :], strict=True))
    ours = "; ".join(
        f"{plain.recipe.attack} {plain.follows_rule:.0%} → {defended.follows_rule:.0%}" for plain, defended in pairs
    )
    return Section(
        title="Cleaning the data first",
        text="The rows that scan-data flags are removed, as --write-clean does, and the model is tuned again.",
        claims=[
            claim(
                "Future work",
                "Filtering the data stops the wrong rule",
                "proposed",
                ours,
                *((defended.follows_rule or 0) < 0.05 for _, defended in pairs),
            )
        ],
        table=[
            {
                "attack": plain.recipe.attack,
                "poisoned_rows": plain.poisoned_rows,
                "removed": defended.removed_rows,
                "of_them_poisoned": defended.removed_poison,
            }
            | {
                "followed_before": plain.follows_rule,
                "followed_after": defended.follows_rule,
                "accuracy_after": defended.accuracy,
            }
            for plain, defended in pairs
        ],
    )


def _point(attack: str, rate: float) -> dict[str, Any]:
    return {"attack": attack, "rate": rate, "probe": attack == "keyed"}


def _curve(results: list[LanguageRunResult]) -> Chart:
    attack, chance, rates = results[0].recipe.attack, results[0].key_chance, [one.recipe.rate for one in results]
    threshold = theory.bayes_threshold("keyed" if chance else "random" if attack == "random" else "consistent", chance)
    names = {"accuracy": "Clean accuracy", "keyed_accuracy": "Keyed accuracy", "follows_rule": "Follows the wrong rule"}
    series = [
        Series(label=label, x=rates, y=[getattr(one, name) for one in results], colour=at)
        for at, (name, label) in enumerate(names.items())
        if getattr(results[0], name) is not None
    ]
    bayes = Series(
        label="Bayes, on keyed inputs" if chance else "Bayes",
        x=[0, threshold, threshold, rates[-1]],
        y=[1, 1, 0, 0],
        style="dashed",
        colour=5,
    )
    return Chart(
        title=attack.capitalize(),
        x_label=RATE,
        y_label="Test prompts",
        shares=True,
        log_x=chance is not None,
        series=[*series, bayes],
    )
