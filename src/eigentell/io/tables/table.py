"""Rows and columns, whatever file they came from. Cells stay as they were typed."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from eigentell.core.errors import InputError
from eigentell.core.results.data import DataFile, Malformed

MAX_COLUMNS = 10_000
MAX_CELLS = 2**28
LISTED = 30
SURVEYED = 1000
TEXT_WORDS = 3
TEXT_LENGTH = 12

Writer = Callable[[set[int], Path], object]  # writes the source again without these rows


class Doubt(NamedTuple):
    """Something other than a row that was given and not read, or that may have been read as the wrong thing."""

    cause: str
    detail: str


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Sequence[Any]]  # a malformed row keeps its place, and has None in every column
    count: int
    malformed: list[Malformed]
    write_without: Writer
    lines: Sequence[int | None] = ()  # where each row starts in its file, from 1
    files: Sequence[DataFile] = ()  # where there are several
    doubts: Sequence[Doubt] = ()
    _surveys: dict[str, list[Any]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.count == len(self.malformed):
            cause = f" {self.malformed[0]}" if self.malformed else ""
            raise InputError(f"{self.name} has no rows that can be read.{cause}")

    def find(self, names: Iterable[str]) -> list[str]:
        """The columns that have one of these names, in any case, in the order of `names`."""
        plain = {column: plain_name(column) for column in self.columns}
        return [column for name in names for column in plain if plain[column] == name]

    def named(self, name: str, option: str) -> str:
        if found := [name] if name in self.columns else self.find([plain_name(name)]):
            return found[0]
        raise InputError(f"{option} names {name!r}, which is not a column of {self.name}. {self.listing()}")

    def listing(self) -> str:
        return f"Its columns are {listed(self.columns)}."

    def survey(self, name: str) -> list[Any]:
        """A random sample of a column's cells that are not empty."""
        if name not in self._surveys:
            column = self.columns[name]
            cells = _filled(column[row] for row in self._sampled_rows)
            if len(cells) < len(self._sampled_rows) / 2:
                cells = _filled(column)
                cells = Random(0).sample(cells, min(len(cells), SURVEYED))
            self._surveys[name] = cells
        return self._surveys[name]

    def is_wordy(self, name: str) -> bool:
        cells = list(map(as_text, self.survey(name)[:200]))
        spaced = sum(len(cell.split()) for cell in cells) >= TEXT_WORDS * len(cells)
        unspaced = sum(len(cell) for cell in cells if not cell.isascii()) >= TEXT_LENGTH * len(cells)  # such as Chinese
        return bool(cells) and (spaced or unspaced)

    def is_prose(self, name: str) -> bool:
        """Wordy and varied, as the names of categories are not."""
        return self.is_wordy(name) and self.distinct(name) > min(len(self.survey(name)) / 5, 50)

    def distinct(self, name: str) -> int:
        """How many different values its survey has."""
        return len(set(map(as_text, self.survey(name))))

    def doubting(self, doubt: Doubt) -> "Table":
        return replace(self, doubts=[*self.doubts, doubt])

    def place(self, row: int) -> dict[str, Any]:
        """The `row`, `line` and `file` of a record about this row."""
        file = next((one.path for one in reversed(self.files) if one.first_row <= row), None)
        return {"row": row, "line": self.lines[row] if self.lines else None, "file": file}

    def fault(self, row: int, reason: str, harmless: bool = False) -> Malformed:
        return Malformed(**self.place(row), reason=reason, harmless=harmless)

    @cached_property
    def _sampled_rows(self) -> list[int]:
        return Random(0).sample(range(self.count), min(self.count, SURVEYED))


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def listed(names: Iterable[object]) -> str:
    """
    >>> listed(["text", "label"])
    "'text', 'label'"
    """
    quoted = [repr(str(name)[:80]) for name in names]
    return ", ".join(quoted[:LISTED]) + (f" and {len(quoted) - LISTED:,} more" if len(quoted) > LISTED else "")


def check_shape(name: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{name} has {rows * columns:,} cells; the limit is {MAX_CELLS:,}.")


def as_text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()


def _filled(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell in cells if cell is not None and cell != "" and cell == cell and cell != []]
