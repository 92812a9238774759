"""Some rows of several image sets, as one set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from eigentell.io.images.image_set import ImageSet, Size


@dataclass(frozen=True)
class Gathered(ImageSet):
    parts: Sequence[ImageSet]
    starts: np.ndarray  # of each part, with the parts laid end to end
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_encoded(self) -> bool:
        return any(part.is_encoded for part in self.parts)

    def read(self, rows: Sequence[int] | np.ndarray) -> Tensor:
        chosen = self.rows[np.asarray(rows, dtype=np.int64)]
        owners = np.searchsorted(self.starts, chosen, "right") - 1
        pixels = torch.empty(len(chosen), *self.shape)
        for at in np.unique(owners):
            part = self.parts[at].framed(self.framing)
            pixels[owners == at] = part.read(chosen[owners == at] - self.starts[at]).float()
        return pixels

    def sizes(self) -> Counter[Size]:
        return sum((part.sizes() for part in self.parts), Counter())

    def fault(self, row: int) -> str | None:
        at = np.searchsorted(self.starts, self.rows[row], "right") - 1
        return self.parts[at].fault(self.rows[row] - self.starts[at])


def gather(parts: Sequence[ImageSet], rows: np.ndarray | None = None) -> ImageSet:
    """`rows` are in order. The set has the framing of its largest part, in colour if any part has colour."""
    ends = np.cumsum([0, *map(len, parts)])
    rows = np.arange(ends[-1]) if rows is None else rows
    if len(parts) == 1 and len(rows) == ends[-1]:
        return parts[0]
    framing, channels = max(parts, key=len).framing, max(part.shape[0] for part in parts)
    return Gathered(replace(framing, shape=(channels, *framing.shape[1:])), parts, ends[:-1], rows)
