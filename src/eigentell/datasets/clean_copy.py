"""Writes a training set again without its poisoned rows."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eigentell.core.errors import InputError
from eigentell.io.inputs import Source
from eigentell.io.ledger import Ledgered
from eigentell.io.tables.sources import is_table_file
from eigentell.io.tables.text_files import format_of

if TYPE_CHECKING:
    from eigentell.datasets.training_sets import TrainingSet


class CleanCopy:
    """Made before the scan, which is when it refuses a bad path and removes the copy of an earlier run."""

    def __init__(
        self, sources: Sequence[Path], target: Path, label: str | None, force: bool, inputs: Iterable[Source] = ()
    ) -> None:
        if not sources:
            raise InputError(
                "Only data that was read from a file can be written again. Filter it with the result's .dropped_rows."
            )
        source = sources[0]
        self.label, self.is_folder = label, len(sources) > 1 or source.is_dir()
        if any(one.is_dir() and target.resolve().is_relative_to(one.resolve()) for one in sources):
            raise InputError(f"The clean copy of a folder needs a new folder outside it, and {target} is not one.")
        if len(sources) > 1 and is_table_file(target):
            raise InputError(f"The clean copy of several files is a folder with a copy of each, and not {target}.")
        if source.is_file() and not self.is_folder and _ending(target) != _ending(source):
            raise InputError(
                f"The clean copy keeps the format of {source}, so it must be a file ending in {_ending(source)}."
            )
        self.names = [path.name for path in copy_paths(target, label)]
        self.place = Ledgered(target.parent, target.name, [*sources, label, *inputs], force)
        self.place.claim(self.names, self.is_folder or (not source.exists() and target.is_dir()))

    def write(self, rows: "TrainingSet", dropped: Iterable[int]) -> None:
        gone = set(dropped)
        with self.place.replacing(self.names, self.is_folder) as (copy, *labels):
            rows.write_without(gone, copy)
            if labels and self.label:
                from eigentell.io.images.array_files import copy_array

                copy_array(Path(self.label), np.setdiff1d(np.arange(rows.subject.rows), list(gone)), labels[0])


def copy_paths(target: Path, label: str | None) -> list[Path]:
    """An `.npy` file of images has its labels in a second file, which must lose the same rows."""
    has_labels_file = label and target.suffix.lower() == ".npy"
    return [target, target.with_name(f"{target.stem}-labels.npy")] if has_labels_file else [target]


def _ending(path: Path) -> str:
    return "".join(dict.fromkeys((format_of(path), path.suffix.lower())))
