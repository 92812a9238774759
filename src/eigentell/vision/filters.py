"""Modules that go in front of a model which cannot be changed. Each takes and returns N×C×H×W pixels in [0, 1]."""

from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eigentell.core.errors import InputError, explained
from eigentell.io.destination import Recognised
from eigentell.io.models.checkpoints import serialise_weights

ELBOW_CANDIDATES = 0.05  # the share of pixels among which the elbow is sought


class InputFilter(nn.Module):
    """Its buffers are exactly the arguments that build it, so the saved file needs no code."""

    def __init__(self, **tensors: Tensor | float) -> None:
        super().__init__()
        for name, value in tensors.items():
            self.register_buffer(name, torch.as_tensor(value).detach().float().clone())

    def serialise(self) -> bytes:
        return serialise_weights({f"{type(self).__name__}.{name}": value for name, value in self.state_dict().items()})

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """It replaces another filter, and any other file only with `force`."""
        Recognised(Path(path).parent, _is_filter, force=force).write({Path(path).name: self.serialise()})


class ProjectOut(InputFilter):
    """x − strength · Σ vᵀ(x − centre) v, over an orthonormal basis v of the k×C×H×W `directions`."""

    directions: Tensor
    centre: Tensor
    strength: Tensor

    def __init__(self, directions: Tensor, centre: Tensor | float = 0.0, strength: Tensor | float = 1.0) -> None:
        _, sizes, basis = torch.linalg.svd(torch.as_tensor(directions).flatten(1), full_matrices=False)
        basis = basis[sizes > 1e-4 * sizes[0]].unflatten(1, directions.shape[1:])
        super().__init__(directions=basis, centre=centre, strength=strength)

    def forward(self, images: Tensor) -> Tensor:
        overlaps = torch.einsum("nchw,kchw->nk", images - self.centre, self.directions)
        return (images - self.strength * torch.einsum("nk,kchw->nchw", overlaps, self.directions)).clamp(0, 1)


class Subtract(InputFilter):
    """x − strength · direction."""

    direction: Tensor
    strength: Tensor

    def __init__(self, direction: Tensor, strength: Tensor | float = 1.0) -> None:
        super().__init__(direction=direction, strength=strength)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.strength * self.direction).clamp(0, 1)


class Blur(InputFilter):
    """A Gaussian blur of width `sigma`, where the H×W `mask` is one."""

    mask: Tensor
    sigma: Tensor

    def __init__(self, mask: Tensor, sigma: Tensor | float) -> None:
        super().__init__(mask=mask, sigma=sigma)

    @classmethod
    def around(cls, direction: Tensor, sigma: float, pixels: int | None = None) -> "Blur":
        """Blur a C×H×W direction's strongest pixels and their neighbours. By default the elbow says how many."""
        direction = torch.as_tensor(direction)
        intensity = (direction - direction.mean()).norm(dim=0)
        if pixels is not None and not 1 <= pixels <= intensity.numel():
            raise InputError(f"pixels must be from 1 to {intensity.numel()}, not {pixels}.")
        strongest = intensity.flatten().topk(pixels or elbow(intensity)).indices
        chosen = torch.zeros_like(intensity).flatten().index_fill(0, strongest, 1).view_as(intensity)
        return cls(F.max_pool2d(chosen[None], 3, 1, 1)[0], sigma)

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = (self._weights(extent) for extent in images.shape[2:])
        return images.lerp(rows @ images @ columns.T, self.mask)

    def _weights(self, extent: int) -> Tensor:
        positions = torch.arange(extent, device=self.sigma.device)
        return (-0.5 * ((positions[:, None] - positions) / self.sigma).square()).softmax(1)


class Filtered(nn.Module):
    """A filter, then the model's own normalisation, then its network. It takes pixels in [0, 1]."""

    def __init__(self, filter: nn.Module, normalise: Callable[[Tensor], Tensor], network: nn.Module) -> None:
        super().__init__()
        self.filter, self.normalise, self.network = filter, normalise, network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalise(self.filter(images)))


def elbow(intensity: Tensor) -> int:
    """How many values come before the point where their sorted curve falls furthest below its chord.

    >>> elbow(torch.tensor([9.0, 8.0, 8.5, 9.5] + [0.1] * 400))
    4
    """
    count = min(intensity.numel(), max(8, round(ELBOW_CANDIDATES * intensity.numel())))
    values = intensity.flatten().topk(count).values.cpu()
    return max(1, int((torch.linspace(float(values[0]), float(values[-1]), count) - values).argmax()))


def load_filter(path: str | Path) -> InputFilter:
    """Read back a filter that `repair` or `InputFilter.save` wrote."""
    with explained(f"{path} is not a saved filter"):
        stored = safetensors.torch.load_file(path)
        (kind,) = {name.partition(".")[0] for name in stored}
        build = {known.__name__: known for known in InputFilter.__subclasses__()}[kind]
        return build(**{name.partition(".")[2]: value for name, value in stored.items()})


def _is_filter(path: Path) -> bool:
    try:
        load_filter(path)
    except InputError:
        return False
    return True
