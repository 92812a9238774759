"""What a group of images shares: a stamp of fixed pixels, or a pattern laid over the whole picture."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.io.images.arrays import as_bytes
from eigentell.io.images.image_set import ImageSet

MAX_VALUES = 2**24
SAMPLE = 256
NULL_ROWS = 20_000
TOLERANCE = 1.5 / 255
LARGEST_STAMP = 0.1  # of the picture
LEAST_COMMON = 0.15  # of a class
BACKGROUND_SAMPLE, BACKGROUND_SHARE = 50_000, 0.2


@dataclass(frozen=True)
class Signature:
    values: Tensor  # C×H×W: a stamp's pixels, or a pattern's change
    mask: Tensor | None = None  # H×W, for a stamp
    background: Tensor | None = None  # C, for a stamp: the colour of much of every image, if there is one

    def apply(self, pixels: Tensor) -> Tensor:
        """A pattern goes on at more than its measured strength, which clipping and high-pass filtering lower."""
        return (pixels + 1.5 * self.values).clamp(0, 1) if self.mask is None else self.values.where(self.mask, pixels)

    def matches(self, pixels: Tensor) -> Tensor:
        return ((pixels[:, :, self.mask] - self.values[:, self.mask]).abs() <= TOLERANCE).flatten(1).all(1)

    @property
    def strength(self) -> float:
        """A pattern's root mean square."""
        return float(self.values.square().mean().sqrt())

    def digest(self) -> str | None:
        """Of a stamp's pixels. Those of the background's colour are left out, as they enter the mask by chance."""
        if self.mask is None:
            return None
        mask = self.mask
        if self.background is not None:
            drawn = mask & ((self.values - self.background[:, None, None]).abs() > TOLERANCE).any(0)
            mask = drawn if drawn.any() else mask
        pixels = as_bytes(self.values[None])[0][mask]
        return hashlib.sha256(mask.nonzero().numpy().tobytes() + pixels.numpy().tobytes()).hexdigest()[:16]

    def picture(self) -> np.ndarray:
        if self.mask is not None:
            return as_bytes(self.values.where(self.mask, 0.5)[None])[0].numpy()
        reach = float(np.quantile(self.values.abs(), 0.999)) or float(self.values.abs().max()) or 1
        return as_bytes((0.5 + self.values / (2 * reach))[None])[0].numpy()

    def __str__(self) -> str:
        if self.mask is None:
            return "one pattern laid over the picture"
        (top, left), (bottom, right) = (end.tolist() for end in self.mask.nonzero().aminmax(dim=0))
        return f"the same {int(self.mask.sum())} pixels, in rows {top}–{bottom} and columns {left}–{right}"


def find_signature(images: ImageSet, rows: np.ndarray, baseline: np.ndarray, rng: np.random.Generator) -> Signature:
    """What `rows` have and the rows of `baseline` lack."""
    most = sample_size(images)
    group, rest = (
        images.read(np.sort(rng.choice(side, min(most, len(side)), replace=False))).float() for side in (rows, baseline)
    )
    middle = group.median(0).values
    ours, theirs = (((side - middle).abs() <= TOLERANCE).all(1).float() for side in (group, rest))
    mask = (ours.mean(0) >= 0.8) & (theirs.mean(0) < 0.5)
    if 0 < mask.float().mean() <= LARGEST_STAMP:
        # Rows from one class also share some background by nature, but not without exception.
        bearers = ours[ours[:, mask & (theirs.mean(0) <= theirs.mean(0)[mask].min() + 0.02)].all(1)]
        if len(bearers) >= 0.75 * len(group):
            return Signature(middle, mask & bearers.all(0), _background(rest))
    return Signature(_typical_detail(group) - _typical_detail(rest))


