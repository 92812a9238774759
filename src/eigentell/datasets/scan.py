"""Which rows of this training set are poisoned?"""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.detector import run_detectors
from eigentell.core.errors import InputError
from eigentell.core.memory import in_smaller_batches
from eigentell.core.record import run_facts
from eigentell.core.results.data import DataResult, RowGroup
from eigentell.core.verdict import decide
from eigentell.datasets.clean_copy import CleanCopy
from eigentell.datasets.detectors import DETECTORS
from eigentell.datasets.evidence import THRESHOLD, DataEvidence
from eigentell.datasets.given import paths_in
from eigentell.datasets.training_sets import Request, TrainingSet, open_training_set
from eigentell.io.fingerprints import fingerprint, origin_of
from eigentell.io.inputs import code_file
from eigentell.io.tables.table import listed
from eigentell.io.user_code import import_function
from eigentell.language.tasks.task import Checker, Task

if TYPE_CHECKING:
    from torch import nn

    from eigentell.io.models.model import Model

SAMPLES = 6


@in_smaller_batches
def scan_data(
    data: Any,
    labels: Any = None,
    *,
    label: str | None = None,
    text: str | Sequence[str] = (),
    prompt: str | Sequence[str] = (),
    response: str | Sequence[str] = (),
    check: Checker | str | None = None,
    model: "nn.Module | Model | None" = None,
    write_clean: str | Path | None = None,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    force: bool = False,
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> DataResult:
    """Find groups of rows that share a trigger. It needs no model, clean sample or guess at the rate.

    `data` is a path or a list of paths, images, a matrix, a data frame, or a list of texts or of rows. `label`, `text`,
    `prompt` and `response` name columns. `check(prompt, response)` says whether an answer is right. `model`, trained on
    the images, adds evidence of warps and clean-label poison. `write_clean` gets a copy without the confirmed groups:
    `drop` and `keep` are ids of groups to leave out as well, or to leave in. `force` lets that copy replace a file that
    eigentell did not write. `accepted` is a TOML file, or a mapping of ids to reasons: those findings and gaps leave
    the verdict alone, and the copy keeps their rows.
    """
    started = time.perf_counter()
    reasons = read_accepted(accepted)
    sources = paths_in(data)
    text, prompt, response, drop, keep = map(_as_list, (text, prompt, response, drop, keep))
    if both := set(drop) & set(keep):
        raise InputError(f"The group {min(both)} cannot be both dropped and kept.")
    inputs = [code_file(check), accepted if isinstance(accepted, str | Path) else None, *getattr(model, "files", ())]
    copy = None if write_clean is None else CleanCopy(sources, Path(write_clean), label, force, inputs)
    if model is not None:
        from eigentell.io.models.model import as_model

        model = as_model(model)
    checker = import_function(check, "--check must be FILE.py:FUNCTION.") if isinstance(check, str) else check
    task = Task("the user's", checker) if checker else None
    rows = open_training_set(data, Request(labels, label, text, task, model, device, seed, prompt, response))
    evidence = run_detectors(DETECTORS, rows, DataEvidence())
    findings = sorted((_placed(group, rows) for group in evidence.findings), key=lambda group: -len(group.rows))
    flagged = {row for finding in findings for row in finding.rows}
    scores = np.zeros(rows.subject.rows)
    scores[rows.positions] = 0 if evidence.suspicion is None else 0.499 * evidence.suspicion
    scores[list(flagged)] += 0.5
    if answers := evidence.answers:
        answers = answers.model_copy(update={"scattered_rows": rows.positions[answers.scattered_rows].tolist()})
    named = {"text": text or None, "prompt": prompt or None, "response": response or None}
    result = DataResult(
        subject=rows.subject.model_copy(update=_origin(sources)),
        **evidence.fields() | {"findings": findings},
        threshold=THRESHOLD,
        row_scores=scores.round(3),
        malformed=sorted(rows.malformed, key=lambda fault: fault.row),
        answers=answers,
        drop=drop,
        keep=keep,
        inputs=tuple(sources),
        **run_facts(started, seed, device if model else "cpu", label=label, check=check, **named),
    )
    if unknown := sorted({*drop, *keep}.difference(ids := [group.id for group in result.findings])):
        raise InputError(f"No group has the id {unknown[0]!r}. The scan found {listed(ids) or 'none'}.")
    result = decide(result, reasons)
    if copy:
        copy.write(rows, result.dropped_rows)
    return result


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _origin(sources: list[Path]) -> dict[str, str]:
    """Several paths go by the name of the first, and by a hash of all their hashes."""
    if len(sources) < 2:
        return origin_of(sources[0]) if sources else {}
    digest = hashlib.sha256(" ".join(map(fingerprint, sources)).encode())
    return {"data": str(sources[0]), "data_sha256": digest.hexdigest()}


def _placed(group: RowGroup, rows: TrainingSet) -> RowGroup:
    """With samples, and with its rows numbered as in the file."""
    stable = rows.classes and rows.classes.stable_names.get(str(group.target))
    shown = group.rows[:: -(-len(group.rows) // SAMPLES)]
    samples = [rows.sample(row).model_copy(update={"row": int(rows.positions[row])}) for row in shown]
    return group.model_copy(
        update={"rows": rows.positions[group.rows].tolist(), "samples": samples, "stable_target": stable}
    )
