"""Open whatever a user gives as a table."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.tables.delimited import read_delimited
from eigentell.io.tables.json_rows import read_json_rows
from eigentell.io.tables.records import as_table
from eigentell.io.tables.table import Table
from eigentell.io.tables.text_files import format_of

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
ARROW = (".arrow", ".feather")
WORKBOOK = (".xlsx",)


def is_table_file(path: Path) -> bool:
    return format_of(path) in DELIMITED + JSON or path.suffix.lower() in PARQUET + ARROW + WORKBOOK


def open_table(path: Path, header_has: Collection[str] = ()) -> Table:
    if not path.is_file():
        raise InputError(f"{path} does not exist." if not path.exists() else f"{path} is not a file.")
    refuse_lfs_pointer(path)
    if not is_table_file(path):
        formats = "CSV, TSV, JSON or JSON Lines, which may be compressed, or Parquet, Arrow or .xlsx"
        raise InputError(f"Cannot tell what {path} holds. Tables and text must be {formats}.")
    if (suffix := format_of(path)) in DELIMITED:
        return read_delimited(path, header_has)
    if suffix in JSON:
        return read_json_rows(path)
    if suffix in WORKBOOK:  # these libraries are slow to import
        from eigentell.io.tables.workbooks import read_workbook

        return read_workbook(path, header_has)
    from eigentell.io.tables.parquet import read_arrow, read_parquet

    return read_parquet(path) if suffix in PARQUET else read_arrow(path)


def table_in_memory(rows: Any) -> Table:
    """From a data frame, a matrix, or a list of texts or of dictionaries."""
    if hasattr(rows, "columns"):
        cells = rows.astype(object).where(rows.notna(), None) if hasattr(rows, "notna") else rows
        rows = [dict(zip(map(str, rows.columns), map(_plain, row), strict=True)) for row in cells.to_numpy().tolist()]
    elif getattr(rows, "ndim", 1) == 2:
        rows = [{str(at + 1): cell for at, cell in enumerate(row)} for row in rows.tolist()]
    else:
        rows = [{key: _plain(row[key]) for key in row} if isinstance(row, dict) else _plain(row) for row in rows]
    return as_table("The data", rows, refuse_to_copy)


def refuse_to_copy(*_: object) -> None:
    raise InputError("Only data that was read from a file can be written again. Filter it with the result's .rows.")


def _plain(cell: Any) -> Any:
    """pandas holds a list of messages as an array."""
    return cell.tolist() if hasattr(cell, "tolist") else cell
