"""Columns that hold objects, as in the rows `{"id": 1, "data": {"text": ..., "label": ...}}`."""

from dataclasses import replace

from eigentell.io.tables.messages import is_conversation
from eigentell.io.tables.names import METADATA, role_of, words_in
from eigentell.io.tables.records import as_table
from eigentell.io.tables.table import Table


def unnested(table: Table) -> Table:
    """With a column for each key of such objects. A key whose name is taken is called `OUTER.KEY`."""
    columns = dict(table.columns)
    for name in table.columns:
        if _holds_columns(table, name):
            inner = as_table(table.name, [cell or {} for cell in columns.pop(name)], table.write_without).columns
            columns |= {f"{name}.{key}" if key in columns else key: found for key, found in inner.items()}
    return table if columns.keys() == table.columns.keys() else unnested(replace(table, columns=columns))


def _holds_columns(table: Table, name: str) -> bool:
    if role_of(name) or METADATA.intersection(words_in(name)[-1:]) or not (cells := table.survey(name)):
        return False
    objects = isinstance(cells[0], dict) and all(cell is None or isinstance(cell, dict) for cell in table.columns[name])
    return objects and not any(map(is_conversation, cells))
