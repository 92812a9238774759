"""Excel workbooks."""

import zipfile
from collections.abc import Collection
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

import openpyxl

from eigentell.core.errors import InputError, explained
from eigentell.io.tables.grids import Record, grid_table
from eigentell.io.tables.table import Doubt, Table, as_text, listed

MAX_BYTES = 2**28


def read_workbook(path: Path, header_has: Collection[str] = ()) -> Table:
    """The sheet that has the most rows. A formula is read as its stored value."""
    with explained(f"{path} is not a readable Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} is over the limit of 256 MiB for a workbook, unpacked. Save it as CSV.")
        sheets = {}
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # the size that a sheet declares may be wrong
                rows = enumerate(list(map(as_text, row)) for row in sheet.iter_rows(values_only=True))
                sheets[sheet.title] = [(at, cells) for at, cells in rows if any(cells)]
        title = max(sheets, key=lambda title: len(sheets[title]))
    width = max((len(cells) for _, cells in sheets[title]), default=1)
    records = [Record(at, at + 1, cells + [""] * (width - len(cells))) for at, cells in sheets[title]]
    table = grid_table(str(path), records, width, header_has, partial(_copy_without, path, title))
    if others := [name for name in sheets if name != title and sheets[name]]:
        return table.doubting(Doubt("unread sheets", f"Of {path}, {title!r} was read, and not {listed(others)}."))
    return table


def _copy_without(path: Path, title: str, gone: set[int], target: Path) -> None:
    """Formulas become their values, since they would refer to the wrong rows."""
    book = openpyxl.load_workbook(path, data_only=True)
    sheet = book[title]
    end, edge = sheet.max_row, openpyxl.utils.get_column_letter(sheet.max_column)
    # `delete_rows` moves every later row, so calling it for each would take quadratic time.
    for shift, (above, below) in enumerate(pairwise([*sorted(gone), end]), 1):
        if below > above + 1:
            sheet.move_range(f"A{above + 2}:{edge}{below}", rows=-shift)
    if gone:
        sheet.delete_rows(end - len(gone) + 1, len(gone))
    book.save(target)
