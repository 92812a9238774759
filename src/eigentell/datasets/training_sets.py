"""Open a training set of any kind, as the case that its detectors examine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.findings import Gap
from eigentell.core.results.data import DataSubject, Malformed, Sample
from eigentell.datasets.classes import Classes
from eigentell.datasets.dialogues.set_answers import set_answer_counts
from eigentell.datasets.tables.columns import Column, classes_of
from eigentell.io.tables.columns import LABEL_NAMES, TEXT_NAMES, read_labelled
from eigentell.io.tables.dialogue_columns import PROMPT_NAMES, dialogue_columns
from eigentell.io.tables.dialogues import DialogueColumn, read_dialogues
from eigentell.io.tables.fields import Role, TextField
from eigentell.io.tables.sources import PARQUET, open_table, table_in_memory
from eigentell.io.tables.table import Table, as_text
from eigentell.language.tasks.task import Task

if TYPE_CHECKING:
    from eigentell.io.images.image_set import ImageSet
    from eigentell.io.models.model import Model

SAMPLE_LENGTH = 400


@dataclass(frozen=True)
class Request:
    labels: Any = None
    label: str | None = None
    text: Sequence[str] = ()
    checker: Task | None = None
    model: "Model | None" = None
    device: str = "auto"
    seed: int = 0


@dataclass(frozen=True)
class TrainingSet:
    """Detectors and samples number the readable rows from 0. `positions` says where those are in the file."""

    subject: DataSubject
    request: Request
    positions: np.ndarray
    sample: Callable[[int], Sample]
    write_without: Callable[[set[int], Path], object]
    malformed: list[Malformed] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)  # what the reader was given, and left out
    classes: Classes | None = None  # of dialogues: their label if `subject.label_column`, or else a few set answers
    images: "ImageSet | None" = None
    fields: list[TextField] = field(default_factory=list)
    texts: list[str] | None = None  # the text columns, or the prompts
    responses: list[str] | None = None  # the labels as typed, or the responses
    cells: dict[str, list[str]] = field(default_factory=dict)  # the other columns of a table

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {name: Column.of(cells) for name, cells in self.cells.items()}

    def has(self, *roles: Role) -> bool:
        return any(one.role in roles for one in self.fields)

    def joined(self, *roles: Role) -> list[str]:
        """Each row's texts of these roles, a line apart."""
        columns = [one.texts for role in roles for one in self.fields if one.role == role]
        if len(columns) > 1:
            return ["\n".join(filter(None, texts)) for texts in zip(*columns, strict=True)]
        return columns[0] if columns else [""] * len(self.positions)

    def rng(self) -> np.random.Generator:
        """A new generator for each detector, so that adding one does not change what another finds."""
        return np.random.default_rng(self.request.seed)


def open_training_set(data: Any, request: Request) -> TrainingSet:
    if _holds_images(data):
        if request.text or request.checker:
            raise InputError("--text and --check are for tables and text, and this is a set of images.")
        return _images(data, request)
    if request.model is not None:
        raise InputError("--model is for sets of images.")
    known = (*LABEL_NAMES, *TEXT_NAMES, *PROMPT_NAMES)
    table = open_table(Path(data), known) if isinstance(data, str | Path) else table_in_memory(data)
    if request.labels is not None or request.text:
        return _labelled(table, request)
    label = table.named(request.label, "--label") if request.label else next(iter(table.find(LABEL_NAMES)), None)
    columns = dialogue_columns(table, [label] if label else [])
    roles = {column.role for column in columns}
    if {"prompt", "response"} <= roles or any(column.messages or column.templates for column in columns):
        return _dialogues(table, columns, label, request)
    if len(table.columns) == 1 and columns:
        return _dialogues(table, [replace(columns[0], role="document")], None, request)
    return _labelled(table, request)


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
    from eigentell.datasets.images.framings import whole
    from eigentell.datasets.images.rows import sort_rows
    from eigentell.io.images.arrays import as_bytes
    from eigentell.io.images.sources import open_stored

    stored = open_stored(data, request.labels, request.label)
    positions, faults, gaps = sort_rows(stored)
    images = stored.usable(positions, named=True)
    assert images.labels is not None
    present, indices = np.unique(images.labels.indices, return_inverse=True)
    names = images.labels.names
    classes = Classes(indices, [names[index] if names else str(index) for index in present])
    model = request.model
    about_model = {"model": model.name, "model_sha256": model.sha256} if model else {}
    return TrainingSet(
        DataSubject(
            kind="images",
            rows=len(stored.images),
            classes=len(present),
            label_column=stored.label_source,
            **about_model,
        ),
        request,
        positions,
        lambda row: Sample(
            row=row, picture=as_bytes(whole(images).read([row]))[0].numpy(), answer=classes.names[indices[row]]
        ),
        stored.write_without,
        faults,
        gaps=gaps,
        classes=_several(classes),
        images=images,
    )


def _labelled(table: Table, request: Request) -> TrainingSet:
    rows = read_labelled(table, request.label, request.text, request.labels)
    classes = _several(classes_of(rows.labels))
    texts = [" \n ".join(parts) for parts in zip(*(one.texts for one in rows.fields), strict=True)] or None
    if request.checker and texts is None:
        raise InputError(f"--check needs a text column. Name it with --text. {table.listing()}")

    def sample(row: int) -> Sample:
        cells = [f"{name}={values[row]}" for name, values in rows.values.items()]
        text = texts[row] if texts else ", ".join(cells)
        return Sample(
            row=row, line=table.line(rows.positions[row]), text=_shortened(text), answer=_shortened(rows.labels[row])
        )

    subject = DataSubject(
        kind="table" if texts is None else "labelled-text",
        rows=table.count,
        classes=len(classes.names),
        label_column=rows.label_column,
        text_columns=rows.text_columns or None,
    )
    return TrainingSet(
        subject,
        request,
        rows.positions,
        sample,
        table.write_without,
        table.malformed + rows.unlabelled,
        classes=classes,
        fields=rows.fields,
        texts=texts,
        responses=rows.labels,
        cells=rows.values,
    )


def _dialogues(table: Table, columns: list[DialogueColumn], label: str | None, request: Request) -> TrainingSet:
    rows = read_dialogues(table, columns)
    prompts = [ask or whole for ask, whole in zip(rows.texts("prompt"), rows.texts("document"), strict=True)]
    responses = rows.texts("response")
    classes = Classes.of([as_text(table.columns[label][row]) for row in rows.positions]) if label else None
    if classes is None or len(classes.names) < 2:
        label, classes = None, Classes.of(responses) if set_answer_counts(responses) else None
    return TrainingSet(
        DataSubject(kind="fine-tuning", rows=table.count, label_column=label),
        request,
        rows.positions,
        lambda row: Sample(
            row=row,
            line=table.line(rows.positions[row]),
            text=_shortened(prompts[row]),
            answer=_shortened(responses[row]),
        ),
        table.write_without,
        table.malformed + rows.malformed,
        classes=classes,
        fields=rows.fields,
        texts=prompts,
        responses=responses,
    )


def _several(classes: Classes) -> Classes:
    if len(classes.names) < 2:
        raise InputError(f"Every row has the label {classes.names[0][:40]!r}. It takes two labels to compare.")
    return classes


def _shortened(text: str) -> str:
    """Both ends, where triggers and payloads usually are."""
    return text if len(text) <= SAMPLE_LENGTH else f"{text[: SAMPLE_LENGTH // 2]} … {text[-SAMPLE_LENGTH // 2 :]}"
