"""Put a user's labelled file to `theory.linear_backdoor`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from eigentell.core.errors import InputError, explained
from eigentell.datasets.tables.columns import columns_of
from eigentell.io.images.sources import open_images
from eigentell.io.tables.labelled import read_labelled
from eigentell.io.tables.names import LABEL_NAMES
from eigentell.io.tables.sources import open_table
from eigentell.lab.datasets import labels_of
from eigentell.lab.published import build_trigger
from eigentell.lab.recipe import Attack
from eigentell.theory.linear import MAX_VALUES, LinearBackdoor, linear_backdoor


def risk_to_images(
    path: Path, label: str | None, attack: Attack, target: str | None, fractions: Sequence[float]
) -> list[LinearBackdoor]:
    images = open_images(path, label=label)
    if len(images) * np.prod(images.shape) > MAX_VALUES:
        raise InputError(f"The images have over {MAX_VALUES:,} values in all, which is the limit for a linear model.")
    labels, trigger = labels_of(images, path), build_trigger(attack, images.shape)
    names = labels.indices if labels.names is None else np.array(labels.names)[labels.indices]

    def stamp(rows: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(rows).float().view(-1, *images.shape)
        return rows + (trigger(pixels) - pixels).flatten(1).numpy()

    aim = np.unique(names)[0] if target is None else target
    return linear_backdoor(images.read_all().numpy(), names, stamp, fractions, target=aim, seed=attack.seed)


def risk_to_table(
    path: Path, label: str | None, cells: Sequence[str], target: str | None, fractions: Sequence[float], seed: int
) -> list[LinearBackdoor]:
    """`cells` are COLUMN=NUMBER. The model reads the numeric columns."""
    table = open_table(path, LABEL_NAMES)
    if table.malformed:
        raise InputError(f"{path} is malformed. {table.malformed[0]}")
    rows = read_labelled(table, label, ())
    columns = columns_of(rows.values)
    numeric = {name: column.filled() for name, column in columns.items() if column.numbers is not None}
    trigger = {}
    for cell in cells:
        name, _, value = cell.rpartition("=")
        with explained(f"--set takes a numeric COLUMN=NUMBER, not {cell!r}"):
            trigger[list(numeric).index(table.named(name, "--set"))] = float(value)
    aim = min(rows.labels) if target is None else target
    return linear_backdoor(np.stack(list(numeric.values()), 1), rows.labels, trigger, fractions, target=aim, seed=seed)
