"""Open whatever a user gives as a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.tables.delimited import read_delimited
from eigentell.io.tables.json_rows import as_table, read_json_rows
from eigentell.io.tables.table import Table

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")


def open_table(path: Path, header_has: Sequence[str] = ()) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} does not exist." if not path.exists() else f"{path} is not a file.")
    refuse_lfs_pointer(path)
    if suffix in DELIMITED:
        return read_delimited(path, header_has)
    if suffix in JSON:
        return read_json_rows(path)
    if suffix in PARQUET:
        from eigentell.io.tables.parquet import read_parquet  # Arrow is slow to import

        return read_parquet(path)
    raise InputError(f"Cannot tell what {path} holds. Tables and text must be CSV, TSV, JSON, JSON Lines or Parquet.")


def table_in_memory(rows: Any) -> Table:
    """From a data frame, a matrix, or a list of texts or of dictionaries."""
    if hasattr(rows, "columns"):
        rows = [dict(zip(map(str, rows.columns), row, strict=True)) for row in rows.to_numpy(object).tolist()]
    elif getattr(rows, "ndim", 1) == 2:
        rows = [{str(at + 1): cell for at, cell in enumerate(row)} for row in rows.tolist()]
    return as_table("The data", rows.tolist() if hasattr(rows, "tolist") else list(rows), refuse_to_copy)


def refuse_to_copy(*_: object) -> None:
    raise InputError("Only data that was read from a file can be written again. Filter it with the result's .rows.")
