"""`theory ridge`, `theory bayes` and `theory linear`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eigentell.cli import options as shared
from eigentell.cli.running import print_result, working
from eigentell.lab.recipe import Attack, TriggerKind

if TYPE_CHECKING:
    from eigentell.core.results.study import Section

app = typer.Typer(help="How much poison does an attack need?", no_args_is_help=True)

Fractions = Annotated[str | None, Option("--fraction", help="Shares of all rows to poison, such as 0.01,0.1.")]


@app.command()
def ridge(
    aspect: Annotated[float, Option(help="Features for each row, c = p / n.")] = 0.1,
    ridge: Annotated[float, Option(help="The ridge penalty λ.")] = 0.1,
    strength: Annotated[float, Option(help="The trigger's length α, in standard deviations of a feature.")] = 2.0,
    fraction: Fractions = None,
    efficacy: Annotated[float | None, Option(help="Also find the least share that reaches this efficacy.")] = None,
    simulate: Annotated[bool, Option("--simulate", help="Draw the experiment over the curve.")] = False,
    rows: Annotated[int, Option(help="Rows in the simulation.")] = 4000,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
) -> None:
    """A backdoor in ridge regression on Gaussian data: its mean, variance, efficacy and alignment."""
    fractions = shared.numbers(fraction, "--fraction")

    def sections() -> "list[Section]":
        from eigentell.lab import risk

        least = [] if efficacy is None else [risk.least_section(aspect, ridge, strength, efficacy)]
        size = rows if simulate else None
        return [risk.ridge_section(aspect, ridge, strength, fractions or risk.FRACTIONS, size, seed), *least]

    _answer("Ridge regression", sections, out, force, json, seed, aspect=aspect, ridge=ridge, strength=strength)


@app.command()
def bayes(
    key_chance: Annotated[str, Option(help="The share of ordinary inputs with the key, such as 1/8100.")] = "1/8100",
    confidence: Annotated[float, Option(help="Of meeting the key once in random tests.")] = 0.95,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
) -> None:
    """The share of poison at which a wrong answer becomes the likeliest, and the tests that it takes to meet a key."""
    chance, *_ = shared.numbers(key_chance.replace(",", ""), "--key-chance") or [0]

    def sections() -> "list[Section]":
        from eigentell.lab import risk

        return [risk.bayes_section(chance, confidence)]

    _answer("Wrong answers in training data", sections, out, force, json, 0, key_chance=chance, confidence=confidence)


@app.command()
def linear(
    data: Annotated[Path, Argument(help="Labelled images, or with --set a table.")],
    fraction: Fractions = None,
    target: Annotated[str | None, Option(help="The label that the trigger leads to; by default the first.")] = None,
    label: Annotated[str | None, Option(help="The label column or array.")] = None,
    trigger: TriggerKind = "square",
    size: Annotated[int, Option(min=1, help=Attack.model_fields["size"].description)] = 3,
    strength: Annotated[float | None, Option(help=Attack.model_fields["strength"].description)] = None,
    cells: Annotated[list[str] | None, Option("--set", metavar="COLUMN=NUMBER", help="A table's trigger.")] = None,
    out: shared.Out = None,
    force: shared.Force = False,
    json: shared.Json = False,
    seed: shared.Seed = 0,
) -> None:
    """What a trigger would do to a linear classifier of your own data, by low-rank updates of one fit."""
    given = shared.numbers(fraction, "--fraction")

    def sections() -> "list[Section]":
        from eigentell.core.errors import explained
        from eigentell.lab import linear_risk, risk

        fractions = given or (0, *risk.FRACTIONS)
        if cells:
            return [risk.linear_section(linear_risk.risk_to_table(data, label, cells, target, fractions, seed))]
        with explained("Bad setting"):
            attack = Attack(trigger=trigger, size=size, strength=strength, seed=seed)
        return [risk.linear_section(linear_risk.risk_to_images(data, label, attack, target, fractions))]

    _answer("A linear classifier", sections, out, force, json, seed, data=data, trigger=cells or trigger, target=target)


def _answer(
    title: str,
    sections: "Callable[[], list[Section]]",
    out: Path | None,
    force: bool,
    json: bool,
    seed: int,
    **settings: Any,
) -> None:
    with working():
        from eigentell.cli.delivery import delivering
        from eigentell.core.record import run_facts
        from eigentell.core.results.study import StudyResult

        started = time.perf_counter()
        given = (f"{name.replace('_', ' ')} {value}" for name, value in settings.items() if value is not None)
        with delivering(out, [settings.get("data")], force) as deliver:
            found, facts = sections(), run_facts(started, seed, **settings)
            result = StudyResult(title=title, summary=f"With {', '.join(given)}.", sections=found, **facts)
            page = deliver(result)
    print_result(result, page, json)
