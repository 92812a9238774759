"""Rows and columns, whatever file they came from. Cells stay as they were typed."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed

MAX_TEXT_BYTES = 2**30
MAX_COLUMNS = 10_000
LISTED_COLUMNS = 30
SURVEYED = 1000
TEXT_WORDS = 3
TEXT_LENGTH = 12


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Sequence[Any]]  # a malformed row keeps its place, and has None in every column
    count: int
    malformed: list[Malformed]
    write_without: Callable[[set[int], Path], object]
    lines: Sequence[int] = ()  # where each row starts in a text file, from 1

    def __post_init__(self) -> None:
        if self.count == len(self.malformed):
            cause = f" {self.malformed[0]}" if self.malformed else ""
            raise InputError(f"{self.name} has no rows that can be read.{cause}")

    def find(self, names: Iterable[str]) -> list[str]:
        """The columns that have one of these names, in any case, in the order of `names`."""
        return [column for name in names for column in self.columns if plain_name(column) == name]

    def named(self, name: str, option: str) -> str:
        if found := [name] if name in self.columns else self.find([plain_name(name)]):
            return found[0]
        raise InputError(f"{option} names {name!r}, which is not a column of {self.name}. {self.listing()}")

    def listing(self) -> str:
        names = [repr(name[:40]) for name in list(self.columns)[:LISTED_COLUMNS]]
        more = len(self.columns) - len(names)
        return f"Its columns are {', '.join(names)}" + (f" and {more} more." if more else ".")

    def survey(self, name: str) -> list[Any]:
        """A random sample of a column's cells that are not empty."""
        filled = [cell for cell in self.columns[name] if cell is not None and cell != ""]
        return Random(0).sample(filled, min(len(filled), SURVEYED))

    def is_prose(self, name: str) -> bool:
        cells = [text for cell in self.survey(name) if (text := as_text(cell))]
        varied = len(set(cells)) > min(len(cells) / 5, 50)
        wordy = sum(len(cell.split()) for cell in cells) >= TEXT_WORDS * len(cells)
        unspaced = sum(len(cell) for cell in cells if not cell.isascii()) >= TEXT_LENGTH * len(cells)  # such as Chinese
        return varied and (wordy or unspaced)

    def line(self, row: int) -> int | None:
        return self.lines[row] if self.lines else None

    def fault(self, row: int, reason: str, harmless: bool = False) -> Malformed:
        return Malformed(row=row, line=self.line(row), reason=reason, harmless=harmless)


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def is_fence(line: str) -> bool:
    """What is left of a Markdown code block when a table was copied out of one."""
    return line.startswith("```") and line.rstrip()[3:].isalpha() == (len(line.rstrip()) > 3)


def check_size(path: Path) -> None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB for a text file. Split it, or save it as Parquet.")


def check_width(name: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def as_text(cell: Any) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()
