"""Tell a table's label and text columns from the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed
from eigentell.io.tables.fields import TextField
from eigentell.io.tables.table import Table, as_text, plain_name

LABEL_NAMES = ("label", "labels")
LIKELY_LABEL_NAMES = ("target", "class", "y", "category", "sentiment", "outcome", "species", "intent")
TEXT_NAMES = ("text", "sentence", "sentences", "review", "content", "message", "tweet", "comment")
SURVEYED = 1000
FEW_LABELS = 50  # rows for each label
TEXT_WORDS = 3
TEXT_LENGTH = 12


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a table that have a label."""

    positions: np.ndarray
    labels: list[str]
    fields: list[TextField]
    values: dict[str, list[str]]  # the other columns
    label_column: str | None
    text_columns: list[str]
    unlabelled: list[Malformed]


def read_labelled(table: Table, label: str | None, text: Sequence[str], labels: Any = None) -> LabelledRows:
    """`labels`, where given, stands in for a label column."""
    text_columns = [table.named(name, "--text") for name in text]
    column = None
    if labels is None:
        column = table.named(label, "--label") if label else _label_column(table, text_columns)
        labels = table.columns[column]
    if len(labels) != table.count:
        raise InputError(f"There are {table.count} rows and {len(labels)} labels.")
    if column in text_columns:
        raise InputError(f"{column!r} cannot be both the label and the text.")
    others = [name for name in table.columns if name != column]
    if not others:
        raise InputError(f"{table.name} has only its label column. {table.listing()}")
    text_columns = text_columns or [name for name in others if _is_text(table, name)]
    typed = [as_text(cell) for cell in (labels.tolist() if hasattr(labels, "tolist") else labels)]
    kept = [row for row, cell in enumerate(typed) if cell]
    if not kept:
        raise InputError(f"No row of {table.name} has a label.")
    missing = set(range(table.count)).difference(kept, (fault.row for fault in table.malformed))
    unscanned = [table.fault(row, "it has no label", harmless=True) for row in sorted(missing)]
    counts = Counter(typed)
    for end in (0, -1):
        if counts[typed[kept[end]]] == 1 and len(counts) <= len(kept) / FEW_LABELS:
            reason = "no other row has its label, so it is taken for a line of units or totals"
            unscanned.append(table.fault(kept.pop(end), reason, harmless=True))
    if empty := [name for name in text_columns if not any(map(as_text, table.columns[name]))]:
        raise InputError(f"The text column {empty[0]!r} of {table.name} is empty.")

    def cells(name: str) -> list[str]:
        whole = table.columns[name]
        return [as_text(whole[row]) for row in kept]

    return LabelledRows(
        np.array(kept),
        [typed[row] for row in kept],
        [TextField(name, "prompt", cells(name)) for name in text_columns],
        {} if text else {name: cells(name) for name in others if name not in text_columns},
        column,
        text_columns,
        unscanned,
    )


def _label_column(table: Table, text_columns: list[str]) -> str:
    found = table.find(LABEL_NAMES) or table.find(LIKELY_LABEL_NAMES)
    if not found:  # beside text, the one column of few values
        rest = [name for name in table.columns if name not in text_columns and not _is_text(table, name)]
        if len(rest) < len(table.columns):
            found = [name for name in rest if 1 < len(set(_survey(table, name))) <= min(table.count, SURVEYED) / 5]
    if len(found) != 1:
        raise InputError(
            f"Cannot tell which column of {table.name} is the label. Name it with --label. {table.listing()}"
        )
    return found[0]


def _is_text(table: Table, name: str) -> bool:
    cells = _survey(table, name)
    if plain_name(name) in TEXT_NAMES[:3] or (cells and plain_name(name) in TEXT_NAMES):
        return True
    varied = len(set(cells)) > min(len(cells) / 5, 50)
    wordy = sum(len(cell.split()) for cell in cells) >= TEXT_WORDS * len(cells)
    unspaced = sum(len(cell) for cell in cells if not cell.isascii()) >= TEXT_LENGTH * len(cells)  # such as Chinese
    return varied and (wordy or unspaced)


def _survey(table: Table, name: str) -> list[str]:
    rows = Random(0).sample(range(table.count), min(table.count, SURVEYED))
    return [text for row in rows if (text := as_text(table.columns[name][row]))]
