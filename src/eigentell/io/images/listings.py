"""A `metadata` table beside images, which gives their order and their labels."""

from dataclasses import dataclass
from pathlib import Path

from eigentell.core.errors import InputError
from eigentell.io.tables.sources import open_table
from eigentell.io.tables.table import Table, as_text

LISTINGS = {"metadata.csv", "metadata.tsv", "metadata.jsonl", "metadata.parquet"}
FILE_COLUMNS = ("file_name", "filename", "file", "path", "image")
LABEL_COLUMNS = ("label", "labels", "class", "target", "category", "fine_label")


@dataclass(frozen=True)
class Listing:
    path: Path
    table: Table
    files: list[Path]  # as listed; they may not exist
    labels: list[str]
    label_column: str | None

    def fault(self, row: int) -> str:
        """Why the row has no image."""
        if malformed := next((fault for fault in self.table.malformed if fault.row == row), None):
            return f"in {self.path}, {malformed.reason}"
        return f"{self.path} lists {self.files[row]}, which is not an image in that folder"


def read_listing(path: Path, label: str | None) -> Listing:
    table = open_table(path, FILE_COLUMNS)
    if not (found := table.find(FILE_COLUMNS)):
        raise InputError(f"{path} has no header with a column named {' or '.join(FILE_COLUMNS)}.")
    files = [path.parent / as_text(cell).replace("\\", "/") for cell in table.columns[found[0]]]
    column = label_column(table, label)
    return Listing(path, table, files, labels_in(table, column), column)


def label_column(table: Table, label: str | None) -> str | None:
    return table.named(label, "--label") if label else next(iter(table.find(LABEL_COLUMNS)), None)


def labels_in(table: Table, column: str | None) -> list[str]:
    return [as_text(cell) for cell in table.columns[column]] if column else [""] * table.count
