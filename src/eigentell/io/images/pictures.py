"""Images that are stored as picture files, and decoded when they are asked for."""

import io
import mmap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from eigentell.core.errors import InputError, explained
from eigentell.io.images.image_set import Framing, ImageSet, Size

# Raster formats only: Pillow hands some others, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
SURVEYED = 200
PHOTO_SIDE = 224
WHITES = (1, 255, 4095, 65535)  # of floats, and of 8, 12 and 16 bits
OVERSHOOT = 1.25  # resampling leaves floats a little outside their range

Span = tuple[float, float]  # the values of black and of white


@dataclass(frozen=True)
class Encoded:
    """A picture that is part of a larger file."""

    name: str
    store: mmap.mmap | bytes
    place: slice

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PictureImages(ImageSet):
    files: Sequence[Path | Encoded]
    surveyed: Counter[Size]
    spans: dict[str, Span]  # for each mode that has more than 8 bits

    def __len__(self) -> int:
        return len(self.files)

    @property
    def is_encoded(self) -> bool:
        return True

    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        pictures = (open_picture(self.files[row], self.spans) for row in rows)
        return torch.from_numpy(np.stack([self.framing.pixels(picture) for picture in pictures])) / 255

    def sizes(self) -> Counter[Size]:
        return self.surveyed

    def fault(self, row: int) -> str | None:
        try:
            with _opened(self.files[row]) as picture:
                picture.draft(None, (1, 1))  # a JPEG is read to its end, but decoded at an eighth of its size
                picture.load()
                ImageOps.exif_transpose(picture, in_place=True)
        except InputError as error:
            return str(error).rstrip(".")
        return None


def open_picture(file: Path | Encoded, spans: dict[str, Span] | None = None) -> Image.Image:
    """Upright, and with 8 bits to a channel. Pillow would clip deeper pixels, not scale them."""
    picture = _decoded(file)
    if not _is_deep(picture):
        return picture
    values = _finite(picture)
    black, white = (spans or {}).get(picture.mode) or _span(values)
    return Image.fromarray(np.rint((values - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8))


def is_picture(file: Path) -> bool:
    """By its first bytes, whatever its name."""
    with suppress(InputError), _opened(file):
        return True
    return False


def survey(files: Sequence[Path | Encoded]) -> PictureImages:
    """Learn the sizes, colours and range of a set from a sample. Damaged pictures are passed over."""
    sizes: Counter[Size] = Counter()
    extremes: dict[str, list[float]] = {}
    colour, errors = False, []
    for row in np.random.default_rng(0).permutation(len(files))[:SURVEYED]:
        try:
            picture = _decoded(files[row])
        except InputError as error:
            errors.append(error)
            continue
        sizes[picture.size] += 1
        colour = colour or (Image.getmodebase(picture.mode) != "L" and _has_colour(picture))
        if _is_deep(picture):
            values = _finite(picture)
            extremes.setdefault(picture.mode, []).extend([values.min(), values.max()])
    if not sizes:
        raise errors[0]
    spans = {mode: _span(np.array(values)) for mode, values in extremes.items()}
    return PictureImages(_usual_framing(sizes, 3 if colour else 1), files, sizes, spans)


@contextmanager
def _opened(file: Path | Encoded) -> Iterator[Image.Image]:
    with (
        explained(f"{file} is not a readable image"),
        warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
        io.BytesIO(file.store[file.place]) if isinstance(file, Encoded) else file.open("rb") as source,
    ):
        try:
            yield Image.open(source, formats=FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError("its format is unknown") from None


def _decoded(file: Path | Encoded) -> Image.Image:
    with _opened(file) as picture:
        layout = picture.tile[0].args if picture.format == "PNG" else None  # type: ignore[attr-defined]
        upright = ImageOps.exif_transpose(picture)
    if layout in ("RGB;16B", "RGBA;16B") and upright.convert("RGB").getbbox() is None:
        # Pillow keeps the high byte of 16-bit colour. Where that is always 0, the picture is in the low one.
        with _opened(file) as picture:
            picture.tile = [tile._replace(args=f"{picture.mode};16L") for tile in picture.tile]  # type: ignore[attr-defined]
            return ImageOps.exif_transpose(picture)
    return upright


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def _finite(picture: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(picture, np.float64), posinf=0, neginf=0)


def _span(values: np.ndarray) -> Span:
    """The least usual range that holds the values. Signed ones, such as normalised pixels, get their own range."""
    low, high = float(values.min()), float(values.max())
    white = next((white for white in WHITES if high <= OVERSHOOT * white), high)
    return (0, white) if low >= (1 - OVERSHOOT) * max(high, 0) else (low, max(high, 0))


def _usual_framing(sizes: Counter[Size], channels: int) -> Framing:
    """The commonest size, or a central square where there is none, as with photographs."""
    (width, height), count = sizes.most_common(1)[0]
    if count >= sizes.total() / 5 and min(width, height) <= 2 * PHOTO_SIDE:
        return Framing((channels, height, width))
    side = min(PHOTO_SIDE, int(np.median([min(size) for size in sizes.elements()])))
    return Framing((channels, side, side), crop=1.0)


def _has_colour(picture: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(picture.convert("RGBA"))[::4, ::4, :3], axis=2).any())
