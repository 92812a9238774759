"""Several files, or folders of shards, as one table."""

import itertools
import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError, explained
from eigentell.core.results.data import DataFile
from eigentell.io.tables.records import merged_columns
from eigentell.io.tables.sources import is_table_file, open_table
from eigentell.io.tables.table import Doubt, Table, Writer, check_shape, listed
from eigentell.io.walking import files_in

# What lies beside shards and holds no rows: descriptions, and Hugging Face's records.
SIDECAR = re.compile(
    r"(?i)(readme|licen[cs]e|notice|citation)(\.(txt|rst|cff))?|.*\.(md|sarif)|_success|"
    r"(dataset_infos?|dataset_dict|state)\.json"
)
REPORTS = ("result.json", "report.html", "rows.csv")  # a scan's own, where they lie together


def files_of(folder: Path) -> list[Path]:
    """Without sidecars and hidden files, and with `part-2` before `part-10`."""

    def natural(path: Path) -> list[Any]:
        return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", path.as_posix()))]

    def is_sidecar(path: Path) -> bool:
        is_report = path.name in REPORTS and all(path.with_name(name).exists() for name in REPORTS[:2])
        return is_report or SIDECAR.fullmatch(path.name) is not None

    with explained(f"Cannot read {folder}"):
        return sorted(itertools.filterfalse(is_sidecar, files_in(folder)), key=natural)


def open_tables(paths: Sequence[Path], header_has: Collection[str] = ()) -> Table:
    """The rows of each in turn. A file that is named must be readable, and one in a folder is a doubt if it is not.

    The copy of anything but one file is a folder, laid out as the nearest folder that holds them all.
    """
    if len(paths) == 1 and not paths[0].is_dir():
        return open_table(paths[0], header_has)
    tables: dict[Path, Table] = {}
    faults: dict[Path, str] = {}
    files = (file for path in paths for file in (files_of(path) if path.is_dir() else [path]))
    for file in {os.path.abspath(file): file for file in files}.values():  # noqa: PTH100
        try:
            tables[file] = open_table(file, header_has)
        except InputError as error:
            if file in paths:
                raise
            faults[file] = str(error)
    name = " and ".join(map(str, paths[:2])) + (f" and {len(paths) - 2} more" if len(paths) > 2 else "")
    cause = next((faults[file] for file in sorted(faults, key=is_table_file, reverse=True)), "")
    if not tables:
        raise InputError(f"There is no table or image in {name} that can be read. {cause}".strip())
    table = _joined(name, tables, paths)
    unread = Doubt("unread files", f"These files were not read: {listed(file.name for file in faults)}. {cause}")
    return table.doubting(unread) if faults else table


def _joined(name: str, tables: dict[Path, Table], paths: Sequence[Path]) -> Table:
    parts = list(tables.values())
    *starts, count = itertools.accumulate((part.count for part in parts), initial=0)
    files = [DataFile(path=part.name, first_row=at, rows=part.count) for part, at in zip(parts, starts, strict=True)]
    names = dict.fromkeys(column for part in parts for column in part.columns)
    check_shape(name, count, len(names))
    columns = [
        (column, [cell for part in parts for cell in part.columns.get(column, [None] * part.count)]) for column in names
    ]
    malformed = [
        fault.model_copy(update={"row": start + fault.row, "file": part.name})
        for part, start in zip(parts, starts, strict=True)
        for fault in part.malformed
    ]
    writers = {path: (file, part.write_without) for (path, part), file in zip(tables.items(), files, strict=True)}
    return Table(
        name,
        merged_columns(columns),
        count,
        malformed,
        lambda dropped, target: _copy_without(paths, writers, dropped, target),
        [line for part in parts for line in part.lines or [None] * part.count],
        files,
        [doubt for part in parts for doubt in part.doubts],
    )


def _copy_without(
    paths: Sequence[Path], writers: dict[Path, tuple[DataFile, Writer]], dropped: set[int], target: Path
) -> None:
    """A folder's other files are copied as they are, unless they are links that lead out of it."""
    root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in paths])  # noqa: PTH100

    def place(path: Path) -> Path:
        (copy := target / os.path.relpath(path, root)).parent.mkdir(parents=True, exist_ok=True)
        return copy

    for path, (file, write_without) in writers.items():
        rows = range(file.first_row, file.first_row + file.rows)
        write_without({row - rows.start for row in dropped if row in rows}, place(path))
    for folder in filter(Path.is_dir, paths):
        for path in files_in(folder):
            if path.is_file() and path.resolve().is_relative_to(folder.resolve()) and not place(path).exists():
                shutil.copy2(path, place(path))
