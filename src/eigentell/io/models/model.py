"""A user's network, with what is known of how to feed it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from torch import Tensor, nn

from eigentell.core.errors import InputError
from eigentell.io.fingerprints import hash_tensors
from eigentell.io.images.image_set import Framing, ImageSet
from eigentell.io.images.sources import ImagesLike, open_images
from eigentell.io.models.checkpoints import export_checkpoint
from eigentell.io.models.origins import origin_of_network


@runtime_checkable
class HasOutsideWeights(Protocol):
    def outside_weights(self) -> list[Tensor]:
        """The tensors that the module computes with, and that its state dict leaves out."""


@dataclass(frozen=True)
class Model:
    network: nn.Module
    name: str
    mean: list[float] | None = None
    std: list[float] | None = None
    framing: Framing | None = None
    class_names: list[str] | None = None
    export: Callable[[nn.Module], dict[str, bytes]] = export_checkpoint  # files that save it in the form it came in
    saved_as: tuple[str, ...] = ("model.safetensors",)  # the main one of those
    files: tuple[Path, ...] = ()  # what it was read from
    sha256: str | None = None  # of that file or folder
    bgr: bool = False  # the network takes blue first, and `mean` and `std` are in that order
    output: str | None = None  # the name or position of the class scores, where the network returns several things
    origin: str | None = None  # the hub id of the backbone that its config or architecture implies; a hint, not a fact

    def __post_init__(self) -> None:
        numbers = [*(self.mean or []), *(self.std or [])]
        if not all(map(math.isfinite, numbers)) or any(value <= 0 for value in self.std or []):
            raise InputError("The mean must be finite, and the standard deviation above zero.")

    def normalise(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.bgr else images
        if self.mean is None and self.std is None:
            return images
        mean, std = self.mean or [0.0], self.std or [1.0]
        if not {len(mean), len(std)} <= {1, images.shape[1]}:
            raise InputError(
                f"The images have {images.shape[1]} channel(s), but mean and std have {len(mean)} and {len(std)}."
            )
        return (images - images.new_tensor(mean)[:, None, None]) / images.new_tensor(std)[:, None, None]

    def weights(self) -> dict[str, Tensor]:
        """Every stored tensor, in any format: the state dict, and then what a loaded graph keeps outside it."""
        found = {}
        for name, value in self.network.state_dict().items():
            if isinstance(value, Tensor):
                found[name] = value
            elif isinstance(value, tuple):  # a quantised layer's weight and bias
                found |= {f"{name}.{at}": part for at, part in enumerate(value) if isinstance(part, Tensor)}
        for name, module in self.network.named_modules():
            if isinstance(module, HasOutsideWeights):
                found |= {f"{name}:{at}": value for at, value in enumerate(module.outside_weights())}
        return {name: (value.dequantize() if value.is_quantized else value).detach() for name, value in found.items()}

    def weights_sha256(self) -> str:
        return hash_tensors(self.weights().values())

    def open_images(self, source: ImagesLike, labels: Any = None) -> ImageSet:
        """The images, sized and coloured for this model."""
        images = open_images(source, labels)
        if self.framing is not None:
            return images.framed(self.framing)
        # Picture files can mix modes, so the network decides between grey and colour.
        if images.is_encoded:
            return images.framed(replace(images.framing, shape=(self.channels(images.shape), *images.shape[1:])))
        return images

    def channels(self, shape: tuple[int, int, int]) -> int:
        """How many channels the first layer takes, where that can be told; otherwise as many as `shape` has."""
        first = next((layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)), None)
        taken = getattr(first, "in_channels", getattr(first, "in_features", 0) / (shape[1] * shape[2]))
        return int(taken) if taken in (1, 3) else shape[0]


def as_model(model: nn.Module | Model) -> Model:
    if isinstance(model, Model):
        return model
    if hasattr(model, "generate") and hasattr(model, "get_input_embeddings"):
        raise InputError("This is a language model. Give it with its tokenizer, as LanguageModel.of(model, tokenizer).")
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model must be a torch.nn.Module or come from load_model, not be a {type(model).__name__}."
        )
    return Model(model, type(model).__name__, origin=origin_of_network(model))
