"""Labelled images for the lab, read whole where they fit in memory."""

import math
from pathlib import Path

import torch

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import ImageSet, Labels
from eigentell.io.images.sources import open_images
from eigentell.lab.experiment import Labelled
from eigentell.lab.lazy_images import Images, LazyImages

TEST_SHARE = 0.1
MAX_HELD_VALUES = 2**29
MAX_CLASSES = 100_000


def labels_of(images: ImageSet, path: Path) -> Labels:
    if images.labels is None:
        raise InputError(f"{path} has no labels, and the lab needs them.")
    if images.labels.indices.max() >= MAX_CLASSES:
        raise InputError(f"{path} has the label {images.labels.indices.max()}; the limit is {MAX_CLASSES:,} classes.")
    return images.labels


def read_labelled_images(data: Path) -> Labelled:
    images = open_images(data)
    return Labelled(_held(images), torch.from_numpy(labels_of(images, data).indices))


def read_split(data: Path, test: Path | None = None) -> tuple[Labelled, Labelled]:
    """Training and test rows. Without a test set, a fixed tenth of the data is held out."""
    images = open_images(data)
    labels = labels_of(images, data)
    whole = Labelled(_held(images), torch.from_numpy(labels.indices))
    if test is None:
        order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
        held = max(1, round(TEST_SHARE * len(images)))
        return whole.rows(order[held:]), whole.rows(order[:held])
    test_images = open_images(test)
    test_labels = labels_of(test_images, test)
    if test_labels.names != labels.names:
        raise InputError(f"{data} and {test} do not have the same class names.")
    return whole, Labelled(_held(test_images.framed(images.framing)), torch.from_numpy(test_labels.indices))


def _held(images: ImageSet) -> Images:
    fits = len(images) * math.prod(images.shape) <= MAX_HELD_VALUES
    return images.read_all() if fits else LazyImages(images, torch.arange(len(images)))
