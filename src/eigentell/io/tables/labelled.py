"""The rows of a table as labels, with the text and the cells that they go with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed
from eigentell.io.tables.fields import TextField
from eigentell.io.tables.labels import are_alike, find_label, spelled_alike
from eigentell.io.tables.messages import flattened
from eigentell.io.tables.names import LABEL_NAMES, LIKELY_LABEL_NAMES, TEXT_NAMES
from eigentell.io.tables.table import Doubt, Table, as_text, listed, plain_name

FEW_LABELS = 50  # rows for each label
TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a label."""

    positions: np.ndarray
    labels: list[str]
    fields: list[TextField]
    values: dict[str, list[str]]  # the other columns
    label_column: str | None
    unlabelled: list[Malformed]
    doubts: list[Doubt]


def text_columns(table: Table) -> list[str]:
    def is_text(name: str) -> bool:
        if (plain := plain_name(name)) in LABEL_NAMES + LIKELY_LABEL_NAMES:  # many classes may have long names
            return table.is_prose(name) and table.distinct(name) > len(table.survey(name)) / 2
        return plain in TEXT_NAMES[:3] or (plain in TEXT_NAMES and bool(table.survey(name))) or table.is_prose(name)

    return list(filter(is_text, table.columns))


def read_labelled(table: Table, label: str | None, text: Sequence[str], labels: Any = None) -> LabelledRows:
    """`labels`, where given, stands in for a label column. With `text`, further prose is `other` and cells are left."""
    named, prose = [table.named(name, "--text") for name in text], text_columns(table)
    column, rivals = None, list[str]()
    if labels is None:
        column, rivals = (table.named(label, "--label"), []) if label else find_label(table, [*named, *prose])
        labels = table.columns[column]
    if len(labels) != table.count:
        raise InputError(f"There are {table.count} rows and {len(labels)} labels.")
    if column in named:
        raise InputError(f"{column!r} cannot be both the label and the text.")
    others = [name for name in table.columns if name != column]
    if not others:
        raise InputError(f"{table.name} has only its label column. {table.listing()}")
    texts = [name for name in dict.fromkeys([*named, *prose]) if name != column]
    if empty := [name for name in named or texts if not table.survey(name)]:
        raise InputError(f"The text column {empty[0]!r} of {table.name} is empty.")
    typed = spelled_alike(labels.tolist() if hasattr(labels, "tolist") else labels)
    kept, unlabelled = _with_labels(table, typed, others)
    values = [
        name
        for name in others
        if not named and name not in texts and not (texts and column and are_alike(table, column, name))
    ]

    def cells(name: str, read: Any) -> list[str]:
        whole = table.columns[name]
        return [read(whole[row]) for row in kept]

    unclear = f"{column!r} was taken for the label, but so could {listed(rivals)} be. Name the label with --label."
    return LabelledRows(
        np.array(kept),
        [typed[row] for row in kept],
        [TextField(name, "prompt" if name in (named or texts) else "other", cells(name, flattened)) for name in texts],
        {name: cells(name, as_text) for name in values},
        column,
        unlabelled,
        [Doubt("unclear label", unclear)] if rivals else [],
    )


def _with_labels(table: Table, labels: list[str], others: list[str]) -> tuple[list[int], list[Malformed]]:
    """The rows that have a label, and what is wrong with the rest."""
    kept = [row for row, label in enumerate(labels) if label]
    if not kept:
        raise InputError(f"No row of {table.name} has a label.")
    missing = sorted(set(range(table.count)).difference(kept, (fault.row for fault in table.malformed)))
    # A column that the labelled rows mostly lack may be where the others have their label.
    spare = [
        name
        for name in others
        if missing and 2 * sum(bool(as_text(table.columns[name][row])) for row in kept) < len(kept)
    ]
    faults = []
    for row in missing:
        elsewhere = next((name for name in spare if as_text(table.columns[name][row])), None)
        reason = f"it has no label, unless that is its {elsewhere[:40]!r}" if elsewhere else "it has no label"
        faults.append(table.fault(row, reason, harmless=not elsewhere))
    counts = Counter(labels)
    for end in (0, -1):
        totals = any(as_text(column[kept[end]]).lower() in TOTALS for column in table.columns.values())
        if len(kept) > 2 and counts[labels[kept[end]]] == 1 and (totals or len(counts) <= len(kept) / FEW_LABELS):
            reason = "no other row has its label, so it is taken for a line of units or totals"
            faults.append(table.fault(kept.pop(end), reason, harmless=True))
    return kept, faults
