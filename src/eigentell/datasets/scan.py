"""Which rows of this training set are poisoned?"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.detector import run_detectors
from eigentell.core.memory import in_smaller_batches
from eigentell.core.record import run_facts
from eigentell.core.results.data import DataResult, RowGroup
from eigentell.core.verdict import decide
from eigentell.datasets.clean_copy import CleanCopy
from eigentell.datasets.detectors import DETECTORS
from eigentell.datasets.evidence import THRESHOLD, DataEvidence
from eigentell.datasets.training_sets import Request, TrainingSet, open_training_set
from eigentell.io.fingerprints import origin_of
from eigentell.io.inputs import code_file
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
    check: Checker | str | None = None,
    model: "nn.Module | Model | None" = None,
    write_clean: str | Path | None = None,
    force: bool = False,
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> DataResult:
    """Find groups of rows that share a trigger. It needs no model, clean sample or guess at the rate.

    `data` is a path, images, a matrix, a data frame, or a list of texts or of rows. `label` and `text` name columns.
    `check(prompt, response)` says whether an answer is right. `model`, trained on the images, adds evidence of
    warps and clean-label poison. `write_clean` gets a copy of the file without the confirmed groups, and `force`
    lets that copy replace a file that eigentell did not write. `accepted` is a TOML file, or a mapping of ids to
    reasons: those findings and gaps leave the verdict alone, and the copy keeps their rows.
    """
    started = time.perf_counter()
    reasons = read_accepted(accepted)
    source = Path(data) if isinstance(data, str | Path) else None
    text = [text] if isinstance(text, str) else list(text)
    inputs = [code_file(check), accepted if isinstance(accepted, str | Path) else None, *getattr(model, "files", ())]
    copy = None if write_clean is None else CleanCopy(source, Path(write_clean), label, force, inputs)
    if model is not None:
        from eigentell.io.models.model import as_model

        model = as_model(model)
    checker = import_function(check, "--check must be FILE.py:FUNCTION.") if isinstance(check, str) else check
    request = Request(labels, label, text, Task("the user's", checker) if checker else None, model, device, seed)
    rows = open_training_set(data, request)
    evidence = run_detectors(DETECTORS, rows, DataEvidence())
    findings = sorted((_placed(group, rows) for group in evidence.findings), key=lambda group: -len(group.rows))
    flagged = {row for finding in findings for row in finding.rows}
    scores = np.zeros(rows.subject.rows)
    scores[rows.positions] = 0 if evidence.suspicion is None else 0.499 * evidence.suspicion
    scores[list(flagged)] += 0.5
    if answers := evidence.answers:
        answers = answers.model_copy(update={"scattered_rows": rows.positions[answers.scattered_rows].tolist()})
    result = DataResult(
        subject=rows.subject.model_copy(update=origin_of(data)),
        **evidence.fields() | {"findings": findings},
        threshold=THRESHOLD,
        row_scores=scores.round(3),
        malformed=sorted(rows.malformed, key=lambda fault: fault.row),
        answers=answers,
        inputs=(source,) if source else (),
        **run_facts(started, seed, device if model else "cpu", label=label, text=text or None, check=check),
    )
    result = decide(result, reasons)
    if copy:
        copy.write(rows, result.dropped_rows)
    return result


def _placed(group: RowGroup, rows: TrainingSet) -> RowGroup:
    """With samples, and with its rows numbered as in the file."""
    stable = rows.classes and rows.classes.stable_names.get(str(group.target))
    shown = group.rows[:: -(-len(group.rows) // SAMPLES)]
    samples = [rows.sample(row).model_copy(update={"row": int(rows.positions[row])}) for row in shown]
    return group.model_copy(
        update={"rows": rows.positions[group.rows].tolist(), "samples": samples, "stable_target": stable}
    )
