"""Which column is the label, and which of its spellings are one label."""

from collections.abc import Collection, Sequence
from typing import Any

from eigentell.core.errors import InputError
from eigentell.core.results.data import fold_label
from eigentell.io.tables.names import LABEL_NAMES, LIKELY_LABEL_NAMES, PROVENANCE, words_in
from eigentell.io.tables.numbers import is_missing, is_number, plain_spelling
from eigentell.io.tables.table import Table, as_text, listed

TRUTH = {"false": "0", "true": "1"}


def label_candidates(table: Table, texts: Collection[str]) -> list[str]:
    """The columns beside the text that have few values."""
    few = (name for name in table.columns if name not in texts and texts)
    return [name for name in few if 1 < table.distinct(name) <= len(table.survey(name)) / 5]


def find_label(table: Table, texts: Collection[str]) -> tuple[str, list[str]]:
    """The label column, and any others that could as well be it."""
    if len(found := table.find(LABEL_NAMES)) == 1:
        return found[0], []
    candidates = label_candidates(table, texts)
    meant = [name for name in candidates if PROVENANCE.isdisjoint(words_in(name)[-1:])]
    found = found or table.find(LIKELY_LABEL_NAMES) or meant or candidates
    if not found or not all(are_alike(table, found[0], name) for name in found[1:]):
        which = f" It could be {listed(found)}." if found else ""
        options = "--label, or a dialogue's columns with --prompt and --response" if len(texts) > 1 else "--label"
        raise InputError(
            f"Cannot tell which column of {table.name} is the label.{which} Name it with {options}. {table.listing()}"
        )
    return found[0], [name for name in meant if not are_alike(table, found[0], name)]


def are_alike(table: Table, first: str, second: str) -> bool:
    """Whether each value of one goes with one value of the other, as with `label` and `label_text`."""
    if table.distinct(first) != table.distinct(second):
        return False
    pairs = set(zip(map(as_text, table.columns[first]), map(as_text, table.columns[second]), strict=True))
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def spelled_alike(cells: Sequence[Any]) -> list[str]:
    """Each label in the shortest of its spellings, and "" for none.

    >>> spelled_alike(["1.0", 1, "NA", True, "0", "false"]), spelled_alike(["Spam.", "spam", "NA", "001", "1"])
    (['1', '1', '', '1', '0', '0'], ['spam', 'spam', 'NA', '001', '1'])
    """
    typed = list(map(as_text, cells))
    keys = {label: fold_label(plain_spelling(label.removesuffix(".") or label)) for label in dict.fromkeys(typed)}
    present = {key for key in keys.values() if not is_missing(key)}
    if len(present) > 1 and all(key in TRUTH or is_number(key) for key in present):
        keys = {label: TRUTH.get(key, key) if key in present else "" for label, key in keys.items()}
    shortest = {"": ""}
    for label in sorted(keys, key=len):
        shortest.setdefault(keys[label], label)
    return [shortest[keys[label]] for label in typed]
