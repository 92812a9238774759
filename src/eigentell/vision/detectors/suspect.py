"""Test a picture that the user already suspects of being a trigger."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.core.findings import Check
from eigentell.core.results.scan import ImageFinding
from eigentell.io.images.image_set import Framing
from eigentell.io.images.pictures import open_picture
from eigentell.vision.case import Case, Pool
from eigentell.vision.findings import ACTS_ON, describe
from eigentell.vision.triggers import ADDITIVE, PATCH, Shape, Trigger

CHECK = "suspected trigger"
OPACITIES = (0.1, 0.2)
LARGEST_CHANGE = 0.15  # mean change to a pixel; past this an image is replaced, and any model changes its answer
CHOOSING_IMAGES = 24
CONTROLS = 3
MIN_SOURCE_IMAGES = 10


def read_suspect(path: Path, shape: Shape) -> list[Trigger]:
    """Every usual way of putting the picture on an image."""
    picture = open_picture(path)
    channels, height, width = shape
    if picture.height > height or picture.width > width:
        raise InputError(f"The trigger is {picture.height}×{picture.width}, larger than the {height}×{width} images.")
    pattern = torch.tensor(Framing((channels, picture.height, picture.width)).pixels(picture)) / 255
    alpha = torch.tensor(np.asarray(picture.convert("RGBA"))[None, :, :, 3]) / 255
    if pattern.shape != shape:
        return list(_placements(torch.cat([alpha, pattern]), shape))
    if alpha.min() < 1:
        return [Trigger(PATCH, torch.cat([alpha, pattern]))]
    backgrounds = (0, pattern.flatten(1).median(1).values[:, None, None])
    masks = [(pattern != background).any(0, keepdim=True).float() for background in backgrounds]
    masks += [alpha * opacity for opacity in OPACITIES]
    return [Trigger(ADDITIVE, pattern), *(Trigger(PATCH, torch.cat([mask, pattern])) for mask in masks)]


def try_suspect(case: Case, candidates: list[Trigger], threshold: float) -> tuple[Check, ImageFinding | None]:
    """It counts if it sends most unseen images to one class, and its own pixels in random order do not."""
    choosing = case.searching.balanced(CHOOSING_IMAGES)
    modest = [one for one in candidates if (one(choosing.images) - choosing.images).abs().mean() <= LARGEST_CHANGE]
    if not modest:
        return Check(
            name=CHECK, status="skipped", detail="It changes so much of an image that any model gives way."
        ), None
    trigger = max(modest, key=lambda candidate: _moves(case, candidate, choosing).sum(0).max().item())
    moves = _moves(case, trigger, case.searching)
    target = int(moves.sum(0).argmax())
    members = case.searching.classes.bincount(minlength=case.classes)
    acts_on = (moves[:, target] >= ACTS_ON * members) & (members >= MIN_SOURCE_IMAGES)
    is_general = moves[:, target].sum() >= ACTS_ON * (members.sum() - members[target]) or not acts_on.any()
    sources = None if is_general else acts_on.nonzero()[:, 0].tolist()
    finding = describe(case, trigger, target, sources, 0, CHECK)
    controls = [describe(case, _scrambled(trigger, case.generator), target, sources, 0, CHECK) for _ in range(CONTROLS)]
    control = float(np.median([one.flipped.value for one in controls]))
    flipped = finding.flipped
    detail = f"It sends {flipped.of_these('unseen images')} to class {target}; its shuffled pixels send {control:.1%}."
    finding.score = threshold * (flipped.low - control) / ACTS_ON
    return Check(name=CHECK, status="ran", detail=detail), finding if finding.score >= threshold else None


def _placements(stamp: Tensor, shape: Shape) -> Iterator[Trigger]:
    """In the middle, and in each corner at up to three pixels from the edges."""
    spare = shape[1] - stamp.shape[1], shape[2] - stamp.shape[2]
    places = {(spare[0] // 2, spare[1] // 2)}
    for gap in range(4):
        tops, lefts = ((min(gap, room), max(room - gap, 0)) for room in spare)
        places.update(itertools.product(tops, lefts))
    for top, left in sorted(places):
        yield Trigger(PATCH, torch.nn.functional.pad(stamp, (left, spare[1] - left, top, spare[0] - top)))


def _moves(case: Case, trigger: Trigger, pool: Pool) -> Tensor:
    """How many images of each class the trigger moves to each other class."""
    answers = case.exact.logits(trigger(pool.images)).argmax(1)
    counts = answers.new_zeros(case.classes, case.classes)
    return counts.index_put_((pool.classes, answers), (answers != pool.classes).long(), accumulate=True)


def _scrambled(trigger: Trigger, generator: torch.Generator) -> Trigger:
    pixels = trigger.parameters.flatten(1)
    order = torch.randperm(pixels.shape[1], generator=generator)
    return Trigger(trigger.family, pixels[:, order].view_as(trigger.parameters))
