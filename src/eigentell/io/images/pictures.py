"""Images that are stored as picture files, and decoded when they are asked for."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from eigentell.core.errors import explained
from eigentell.io.images.image_set import Framing, ImageSet, Labels

# Raster formats only: Pillow hands some others, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SURVEYED = 200
PHOTO_SIDE = 224


@dataclass(frozen=True)
class Encoded:
    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PictureImages(ImageSet):
    files: Sequence[Path | Encoded]

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([self.framing.pixels(open_picture(self.files[row])) for row in rows])) / 255


def open_picture(file: Path | Encoded) -> Image.Image:
    source = io.BytesIO(file.content) if isinstance(file, Encoded) else file
    with (
        explained(f"{file} is not a readable image"),
        warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
        Image.open(source, formats=FORMATS) as picture,
    ):
        return ImageOps.exif_transpose(picture)


def as_image_set(files: Sequence[Path | Encoded], labels: list[str] | None) -> PictureImages:
    return PictureImages(_usual_framing(files), files, labels=Labels.parse(labels, len(files)) if labels else None)


def _usual_framing(files: Sequence[Path | Encoded]) -> Framing:
    """The commonest size, or a central square where there is none, as with photographs."""
    sizes: Counter[tuple[int, int]] = Counter()
    colour = False
    for row in range(0, len(files), max(1, len(files) // SURVEYED)):
        picture = open_picture(files[row])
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
