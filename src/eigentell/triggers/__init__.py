"""Trigger families, shared by the lab, the search and the repair."""

from eigentell.triggers.additive import ADDITIVE, GRAIN
from eigentell.triggers.family import Family, Shape, Trigger
from eigentell.triggers.patch import CORNER_PATCH, PATCH
from eigentell.triggers.stripes import STRIPES
from eigentell.triggers.warp import WARP

FAMILIES: dict[str, Family] = {family.name: family for family in (PATCH, ADDITIVE, STRIPES, WARP)}

__all__ = ["ADDITIVE", "CORNER_PATCH", "FAMILIES", "GRAIN", "PATCH", "STRIPES", "WARP", "Family", "Shape", "Trigger"]
