"""Write an image set again in the form in which it came, less some rows."""

import os
import shutil
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from eigentell.io.images.arrays import map_member
from eigentell.io.images.folders import find_listing, read_listing
from eigentell.io.images.image_set import ImageSet
from eigentell.io.images.pictures import PictureImages

CHUNK_BYTES = 2**24


def copy_images_without(source: Path, images: ImageSet, dropped: set[int], target: Path) -> None:
    kept = np.setdiff1d(np.arange(len(images)), list(dropped))
    if source.is_dir():
        assert isinstance(images, PictureImages)
        _copy_folder(source, [Path(str(file)) for file in images.files], dropped, target)
    elif source.suffix.lower() == ".npy":
        copy_array(source, kept, target)
    elif source.suffix.lower() == ".npz":
        _copy_archive(source, len(images), kept, target)
    else:
        from eigentell.io.tables.parquet import copy_without

        copy_without(source, dropped, target)


def copy_array(source: Path, kept: np.ndarray, target: Path) -> None:
    with target.open("wb") as file:
        _write_rows(np.load(source, mmap_mode="r"), kept, file)


def _copy_folder(source: Path, pictures: list[Path], dropped: set[int], target: Path) -> None:
    """Nothing is copied from outside the folder: an image there gets a link, and any other file is left out."""
    kept = {picture for row, picture in enumerate(pictures) if row not in dropped}
    gone, home, listing = {pictures[row].resolve() for row in dropped}, source.resolve(), find_listing(source)
    others = set()
    for top, _, names in os.walk(source):
        (target / Path(top).relative_to(source)).mkdir()
        files = (Path(top, name) for name in names if Path(top, name).is_file())
        others |= {file for file in files if file.resolve().is_relative_to(home) and file.resolve() not in gone}
    for file in (kept | others) - {listing}:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.resolve().is_relative_to(home):
            shutil.copy2(file, copy)
        else:
            copy.symlink_to(file.resolve())
    if listing:
        read_listing(listing).write_without(dropped, target / listing.name)


def _copy_archive(source: Path, count: int, kept: np.ndarray, target: Path) -> None:
    """Every array with an entry for each image loses the same rows. Any other is copied as it is."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            array = map_member(old, member)
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            entry.compress_type = member.compress_type
            with new.open(entry, "w", force_zip64=True) as file:
                if array.shape[:1] == (count,):
                    _write_rows(array, kept, file)
                else:
                    with old.open(member) as original:
                        shutil.copyfileobj(original, file)


def _write_rows(array: np.ndarray, kept: np.ndarray, file: IO[bytes]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header | {"shape": (len(kept), *array.shape[1:])})
    for rows in np.array_split(kept, array.nbytes // CHUNK_BYTES + 1):
        file.write(array[rows].tobytes())
