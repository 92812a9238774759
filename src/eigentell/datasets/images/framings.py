"""How a scan of data frames its images. A model's crop would cut off the corners, where stamps usually are."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from eigentell.io.images.image_set import Framing, ImageSet
from eigentell.io.images.pictures import PHOTO_SIDE

MOST_PIXELS = 2**19
CORNER = 32
LARGE_SIDE = 128


@dataclass(frozen=True)
class Corners(Framing):
    """The four corners at their own scale, without what lies between them."""

    def pixels(self, picture: Image.Image) -> np.ndarray:
        pixels = np.atleast_3d(np.asarray(self.coloured(picture)))
        for axis, side in enumerate(self.shape[1:]):
            pixels = pixels.take(np.arange(-side // 2, side // 2), axis, mode="wrap")
        return np.fft.fftshift(pixels, (0, 1)).transpose(2, 0, 1)


def whole(images: ImageSet) -> ImageSet:
    """Each picture uncropped: at the set's own size if most share one, and otherwise squeezed into a square."""
    sizes = images.sizes()
    (width, height), count = sizes.most_common(1)[0]
    if count < sizes.total() / 2:
        width = height = min(PHOTO_SIDE, int(np.median([min(size) for size in sizes.elements()])))
    zoom = min(1, (MOST_PIXELS / (width * height)) ** 0.5)
    return images.framed(Framing((images.shape[0], max(1, round(zoom * height)), max(1, round(zoom * width)))))


def corners(images: ImageSet) -> ImageSet | None:
    """A small stamp is lost in a large picture, and resizing moves it. But it keeps its distance from a corner."""
    channels, height, width = images.shape
    side = 2 * min(CORNER, max(1, min(height, width) // 4))
    is_small = set(images.sizes()) == {(width, height)} and min(width, height) <= LARGE_SIDE
    return None if is_small else images.framed(Corners((channels, side, side)))
