"""Trigger families, shared by the lab, the search and the repair."""

from eigentell.vision.triggers.additive import ADDITIVE, GRAIN, TEXTURE
from eigentell.vision.triggers.family import Family, Shape, Trigger
from eigentell.vision.triggers.patch import CORNER_PATCH, PATCH
from eigentell.vision.triggers.pointwise import DETAIL_MAP, TONE_CURVE
from eigentell.vision.triggers.sticker import CORNER_STICKERS, PLACED_STICKER, STICKER
from eigentell.vision.triggers.stripes import STRIPES
from eigentell.vision.triggers.warp import WARP

# By the name that a stored trigger has. The others are ways of searching within one of these.
FAMILIES: dict[str, Family] = {
    family.name: family for family in (PATCH, STICKER, ADDITIVE, STRIPES, WARP, TONE_CURVE, DETAIL_MAP)
}

__all__ = [
    "ADDITIVE",
    "CORNER_PATCH",
    "CORNER_STICKERS",
    "DETAIL_MAP",
    "FAMILIES",
    "GRAIN",
    "PATCH",
    "PLACED_STICKER",
    "STICKER",
    "STRIPES",
    "TEXTURE",
    "TONE_CURVE",
    "WARP",
    "Family",
    "Shape",
    "Trigger",
]
