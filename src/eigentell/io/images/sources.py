"""Open whatever a user gives as images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from eigentell.core.errors import InputError, explained
from eigentell.io.images.arrays import from_array, open_array_file
from eigentell.io.images.folders import open_folder
from eigentell.io.images.image_set import ImageSet, Labels
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.tables.sources import PARQUET

ImagesLike = ImageSet | Tensor | np.ndarray | str | Path


def open_images(source: ImagesLike, labels: Any = None, label: str | None = None) -> ImageSet:
    """`label` names the labels where the source has several columns or arrays; for an `.npy` file it is their file."""
    images = _open(source, label)
    if labels is None:
        return images
    return replace(
        images, labels=Labels.parse(labels.cpu().numpy() if isinstance(labels, Tensor) else labels, len(images))
    )


def _open(source: ImagesLike, label: str | None) -> ImageSet:
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, Tensor | np.ndarray):
        return from_array(source)
    if not isinstance(source, str | Path):
        with explained("Images must be a tensor, an array or a path"):
            return from_array(np.stack(source))
    path = Path(source)
    if path.is_dir():
        return open_folder(path, label)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    refuse_lfs_pointer(path)
    if path.suffix.lower() in PARQUET:
        from eigentell.io.images.parquet import open_parquet_images  # Arrow is slow to import

        return open_parquet_images(path, label)
    if path.suffix.lower() not in (".npz", ".npy"):
        raise InputError(f"{path} is not a folder of images, an .npz file, an .npy file or a Parquet file.")
    return open_array_file(path, label)
