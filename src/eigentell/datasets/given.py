"""What kind of thing a user gave as a training set."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.tables.shards import files_of
from eigentell.io.tables.sources import PARQUET, is_table_file

ARRAYS = (".npz", ".npy")
ILLUSTRATIONS = 16  # fewer pictures than this, beside tables, are no set of images


def paths_in(data: Any) -> list[Path]:
    """Empty for data in memory. Strings in a list are texts, unless each of them names a file of data."""
    if isinstance(data, str | PathLike):
        return [Path(data)]

    def is_path(one: object) -> bool:
        named = isinstance(one, str) and (is_table_file(Path(one)) or one.lower().endswith(ARRAYS))
        return named or isinstance(one, PathLike)

    return list(map(Path, data)) if isinstance(data, list | tuple) and all(map(is_path, data)) else []


def holds_images(data: Any, paths: Sequence[Path]) -> bool:
    if paths:
        return any(_is_image_folder(path) if path.is_dir() else _is_image_file(path) for path in paths)
    first = data[0] if isinstance(data, list | tuple) and data else None
    return getattr(data, "ndim", 0) >= 3 or getattr(first, "ndim", 0) >= 2 or hasattr(data, "framing")


def _is_image_file(path: Path) -> bool:
    if path.suffix.lower() in PARQUET and path.is_file():
        from eigentell.io.tables.parquet import image_columns  # Arrow is slow to import

        refuse_lfs_pointer(path)
        return bool(image_columns(path))
    return path.suffix.lower() in ARRAYS


def _is_image_folder(folder: Path) -> bool:
    from PIL import Image

    files = files_of(folder)
    tables = [file for file in files if is_table_file(file) and file.stem.lower() != "metadata"]
    pictures = sum(file.suffix.lower() in Image.registered_extensions() for file in files)
    shards = [file for file in files if file.suffix.lower() in (*PARQUET, ".npz")]
    return not tables or pictures >= ILLUSTRATIONS or any(map(_is_image_file, shards[:1]))
