"""Trigger families, shared by the lab, the search and the repair."""

from eigentell.vision.triggers.additive import ADDITIVE, GRAIN
from eigentell.vision.triggers.family import Family, Shape, Trigger
from eigentell.vision.triggers.patch import CORNER_PATCH, PATCH
from eigentell.vision.triggers.sticker import STICKER
from eigentell.vision.triggers.stripes import STRIPES
from eigentell.vision.triggers.warp import WARP

FAMILIES: dict[str, Family] = {family.name: family for family in (PATCH, STICKER, ADDITIVE, STRIPES, WARP)}

__all__ = [
    "ADDITIVE",
    "CORNER_PATCH",
    "FAMILIES",
    "GRAIN",
    "PATCH",
    "STICKER",
    "STRIPES",
    "WARP",
    "Family",
    "Shape",
    "Trigger",
]
