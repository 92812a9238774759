"""Arrays as pictures that a page can hold inline."""

import base64
import io

import numpy as np
from PIL import Image


def png(pixels: np.ndarray) -> bytes:
    """H×W×C bytes as a PNG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels if pixels.shape[2] in (3, 4) else pixels[:, :, 0]).save(buffer, "PNG")
    return buffer.getvalue()


def inline(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()


def picture(pixels: np.ndarray) -> str:
    return inline(png(pixels))


def signed_picture(values: np.ndarray) -> str:
    """A C×H×W direction: each pixel's strongest channel, in red where positive and blue where negative."""
    strongest = np.take_along_axis(values, np.abs(values).argmax(0)[None], 0)[0]
    level = strongest / max(np.abs(strongest).max(), 1e-30)
    ink = np.where(level[..., None] > 0, (178, 24, 43), (33, 102, 172))
    return picture((255 + np.abs(level)[..., None] * (ink - 255)).astype(np.uint8))
