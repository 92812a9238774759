"""Rows that are dictionaries, as a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed
from eigentell.io.tables.table import Table, Writer, check_shape, plain_name

MANY_KEYS = 100
RARE_KEY = 0.01  # of the rows
POOLED = "rare keys"


class BadRow(str):
    """Stands in for a row, and says what is wrong with it."""


def as_table(name: str, rows: Sequence[Any], write_without: Writer, lines: Sequence[int] = ()) -> Table:
    """A column for each key. A row that is a bare string is a text, and one that is a list is a conversation.

    Where there are many keys, the rare ones share a column, so that the table stays about as large as the file.
    """
    rows = [{"text": row} if type(row) is str else {"messages": row} if type(row) is list else row for row in rows]
    keys = Counter(key for row in rows if isinstance(row, dict) for key in row)
    common = [key for key, n in keys.items() if len(keys) <= MANY_KEYS or n > max(1, RARE_KEY * len(rows))]
    if keys and not common:
        raise InputError(f"The rows of {name} have {len(keys):,} keys, and share none that could be a column.")
    check_shape(name, len(rows), len(common))
    malformed = []
    for position, row in enumerate(rows):
        if not isinstance(row, dict):
            reason = str(row) if isinstance(row, BadRow) else "it is not a JSON object"
            malformed.append(Malformed(row=position, line=lines[position] if lines else None, reason=reason))
            rows[position] = {}
    columns = merged_columns([(str(key), [row.get(key) for row in rows]) for key in common])
    if rare := set(keys).difference(common):
        columns[POOLED] = ["\n".join(f"{key}: {row[key]}" for key in row if key in rare) for row in rows]
    return Table(name, columns, len(rows), malformed, write_without, lines)


def merged_columns(columns: Sequence[tuple[str, list[Any]]]) -> dict[str, Sequence[Any]]:
    """Names that differ only in case or spacing are one column, unless a row has both."""
    merged: dict[str, Sequence[Any]] = {}
    spelled: dict[str, str] = {}
    for name, cells in columns:
        twin = spelled.setdefault(plain_name(name), name)
        if twin in merged and all(a is None or b is None for a, b in zip(merged[twin], cells, strict=True)):
            merged[twin] = [b if a is None else a for a, b in zip(merged[twin], cells, strict=True)]
        else:
            merged[name] = cells
    return merged
