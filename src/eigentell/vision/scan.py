"""Is this image classifier poisoned?"""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eigentell.classifiers.classifier import open_classifier
from eigentell.core import progress
from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.detector import run_detectors
from eigentell.core.errors import InputError
from eigentell.core.findings import Check, Gap
from eigentell.core.record import run_facts
from eigentell.core.results.scan import ClassScore, Effort, ImageFinding, ScanResult
from eigentell.core.verdict import decide
from eigentell.io.images.image_set import ImageSet
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.model import Model, as_model
from eigentell.vision.calibration import Calibration, built_in, peaks_of
from eigentell.vision.case import Case, open_case
from eigentell.vision.coverage import coverage, skipped_searches
from eigentell.vision.detectors import PRECONDITIONS
from eigentell.vision.detectors.predictions import check_predictions
from eigentell.vision.detectors.suspect import CHECK, read_suspect, try_suspect
from eigentell.vision.evidence import ImageEvidence
from eigentell.vision.findings import ACTS_ON, describe_remapping, describe_target
from eigentell.vision.plan import Plan, choose_plan
from eigentell.vision.rounds import Round, Scored, run_round, score_rounds
from eigentell.vision.signals import scarcity

MIN_IMAGES, MAX_IMAGES = 50, 600
MAX_VALUES = 2**25  # pixels × images held at once
MIN_REFERENCE_MODELS = 3
# A strong backdoor lends some of its reach to other classes, and the more so the fewer there are. Scores under this
# share of the top one are such echoes, and not findings.
ECHO = 0.15
CLOSE = (0.75, 1.35)  # of the threshold: within this band one round is not enough to decide


