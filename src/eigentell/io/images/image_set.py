"""One image set, whatever it was read from. Pixels are decoded when rows are asked for."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eigentell.core.errors import InputError

Shape = tuple[int, int, int]  # channels, height, width
Size = tuple[int, int]  # width, height

STRAY_LABELS = 0.02  # words in under this share of the labels are mistakes, and not class names
MAX_PIXELS = 4096 * 4096  # of one image as the model sees it


@dataclass(frozen=True)
class Framing:
    """How a picture of any size and mode becomes a model's input."""

    shape: Shape
    crop: float | None = None  # keep this central share of the short side; None squeezes the whole picture in
    resample: Image.Resampling = Image.Resampling.BILINEAR

    def __post_init__(self) -> None:
        if min(self.shape) < 1 or self.shape[1] * self.shape[2] > MAX_PIXELS:
            raise InputError(f"Images of {describe(self.shape)} are outside the limits of 1 to 4096×4096 pixels.")

    def coloured(self, picture: Image.Image) -> Image.Image:
        """The picture with as many channels as the model takes."""
        picture = picture.convert("RGBA" if picture.mode == "P" else picture.mode)
        return picture.convert({1: "L", 4: "RGBA"}.get(self.shape[0], "RGB"))

    def pixels(self, picture: Image.Image) -> np.ndarray:
        picture, (_, height, width) = self.coloured(picture), self.shape
        if picture.size != (width, height):
            box = None
            if self.crop:
                zoom = self.crop * min(picture.width / width, picture.height / height)
                left, top = max(picture.width - zoom * width, 0) / 2, max(picture.height - zoom * height, 0) / 2
                box = (left, top, picture.width - left, picture.height - top)
            picture = picture.resize((width, height), self.resample, box)
        return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


@dataclass(frozen=True)
class Labels:
    indices: np.ndarray
    names: list[str] | None = None  # set when the data gave names, so that the indices are only alphabetical

    @classmethod
    def parse(cls, values: Sequence[object] | np.ndarray, count: int) -> "Labels":
        array = np.asarray(values)
        if array.ndim == 2 and array.dtype.kind in "biuf":
            array = array[:, 0] if array.shape[1] == 1 else array.argmax(1)
        if array.shape != (count,):
            raise InputError(f"There are {count} images, and the labels have shape {array.shape}.")
        try:
            numbers = array.astype(float)
        except ValueError:
            names, indices = np.unique(array.astype(str), return_inverse=True)
            is_word = ~np.char.isdigit(names)
            if is_word[indices].mean() < STRAY_LABELS:
                raise InputError(f"The labels are numbers, except for {str(names[is_word][0])!r}.") from None
            return cls(indices, names.tolist())
        if not (np.isfinite(numbers) & (numbers >= 0) & (numbers < 2**31) & (numbers == numbers.round())).all():
            raise InputError("Labels must be class names, or whole numbers from 0.")
        return cls(numbers.astype(np.int64))

    def class_names(self, rows: np.ndarray, classes: Sequence[int]) -> list[str] | None:
        """The names in a model's order, where `classes` are its indices for the rows. A class with no row gets none.

        >>> Labels.parse(["dog", "cat", "dog"], 3).class_names(np.arange(3), [0, 2, 0])
        ['dog', '', 'cat']
        """
        if self.names is None:
            return None
        named = {index: self.names[label] for index, label in zip(classes, self.indices[rows], strict=True)}
        return [named.get(index, "") for index in range(max(named) + 1)]


@dataclass(frozen=True)
class ImageSet(ABC):
    framing: Framing
    labels: Labels | None = field(default=None, kw_only=True)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        """The given rows as N×C×H×W floats in [0, 1]."""

    @abstractmethod
    def sizes(self) -> Counter[Size]:
        """How common each size is before framing, in all the images or in a sample."""

    def fault(self, row: int) -> str | None:
        """Why the row cannot be read, if it cannot."""
        return None

    @property
    def is_encoded(self) -> bool:
        """Whether these are picture files, which have no set number of channels."""
        return False

    @property
    def shape(self) -> Shape:
        return self.framing.shape

    def framed(self, framing: Framing) -> Self:
        return replace(self, framing=framing)

    def chunks(self, pixels: int = 2**22) -> Iterator[range]:
        """Ranges of rows that each hold about this many values."""
        size = max(1, pixels // math.prod(self.shape))
        return (range(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def read_all(self) -> Tensor:
        images = torch.empty(len(self), *self.shape)
        for rows in self.chunks():
            images[rows.start : rows.stop] = self.read(rows)
        return images


def describe(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
