"""Images held in an array."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import Framing, ImageSet, Size, describe

CHANNEL_COUNTS = (1, 3, 4)
ROUNDING = 1e-3


@dataclass(frozen=True)
class ArrayImages(ImageSet):
    array: np.ndarray  # N×C×H×W
    white: float

    def __len__(self) -> int:
        return len(self.array)

    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        chosen = self.array[np.asarray(rows, dtype=np.int64)]
        dtype = np.float64 if chosen.dtype == np.float64 else np.float32
        pixels = torch.from_numpy(np.ascontiguousarray(chosen, dtype=dtype)).div_(self.white).clamp_(0, 1)
        if pixels.shape[1:] == self.shape:
            return pixels
        pictures = (Image.fromarray(image.squeeze(2).numpy()) for image in as_bytes(pixels))
        return torch.from_numpy(np.stack([self.framing.pixels(picture) for picture in pictures])) / 255

    def sizes(self) -> Counter[Size]:
        return Counter({(self.array.shape[3], self.array.shape[2]): len(self)})


def as_bytes(images: Tensor) -> Tensor:
    """N×C×H×W floats as the N×H×W×C bytes that files hold."""
    return (images.detach().cpu().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous()


def from_array(images: np.ndarray | Tensor) -> ArrayImages:
    if isinstance(images, Tensor):
        images = images.detach().cpu()
        images = (images.float() if images.dtype == torch.bfloat16 else images).numpy()
    array = _channels_first(images)
    return ArrayImages(Framing((array.shape[1], array.shape[2], array.shape[3])), array, _white_level(images))


def _channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (3, 4) or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"Images must be numbers shaped N×H×W, N×H×W×C or N×C×H×W, not {describe(array.shape)} of {array.dtype}."
        )
    if array.ndim == 3:
        return array[:, None]
    if array.shape[3] in CHANNEL_COUNTS and array.shape[1] not in CHANNEL_COUNTS:
        return array.transpose(0, 3, 1, 2)
    return array


def _white_level(array: np.ndarray) -> float:
    if array.dtype == np.uint8:
        return 255
    low, high = float(array.min()), float(array.max())
    if not math.isfinite(low + high):
        raise InputError("The images contain NaN or infinite values.")
    if array.dtype == np.uint16 and high > 255:
        return 65535
    if low >= -ROUNDING and high <= 1 + ROUNDING:
        return 1
    if low >= 0 and 16 <= high <= 255:
        return 255
    raise InputError(
        f"Pixels must lie in 0–1 or 0–255, and these span {low:.3g} to {high:.3g}. If they are already normalised, "
        "give the plain pixels and pass the normalisation as --mean and --std."
    )
