"""Images in a Parquet file, as encoded pictures."""

import mmap
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError
from eigentell.io.images.folders import label_column
from eigentell.io.images.pictures import Encoded, PictureImages, as_image_set
from eigentell.io.tables.parquet import batches, image_columns
from eigentell.io.tables.sources import refuse_to_copy
from eigentell.io.tables.table import Table, as_text

MAX_BYTES = 256 * 2**30


class _Pictures(Sequence[Encoded]):
    """Pictures end to end in a nameless file: Parquet itself cannot give one row without reading its neighbours."""

    def __init__(self, path: Path, content: mmap.mmap, ends: list[int]) -> None:
        self.path, self.content, self.ends = path, content, ends

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __getitem__(self, row: Any) -> Any:
        return Encoded(f"Row {row} of {self.path}", self.content[self.ends[row] : self.ends[row + 1]])


def open_parquet_images(path: Path, label: str | None) -> PictureImages:
    found = image_columns(path)
    if len(found) != 1:
        raise InputError(f"{path} must have one column of encoded images, and it has {len(found)}.")
    ends = [0]
    columns: dict[str, Any] = {}
    with tempfile.TemporaryFile() as file:
        for batch in batches(path):
            for cell in batch.pop(found[0]):
                content = cell["bytes"] if isinstance(cell, dict) else cell
                if not content:
                    raise InputError(f"Row {len(ends) - 1} of {path} holds no image.")
                ends.append(ends[-1] + file.write(content))
            if ends[-1] > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of 256 GiB.")
            for name, cells in batch.items():
                columns.setdefault(name, []).extend(cells)
        table = Table(str(path), columns, len(ends) - 1, [], refuse_to_copy)
        file.flush()
        pictures = _Pictures(path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), ends)
    column = label_column(table, label)
    labels = [as_text(cell) for cell in table.columns[column]] if column else []
    if "" in labels and any(labels):
        raise InputError(f"Row {labels.index('')} of {path} has no label, though other rows do.")
    return as_image_set(pictures, labels if set(labels) - {"", "-1"} else None)  # −1 marks a set without labels
