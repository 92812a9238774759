"""Networks from other formats, given PyTorch's manners: N×C×H×W inputs, and any batch size."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import Framing
from eigentell.io.models.several_outputs import choose_output, named_outputs

CHANNEL_COUNTS = (1, 3, 4)
PROBE_SIDE = 64
TOLERANCE = 2e-3


class Shared:
    """Stands in for an object that is only read, so that copies of a network need not copy it."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["held"], name)

    def __deepcopy__(self, memo: object) -> "Shared":
        return self


@dataclass(frozen=True)
class Layout:
    order: Literal["channels-first", "channels-last", "no-channels", "flat"]
    channels: int
    height: int | None
    width: int | None

    @classmethod
    def of(cls, sides: Sequence[int | None], path: Path) -> "Layout":
        """From the shape of one input, with None for a side of any length."""
        match sides:
            case [first, width, int(channels)] if channels in CHANNEL_COUNTS and first not in CHANNEL_COUNTS:
                return cls("channels-last", channels, first, width)
            case [channels, height, width]:
                return cls("channels-first", channels or 3, height, width)
            case [height, width]:
                return cls("no-channels", 1, height, width)
            case [int(size)] if math.isqrt(size) ** 2 == size:
                return cls("flat", 1, math.isqrt(size), math.isqrt(size))
        raise InputError(f"{path} takes inputs of shape {list(sides)}, which are not images.")

    @property
    def framing(self) -> Framing | None:
        return Framing((self.channels, self.height, self.width)) if self.height and self.width else None

    def arrange(self, images: Tensor) -> Tensor:
        if self.order == "channels-last":
            return images.permute(0, 2, 3, 1)
        return {"no-channels": images[:, 0], "flat": images.flatten(1)}.get(self.order, images)

    def probe(self, count: int) -> Tensor:
        shape = (
            self.framing.shape if self.framing else (self.channels, self.height or PROBE_SIDE, self.width or PROBE_SIDE)
        )
        if count * math.prod(shape) > 2**28:
            raise InputError(f"The model's fixed batch of {count} images is over the limit of 2²⁸ values.")
        return torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))


class Foreign(nn.Module):
    """With `chunk`, the inner network gets exactly that many images at a time. `mapped` runs chunks together."""

    def __init__(self, inner: nn.Module, layout: Layout, chunk: int | None = None, names: Sequence[str] = ()) -> None:
        super().__init__()
        self.inner, self.layout, self.chunk, self.names = inner, layout, chunk, names
        self.mapped = False
        self.output = "0"

    def choose(self, wanted: str | None) -> "Foreign":
        """Settle which of the inner network's outputs this one returns."""
        self.output = choose_output(self._outputs, self.layout.arrange(self.layout.probe(self.chunk or 3)), wanted)
        return self

    def forward(self, images: Tensor) -> Tensor:
        inputs = self.layout.arrange(images)
        if self.chunk is None:
            return self._run(inputs)
        parts = inputs[torch.arange(len(inputs) + -len(inputs) % self.chunk) % len(inputs)].unflatten(
            0, (-1, self.chunk)
        )
        # Whatever watches the layers, as a repair does, must see real tensors.
        mapped = self.mapped and not torch.overrides.has_torch_function([inputs])
        outputs = torch.vmap(self._run)(parts) if mapped else torch.stack([self._run(part) for part in parts])
        return outputs.reshape(len(parts) * self.chunk, -1)[: len(inputs)]

    def _run(self, inputs: Tensor) -> Tensor:
        return self._outputs(inputs)[self.output]

    def _outputs(self, inputs: Tensor) -> dict[str, Tensor]:
        with warnings.catch_warnings(action="ignore"):  # about the converter's code, which no user can act on
            returned = self.inner(inputs)
        if self.names and not isinstance(returned, dict):  # the file's names for a list of outputs
            returned = dict(zip(self.names, [returned] if isinstance(returned, Tensor) else returned, strict=True))
        return named_outputs(returned)

    def train(self, mode: bool = True) -> "Foreign":
        """An exported graph has no training mode, and some refuse to be asked."""
        for module in self.modules():
            module.training = False
        return self


@torch.no_grad()
def is_close(network: nn.Module, probe: Tensor, expected: np.ndarray) -> bool:
    try:
        outputs = network(probe.to(next(network.parameters(), probe))).cpu().numpy().reshape(len(probe), -1)
        return bool(
            np.abs(outputs - expected.reshape(outputs.shape)).max() <= TOLERANCE * np.abs(expected).max() + 1e-6
        )
    except Exception:
        return False
