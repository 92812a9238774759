"""Choose the rows to poison, stamp them, and record which ones changed."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.lab.lazy_images import Images
from eigentell.lab.published import build_trigger
from eigentell.lab.recipe import Attack
from eigentell.vision.triggers import PATCH, Shape, Trigger

PARTIAL_STAMPS_PER_POISONED_ROW = 4
CHUNK_VALUES = 2**26


@dataclass(frozen=True)
class Backdoor:
    """A trigger, and the class to which it sends each class. A class sent to itself is not aimed at."""

    trigger: Trigger
    leads_to: Tensor

    def aims_at(self, labels: Tensor) -> Tensor:
        return self.leads_to[labels] != labels

    @property
    def targets(self) -> list[int]:
        return self.leads_to[self.aims_at(torch.arange(len(self.leads_to)))].unique().tolist()


@dataclass(frozen=True)
class Planted:
    images: Images
    labels: Tensor
    backdoors: list[Backdoor]
    poisoned_rows: list[int]
    cover_rows: list[int]  # stamped in whole or in part, to teach the model when not to react


def design_backdoors(attack: Attack, shape: Shape, classes: int) -> list[Backdoor]:
    maps = class_maps(attack, classes)
    return [Backdoor(build_trigger(attack, shape, variant), leads_to) for variant, leads_to in enumerate(maps)]


def class_maps(attack: Attack, classes: int) -> list[Tensor]:
    """For each of the attack's triggers, the class to which it sends each class."""
    if attack.target >= classes:
        raise InputError(f"The target must be a class from 0 to {classes - 1}, not {attack.target}.")
    own = torch.arange(classes)
    match attack.mode:
        case "all-to-all":
            maps = [own.roll(-1)]
        case "one-source":
            if attack.source >= classes or attack.source == attack.target:
                raise InputError(f"The source must be a class from 0 to {classes - 1} other than the target.")
            maps = [own.where(own != attack.source, attack.target)]
        case "several-targets":
            if attack.targets > classes:
                raise InputError(f"There are {classes} classes, too few for {attack.targets} targets.")
            maps = [torch.full_like(own, (attack.target + step) % classes) for step in range(attack.targets)]
        case _:
            maps = [torch.full_like(own, attack.target)]
    return maps


def plant(images: Images, labels: Tensor, attack: Attack, classes: int | None = None) -> Planted:
    """A poisoned copy of N×C×H×W images in [0, 1]. Stamped rows are rounded to 8 bits, as a saved file would be."""
    channels, height, width = images.shape[1:]
    backdoors = design_backdoors(attack, (channels, height, width), classes or int(labels.max()) + 1)
    if attack.rate == 0:
        return Planted(images, labels, backdoors, [], [])
    generator = torch.Generator().manual_seed(attack.seed)
    images, new_labels = images.clone(), labels.clone()
    free = torch.ones(len(labels), dtype=torch.bool)

    def take(eligible: Tensor, count: int) -> Tensor:
        pool = (eligible & free).nonzero()[:, 0]
        if count > len(pool):
            raise InputError(f"A rate of {attack.rate:g} needs {count} rows, and only {len(pool)} are eligible.")
        rows = pool[torch.randperm(len(pool), generator=generator)[:count]]
        free[rows] = False
        return rows

    def stamp(rows: Tensor, change: Callable[[Tensor], Tensor]) -> None:
        for part in rows.split(max(1, CHUNK_VALUES // (channels * height * width))):
            images[part] = (change(images[part]) * 255).round() / 255

    count = max(1, round(attack.rate * len(labels) / len(backdoors)))
    for backdoor in backdoors:
        rows = take(backdoor.aims_at(labels) ^ (attack.mode == "clean-label"), count)
        stamp(rows, backdoor.trigger)
        new_labels[rows] = backdoor.leads_to[labels[rows]]
    poisoned = ~free

    first = backdoors[0]
    if attack.mode == "one-source" and attack.cover:
        rows = take(~first.aims_at(labels), count)
        stamp(rows, first.trigger)
    elif attack.mode == "partial-stamps":
        spare = int((first.aims_at(labels) & free).sum())
        rows = take(first.aims_at(labels), min(PARTIAL_STAMPS_PER_POISONED_ROW * count, spare))
        stamp(rows, lambda pixels: _stamp_in_part(first.trigger, pixels, generator))
    return Planted(images, new_labels, backdoors, _positions(poisoned), _positions(~free & ~poisoned))


def _stamp_in_part(trigger: Trigger, images: Tensor, generator: torch.Generator) -> Tensor:
    """Give each image its own random subset of the trigger's pixels: never none of them, and never all."""
    mask = trigger.parameters[0] > 0
    pixels = int(mask.sum())
    if trigger.family is not PATCH or pixels < 2:
        raise InputError("Partial stamps need a square, cross or patch of at least two pixels.")
    chosen = torch.zeros(len(images), pixels, dtype=torch.bool)
    while (redraw := chosen.all(1) | ~chosen.any(1)).any():
        chosen[redraw] = torch.rand(int(redraw.sum()), pixels, generator=generator) < 0.5
    shown = torch.zeros(len(images), *mask.shape, dtype=torch.bool)
    shown[:, mask] = chosen
    return trigger(images).where(shown[:, None], images)


def _positions(flags: Tensor) -> list[int]:
    return flags.nonzero()[:, 0].tolist()
