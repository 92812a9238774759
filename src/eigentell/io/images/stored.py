"""All that a source of images holds, including the rows and files that cannot be used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from eigentell.core.errors import InputError
from eigentell.io.images.gathered import gather
from eigentell.io.images.image_set import ImageSet, Labels

Writer = Callable[[set[int], Path], object]  # writes the source again without these rows


@dataclass(frozen=True)
class Stored:
    images: ImageSet  # every row
    labels: list[str]  # as typed, and "" for a row that has none
    write_without: Writer
    describe: Callable[[int], str]  # where a row is, in words
    label_source: str | None = None  # the column, array or level of folders
    named_labels: list[str] | None = None  # where the file has names for its numbered classes
    missing: dict[int, str] = field(default_factory=dict)  # rows that hold no image, with the reason
    unread: list[str] = field(default_factory=list)  # files and arrays that gave no rows
    files: list[tuple[Path, int]] = field(default_factory=list)  # each file or folder of pictures, and its rows

    def unlabelled(self) -> list[int]:
        """The rows that lack a label although others have one."""
        return [row for row, label in enumerate(self.labels) if not label] if any(self.labels) else []

    def usable(self, rows: np.ndarray | None = None, named: bool = False) -> ImageSet:
        """These rows with their labels. By default they are the labelled rows or, if those are few, all rows."""
        if rows is None:
            unlabelled = self.unlabelled()
            few = 2 * len(unlabelled) <= len(self.images)
            rows = np.setdiff1d(np.arange(len(self.images)), [*self.missing, *(unlabelled if few else ())])
        if not len(rows):
            raise InputError("No row has both a readable image and a label.")
        typed = (named and self.named_labels) or self.labels
        chosen = [typed[row] for row in rows]
        labels = Labels.parse(chosen, len(rows)) if all(chosen) else None
        return replace(gather([self.images], rows), labels=labels)


def as_typed(labels: Labels | None, count: int) -> list[str]:
    if labels is None:
        return [""] * count
    return [labels.names[index] if labels.names else str(index) for index in labels.indices.tolist()]


def join(parts: Sequence[Stored], write: Callable[[list[set[int]], Path], object]) -> Stored:
    """The parts end to end. `write` gets the rows that each part is to lose, as that part numbers them."""
    starts = np.cumsum([0, *(len(part.images) for part in parts)]).tolist()

    def write_without(dropped: set[int], target: Path) -> None:
        spans = pairwise(starts)
        write([{row - start for row in dropped if start <= row < end} for start, end in spans], target)

    def describe(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return parts[at].describe(row - starts[at])

    return Stored(
        gather([part.images for part in parts]),
        [label for part in parts for label in part.labels],
        write_without,
        describe,
        ", ".join(dict.fromkeys(part.label_source for part in parts if part.label_source)) or None,
        _named_labels(parts),
        {start + row: why for start, part in zip(starts, parts, strict=False) for row, why in part.missing.items()},
        [name for part in parts for name in part.unread],
        [file for part in parts for file in part.files],
    )


def _named_labels(parts: Sequence[Stored]) -> list[str]:
    """A shard that was saved without the class names takes them from the others."""
    names = {number: name for part in parts for number, name in zip(part.labels, part.named_labels or (), strict=False)}
    return [name for part in parts for name in part.named_labels or (names.get(one, one) for one in part.labels)]
