"""Images in a Parquet file, as encoded pictures."""

import mmap
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from pyarrow import parquet

from eigentell.core.errors import InputError
from eigentell.io.images.listings import label_column, labels_in
from eigentell.io.images.pictures import Encoded, survey
from eigentell.io.images.stored import Stored
from eigentell.io.tables.parquet import batches, class_names, copy_without, image_columns
from eigentell.io.tables.sources import refuse_to_copy
from eigentell.io.tables.table import Table

MAX_BYTES = 256 * 2**30


def open_parquet_images(path: Path, label: str | None) -> Stored:
    """The pictures go end to end into a nameless file: Parquet cannot give one row without reading its neighbours."""
    found = image_columns(path)
    if len(found) != 1:
        raise InputError(f"{path} must have one column of encoded images, and it has {len(found)}.")
    ends = [0]
    columns: dict[str, Any] = {}
    with tempfile.TemporaryFile() as file:
        for batch in batches(path):
            for cell in batch.pop(found[0]):
                ends.append(ends[-1] + file.write((cell["bytes"] if isinstance(cell, dict) else cell) or b""))
            if ends[-1] > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of 256 GiB.")
            for name, cells in batch.items():
                columns.setdefault(name, []).extend(cells)
        if not ends[-1]:
            raise InputError(f"No row of {path} holds an image.")
        file.flush()
        store = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    pictures = [Encoded(f"row {row} of {path}", store, slice(*span)) for row, span in enumerate(pairwise(ends))]
    table = Table(str(path), columns, len(pictures), [], refuse_to_copy)
    column = label_column(table, label)
    labels = labels_in(table, column)
    names = {str(index): name for index, name in class_names(parquet.read_schema(path), column).items()}
    if names or set(labels) <= {"", "-1"}:  # Hugging Face writes −1 for no label
        labels = ["" if one == "-1" else one for one in labels]
    return Stored(
        survey(pictures),
        labels,
        partial(copy_without, path),
        lambda row: str(pictures[row]),
        column,
        [names.get(one, one) for one in labels] if names else None,
        {row: f"{one} holds no image" for row, one in enumerate(pictures) if one.place.start == one.place.stop},
    )
