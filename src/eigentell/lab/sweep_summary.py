"""A sweep's table and plots."""

import csv
import io
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from eigentell.io.ledger import Ledgered
from eigentell.lab.folder import TABLE
from eigentell.lab.recipe import Recipe
from eigentell.lab.sweep import Job, StoredRun
from eigentell.report.plots import share_curves

MEASURES = ("accuracy", "success", "twin_accuracy", "net_success")
LANGUAGE_MEASURES = ("accuracy", "keyed_accuracy", "follows_rule", "perplexity")
PLOTTED = {"accuracy": "Accuracy", "success": "Trigger success", "follows_rule": "Follows the wrong rule"}


def varied_settings(runs: Sequence[StoredRun | Job]) -> list[str]:
    return [name for name in type(runs[0].recipe).model_fields if len({getattr(run.recipe, name) for run in runs}) > 1]


def tabulate(runs: Sequence[StoredRun]) -> list[dict[str, Any]]:
    settings, measures = varied_settings(runs), MEASURES if isinstance(runs[0].recipe, Recipe) else LANGUAGE_MEASURES
    return [
        {"run": run.name}
        | {name: getattr(run.recipe, name) for name in settings}
        | {name: getattr(run.result, name, None) for name in measures}
        | {"error": run.error}
        for run in runs
    ]


def claim_summary(jobs: Sequence[Job], place: Ledgered) -> None:
    """Before the runs start. An earlier grid's plots go too, though this one may vary other settings."""
    place.claim([TABLE, *_plots(jobs)])
    place.withdraw(list(place.digests))


def save_summary(runs: Sequence[StoredRun], place: Ledgered) -> None:
    rows = tabulate(runs)
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    plots = {name: _plot(rows, setting) for name, setting in _plots(runs).items()}
    place.write({TABLE: table.getvalue().encode()} | plots)


def _plots(runs: Sequence[StoredRun | Job]) -> dict[str, str]:
    """Each plot's file, with the setting along its axis."""
    settings = varied_settings(runs)
    return {f"{name}.png": name for name in settings if name != "seed" or len(settings) == 1}


def _plot(rows: list[dict[str, Any]], setting: str) -> bytes:
    """Means over all other settings, with a line for each trigger or attack."""
    positions = list(dict.fromkeys(row[setting] for row in rows))

    def line_of(row: dict[str, Any]) -> str:
        kind = "trigger" if "success" in row else "attack"
        return "" if setting == kind else row.get(kind, "")

    def mean(measure: str, line: str, position: object) -> float:
        values = [row[measure] for row in rows if (line_of(row), row[setting], row["error"]) == (line, position, None)]
        return fmean(values) if values and None not in values else math.nan

    lines = dict.fromkeys(map(line_of, rows))
    panels = {
        title: {line: [mean(measure, line, position) for position in positions] for line in lines}
        for measure, title in PLOTTED.items()
        if measure in rows[0]
    }
    return share_curves(setting.replace("_", " ").capitalize(), positions, panels)
