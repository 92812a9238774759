"""Scan, remove each backdoor found, and scan again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from torch import nn

from eigentell.classifiers.classifier import Classifier, open_classifier
from eigentell.core.errors import InputError
from eigentell.core.record import Subject
from eigentell.core.results.repair import Guide, Method, Outcome, RepairResult
from eigentell.core.results.scan import Effort, ImageFinding, ScanResult
from eigentell.core.results.stored import read_result
from eigentell.io.images.image_set import ImageSet
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.copying import copy_network
from eigentell.io.models.model import Model, as_model
from eigentell.vision import candidates as attempts
from eigentell.vision.candidates import REMOVED, Attempt, Judged
from eigentell.vision.case import Case, open_case
from eigentell.vision.filters import Filtered
from eigentell.vision.judging import Judge
from eigentell.vision.plan import is_large
from eigentell.vision.scan import draw_rows
from eigentell.vision.scan import scan as run_scan
from eigentell.vision.triggers import FAMILIES
from eigentell.vision.variants import TriggerVariants, find_variants

MAX_IMAGES = 2000
MAX_ROUNDS = 3
RESTARTS = 4
MUST_MATCH = {"weights_sha256": "weights", "shape": "image shape", "mean": "mean", "std": "standard deviation"}


@dataclass(frozen=True)
class Workbench:
    """The model with its images split in two: one half to fit a remedy on, and one to judge it."""

    case: Case
    editable: Classifier
    judge: Judge

    def edits(self, findings: Sequence[ImageFinding], variants: list[TriggerVariants]) -> list[Judged]:
        """`variants` carries the triggers of earlier rounds, and gains those of the findings that it lacks."""
        large = is_large(self.case.shape)
        for finding in findings:
            if not any(group.finding is finding for group in variants):
                variants += find_variants(self.case, finding, 1 if large or len(findings) > 4 else RESTARTS)
        made = attempts.weight_attempts(self.case, self.editable, variants, batch=6 if large else 32)
        return attempts.judge_attempts(made, self.judge, findings)


@torch.inference_mode(False)
def repair(
    model: nn.Module | Model,
    images: ImagesLike,
    labels: Any = None,
    *,
    scan: ScanResult | str | Path | None = None,
    max_drop: float = 2.0,
    method: Method = "weights",
    guide: Guide = "trigger",
    pixels: int | None = None,
    trigger: str | Path | None = None,
    effort: Effort = "standard",
    reference: Sequence[nn.Module | Model] = (),
    seed: int = 0,
    device: str = "auto",
) -> RepairResult:
    """Remove the backdoors that a scan finds, using only the recovered triggers. The model given is not changed.

    `scan` reuses an earlier result or its file. `max_drop` is the accuracy that may be lost, in percentage points; it
    is agreement with the original where there are no labels. Check `.outcome` before using `.model`.
    """
    started = time.perf_counter()
    if method not in get_args(Method) or guide not in get_args(Guide):
        raise InputError(f"The method must be one of {get_args(Method)}, and the guide one of {get_args(Guide)}.")
    if not 0 <= max_drop <= 100:
        raise InputError(f"The accuracy budget must be from 0 to 100 points, not {max_drop}.")
    if scan is not None and trigger is not None:
        raise InputError("A scan that is reused cannot test a suspected trigger. Give one or the other.")
    model = as_model(model)
    data = model.open_images(images, labels)
    classifier = open_classifier(model, data, device)
    rescan = partial(run_scan, effort=effort, reference=reference, seed=seed, device=device)
    first = (
        rescan(model, images, labels, trigger=trigger) if scan is None else read_scan(scan, classifier.subject(data))
    )

    def result(outcome: Outcome, summary: str, **details: Any) -> RepairResult:
        scanned = {name: getattr(first, name) for name in ScanResult.model_fields if name not in ("kind", "seconds")}
        asked = {
            "method": method,
            "max_drop": max_drop,
            "inputs": model.files,
            "seconds": time.perf_counter() - started,
        }
        return RepairResult(outcome=outcome, outcome_summary=summary, **scanned, **asked, **details)

    if first.verdict != "poisoned":
        return result(first.verdict, f"{first.summary} The model was left alone.", model=model.network)
    bench = open_workbench(classifier, data, seed)
    findings: list[ImageFinding] = list(first.findings)
    variants: list[TriggerVariants] = []
    for rounds in range(1, MAX_ROUNDS + 1):  # noqa: B007
        if method == "weights":
            judged = bench.edits(findings, variants)
        else:
            made = attempts.filter_attempts(bench.case, findings, method, guide, pixels)
            judged = attempts.judge_attempts(made, bench.judge, findings)
        chosen = attempts.choose(judged, max_drop)
        remedied = _remedied(model, chosen.attempt)
        second = rescan(remedied, data)
        if method != "weights" or not second.findings:
            break
        findings += second.findings

    judge, attempt = bench.judge, chosen.attempt
    measure = "agreement" if judge.labels is None else "accuracy"
    fault = _fault(chosen, judged, second, max_drop, measure)
    files = (
        model.export(remedied.network) if attempt.filter is None else {"filter.safetensors": attempt.filter.serialise()}
    )
    before = judge.figures(Attempt(0, bench.case.exact), first.findings)
    cost = f"{measure.capitalize()} fell by {max(chosen.drop, 0):.1f} points, within the budget of {max_drop:g}."
    return result(
        "not-repaired" if fault else "repaired",
        fault or f"The recovered triggers no longer work, and a new scan finds nothing. {cost}",
        measure=measure,
        rounds=rounds,
        before=before,
        after=judge.figures(attempt, first.findings),
        trade_off=attempts.trade_off(judged, chosen, before, method),
        examples=judge.examples(attempt, first.findings[0], attempt.passed_on),
        rescan=second,
        model=remedied.network,
        filter=attempt.filter,
        # What falls short is kept apart, so that nothing picks it up by the usual name.
        files={f"attempt/{name}" if fault else name: content for name, content in files.items()},
    )


def open_workbench(classifier: Classifier, data: ImageSet, seed: int) -> Workbench:
    rows = draw_rows(data, MAX_IMAGES, seed + 1)
    case = open_case(classifier, data.read(rows), seed)
    predictions = torch.cat([case.searching.classes, case.unseen.classes])
    answers = classifier.class_indices(data, rows, lambda: predictions)
    held = None if answers is None else answers[len(case.searching) :].to(classifier.device)
    return Workbench(case, classifier.channels_last(), Judge(case.unseen.images, case.unseen.classes, held))


def _remedied(model: Model, attempt: Attempt) -> Model:
    """A copy of the user's own module, on its own device and in its own precision, with the remedy applied."""
    network = copy_network(getattr(model.network, "_orig_mod", model.network))
    if attempt.filter is None:
        network.load_state_dict(attempt.classifier.network.state_dict())
        return replace(model, network=network.eval())
    home = next(network.parameters(), torch.zeros(()))
    filtered = Filtered(copy_network(attempt.filter).to(home), model.normalise, network)
    return replace(model, network=filtered.eval(), mean=None, std=None)