@torch.inference_mode(False)
def scan(
    model: nn.Module | Model,
    images: ImagesLike,
    labels: Any = None,
    *,
    trigger: str | Path | None = None,
    effort: Effort = "standard",
    reference: Sequence[nn.Module | Model] = (),
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> ScanResult:
    """Look for backdoors in a model that takes N×C×H×W pixels in [0, 1], given a few hundred ordinary images.

    Labels only serve to check that the model works on the images. `trigger` is a picture to test as well, and
    `reference` holds clean models of the same kind to calibrate on. The model is not changed.
    """
    started = time.perf_counter()
    model, reasons = as_model(model), read_accepted(accepted)
    data = model.open_images(images, labels)
    plan = choose_plan(effort, data.shape)
    rows = draw_rows(data, MAX_IMAGES, seed)
    pixels = data.read(rows)
    suspects = read_suspect(Path(trigger), data.shape) if trigger is not None else []
    classifier = open_classifier(model, data, device)
    case = open_case(classifier, pixels, seed)
    case = replace(case, labels=classifier.class_indices(data, rows, lambda: case.whole.classes))
    names = data.labels.class_names(rows, case.labels.tolist()) if data.labels and case.labels is not None else None
    calibration = built_in().for_classes(case.classes)
    subject = classifier.subject(data, images).model_copy(update={"images": len(rows)})

    def result(evidence: ImageEvidence) -> ScanResult:
        facts = run_facts(started, seed, classifier.device, effort=effort, trigger=trigger, references=len(reference))
        fields = {"threshold": calibration.threshold, "effort": effort, "class_names": model.class_names or names}
        return decide(ScanResult(subject=subject, **facts, **fields | evidence.fields()), reasons)

    evidence = run_detectors(PRECONDITIONS, case, ImageEvidence())
    if result(evidence).verdict != "nothing-found":
        return result(evidence | ImageEvidence(skipped_searches("The model could not be examined on these images.")))
    checks, gaps = [], []
    if reference:
        calibration = _calibrate(calibration, [as_model(other) for other in reference], case, data, pixels, plan, seed)
        checks.append(Check(name="reference", status="ran", detail=f"Calibrated on {len(reference)} clean models."))
    rounds, scored = _search(case, plan, calibration, seed)
    checks += coverage(case, rounds[0].shortlists, rounds[0].readings)
    bar = max(calibration.threshold, max(ECHO, scarcity(case.classes)) * scored[0].score)
    findings = _findings(case, plan, [one for one in scored if one.score >= bar])
    if suspects:
        check, confirmed = try_suspect(case, suspects, calibration.threshold)
        checks.append(check)
        findings += [confirmed] if confirmed else []
        if check.status == "skipped":
            gaps.append(
                Gap(check=CHECK, cause="too large", detail=f"The suspected trigger was not tested. {check.detail}")
            )
    score = max([scored[0].score, *(finding.score for finding in findings)])
    facts = {"class_scores": _class_scores(scored, findings), "curvature": rounds[0].curvature}
    return result(evidence | ImageEvidence(checks, findings, gaps, score, facts))


def draw_rows(data: ImageSet, most: int, seed: int) -> np.ndarray:
    if len(data) < MIN_IMAGES:
        raise InputError(f"There are too few images: {len(data)}. It takes {MIN_IMAGES}, and a few hundred are better.")
    count = min(most, max(MIN_IMAGES, MAX_VALUES // math.prod(data.shape)), len(data))
    return np.random.default_rng(seed).choice(len(data), count, replace=False)


def _search(case: Case, plan: Plan, calibration: Calibration, seed: int) -> tuple[list[Round], list[Scored]]:
    rounds: list[Round] = []
    while True:
        rounds.append(run_round(case, plan, seed))
        scored = score_rounds(rounds, calibration)
        if len(rounds) == plan.rounds or not CLOSE[0] < scored[0].score / calibration.threshold < CLOSE[1]:
            return rounds, scored
        case = case.turned()


def _calibrate(
    calibration: Calibration, models: list[Model], case: Case, data: ImageSet, pixels: Tensor, plan: Plan, seed: int
) -> Calibration:
    if len(models) < MIN_REFERENCE_MODELS:
        raise InputError(f"Calibration takes at least {MIN_REFERENCE_MODELS} clean models, not {len(models)}.")
    cases = (open_case(open_classifier(model, data, str(case.exact.device)), pixels, seed) for model in models)
    peaks = []
    with progress.stage("Scanning the reference models", len(models)) as advance:
        for model, other in zip(models, cases, strict=True):
            if other.classes != case.classes:
                raise InputError(f"The reference {model.name} has {other.classes} classes, not {case.classes}.")
            if torch.allclose(other.unseen.logits, case.unseen.logits, atol=1e-4):
                raise InputError(f"The reference {model.name} is the model being scanned, and cannot vouch for itself.")
            if check_predictions(other.unseen.classes, None, other.classes)[1]:
                raise InputError(f"The reference {model.name} gives one answer for nearly all of these images.")
            peaks.append(peaks_of(run_round(other, plan, seed).signals))
            advance()
    return calibration.with_reference(peaks)


def _findings(case: Case, plan: Plan, alarms: list[Scored]) -> list[ImageFinding]:
    """One finding for each target, the likeliest first. Any after the first must also work on most images."""
    if remapped := next((one for one in alarms if one.signal.scope == "all-to-all"), None):
        findings = describe_remapping(case, remapped.signal, remapped.score)
    else:
        findings = []
    with progress.stage("Refining the triggers") if alarms else contextlib.nullcontext():
        for target in dict.fromkeys(one.signal.target for one in alarms):
            if target is None or any(finding.target == target for finding in findings):
                continue
            best, *others = (one for one in alarms if one.signal.target == target)
            finding = describe_target(case, plan, best.signal, best.score)
            finding.also_found_by = sorted({one.signal.reading.search for one in others} - {finding.check})
            if not findings or finding.flipped.value >= ACTS_ON:
                findings.append(finding)
    return findings


def _class_scores(scored: list[Scored], findings: list[ImageFinding]) -> list[ClassScore]:
    entries = [ClassScore(target=finding.target, score=finding.score, check=finding.check) for finding in findings]
    entries += [
        ClassScore(target=one.signal.target, score=one.score, check=one.signal.reading.search)
        for one in scored
        if one.signal.target is not None
    ]
    best = {entry.target: entry for entry in sorted(entries, key=lambda entry: entry.score)}
    return [best[target] for target in sorted(best)]
