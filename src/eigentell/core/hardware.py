"""Which device to use, and what it is fast at."""

import os

import torch

from eigentell.core.errors import explained


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with explained(f"The device {name!r} cannot be used"):
        return torch.zeros(1, device=name).device


def has_fast_bfloat16(device: torch.device) -> bool:
    """EIGENTELL_BFLOAT16, set to 0 or 1, overrides the hardware, so that any machine can test both precisions."""
    if forced := os.environ.get("EIGENTELL_BFLOAT16"):
        return forced != "0"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
