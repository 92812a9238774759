"""Open whatever a user gives as images."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from eigentell.errors import InputError, explained
from eigentell.loading.image_arrays import from_array, open_array_file
from eigentell.loading.image_folders import open_folder
from eigentell.loading.images import ImageSet, Labels

ImagesLike = ImageSet | Tensor | np.ndarray | str | Path


def open_images(source: ImagesLike, labels: Any = None) -> ImageSet:
    images = _open(source)
    if labels is None:
        return images
    return replace(
        images, labels=Labels.parse(labels.cpu().numpy() if isinstance(labels, Tensor) else labels, len(images))
    )


def _open(source: ImagesLike) -> ImageSet:
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, Tensor | np.ndarray):
        return from_array(source)
    if not isinstance(source, str | Path):
        with explained("Images must be a tensor, an array or a path"):
            return from_array(np.stack(source))
    path = Path(source)
    if path.is_dir():
        return open_folder(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() not in (".npz", ".npy"):
        raise InputError(f"{path} is not a folder of images, an .npz file or an .npy file.")
    return open_array_file(path)


def fingerprint(path: Path) -> str:
    """SHA-256 of a file, or of the names and contents of all that a folder holds."""
    with explained(f"Cannot read {path}"):
        if path.is_dir():
            listing = [f"{item.name} {fingerprint(item)}" for item in sorted(path.iterdir()) if item.name[0] != "."]
            return hashlib.sha256("\n".join(listing).encode(errors="surrogateescape")).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