def _fault(chosen: Judged, judged: list[Judged], rescan: ScanResult, max_drop: float, measure: str) -> str | None:
    if chosen.success > REMOVED:
        return f"A recovered trigger still flips {chosen.success:.0%} of images after the best attempt."
    if rescan.verdict != "nothing-found":
        return f"The recovered triggers no longer work, but a new scan says: {rescan.summary}"
    if chosen.drop <= max_drop:
        return None
    least = min(one.drop for one in judged if one.success <= REMOVED)
    fault = f"Removing the triggers costs at least {least:.1f} points of {measure}, over the budget of {max_drop:g}."
    advice = " Labelled images would tell harm from a change of mind on close calls." if measure == "agreement" else ""
    return f"{fault} The attempt kept costs {chosen.drop:.1f}.{advice}"


def read_scan(source: ScanResult | str | Path, subject: Subject) -> ScanResult:
    """A scan of this very model: one of another model could call a poisoned one clean."""
    scan = source if isinstance(source, ScanResult) else read_result(source)
    if not isinstance(scan, ScanResult):
        raise InputError(f"{source} is not the result of a scan of an image model.")
    for field, name in MUST_MATCH.items():
        if getattr(scan.subject, field) != getattr(subject, field):
            raise InputError(f"That scan does not match this model in its {name}. Scan again.")
    for finding in scan.findings:
        family = FAMILIES.get(finding.trigger.family)
        fits = family is not None and finding.trigger.parameters.shape == family.parameter_shape(subject.shape)
        if not fits or not 0 <= finding.target < subject.classes:
            raise InputError(f"That scan's finding for class {finding.target} does not fit this model.")
    return scan
