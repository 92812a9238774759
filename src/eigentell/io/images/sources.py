"""Open whatever a user gives as images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from eigentell.core.errors import InputError, explained
from eigentell.io.images.arrays import from_array
from eigentell.io.images.files import open_file
from eigentell.io.images.folders import open_folder
from eigentell.io.images.image_set import ImageSet, Labels
from eigentell.io.images.stored import Stored, as_typed, join
from eigentell.io.tables.sources import refuse_to_copy

ImagesLike = ImageSet | Tensor | np.ndarray | str | Path | Sequence[str | Path]


def open_images(source: ImagesLike, labels: Any = None, label: str | None = None) -> ImageSet:
    """The images that can be used: where most have labels, those. Several paths are one set.

    `label` names the labels where the source has several columns or arrays; for an `.npy` file it is their file.
    """
    if isinstance(source, ImageSet) and labels is None:
        return source
    return open_stored(source, labels, label).usable()


def open_stored(source: ImagesLike, labels: Any = None, label: str | None = None) -> Stored:
    """Every row, with what is needed to say which were left out and to write a copy."""
    stored = _open(source, label)
    if labels is None:
        return stored
    count = len(stored.images)
    given = Labels.parse(labels.cpu().numpy() if isinstance(labels, Tensor) else labels, count)
    return replace(stored, labels=as_typed(given, count), named_labels=None, label_source=None)


def _open(source: Any, label: str | None) -> Stored:
    if isinstance(source, str | Path):
        return (open_folder if Path(source).is_dir() else open_file)(Path(source), label)
    if isinstance(source, list | tuple) and source and all(isinstance(path, str | Path) for path in source):
        return _open(source[0], label) if len(source) == 1 else _several(list(map(Path, source)), label)
    if not isinstance(source, ImageSet | Tensor | np.ndarray):
        with explained("Images must be a tensor, an array or a path"):
            source = np.stack(source)
    images = source if isinstance(source, ImageSet) else from_array(source)
    return Stored(images, as_typed(images.labels, len(images)), refuse_to_copy, "row {}".format)


def _several(paths: list[Path], label: str | None) -> Stored:
    """The copy is a folder with an entry for each path."""
    parts = [_open(path, label) for path in paths]

    def write(dropped: list[set[int]], target: Path) -> None:
        if len({path.name for path in paths}) < len(paths):
            raise InputError("Two of the files have one name, so their copies cannot share a folder.")
        target.mkdir(exist_ok=True)
        for path, part, rows in zip(paths, parts, dropped, strict=True):
            part.write_without(rows, target / path.name)

    return join(parts, write)
