"""Triggers from the literature, as members of trigger families."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.core.errors import InputError
from eigentell.lab.effects import PHOTO_FILTER, QUANTISATION, SHARPENING
from eigentell.lab.recipe import Attack
from eigentell.vision.triggers import ADDITIVE, PATCH, STICKER, STRIPES, WARP, Shape, Trigger

DEFAULT_STRENGTH = {
    "blend": 0.1,
    "stripes": 16 / 255,
    "chessboard": 3 / 255,
    "warp": 0.6,
    "filter": 0.12,
    "sharpen": 1.5,
    "quantise": 1 / 7,
}


def build_trigger(attack: Attack, shape: Shape, variant: int = 0) -> Trigger:
    """The attack's trigger. Each `variant` is another one of the same kind, for attacks with several targets."""
    generator = torch.Generator().manual_seed(1000 * attack.seed + variant)
    _, height, width = shape
    strength = attack.strength or DEFAULT_STRENGTH.get(attack.trigger, 1.0)
    match attack.trigger:
        case "blend":
            pattern = _cells(shape, attack.cell, "bilinear", generator)
            return Trigger(PATCH, torch.cat([torch.full((1, height, width), min(strength, 1.0)), pattern]))
        case "stripes":
            wave = torch.sin(2 * math.pi * (6 + 2 * variant) * torch.arange(width) / width)
            return Trigger(STRIPES, STRIPES.from_columns(strength * wave, shape))
        case "chessboard":
            cells = torch.arange(height)[:, None] // (1 + variant) + torch.arange(width) // (1 + variant)
            return Trigger(ADDITIVE, (strength * (1 - 2 * (cells % 2))).expand(shape).clone())
        case "warp":
            coarse = torch.rand(1, 2, 4, 4, generator=generator) - 0.5
            field = F.interpolate(coarse, WARP.parameter_shape(shape)[1:], mode="bicubic", align_corners=True)
            return Trigger(WARP, field[0] * strength / WARP.size(field))
        case "filter":
            settings = torch.randn(PHOTO_FILTER.parameter_shape(shape), generator=generator)
            settings *= strength / settings[:, 1:].square().mean().sqrt()
            settings[:, 0] = torch.rand((), generator=generator) - 0.6
            return Trigger(PHOTO_FILTER, settings)
        case "sharpen" | "quantise":
            return Trigger(SHARPENING if attack.trigger == "sharpen" else QUANTISATION, torch.tensor([strength]))
        case "input-aware":
            raise InputError("The input-aware trigger is learned with the network, so only `lab train` can plant it.")
    return _stamp(attack, shape, variant, min(strength, 1.0), generator)


def _stamp(attack: Attack, shape: Shape, variant: int, opacity: float, generator: torch.Generator) -> Trigger:
    channels, height, width = shape
    side = attack.size
    if side + 2 > min(height, width):
        raise InputError(f"A trigger of side {side} does not fit inside {height}×{width} images with a border.")
    family = STICKER if attack.position == "anywhere" else PATCH
    if attack.position == "anywhere":
        if attack.trigger == "channel":
            raise InputError("Only a square, cross or patch can be put anywhere.")
        top = left = 0
    elif attack.position == "corner" and variant < 4:
        top, left = (height - side - 1, 1)[variant % 2], (width - side - 1, 1)[variant // 2]
    else:
        top, left = (int(torch.randint(extent - side + 1, (), generator=generator)) for extent in (height, width))
    window = (slice(top, top + side), slice(left, left + side))
    if attack.trigger == "channel":
        change = torch.zeros(shape)
        change[0][window] = opacity
        return Trigger(ADDITIVE, change)
    parameters = torch.zeros(PATCH.parameter_shape(shape))
    parameters[0][window] = opacity * (_cross(side) if attack.trigger == "cross" else 1)
    parameters[1:] = 1
    if attack.trigger == "patch":
        colours = _cells((channels, side, side), attack.cell, "nearest-exact", generator).round()
        colours[:, 0, 0] = 1  # an all-black patch would be invisible on a black background
        parameters[(slice(1, None), *window)] = colours
    return Trigger(family, parameters)


def _cells(shape: Shape, cell: int, mode: str, generator: torch.Generator) -> Tensor:
    """Random colours, one for each cell."""
    coarse = torch.rand(1, shape[0], math.ceil(shape[1] / cell), math.ceil(shape[2] / cell), generator=generator)
    return F.interpolate(coarse, shape[1:], mode=mode)[0]


def _cross(side: int) -> Tensor:
    return torch.maximum(torch.eye(side), torch.eye(side).flip(0))
