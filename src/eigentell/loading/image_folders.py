"""Images in a folder: flat, one subfolder a class, or listed in `metadata.csv`."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from eigentell.errors import InputError, explained
from eigentell.loading.images import Framing, ImageSet, Labels
from eigentell.loading.tables import read_delimited

# Raster formats only: Pillow hands some others, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
FILE_COLUMNS = ("file_name", "filename", "file", "path", "image")
LABEL_COLUMNS = ("label", "labels", "class", "target", "category")
SPLITS = {"train", "test", "val", "valid", "validation"}
SURVEYED = 200
PHOTO_SIDE = 224


@dataclass(frozen=True)
class FolderImages(ImageSet):
    files: list[Path]

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([self.framing.pixels(open_picture(self.files[row])) for row in rows])) / 255


def open_picture(path: Path) -> Image.Image:
    with explained(f"{path} is not a readable image"), Image.open(path, formats=FORMATS) as picture:
        return ImageOps.exif_transpose(picture)


def open_folder(folder: Path) -> FolderImages:
    listing = next((path for path in folder.iterdir() if path.name.lower() == "metadata.csv"), None)
    files, labels = _listed(listing) if listing else _found(folder)
    if not files:
        raise InputError(f"There are no images in {folder}.")
    return FolderImages(_usual_framing(files), files, labels=Labels.parse(labels, len(files)) if labels else None)


def _found(folder: Path) -> tuple[list[Path], list[str] | None]:
    found = sorted(
        path.relative_to(folder)
        for top, _, names in os.walk(folder, followlinks=True)
        for path in (Path(top, name) for name in names)
        if path.suffix.lower() in SUFFIXES
    )
    found = [path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]
    classes = [path.parent.name for path in found]
    are_classes = all(classes) and len(set(classes)) > 1 and not {name.lower() for name in classes} <= SPLITS
    return [folder / path for path in found], classes if are_classes else None


def _listed(listing: Path) -> tuple[list[Path], list[str] | None]:
    table = read_delimited(listing, header_has=FILE_COLUMNS)
    names = next(table[column] for column in FILE_COLUMNS if column in table)
    labels = next((table[column] for column in LABEL_COLUMNS if column in table), None)
    on_disk = {path.relative_to(listing.parent).as_posix(): path for path in _found(listing.parent)[0]}
    any_case = {name.lower(): path for name, path in on_disk.items()}
    files = []
    for row, name in enumerate(names):
        key = Path(name.replace("\\", "/")).as_posix()
        path = on_disk.get(key) or any_case.get(key.lower())
        if path is None:
            raise InputError(f"{listing} lists {name!r}, which is not an image in that folder.")
        if labels and not labels[row] and any(labels):
            raise InputError(f"{listing} gives no label for {name!r}, though it does for other images.")
        files.append(path)
    return files, labels if labels and any(labels) else None


def _usual_framing(files: list[Path]) -> Framing:
    """The commonest size, or a central square where there is none, as with photographs."""
    sizes: Counter[tuple[int, int]] = Counter()
    colour = False
    for path in files[:: max(1, len(files) // SURVEYED)]:
        picture = open_picture(path)
        sizes[picture.size] += 1
        colour = colour or (Image.getmodebase(picture.mode) != "L" and _has_colour(picture))
    (width, height), count = sizes.most_common(1)[0]
    channels = 3 if colour else 1
    if count >= sizes.total() / 5 and min(width, height) <= 2 * PHOTO_SIDE:
        return Framing((channels, height, width))
    side = min(PHOTO_SIDE, int(np.median([min(size) for size in sizes.elements()])))
    return Framing((channels, side, side), crop=1.0)


def _has_colour(picture: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(picture.convert("RGBA"))[::4, ::4, :3], axis=2).any())
