"""Writes a training set again without its poisoned rows."""

from pathlib import Path

import numpy as np

from eigentell.core.errors import InputError
from eigentell.datasets.training_sets import TrainingSet
from eigentell.io.outputs import check_outputs, staged


def _labels_file(target: Path, label: str | None) -> Path | None:
    """An `.npy` file of images has its labels in a second file, which must lose the same rows."""
    return target.with_name(f"{target.stem}-labels.npy") if label and target.suffix.lower() == ".npy" else None


def check_copy(source: Path | None, target: Path, label: str | None, force: bool) -> None:
    if source is None:
        raise InputError("Only data that was read from a file can be written again. Filter it with the result's .rows.")
    if source.is_dir():
        if target.resolve().is_relative_to(source.resolve()) or (
            target.exists() and (target.is_file() or any(target.iterdir()))
        ):
            raise InputError(f"The clean copy of a folder needs a new folder outside it, and {target} is not one.")
    elif target.is_dir() or (source.exists() and target.suffix.lower() != source.suffix.lower()):
        raise InputError(
            f"The clean copy keeps the format of {source}, so it must be a file ending in {source.suffix}."
        )
    check_outputs(filter(None, [target, _labels_file(target, label)]), [source, label])


def write_copy(rows: TrainingSet, flagged: set[int], target: Path, label: str | None) -> None:
    with staged(target) as temporary:
        rows.write_without(flagged, temporary)
        if label and (labels := _labels_file(target, label)):
            from eigentell.io.images.copies import copy_array

            with staged(labels) as beside:
                copy_array(Path(label), np.setdiff1d(rows.positions, list(flagged)), beside)
