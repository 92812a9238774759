"""Images for the lab that do not fit in memory: read when a batch needs them, with changed rows kept on disk."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eigentell.io.images.image_set import ImageSet


@dataclass(frozen=True)
class LazyImages:
    """Has the few methods of an N×C×H×W tensor that planting, training and measuring use."""

    source: ImageSet
    rows: Tensor
    changed: np.ndarray | None = None  # bytes, by row of the source
    is_changed: np.ndarray | None = None

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self), *self.source.shape))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Tensor:
        rows = self.rows[chosen].numpy()
        pixels = self.source.read(rows)
        if self.changed is not None and self.is_changed is not None:
            pixels[torch.from_numpy(self.is_changed[rows])] = (
                torch.from_numpy(self.changed[rows[self.is_changed[rows]]]) / 255
            )
        return pixels

    def __setitem__(self, chosen: Any, pixels: Tensor) -> None:
        assert self.changed is not None and self.is_changed is not None, "only a clone can be changed"
        rows = self.rows[chosen].numpy()
        self.changed[rows], self.is_changed[rows] = (pixels * 255).round().byte().numpy(), True

    def clone(self) -> "LazyImages":
        with tempfile.TemporaryFile() as file:  # sparse: only the rows that change take up room
            changed = np.memmap(file, np.uint8, "w+", shape=(len(self.source), *self.source.shape))
        return replace(self, changed=changed, is_changed=np.zeros(len(self.source), bool))

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[start : start + size] for start in range(0, len(self), size))


Images = Tensor | LazyImages


def select(images: Images, chosen: Tensor | slice) -> Images:
    return replace(images, rows=images.rows[chosen]) if isinstance(images, LazyImages) else images[chosen]
