"""Delimited text as people save it: any separator or encoding, with titles and empty rows."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer

from eigentell.errors import InputError, explained

SEPARATORS = ",;\t|"


def read_delimited(path: Path, header_has: Sequence[str]) -> dict[str, list[str]]:
    """Columns by their names in lower case. The header is the first row that has one of the names `header_has`."""
    with explained(f"Cannot read {path}"):
        decoded = charset_normalizer.from_path(path).best()
        if decoded is None:
            raise InputError(f"{path} is not a text file.")
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(str(decoded), newline=None), delimiter=separator, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            header = next((names for row in rows if set(names := _as_names(row)) & set(header_has)), None)
            if header is not None:
                body = [row + [""] * len(header) for row in rows if any(row) and _as_names(row) != header]
                return {name: [row[column] for row in body] for column, name in enumerate(header)}
    raise InputError(f"{path} has no header with a column named {' or '.join(header_has)}.")


def _as_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
