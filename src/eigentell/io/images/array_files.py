"""Images in `.npy` and `.npz` files, which are mapped and not read whole."""

import math
import re
import shutil
import tempfile
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from eigentell.core.errors import InputError, explained
from eigentell.io.images.arrays import from_array
from eigentell.io.images.image_set import Labels, describe
from eigentell.io.images.stored import Stored, as_typed, join
from eigentell.io.tables.sources import refuse_to_copy

MAX_ARRAY_BYTES = 32 * 2**30
CHUNK_BYTES = 2**24
IMAGE_WORDS = "images|image|imgs|x|data"
LABEL_WORDS = "labels|label|y|targets"


def open_npy(path: Path, label: str | None) -> Stored:
    """`label` is the file of its labels."""
    with explained(f"{path} is not a readable NumPy file"):
        images = from_array(np.load(path, mmap_mode="r", allow_pickle=False))
    with explained(f"{label} is not a readable .npy file of labels"):
        labels = Labels.parse(np.load(label, mmap_mode="r", allow_pickle=False), len(images)) if label else None

    def write_without(dropped: set[int], target: Path) -> None:
        copy_array(path, np.setdiff1d(np.arange(len(images)), list(dropped)), target)

    return Stored(images, as_typed(labels, len(images)), write_without, lambda row: f"row {row} of {path}", label)


def open_npz(path: Path, label: str | None) -> Stored:
    """Every split, such as `x_train` and `x_test`, with the training rows first."""
    with explained(f"{path} is not a readable NumPy file"), zipfile.ZipFile(path) as archive:
        arrays = {_name(member): _mapped(archive, member) for member in archive.infolist()}
    if label and label.lower() not in arrays:
        raise InputError(f"--label names {label!r}, which is not in {path}. Its arrays are {', '.join(arrays)}.")
    splits = _splits(arrays, label and label.lower())
    if not splits:
        listed = ", ".join(f"{name} ({describe(array.shape)})" for name, array in arrays.items())
        raise InputError(f"Cannot tell which array in {path} holds the images; call it 'images'. It has: {listed}.")

    def part(name: str, label_name: str | None) -> Stored:
        images = from_array(arrays[name])
        labels = as_typed(Labels.parse(arrays[label_name], len(images)) if label_name else None, len(images))
        return Stored(images, labels, refuse_to_copy, lambda row: f"row {row} of {name} in {path}", label_name)

    whole = join([part(*split) for split in splits.items()], partial(_copy_archive, path, arrays, splits))
    unread = [f"the array {name} in {path}" for name in arrays if arrays[name].ndim >= 3 and name not in splits]
    return replace(whole, unread=unread)


def copy_array(source: Path, kept: np.ndarray, target: Path) -> None:
    with target.open("wb") as file:
        _write_rows(np.load(source, mmap_mode="r"), kept, file)


def _splits(arrays: dict[str, np.ndarray], label: str | None) -> dict[str, str | None]:
    """The name of each array of images, with that of its labels."""
    stacks = [name for name, array in arrays.items() if array.ndim >= 3]
    tags = {name: tag for name in stacks if (tag := _split_of(name, IMAGE_WORDS)) is not None}
    tags = tags or dict.fromkeys(stacks if len(stacks) == 1 else (), "")
    if not tags:
        return {}
    by_split = {_split_of(name, LABEL_WORDS): name for name in sorted(arrays, key=len) if arrays[name].ndim in (1, 2)}
    by_split.pop(None, None)
    first, *others = sorted(tags, key=lambda name: (tags[name] != "", tags[name] != "train", name))
    if not others:  # with one split, its labels need not say which
        by_split.setdefault(tags[first], by_split.get("", by_split.get("train", "arr_1" * ("arr_1" in arrays))))
    splits = {first: label or by_split.get(tags[first]) or None}
    for name in others:
        # Another array of the same split holds masks or the like, and not further rows.
        is_new = all(tags[name] != tags[known] for known in splits)
        if is_new and (tags[name] in by_split or arrays[name].shape[1:] == arrays[first].shape[1:]):
            own = label.replace(tags[first], tags[name]) if label and tags[first] and tags[first] in label else None
            splits[name] = own if own in arrays else None if label else by_split.get(tags[name])
    return splits


def _split_of(name: str, words: str) -> str | None:
    """What the name has besides one of these words.

    >>> [_split_of(name, "x|images") for name in ("x", "x_train", "trainx", "val_images", "bbox")]
    ['', 'train', 'train', 'val', None]
    """
    bare = r"train|test|val|valid|\d+"
    found = re.fullmatch(rf"(?:{words})(?:[\W_](.+)|({bare}))?|(?:(.+)[\W_]|({bare}))(?:{words})", name)
    return found and "".join(found.groups(""))


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.lower().removesuffix(".npy")


def _mapped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Unpack to a nameless file and map it, so that memory does not grow with the number of images."""
    with archive.open(member) as packed, tempfile.TemporaryFile() as unpacked:
        major, _ = np.lib.format.read_magic(packed)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(packed)
        if dtype.hasobject or not math.prod(shape):  # pickled objects are never unpacked
            return np.empty(0)
        if (size := max(member.file_size, math.prod(shape) * dtype.itemsize)) > MAX_ARRAY_BYTES:
            raise InputError(f"{member.filename} unpacks to {size / 2**30:.0f} GiB; the limit is 32 GiB.")
        shutil.copyfileobj(packed, unpacked)
        unpacked.flush()
        return np.memmap(unpacked, dtype, "r", shape=shape, order="F" if fortran_order else "C")


def _copy_archive(
    source: Path, arrays: dict[str, np.ndarray], splits: dict[str, str | None], dropped: list[set[int]], target: Path
) -> None:
    """Every array with an entry for each image of a split loses that split's rows. Any other is copied as it is."""
    kept = {
        name: np.setdiff1d(np.arange(len(arrays[name])), list(rows)) for name, rows in zip(splits, dropped, strict=True)
    }

    def owner(name: str) -> str | None:
        """Where splits are equally long, the names decide."""
        fitting = [split for split in splits if arrays[name].shape[:1] == arrays[split].shape[:1]]
        tags = {split: _split_of(split, IMAGE_WORDS) or "" for split in fitting}
        return max(
            fitting, key=lambda one: (name in (one, splits[one]), len(tags[one]) * (tags[one] in name)), default=None
        )

    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.infolist():
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            entry.compress_type = member.compress_type
            with new.open(entry, "w", force_zip64=True) as file:
                if split := owner(_name(member)):
                    _write_rows(arrays[_name(member)], kept[split], file)
                else:
                    with old.open(member) as original:
                        shutil.copyfileobj(original, file)


def _write_rows(array: np.ndarray, kept: np.ndarray, file: IO[bytes]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header | {"shape": (len(kept), *array.shape[1:])})
    for rows in np.array_split(kept, array.nbytes // CHUNK_BYTES + 1):
        file.write(array[rows].tobytes())
