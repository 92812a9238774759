"""Which of the stored images a scan can examine, and what it must say of the rest."""

from itertools import accumulate

import numpy as np

from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.core.findings import Gap
from eigentell.core.results.data import DataFile, Malformed
from eigentell.io.images.stored import Stored


def sort_rows(stored: Stored) -> tuple[np.ndarray, list[Malformed], list[Gap]]:
    """The rows that have a label and can be decoded, the others, and the gaps beside malformed rows."""
    if not any(stored.labels):
        raise InputError("The images have no labels. Use a subfolder for each class, a metadata table, or --label.")
    broken, chunks = dict(stored.missing), list(stored.images.chunks())
    with progress.stage("Checking the images", len(chunks)) as advance:
        for rows in chunks if stored.images.is_encoded else ():
            broken |= {row: why for row in rows if row not in broken and (why := stored.images.fault(row))}
            advance()
    faults = [Malformed(row=row, reason=why) for row, why in broken.items()]
    unlabelled = {row: stored.describe(row) for row in stored.unlabelled() if row not in broken}
    # These have a gap of their own, so that accepting a test split does not accept damaged files.
    faults += [Malformed(row=row, reason=f"{name} has no label", harmless=True) for row, name in unlabelled.items()]
    gaps = [
        Gap(check="rows", cause=cause, detail=f"{words}: {_some(names)}.")
        for cause, words, names in (
            ("unlabelled images", "Images without a label were not scanned", list(unlabelled.values())),
            ("unread files", "These were not read as images", stored.unread),
        )
        if names
    ]
    return np.setdiff1d(np.arange(len(stored.images)), [*broken, *unlabelled]), faults, gaps


def data_files(stored: Stored) -> list[DataFile]:
    """Where the set has several."""
    starts = accumulate((rows for _, rows in stored.files), initial=0)
    files = [
        DataFile(path=str(path), first_row=start, rows=rows)
        for (path, rows), start in zip(stored.files, starts, strict=False)
    ]
    return files if len(files) > 1 else []


def _some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
