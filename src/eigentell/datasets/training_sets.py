"""Open a training set of any kind, as the case that its detectors examine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.findings import Gap
from eigentell.core.results.data import UNUSED, DataSubject, Malformed, Sample
from eigentell.datasets.classes import Classes
from eigentell.datasets.dialogues.set_answers import set_answer_counts
from eigentell.datasets.given import holds_images, paths_in
from eigentell.datasets.tables.columns import Column, classes_of, columns_of
from eigentell.io.tables.dialogue_columns import find_dialogues
from eigentell.io.tables.dialogues import ANSWERING, DialogueColumn, read_dialogues
from eigentell.io.tables.fields import Role, TextField
from eigentell.io.tables.labelled import read_labelled
from eigentell.io.tables.labels import spelled_alike
from eigentell.io.tables.names import HEADER_NAMES
from eigentell.io.tables.nesting import unnested
from eigentell.io.tables.shards import open_tables
from eigentell.io.tables.sources import table_in_memory
from eigentell.io.tables.table import Doubt, Table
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
    prompt: Sequence[str] = ()
    response: Sequence[str] = ()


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
    typed_labels: list[str] = field(default_factory=list)  # before numbers are cut into ranges
    cells: dict[str, list[str]] = field(default_factory=dict)  # the other columns of a table
    shared: dict[object, Any] = field(default_factory=dict)  # what one detector worked out, for the next

    @cached_property
    def columns(self) -> dict[str, Column]:
        return columns_of(self.cells)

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
    paths, names_turns = paths_in(data), bool(request.prompt or request.response)
    if holds_images(data, paths):
        if request.text or request.checker or names_turns:
            raise InputError("--text, --prompt, --response and --check are for text, and this is a set of images.")
        return _images(paths or data, request)
    if request.model is not None:
        raise InputError("--model is for sets of images.")
    labelled = request.labels is not None or request.text
    if labelled and names_turns:
        raise InputError("--prompt and --response are for dialogues, and --text is for labelled text. Use one kind.")
    table = unnested(open_tables(paths, HEADER_NAMES) if paths else table_in_memory(data))
    found = None if labelled else find_dialogues(table, request.label, request.prompt, request.response)
    return _dialogues(table, *found, request) if found else _labelled(table, request)


def _images(data: Any, request: Request) -> TrainingSet:
    # These bring in PyTorch, which a scan of text should not wait for.
    from eigentell.datasets.images.framings import whole
    from eigentell.datasets.images.rows import data_files, sort_rows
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
            columns={"label": [stored.label_source]} if stored.label_source else {},
            files=data_files(stored),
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
    if request.checker and not rows.fields:
        raise InputError(f"--check needs a text column. Name it with --text. {table.listing()}")

    def shown(row: int) -> tuple[str, str]:
        cells = (f"{name}={values[row]}" for name, values in rows.values.items())
        return " \n ".join(one.texts[row] for one in rows.fields) or ", ".join(cells), rows.labels[row]

    uses = {
        "label": [rows.label_column] if rows.label_column else [],
        "text": [one.name for one in rows.fields if one.role == "prompt"],
        "other": [one.name for one in rows.fields if one.role == "other"],
        "cells": list(rows.values),
    }
    subject = DataSubject(
        kind="labelled-text" if rows.fields else "table",
        classes=len(classes.names),
        text_columns=uses["text"] or None,
        **_about(table, uses),
    )
    return TrainingSet(
        subject,
        request,
        rows.positions,
        _sampler(table, rows.positions, shown),
        table.write_without,
        table.malformed + rows.unlabelled,
        gaps=_gaps(table, rows.doubts),
        classes=classes,
        fields=rows.fields,
        typed_labels=rows.labels,
        cells=rows.values,
    )


def _dialogues(table: Table, columns: list[DialogueColumn], label: str | None, request: Request) -> TrainingSet:
    rows = read_dialogues(table, columns)
    responses = rows.texts("response")
    labels = spelled_alike(table.columns[label]) if label else []
    classes = Classes.of([labels[row] or "none" for row in rows.positions]) if label else None
    if classes is None or len(classes.names) < 2:
        label, classes = None, Classes.of(responses) if set_answer_counts(responses) else None
    asked = [one for one in rows.fields if one.role not in ANSWERING]
    answered = [one for one in rows.fields if one.role in ANSWERING]
    uses = {
        role: [name for name, held in rows.roles.items() if role in held] for role in (one.role for one in rows.fields)
    }
    return TrainingSet(
        DataSubject(kind="fine-tuning", **_about(table, {"label": [label] if label else [], **uses})),
        request,
        rows.positions,
        _sampler(table, rows.positions, lambda row: (_shown(asked, row), _shown(answered, row))),
        table.write_without,
        table.malformed + rows.malformed,
        gaps=_gaps(table, rows.doubts),
        classes=classes,
        fields=rows.fields,
    )


def _about(table: Table, uses: Mapping[Any, list[str]]) -> dict[str, Any]:
    """The fields of a subject that say how its table was read."""
    used = {name for names in uses.values() for name in names}
    uses = {**uses, UNUSED: [name for name in table.columns if name not in used]}
    return {
        "rows": table.count,
        "label_column": next(iter(uses["label"]), None),
        "columns": {use: names for use, names in uses.items() if names},
        "files": list(table.files),
    }


def _gaps(table: Table, doubts: list[Doubt]) -> list[Gap]:
    """One for each cause, however many files have it."""
    details = dict(reversed([*table.doubts, *doubts]))
    return [Gap(check="rows", cause=cause, detail=detail) for cause, detail in details.items()]


def _sampler(table: Table, positions: np.ndarray, shown: Callable[[int], tuple[str, str]]) -> Callable[[int], Sample]:
    place = replace(table, columns={}).place  # so that the scan does not keep the cells in memory

    def sample(row: int) -> Sample:
        text, answer = shown(row)
        return Sample(**place(int(positions[row])) | {"row": row}, text=_shortened(text), answer=_shortened(answer))

    return sample


def _shown(fields: list[TextField], row: int) -> str:
    """All but the main text are marked with their role."""
    marked: dict[Role, str] = {
        one.role: f"[{one.role}] " for one in fields if one.role not in ("prompt", "response", "document")
    }
    return "\n".join(marked.get(one.role, "") + one.texts[row] for one in fields if one.texts[row])


def _several(classes: Classes) -> Classes:
    if len(classes.names) < 2:
        raise InputError(f"Every row has the label {classes.names[0][:40]!r}. It takes two labels to compare.")
    return classes


def _shortened(text: str) -> str:
    """Both ends, where triggers and payloads usually are."""
    return text if len(text) <= SAMPLE_LENGTH else f"{text[: SAMPLE_LENGTH // 2]} … {text[-SAMPLE_LENGTH // 2 :]}"
