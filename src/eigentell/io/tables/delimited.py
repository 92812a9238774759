"""Delimited text as people save it: any separator or encoding, with titles, empty rows and stray quotes.

The `csv` module splits it, because it tells which lines a row came from and can resume after a bad one. A clean copy
and a list of malformed rows need both, and the readers of Arrow and DuckDB offer neither.
"""

import csv
from collections import Counter
from collections.abc import Collection, Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from eigentell.io.tables.grids import SURVEYED, Record, grid_table
from eigentell.io.tables.table import Table
from eigentell.io.tables.text_files import copy_lines, encoding_of, is_fence, read_lines

SEPARATORS = "\t,;|"
MAX_CELL = 2**24
ROW_LIKE = 0.8  # of the lines between two quotes, for those to be stray


def read_delimited(path: Path, header_has: Collection[str] = ()) -> Table:
    """`header_has` are names that mark the header."""
    encoding = encoding_of(path)
    lines = list(read_lines(path, encoding))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    separator, width = _layout(lines[:SURVEYED])
    records = _best_reading(lines, separator, width)
    return grid_table(str(path), records, width, header_has, partial(copy_lines, path, encoding))


def _records(
    lines: list[str], separator: str, quoting: Any = csv.QUOTE_MINIMAL, stray: Container[int] = ()
) -> Iterator[Record]:
    """Empty rows are left out. After a stray quote, which the lines in `stray` have, reading resumes on the next."""
    start = 0
    while start < len(lines):
        rest, offset = map(lines.__getitem__, range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                if start in stray:
                    raise csv.Error
                if any(map(str.strip, cells)) and not is_fence(lines[start]):
                    yield Record(start, offset + reader.line_num, cells)
                start = offset + reader.line_num
        except csv.Error:
            yield Record(start, start + 1, None)
            start += 1


def _layout(lines: list[str]) -> tuple[str, int]:
    """The separator that gives the most rows the same number of cells, and that number. With none, a line is a cell."""
    layouts = []
    for separator in SEPARATORS:
        widths = Counter(len(record.cells) for record in _records(lines, separator) if record.cells)
        layouts += [(n / widths.total(), separator, width) for width, n in widths.most_common() if width > 1]
    share, separator, width = max(layouts, key=lambda layout: layout[0], default=(0, "", 1))
    return (separator, width) if share >= 0.5 else ("\x1f", 1)


def _best_reading(lines: list[str], separator: str, width: int) -> list[Record]:
    """Many TSV files quote nothing, and then a quotation mark in a sentence must not join rows."""

    def faults(records: list[Record]) -> int:
        return sum(record.cells is None or len(record.cells) != width for record in records)

    quoted = list(_records(lines, separator))
    if all(record.cells is not None and record.stop == record.start + 1 for record in quoted):
        return quoted
    literal = list(_records(lines, separator, csv.QUOTE_NONE))
    if faults(literal) <= faults(quoted) if separator == "\t" else faults(literal) == 0 < faults(quoted):
        return literal
    stray = _stray_quotes(quoted, lines, separator, width)
    return list(_records(lines, separator, stray=stray)) if stray else quoted


def _stray_quotes(records: list[Record], lines: list[str], separator: str, width: int) -> set[int]:
    """The lines that open a quoted cell whose own lines look like rows, so that it has probably swallowed them."""
    plain = [cells for start, stop, cells in records[: 4 * SURVEYED] if stop == start + 1 and len(cells or ()) == width]
    values = {at: Counter(cells[at].strip() for cells in plain if cells) for at in range(-1, width)}
    labels = {at: {value for value, n in counts.items() if n > 1 and value} for at, counts in values.items()}

    def swallows(span: list[str]) -> bool:
        rows = [cells for line in span if len(cells := line.split(separator)) >= width]
        shaped = sum(len(cells) == width for cells in rows) == len(span) > 3
        labelled = max(sum(cells[at].strip() in known for cells in rows) for at, known in labels.items())
        return width > 1 and (shaped or labelled >= ROW_LIKE * len(span))

    return {start for start, stop, _ in records if stop > start + 1 and swallows(lines[start:stop])}
