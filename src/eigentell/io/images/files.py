"""Open one file of images, by its format."""

from dataclasses import replace
from pathlib import Path

from eigentell.core.errors import InputError
from eigentell.io.images.array_files import open_npy, open_npz
from eigentell.io.images.parquet import open_parquet_images
from eigentell.io.images.stored import Stored
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.tables.parquet import image_columns
from eigentell.io.tables.sources import PARQUET

READERS = {".npy": open_npy, ".npz": open_npz} | dict.fromkeys(PARQUET, open_parquet_images)


def open_file(path: Path, label: str | None) -> Stored:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    refuse_lfs_pointer(path)
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not a folder of images, an .npz file, an .npy file or a Parquet file.")
    stored = READERS[path.suffix.lower()](path, label)
    return replace(stored, files=[(path, len(stored.images))])


def is_shard(path: Path) -> bool:
    """Whether it is a file of images that can hold their labels too."""
    if path.suffix.lower() not in PARQUET:
        return path.suffix.lower() == ".npz"
    refuse_lfs_pointer(path)
    return bool(image_columns(path))