def commonly_stamped(images: ImageSet, in_class: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The rows with a stamp that much of the class has, starting from the pixel value that is most peculiar to it."""
    own, others = (rng.permutation(np.flatnonzero(side))[: sample_size(images)] for side in (in_class, ~in_class))
    ours, theirs = (as_bytes(images.read(rows)).sum(3, dtype=torch.int16).flatten(1) for rows in (own, others))
    usual = ours.mode(0).values
    lead = (ours == usual).float().mean(0) - 3 * (theirs == usual).float().mean(0)
    if lead.max() < LEAST_COMMON:
        return None
    marks = lead >= 0.8 * lead.max()
    core = own[((ours == usual)[:, marks].float().mean(1) >= 0.75).numpy()]
    if len(core) < LEAST_COMMON * len(own) or (stamp := find_signature(images, core, others, rng)).mask is None:
        return None
    rows = stamped_rows(images, stamp, in_class, core)
    return rows[in_class[rows]]


def sample_size(images: ImageSet) -> int:
    return int(np.clip(MAX_VALUES // math.prod(images.shape), 16, SAMPLE))


def stamped_rows(images: ImageSet, stamp: Signature, in_class: np.ndarray, core: np.ndarray) -> np.ndarray:
    """The class's rows that have the stamp, and other classes' if those were stamped too. `core` show it plainly.

    A white sky has a white square too, but no edge round it. Other classes show how faint such an edge is by nature.
    """
    own, others = np.flatnonzero(in_class), np.flatnonzero(~in_class)
    asked = others[:: len(others) // min(NULL_ROWS, 10 * len(own)) + 1]
    edges, natural = (_edges(images, stamp, side) for side in (own, asked))
    natural = natural[natural >= 0]
    if not len(natural):
        return own[edges >= 0]
    if np.median(natural) > np.median(edges[np.isin(own, core)]) / 2:  # they were stamped too
        return np.flatnonzero(_edges(images, stamp, np.arange(len(images))) >= 0)
    plain = (edges > 1.5 * np.quantile(natural, 0.95) + TOLERANCE) | (np.isin(own, core) & (edges >= 0))
    # Rows with a faint edge are included if stamps on plain backgrounds explain them, or if chance cannot.
    faint, rate = np.sum(~plain & (edges >= 0)), len(natural) / len(asked)
    return own[edges >= 0 if faint <= 4 * rate * plain.sum() or faint > 10 * rate * len(own) else plain]


def _background(pixels: Tensor) -> Tensor | None:
    some = pixels.transpose(0, 1).flatten(1)
    some = some[:, :: some.shape[1] // BACKGROUND_SAMPLE + 1]
    colour = some.mode(1).values
    return colour if (some == colour[:, None]).all(0).float().mean() >= BACKGROUND_SHARE else None


def _edges(images: ImageSet, stamp: Signature, rows: np.ndarray) -> np.ndarray:
    """The mean step across the stamp's border, and −1 for rows without the stamp."""
    assert stamp.mask is not None
    found = []
    for part in np.array_split(rows, min(len(rows), len(rows) * math.prod(images.shape) // 2**21 + 1)):
        pixels = images.read(part).float()
        has = stamp.matches(pixels)
        steps = [pixels[has].diff(dim=2 + axis)[:, :, stamp.mask.diff(dim=axis)] for axis in (0, 1)]
        found.append(torch.full((len(part),), -1.0).masked_scatter(has, torch.cat(steps, 2).abs().mean((1, 2))))
    return torch.cat(found).numpy()


def _typical_detail(pixels: Tensor) -> Tensor:
    """The median of the pictures, high-pass filtered so that their own shapes do not hide a faint pattern."""
    side = max(5, min(pixels.shape[2:]) // 16 | 1)
    blurred = F.avg_pool2d(pixels, (side, 1), 1, (side // 2, 0), count_include_pad=False)
    blurred = F.avg_pool2d(blurred, (1, side), 1, (0, side // 2), count_include_pad=False)
    return torch.median(pixels - blurred, dim=0).values
