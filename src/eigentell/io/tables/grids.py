"""Rows of cells, from a delimited file or a sheet, as a table: which row is the header, and which are malformed."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eigentell.core.results.data import Malformed
from eigentell.io.tables.numbers import is_missing, is_number
from eigentell.io.tables.table import Doubt, Table, check_shape, plain_name

SURVEYED = 500
TITLE_ROWS = 10
NAME_WORDS = 4  # a cell with more is a sentence


class Record(NamedTuple):
    start: int  # its lines in the file, from 0
    stop: int
    cells: list[str] | None  # None where the quotes do not pair up


def grid_table(
    name: str, records: list[Record], width: int, known: Collection[str], copy: Callable[[set[int], Path], object]
) -> Table:
    """`known` are names that mark a header. `copy` writes the source again without some lines."""
    check_shape(name, len(records), width)
    header, first = _find_header(records, width, known)
    heading = records[first - 1].cells if header else None
    body = [record for record in records[first:] if not heading or record.cells != heading]  # joined files repeat it
    rows: list[Sequence[Any]] = []
    malformed = []
    for row, (start, _, cells) in enumerate(body):
        if cells is None or not _fits(cells, width):
            reason = "its quotes do not pair up" if cells is None else f"it has {len(cells)} cells, not {width}"
            malformed.append(Malformed(row=row, line=start + 1, reason=reason))
            rows.append([None] * width)
        else:
            rows.append(cells)
    columns: dict[str, Sequence[Any]] = {}
    for at in range(width):
        title, column = header[at] if header else "", [row[at] for row in rows]
        if any(column):
            columns[title if title and title not in columns else f"{title} {at + 1}".strip()] = column
    starts, stops = [record.start for record in body], [record.stop for record in body]

    def write_without(dropped: set[int], target: Path) -> None:
        copy({line for row in dropped for line in range(starts[row], stops[row])}, target)

    above = f"The first {first:,} rows of {name} do not fit its columns, and were taken for a title."
    doubts = [Doubt("rows above the table", above)] if first > TITLE_ROWS + 1 else []
    return Table(name, columns, len(rows), malformed, write_without, [start + 1 for start in starts], doubts=doubts)


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())


def _find_header(records: list[Record], width: int, known: Collection[str]) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the position of the first record that is data."""
    head = {
        at: [cell.strip() for cell in cells[:width]]
        for at, (_, _, cells) in enumerate(records[:SURVEYED])
        if cells and _fits(cells, width)
    }
    used = sum(map(any, zip(*head.values(), strict=True)))
    needed = min(used, max(2, 2 * used / 3))  # a title fills fewer cells than a header
    full = [at for at, cells in head.items() if sum(map(bool, cells)) >= needed] or list(head)

    def below(at: int) -> list[tuple[str, ...]]:
        return list(zip(*(cells for row, cells in head.items() if row > at and cells != head[at]), strict=True))

    def repeats(at: int) -> list[str]:
        return [cell for cell, column in zip(head[at], below(at), strict=False) if cell and cell in column]

    for at in full[: TITLE_ROWS if width > 1 else 1]:
        named = any(plain_name(cell) in known and cell not in repeats(at) for cell in head[at])
        if named and (at == full[0] or not (repeats(at) or any(map(is_number, head[at])))):
            return head[at], at + 1
        if repeats(at):  # the data has begun, so a later cell that looks like a name is a value
            break
    if not full:
        return None, 0
    if not _is_data(head[full[0]], below(full[0])):
        return head[full[0]], full[0] + 1
    return None, next(at for at in head if _is_data(head[at], below(at)))


def _is_data(cells: list[str], columns: list[tuple[str, ...]]) -> bool:
    """A row is data if it has numbers where the rows below do or, where they have none, their values or their prose."""
    if not columns or cells == list(map(str, range(len(cells)))):  # pandas numbers the columns that have no names
        return False
    pairs = [(cell, column) for cell, column in zip(cells, columns, strict=True) if not is_missing(cell)]
    if numeric := [is_number(cell) for cell, column in pairs if _is_numeric(column)]:
        return all(numeric)
    return any(cell in column or _is_sentence(cell, column) for cell, column in pairs)


def _is_numeric(column: Sequence[str]) -> bool:
    votes = Counter(is_number(cell) for cell in column[:50] if not is_missing(cell))
    return votes[True] > 0.9 * votes.total()


def _is_sentence(cell: str, column: Sequence[str]) -> bool:
    """Long, or not much shorter than the cells below it."""
    usual = sorted(map(len, column))[len(column) // 2]
    return len(cell.split()) > NAME_WORDS or ((" " in cell or not cell.isascii()) and len(cell) > max(usual / 2, 12))
