"""Views of an image, each a few whole numbers, in which one kind of trigger is the same shift for every row."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.core import progress
from eigentell.datasets.shifts.ridge import feature_store
from eigentell.io.images.image_set import ImageSet

SIDE = 32  # no view is larger than this squared, whatever the size of the images
THUMBNAIL = 8


@dataclass(frozen=True)
class ImageFeatures:
    views: dict[str, np.ndarray]
    appearance: np.ndarray  # what an image shows, too coarsely for a trigger to matter
    blank: int  # images of one shade


def read_features(images: ImageSet) -> ImageFeatures:
    stores: dict[str, np.ndarray] = {}
    blank = 0
    chunks = list(images.chunks(2**19))
    with progress.stage("Reading the images", len(chunks)) as advance:
        for rows in chunks:
            pixels = images.read(rows)[:, :3].float().mul_(255).round_()
            blank += int(((pixels.amax((2, 3)) - pixels.amin((2, 3))).amax(1) <= 1).sum())
            for name, values in _views(pixels).items():
                if name not in stores:
                    stores[name] = feature_store(len(images), values[0].numel())
                torch.from_numpy(stores[name][rows.start : rows.stop]).copy_(
                    values.flatten(1).round().clamp_(-32767, 32767)
                )
            advance()
    appearance = stores.pop("appearance")
    return ImageFeatures(stores, appearance, blank)


def _views(pixels: Tensor) -> dict[str, Tensor]:
    planes = {"brightness": pixels.sum(1)}
    if pixels.shape[1] == 3:
        red, green, blue = pixels.unbind(1)
        planes |= {"red-green": red - green, "blue-yellow": 2 * blue - red - green}
    views = {name: _shrunk(plane, SIDE) for name, plane in planes.items()}
    # Taking signs keeps busy regions from drowning a faint pattern that shows in the smooth ones.
    brightness = planes["brightness"]
    bumps = _laplacian(brightness)
    views["texture"] = 8 * _folded(bumps.sign())
    views["saturation"] = 8 * _folded((pixels == 255).sum(1).float())  # a stamp is often purer than any real stroke
    profiles = [_profile(brightness, axis) for axis in (1, 2) if brightness.shape[axis] > 2]
    if profiles:
        views["stripes"] = torch.cat(profiles, 1)
    if max(brightness.shape[1:]) > SIDE:  # shrinking blurs a small patch away
        views |= {f"{name} detail": _folded(_laplacian(plane)) / 4 for name, plane in planes.items()}
    return views | {"appearance": _appearance(planes)}


def _shrunk(plane: Tensor, side: int) -> Tensor:
    size = [min(side, extent) for extent in plane.shape[1:]]
    return plane if size == list(plane.shape[1:]) else F.adaptive_avg_pool2d(plane, (size[0], size[1]))


def _laplacian(plane: Tensor) -> Tensor:
    """The negative five-point Laplacian: how far each pixel stands above its four neighbours."""
    padded = F.pad(plane, (1, 1, 1, 1), mode="replicate")
    return 4 * plane - padded[:, :-2, 1:-1] - padded[:, 2:, 1:-1] - padded[:, 1:-1, :-2] - padded[:, 1:-1, 2:]


def _folded(plane: Tensor) -> Tensor:
    """The sum of all tiles. A fixed pattern stays a fixed pattern, however fine it is."""
    count, height, width = plane.shape
    if max(height, width) <= SIDE:
        return plane
    padded = F.pad(plane, (0, -width % SIDE, 0, -height % SIDE))
    return padded.view(count, padded.shape[1] // SIDE, SIDE, -1, SIDE).sum((1, 3))


def _profile(plane: Tensor, axis: int) -> Tensor:
    """For each row or column, how often the picture rises across it, and how often it bends upwards."""
    slope = plane.diff(dim=axis)
    profile = torch.cat([change.sign().mean(3 - axis) for change in (slope, slope.diff(dim=axis))], 1)
    width = min(profile.shape[1], SIDE**2 // 2)
    return 128 * F.pad(profile, (0, -profile.shape[1] % width)).view(len(plane), -1, width).sum(1)


def _appearance(planes: dict[str, Tensor]) -> Tensor:
    """Coarse shape, colour and edges, free of overall brightness and contrast."""
    small = _shrunk(planes["brightness"], 2 * THUMBNAIL)
    small = small - small.mean((1, 2), keepdim=True)
    small = small / (small.square().mean((1, 2), keepdim=True) + 25).sqrt()
    padded = F.pad(small, (0, 1, 0, 1), mode="replicate")
    edges = [padded[:, 1:, :-1] - small, padded[:, :-1, 1:] - small, padded[:, 1:, 1:] - small]
    edges.append(padded[:, 1:, :-1] - padded[:, :-1, 1:])
    parts = [_shrunk(small, THUMBNAIL), *(4 * _shrunk(edge.abs(), THUMBNAIL // 2).sqrt() for edge in edges)]
    parts += [_shrunk(plane, THUMBNAIL // 2) / 32 for name, plane in planes.items() if name != "brightness"]
    return 256 * torch.cat([part.flatten(1) for part in parts], 1)
