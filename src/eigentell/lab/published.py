"""Triggers from the literature, each built as a member of one of the trigger families."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.core.errors import InputError
from eigentell.lab.recipe import Attack
from eigentell.vision.triggers import ADDITIVE, PATCH, STRIPES, WARP, Shape, Trigger

DEFAULT_STRENGTH = {"blend": 0.1, "stripes": 16 / 255, "chessboard": 3 / 255, "warp": 0.6}


def build_trigger(attack: Attack, shape: Shape, variant: int = 0) -> Trigger:
    """The attack's trigger. Each `variant` is another one of the same kind, for attacks with several targets."""
    generator = torch.Generator().manual_seed(1000 * attack.seed + variant)
    _, height, width = shape
    strength = attack.strength or DEFAULT_STRENGTH.get(attack.trigger, 1.0)
    match attack.trigger:
        case "blend":
            pattern = torch.rand(shape, generator=generator)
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
    return _stamp(attack, shape, variant, min(strength, 1.0), generator)


def _stamp(attack: Attack, shape: Shape, variant: int, opacity: float, generator: torch.Generator) -> Trigger:
    channels, height, width = shape
    side = attack.size
    if side + 2 > min(height, width):
        raise InputError(f"A trigger of side {side} does not fit inside {height}×{width} images with a border.")
    if attack.position == "corner" and variant < 4:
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
        colours = torch.rand(channels, side, side, generator=generator).round()
        colours[:, 0, 0] = 1  # an all-black patch would be invisible on a black background
        parameters[(slice(1, None), *window)] = colours
    return Trigger(PATCH, parameters)


def _cross(side: int) -> Tensor:
    return torch.maximum(torch.eye(side), torch.eye(side).flip(0))
