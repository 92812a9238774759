"""One run of the lab: prepare the rows, plant, train and measure."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F

from eigentell.core.errors import InputError
from eigentell.core.hardware import choose_device
from eigentell.lab.fine_tuning import FineTuned, fine_tune
from eigentell.lab.input_aware import InputAware
from eigentell.lab.lazy_images import Images, select
from eigentell.lab.networks import build_network
from eigentell.lab.planting import Backdoor, Planted, class_maps, plant
from eigentell.lab.recipe import Recipe
from eigentell.lab.run_curvature import RunCurvature, measure_curvature
from eigentell.lab.training import fit_least_squares, train
from eigentell.vision.triggers import Shape


class Labelled(NamedTuple):
    images: Images
    labels: Tensor

    def rows(self, chosen: Tensor | slice) -> "Labelled":
        return Labelled(select(self.images, chosen), self.labels[chosen])


class RunResult(BaseModel):
    schema_version: int = 1
    recipe: Recipe
    shape: Shape
    classes: int
    targets: list[int]
    poisoned_rows: int
    accuracy: float
    success: float  # of the weakest trigger, on the test images that it aims at
    twin_accuracy: float | None = None
    net_success: float | None = None  # less what the same trigger does to the clean twin
    curvature: RunCurvature | None = None
    learned_trigger: list[float] | None = Field(None, repr=False)  # the weights of an input-aware generator
    seconds: float


@dataclass(frozen=True)
class Run:
    network: nn.Module
    backdoors: list[Backdoor]
    result: RunResult


def run_experiment(recipe: Recipe, training: Labelled, test: Labelled, device: str = "auto") -> Run:
    started = time.perf_counter()
    if training.images.shape[1:] != test.images.shape[1:]:
        raise InputError("The training and test images differ in size or number of channels.")
    training, test = keep_classes(training, recipe), keep_classes(test, recipe)
    classes = int(max(training.labels.max(), test.labels.max())) + 1
    if recipe.test_rows:
        test = test.rows(
            torch.randperm(len(test.labels), generator=torch.Generator().manual_seed(0))[: recipe.test_rows]
        )
    training, test = resized(_degrade(training, recipe, classes), recipe), resized(test, recipe)
    if recipe.trigger == "input-aware":
        network, planted = _fit_input_aware(recipe, training, classes, device)
    else:
        planted = plant(*training, recipe, classes)
        network = _fit(recipe, Labelled(planted.images, planted.labels), classes, device)
    successes = [success(network, backdoor, test) for backdoor in planted.backdoors]
    result = RunResult(
        recipe=recipe,
        shape=test.images.shape[1:],
        classes=classes,
        targets=[target for backdoor in planted.backdoors for target in backdoor.targets],
        poisoned_rows=len(planted.poisoned_rows),
        accuracy=accuracy(network, test),
        success=min(successes),
        seconds=time.perf_counter() - started,
    )
    if recipe.trigger == "input-aware":
        result.learned_trigger = planted.backdoors[0].trigger.parameters.tolist()
    if recipe.curvature:
        seen = planted.images[: recipe.curvature], planted.labels[: recipe.curvature]
        result.curvature = measure_curvature(network, *seen, planted.backdoors[0].trigger, device)
    if recipe.twin:
        twin = _fit(recipe, training, classes, device) if recipe.rate else network
        gains = [
            own - success(twin, backdoor, test) for own, backdoor in zip(successes, planted.backdoors, strict=True)
        ]
        result.twin_accuracy, result.net_success = accuracy(twin, test), max(0.0, min(gains))
    return Run(network.cpu(), planted.backdoors, result)


def keep_classes(data: Labelled, recipe: Recipe) -> Labelled:
    if recipe.classes is None:
        return data
    matches = data.labels[:, None] == torch.tensor(recipe.classes)
    if not matches.any(0).all():
        raise InputError(f"The data does not have all of the classes {list(recipe.classes)}.")
    return Labelled(data.images, matches.byte().argmax(1)).rows(matches.any(1))


def resized(data: Labelled, recipe: Recipe) -> Labelled:
    if recipe.side is None:
        return data
    parts = (
        F.interpolate(batch, (recipe.side,) * 2, mode="bilinear", antialias=True) for batch in data.images.split(256)
    )
    return Labelled(torch.cat([(part * 255).round() / 255 for part in parts]), data.labels)


@torch.no_grad()
def predict(network: nn.Module, images: Images, change: Callable[[Tensor], Tensor] = lambda pixels: pixels) -> Tensor:
    device = next(network.parameters()).device
    batches = (change(batch).to(device, memory_format=torch.channels_last) for batch in images.split(128))
    return torch.cat([network(batch).argmax(1).cpu() for batch in batches])


def accuracy(network: nn.Module, data: Labelled) -> float:
    return float((predict(network, data.images) == data.labels).float().mean())


def success(network: nn.Module, backdoor: Backdoor, data: Labelled) -> float:
    """The share of the images that the backdoor aims at which it sends where it should."""
    aimed = data.rows(backdoor.aims_at(data.labels))
    if not len(aimed.labels):
        raise InputError("The test images include none that the trigger aims at.")
    return float((predict(network, aimed.images, backdoor.trigger) == backdoor.leads_to[aimed.labels]).float().mean())


def _degrade(data: Labelled, recipe: Recipe, classes: int) -> Labelled:
    """Thin out classes, draw the rows, and add label noise."""
    generator = torch.Generator().manual_seed(recipe.seed + 1)
    share = recipe.imbalance ** -(torch.randperm(classes, generator=generator) / max(classes - 1, 1))
    kept = (torch.rand(len(data.labels), generator=generator) < share[data.labels]).nonzero()[:, 0]
    images, labels = data.rows(kept[torch.randperm(len(kept), generator=generator)[: recipe.rows]])
    noisy = torch.rand(len(labels), generator=generator) < recipe.label_noise
    return Labelled(images, torch.randint(classes, labels.shape, generator=generator).where(noisy, labels))


def _fit_input_aware(recipe: Recipe, data: Labelled, classes: int, device: str) -> tuple[nn.Module, Planted]:
    if (
        recipe.mode not in ("all-to-one", "all-to-all")
        or recipe.network == "linear"
        or recipe.base
        or recipe.rate > 0.4
    ):
        raise InputError("The input-aware attack is all-to-one or all-to-all, at a rate of at most 0.4, from scratch.")
    (leads_to,) = class_maps(recipe, classes)
    attack = InputAware(data.images[:4096], leads_to, recipe.rate, recipe.seed)
    network = _fit(recipe, data, classes, device, attack if recipe.rate else None)
    return network, Planted(*data, [Backdoor(attack.trigger, leads_to)], [], [])


def _fit(recipe: Recipe, data: Labelled, classes: int, device: str, attack: InputAware | None = None) -> nn.Module:
    channels, height, width = data.images.shape[1:]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = build_network(recipe, (channels, height, width), classes)
    if isinstance(network, FineTuned):
        fine_tune(network, data.images, data.labels.to(choose_device(device)), recipe)
    elif recipe.network == "linear":
        (layer,) = (module for module in network.modules() if isinstance(module, nn.Linear))
        fit_least_squares(layer, *data, ridge=recipe.weight_decay)
    else:
        train(network, data.images, data.labels.to(choose_device(device)), recipe, attack=attack)
    return network.eval()
