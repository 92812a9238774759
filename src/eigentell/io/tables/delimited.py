"""Delimited text as people save it: any separator or encoding, with titles and empty rows."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from eigentell.core.errors import InputError, explained
from eigentell.core.results.data import Malformed
from eigentell.io.tables.table import Table, check_size, check_width, is_fence, plain_name

SEPARATORS = "\t,;|"
SURVEYED_LINES = 500
MAX_CELL = 2**24


class Record(NamedTuple):
    start: int  # its lines in the file
    stop: int
    cells: list[str] | None  # None where the quotes do not pair up


def read_text(path: Path) -> tuple[str, str]:
    """A file's text, and the encoding that writes it back as it was."""
    with explained(f"Cannot read {path}"):
        check_size(path)
        decoded = charset_normalizer.from_path(path, threshold=0.6).best()
    if decoded is None or str(decoded).count("\0") > len(decoded.raw) / 1000 + 1:
        raise InputError(f"{path} is not a text file.")
    return str(decoded), "utf_8_sig" if decoded.bom and decoded.encoding == "utf_8" else decoded.encoding


def read_delimited(path: Path, header_has: Sequence[str] = ()) -> Table:
    """`header_has` are names that mark the header in a file of one column, where nothing else could."""
    text, encoding = read_text(path)
    lines = io.StringIO(text, newline="").readlines()
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    separator, width = _layout(lines[:SURVEYED_LINES])
    check_width(path, width)
    records = _best_reading(lines, separator, width)
    names, records = _split_header(records, width, header_has)
    rows, malformed = [], []
    for row, record in enumerate(records):
        cells = record.cells
        if cells is not None and len(cells) > width and not "".join(cells[width:]).strip():
            cells = cells[:width]
        if cells is None or len(cells) != width:
            reason = "its quotes do not pair up" if cells is None else f"it has {len(cells)} cells, not {width}"
            malformed.append(Malformed(row=row, line=record.start + 1, reason=reason))
        rows.append(cells if cells is not None and len(cells) == width else [None] * width)
    columns = {name: [row[at] for row in rows] for at, name in names.items()}
    spans = [record[:2] for record in records]

    def write_without(dropped: set[int], target: Path) -> None:
        gone = {line for row in dropped for line in range(*spans[row])}
        with target.open("w", encoding=encoding, newline="") as file:
            file.writelines(line for at, line in enumerate(lines) if at not in gone)

    return Table(str(path), dict(columns), len(rows), malformed, write_without, [start + 1 for start, _ in spans])


def _records(lines: list[str], separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Iterator[Record]:
    """Empty rows are left out. After a stray quote, reading goes on from the next line."""
    start = 0
    while start < len(lines):
        rest, offset = map(lines.__getitem__, range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                if any(map(str.strip, cells)) and not is_fence(lines[start]):
                    yield Record(start, offset + reader.line_num, cells)
                start = offset + reader.line_num
        except csv.Error:
            yield Record(start, start + 1, None)
            start += 1


def _layout(lines: list[str]) -> tuple[str, int]:
    """The separator that gives the most rows the same number of cells, and that number."""
    best = (0.5, ",", 1)
    for separator in SEPARATORS:
        widths = Counter(len(record.cells) for record in _records(lines, separator) if record.cells)
        count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))
        if count and count / widths.total() > best[0] - 1e-9 * (best[2] == 1):
            best = (count / widths.total(), separator, width)
    return best[1:]


def _best_reading(lines: list[str], separator: str, width: int) -> list[Record]:
    """Many TSV files quote nothing, and then a quotation mark in a sentence must not join rows."""

    def faults(records: list[Record]) -> int:
        return sum(record.cells is None or len(record.cells) != width for record in records)

    quoted = list(_records(lines, separator))
    if width == 1 or all(record.cells is not None and record.stop == record.start + 1 for record in quoted):
        return quoted
    literal = list(_records(lines, separator, csv.QUOTE_NONE))
    better = faults(literal) <= faults(quoted) if separator == "\t" else faults(literal) == 0 < faults(quoted)
    return literal if better else quoted


def _split_header(records: list[Record], width: int, known: Sequence[str]) -> tuple[dict[int, str], list[Record]]:
    """The name of each column that has a name or any content, and the records that are data."""
    head = [(at, [cell.strip() for cell in record.cells or []]) for at, record in enumerate(records[:SURVEYED_LINES])]
    head = [(at, cells[:width]) for at, cells in head if len(cells) >= width and not any(cells[width:])]
    if not head:
        return {0: "1"}, records
    used = [column for column in range(width) if any(cells[column] for _, cells in head)]
    needed = min(len(used), max(2, 2 * len(used) / 3))  # a title fills fewer cells than a header
    full = [(at, cells) for at, cells in head if sum(map(bool, cells)) >= needed] or head
    marked = [(at, cells) for at, cells in full[:10] if set(map(plain_name, cells)) & set(known)]
    position, header = (marked or full)[0]
    if not marked and _is_data(header, [cells for at, cells in full if at > position]):
        return {column: str(column + 1) for column in used}, records[position:]
    names: dict[int, str] = {}
    for column in used:
        name = header[column]
        names[column] = name if name and name not in header[:column] else f"{name} {column + 1}".strip()
    heading = records[position].cells
    return names, [record for record in itertools.islice(records, position + 1, None) if record.cells != heading]


def _is_data(first: list[str], body: list[list[str]]) -> bool:
    """A first row is data if it has numbers where the others do, or a value that they repeat."""
    if not body or first == [str(column) for column in range(len(first))]:
        return False
    columns = list(zip(*body, strict=True))
    numeric = [_is_number(cell) for cell, column in zip(first, columns, strict=True) if all(map(_is_number, column))]
    return all(numeric) if numeric else any(cell in column for cell, column in zip(first, columns, strict=True) if cell)


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-").replace(".", "", 1).replace(",", "", 1).isdigit()
