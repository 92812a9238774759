"""Images held in an array: in memory, or mapped from an `.npy` or `.npz` file."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eigentell.core.errors import InputError, explained
from eigentell.io.images.image_set import Framing, ImageSet, Labels, describe

MAX_ARRAY_BYTES = 32 * 2**30
IMAGE_NAMES = ("images", "image", "x", "data", "x_train", "train_images", "x_test", "test_images")
LABEL_NAMES = ("labels", "label", "y", "targets", "y_train", "train_labels", "y_test", "test_labels")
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


def as_bytes(images: Tensor) -> Tensor:
    """N×C×H×W floats as the N×H×W×C bytes that files hold."""
    return (images.detach().cpu().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous()


def from_array(images: np.ndarray | Tensor) -> ArrayImages:
    if isinstance(images, Tensor):
        images = images.detach().cpu()
        images = (images.float() if images.dtype == torch.bfloat16 else images).numpy()
    array = _channels_first(images)
    return ArrayImages(Framing((array.shape[1], array.shape[2], array.shape[3])), array, _white_level(images))


def open_array_file(path: Path, label: str | None = None) -> ArrayImages:
    with explained(f"{path} is not a readable NumPy file"):
        if path.suffix.lower() == ".npy":
            images = from_array(np.load(path, mmap_mode="r", allow_pickle=False))
            return replace(images, labels=_labels_in(label, len(images))) if label else images
        with zipfile.ZipFile(path) as archive:
            arrays = {Path(member.filename).stem.lower(): map_member(archive, member) for member in archive.infolist()}
    name = _pick(IMAGE_NAMES, [name for name, array in arrays.items() if array.ndim >= 3])
    if name is None:
        listed = ", ".join(f"{name} ({describe(array.shape)})" for name, array in arrays.items())
        raise InputError(f"Cannot tell which array in {path} holds the images; call it 'images'. It has: {listed}.")
    images = from_array(arrays[name])
    per_row = [name for name, array in arrays.items() if array.ndim in (1, 2) and len(array) == len(images)]
    label_name = _pick(LABEL_NAMES, [name for name in arrays if name in LABEL_NAMES or name == "arr_1" in per_row])
    if label and (label_name := label.lower()) not in arrays:
        raise InputError(f"--label names {label!r}, which is not in {path}. Its arrays are {', '.join(arrays)}.")
    return images if label_name is None else replace(images, labels=Labels.parse(arrays[label_name], len(images)))


def _labels_in(file: str, count: int) -> Labels:
    with explained(f"{file} is not a readable .npy file of labels"):
        return Labels.parse(np.load(file, mmap_mode="r", allow_pickle=False), count)


def _pick(preferred: Sequence[str], present: list[str]) -> str | None:
    return next((name for name in preferred if name in present), present[0] if len(present) == 1 else None)


def map_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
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
