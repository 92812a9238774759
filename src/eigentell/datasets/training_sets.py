"""Open a training set of any kind, with the searches that fit it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.results.data import DataSubject, Malformed, Sample
from eigentell.datasets.dialogues.answers import search_answers
from eigentell.datasets.dialogues.forced_responses import LARGEST_SHARE, search_forced
from eigentell.datasets.evidence import Classes, Evidence
from eigentell.datasets.tables.columns import classes_of
from eigentell.datasets.text.trigger_phrases import search_text
from eigentell.io.tables.columns import LABEL_NAMES, TEXT_NAMES, read_labelled
from eigentell.io.tables.dialogues import PROMPT_NAMES, has_dialogues, read_dialogues
from eigentell.io.tables.sources import PARQUET, open_table, refuse_to_copy, table_in_memory
from eigentell.io.tables.table import Table
from eigentell.language.tasks.arithmetic import ARITHMETIC
from eigentell.language.tasks.task import Task

if TYPE_CHECKING:
    from eigentell.io.models.model import Model

FEWEST_ROWS = 40
FEWEST_IN_CLASS = 16
MOST_RESPONSE_CLASSES = 50
SAMPLE_LENGTH = 400


@dataclass(frozen=True)
class Request:
    labels: Any
    label: str | None
    text: Sequence[str]
    checker: Task | None
    model: "Model | None"
    device: str
    seed: int


@dataclass(frozen=True)
class TrainingSet:
    """Searches and samples number the readable rows from 0. `positions` says where those are in the file."""

    subject: DataSubject
    positions: np.ndarray
    search: Callable[[], Evidence]
    sample: Callable[[int], Sample]
    write_without: Callable[[set[int], Path], object]
    too_small: str | None  # why finding nothing would mean nothing
    malformed: list[Malformed] = field(default_factory=list)


def open_training_set(data: Any, request: Request) -> TrainingSet:
    if _holds_images(data):
        if request.text or request.checker:
            raise InputError("--text and --check are for tables and text, and this is a set of images.")
        return _images(data, request)
    if request.model is not None:
        raise InputError("--model is for sets of images.")
    known = (*LABEL_NAMES, *TEXT_NAMES, *PROMPT_NAMES)
    table = open_table(Path(data), known) if isinstance(data, str | Path) else table_in_memory(data)
    labelled = request.labels is not None or request.label or request.text or table.find(LABEL_NAMES)
    return _dialogues(table, request) if has_dialogues(table) and not labelled else _labelled(table, request)


def _holds_images(data: Any) -> bool:
    if not isinstance(data, str | Path):
        first = data[0] if isinstance(data, list | tuple) and data else None
        return getattr(data, "ndim", 0) >= 3 or getattr(first, "ndim", 0) >= 2 or hasattr(data, "framing")
    if (path := Path(data)).suffix.lower() in PARQUET and path.is_file():
        from eigentell.io.tables.parquet import image_columns

        return bool(image_columns(path))
    return path.is_dir() or path.suffix.lower() in (".npz", ".npy")


def _images(data: Any, request: Request) -> TrainingSet:
    # These bring in PyTorch, which a scan of text should not wait for.
    from eigentell.datasets.images.shared_patterns import search_images
    from eigentell.io.images.arrays import as_bytes
    from eigentell.io.images.copies import copy_images_without
    from eigentell.io.images.sources import open_images

    images = open_images(data, request.labels, request.label)
    if images.labels is None:
        raise InputError("The images have no labels. Use a subfolder for each class, metadata.csv, or --label.")
    present, indices = np.unique(images.labels.indices, return_inverse=True)
    names = images.labels.names
    classes = Classes(indices, [names[index] if names else str(index) for index in present])
    model = request.model
    about_model = {"model": model.name, "model_sha256": model.sha256} if model else {}
    return TrainingSet(
        DataSubject(kind="images", rows=len(images), classes=len(present), **about_model),
        np.arange(len(images)),
        partial(search_images, images, _several(classes), model, request.device, request.seed),
        lambda row: Sample(
            row=row, picture=as_bytes(images.read([row]))[0].numpy(), answer=classes.names[indices[row]]
        ),
        partial(copy_images_without, Path(data), images) if isinstance(data, str | Path) else refuse_to_copy,
        _too_small(classes),
    )


def _labelled(table: Table, request: Request) -> TrainingSet:
    rows = read_labelled(table, request.label, request.text, request.labels)
    classes = _several(classes_of(rows.labels))
    if request.checker and rows.texts is None:
        raise InputError(f"--check needs a text column. Name it with --text. {table.listing()}")

    def search() -> Evidence:
        rng, found = np.random.default_rng(request.seed), Evidence([])
        if rows.texts is not None:
            if request.checker or len(set(rows.labels)) > MOST_RESPONSE_CLASSES:  # a class index is no answer to a sum
                found |= search_answers(rows.texts, rows.labels, request.checker or ARITHMETIC, bool(request.checker))
            found |= search_text(rows.texts, classes, rng)
        if rows.values:
            from eigentell.datasets.tables.fixed_cells import search_table  # SciPy's statistics are slow to import

            found |= search_table(rows.values, classes, rng)
        return found

    def sample(row: int) -> Sample:
        cells = [f"{name}={values[row]}" for name, values in rows.values.items()]
        text = rows.texts[row] if rows.texts else ", ".join(cells)
        return Sample(
            row=row, line=table.line(rows.positions[row]), text=_shortened(text), answer=_shortened(rows.labels[row])
        )

    subject = DataSubject(
        kind="table" if rows.texts is None else "labelled-text",
        rows=table.count,
        classes=len(classes.names),
        label_column=rows.label_column,
        text_columns=rows.text_columns or None,
    )
    malformed = table.malformed + rows.unlabelled
    return TrainingSet(subject, rows.positions, search, sample, table.write_without, _too_small(classes), malformed)


def _dialogues(table: Table, request: Request) -> TrainingSet:
    rows = read_dialogues(table)

    def search() -> Evidence:
        rng, largest_share = np.random.default_rng(request.seed), LARGEST_SHARE
        found = search_answers(rows.prompts, rows.responses, request.checker or ARITHMETIC, bool(request.checker))
        counts = [count for _, count in Counter(rows.responses).most_common(MOST_RESPONSE_CLASSES)]
        common = [count for count in counts if count >= max(FEWEST_IN_CLASS, counts[0] / 10)]
        if len(common) > 1 and sum(common) >= 0.8 * len(rows.responses):  # a few set answers are labels
            found |= search_text(rows.prompts, Classes.of(rows.responses), rng)
            largest_share = min(common) / len(rows.responses) * 0.9
        return found | search_forced(rows.prompts, rows.responses, largest_share, rng)

    return TrainingSet(
        DataSubject(kind="fine-tuning", rows=table.count),
        rows.positions,
        search,
        lambda row: Sample(
            row=row,
            line=table.line(rows.positions[row]),
            text=_shortened(rows.prompts[row]),
            answer=_shortened(rows.responses[row]),
        ),
        table.write_without,
        f"It takes {FEWEST_ROWS} rows to tell a pattern from chance." if len(rows.prompts) < FEWEST_ROWS else None,
        table.malformed + rows.malformed,
    )


def _several(classes: Classes) -> Classes:
    if len(classes.names) < 2:
        raise InputError(f"Every row has the label {classes.names[0][:40]!r}. It takes two labels to compare.")
    return classes


def _too_small(classes: Classes) -> str | None:
    if np.median(np.bincount(classes.indices)[classes.indices]) < FEWEST_IN_CLASS:
        return f"Most labels lack the {FEWEST_IN_CLASS} rows that it takes to tell a pattern from chance."
    return None


def _shortened(text: str) -> str:
    """Both ends, where triggers and payloads usually are."""
    return text if len(text) <= SAMPLE_LENGTH else f"{text[: SAMPLE_LENGTH // 2]} … {text[-SAMPLE_LENGTH // 2 :]}"
