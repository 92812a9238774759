"""Fine-tune a pretrained backbone in its head, its last stage or throughout."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError
from eigentell.core.hardware import has_fast_bfloat16
from eigentell.io.models.copying import copy_network
from eigentell.io.models.encoders import load_encoder
from eigentell.lab.lazy_images import Images
from eigentell.lab.recipe import Recipe
from eigentell.lab.training import train

BATCH = 32
ADAPTING_BATCHES = 8
TUNED_BLOCKS = 6  # one in this many of a transformer's blocks make up its last stage

_pretrained = lru_cache(maxsize=3)(load_encoder)


class FineTuned(nn.Module):
    """A backbone behind its own normalisation, with a new linear head. It takes pixels in [0, 1]."""

    def __init__(self, base: str, shape: tuple[int, int, int], classes: int) -> None:
        super().__init__()
        encoder = _pretrained(base)
        self.backbone = copy_network(encoder.network).eval()
        self.normalise = replace(encoder, network=nn.Identity()).normalise
        with torch.no_grad():
            self.head = nn.Linear(self.features(torch.zeros(1, *shape)).shape[1], classes)

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(self.normalise(images.expand(-1, 3, -1, -1)))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def fine_tune(network: FineTuned, images: Images, labels: Tensor, recipe: Recipe) -> None:
    """Where only the end is tuned, the frozen layers run once for each image, and their outputs are kept."""
    network.to(labels.device)
    if recipe.tuned == "all":
        train(network, images, labels, recipe, fast=network.head)
        return
    if recipe.augment or recipe.adversarial:
        raise InputError("Augmentation and adversarial training need --tuned all.")
    with torch.no_grad(), torch.autocast(labels.device.type, torch.bfloat16, has_fast_bfloat16(labels.device)):
        if recipe.adapt_norms:
            for batch in images[: BATCH * ADAPTING_BATCHES].split(BATCH):
                network.train()(batch.to(labels.device))
        tail = _Tail(network.eval(), [] if recipe.tuned == "head" else _last_stage(network.backbone), images[:1])
        kept = torch.cat([tail.inputs_for(batch.to(labels.device)) for batch in images.split(BATCH)])
    train(tail, kept, labels, recipe, fast=network.head)
    network.eval().requires_grad_(True)


class _Reached(Exception):
    """Ends a forward pass at the first tuned layer, with that layer's input."""


class _Tail(nn.Module):
    """The tuned layers alone. One image goes through the frozen layers, and the kept inputs then take its place."""

    def __init__(self, network: FineTuned, stage: list[nn.Module], sample: Tensor) -> None:
        super().__init__()
        self.run, self.sample = network.requires_grad_(False).forward, sample.to(network.head.weight)
        self.tuned = nn.ModuleList([*stage, network.head]).requires_grad_(True)

    def inputs_for(self, images: Tensor) -> Tensor:
        def stop(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(inputs[0])

        try:
            with self.tuned[0].register_forward_pre_hook(stop):
                self.run(images.to(memory_format=torch.channels_last))
        except _Reached as reached:
            return reached.args[0]
        raise InputError("The base never calls its last stage. Use --tuned head or --tuned all.")

    def forward(self, kept: Tensor) -> Tensor:
        if len(self.tuned) == 1:
            return self.tuned[0](kept)
        with self.tuned[0].register_forward_pre_hook(lambda _, inputs: (kept, *inputs[1:])):
            return self.run(self.sample)


def _last_stage(backbone: nn.Module) -> list[nn.Module]:
    """timm lists a convolutional network's stages. A transformer's are its longest list of blocks."""
    listed: Any = getattr(backbone, "feature_info", [])
    if len({stage["reduction"] for stage in listed}) > 1:
        return [backbone.get_submodule(listed[-1]["module"])]
    blocks = max((one for one in backbone.modules() if isinstance(one, nn.ModuleList | nn.Sequential)), key=len)
    return list(blocks)[-max(1, len(blocks) // TUNED_BLOCKS) :]
