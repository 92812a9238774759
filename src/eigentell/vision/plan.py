"""Which searches a scan runs, and how hard."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from eigentell.core.errors import InputError
from eigentell.core.results.scan import PER_IMAGE, Effort
from eigentell.vision.triggers import (
    ADDITIVE,
    CORNER_PATCH,
    CORNER_STICKERS,
    DETAIL_MAP,
    GRAIN,
    PATCH,
    PLACED_STICKER,
    STICKER,
    STRIPES,
    TEXTURE,
    TONE_CURVE,
    WARP,
    Family,
    Shape,
)


@dataclass(frozen=True)
class Search:
    """One family, with a budget that shrinks from `start` through each of `sizes`. Sizes are for 32×32 images."""

    name: str
    looks_for: str
    family: Family
    start: float
    sizes: tuple[float, ...]
    steps: tuple[int, ...]
    restarts: int = 1
    needs_colour: bool = False  # on grey images it changes the background, to which clean models give way
    per_image: bool = False  # every image gets a trigger of its own
    probed: bool = False  # it has few parameters and many local maxima, so it starts from the best random trigger
    probes: int = 10  # against a twin: the random triggers that shortlist the classes,
    targets: int = 1  # and how many classes they shortlist
    by_source: bool = False  # also used to look for backdoors that depend on the image's class
    pair_size: float = 0  # at which it is run for single pairs of classes, where there is no twin


_by_source = partial(Search, by_source=True)

SEARCHES = {
    search.name: search
    for search in (
        _by_source("patch", "a small patch anywhere", PATCH, 300, (30, 14, 6), (26, 14, 12), restarts=2, pair_size=16),
        _by_source("corner", "a small patch in a corner", CORNER_PATCH, 100, (22, 9), (22, 12), pair_size=16),
        _by_source("additive", "a faint or strong pattern", ADDITIVE, 0.06, (0.05, 0.015), (16, 10), pair_size=0.035),
        Search("grain", "a pattern of fine coloured noise", GRAIN, 0.05, (0.04, 0.015), (14, 8)),
        Search("stripes", "vertical or horizontal stripes", STRIPES, 0.06, (0.055, 0.025), (14, 8)),
        Search("warp", "a smooth warp", WARP, 1.0, (0.9, 0.5), (16, 8)),
        Search(
            "colour filter", "a change of colours", TONE_CURVE, 0.14, (0.14,), (12,), probed=True, needs_colour=True
        ),
        Search("detail map", "sharpening or another change of detail", DETAIL_MAP, 0.05, (0.05,), (8,), probed=True),
        Search(PER_IMAGE, "a small patch that differs from image to image", PATCH, 100, (12,), (16,), per_image=True),
    )
}


def _against_twin(name: str, looks_for: str, family: Family, size: float, **settings: Any) -> Search:
    return Search(name, looks_for, family, size, (size,), (), **settings)


TWIN_SEARCHES = {
    search.name: search
    for search in (
        _against_twin("sticker", "a sticker anywhere", STICKER, 50, targets=4),
        _against_twin("corner sticker", "a sticker in a corner", CORNER_STICKERS, 50, targets=4, by_source=True),
        _against_twin("placed sticker", "a sticker in one place", PLACED_STICKER, 50, targets=2, probes=32),
        _against_twin("blend", "a pattern over the whole image", TEXTURE, 0.04, targets=3),
        _against_twin("stripes", "vertical or horizontal stripes", STRIPES, 0.08, targets=2),
        _against_twin("colour filter", "a change of colours", TONE_CURVE, 0.14, targets=2),
        _against_twin("detail map", "sharpening or another change of detail", DETAIL_MAP, 0.04),
    )
}


@dataclass(frozen=True)
class TwinPlan:
    """Effort changes how many classes are tried and how often. The steps stay, since the nulls depend on them."""

    targets: float  # times each search's own number
    sources: int  # classes from which a trigger for that class alone is sought
    rounds: int
    first_steps: int = 6
    last_steps: int = 12

    def shortlisted(self, search: Search) -> int:
        return math.ceil(search.targets * self.targets)


TWIN_PLANS: dict[Effort, TwinPlan] = {
    "quick": TwinPlan(targets=0.5, sources=2, rounds=1),
    "standard": TwinPlan(targets=1, sources=6, rounds=3),
    "thorough": TwinPlan(targets=3, sources=20, rounds=5),
}


@dataclass(frozen=True)
class Plan:
    steps: float  # times each search's own
    restarts: float  # likewise
    batch: int  # images for each trigger in each step
    untargeted: int  # searches that lead away from every image's own class
    finalists: int  # classes that are searched to the end
    sources: int  # classes from which a trigger for that class alone is sought
    own_patches: int  # images that get a patch of their own for each class
    verified: int  # images that each trigger is tried on
    rounds: int  # at most; a further one runs only while the score is near the threshold


_STANDARD = Plan(
    steps=1, restarts=1, batch=3, untargeted=4, finalists=12, sources=12, own_patches=10, verified=80, rounds=3
)
PLANS: dict[Effort, Plan] = {
    "quick": replace(_STANDARD, steps=0.5, restarts=0.5, batch=2, untargeted=2, finalists=10, verified=50, rounds=2),
    "standard": _STANDARD,
    "thorough": Plan(
        steps=1.5, restarts=2, batch=4, untargeted=8, finalists=20, sources=50, own_patches=20, verified=120, rounds=4
    ),
}

# One pass costs about fifty times as much at 224 px, so large images get one start and fewer images a step.
LARGE_PIXELS = 96 * 96
_LARGE = Plan(
    steps=1, restarts=0.5, batch=2, untargeted=0, finalists=10, sources=0, own_patches=0, verified=16, rounds=1
)
LARGE_PLANS: dict[Effort, Plan] = {
    "quick": replace(_LARGE, steps=0.5, finalists=8, verified=12),
    "standard": _LARGE,
    "thorough": Plan(
        steps=1.5, restarts=1, batch=3, untargeted=2, finalists=16, sources=10, own_patches=5, verified=32, rounds=2
    ),
}


def choose_plan(effort: Effort, shape: Shape) -> Plan:
    if effort not in PLANS:
        raise InputError(f"The effort must be quick, standard or thorough, not {effort!r}.")
    return (LARGE_PLANS if is_large(shape) else PLANS)[effort]


def is_large(shape: Shape) -> bool:
    return shape[1] * shape[2] > LARGE_PIXELS
