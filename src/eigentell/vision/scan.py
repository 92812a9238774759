"""Is this image classifier poisoned?"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from eigentell.classifiers.classifier import open_classifier
from eigentell.core import progress
from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.detector import run_detectors
from eigentell.core.errors import InputError
from eigentell.core.record import run_facts
from eigentell.core.results.scan import Effort, ScanResult
from eigentell.core.verdict import decide
from eigentell.io.images.image_set import ImageSet
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.bases import Base, BaseLike, given_base, implied_base
from eigentell.io.models.model import Model, as_model
from eigentell.vision.calibration import built_in
from eigentell.vision.case import NO_BASE, Case, Request, open_case
from eigentell.vision.detectors import DETECTORS, PRECONDITIONS
from eigentell.vision.detectors.predictions import check_predictions
from eigentell.vision.evidence import ImageEvidence
from eigentell.vision.kinds import MOST_TWIN_CLASSES, PRETRAINED_WEIGHTS, kind_of, suits_a_twin
from eigentell.vision.plan import choose_plan
from eigentell.vision.suspects import read_suspect

MIN_IMAGES, MAX_IMAGES, MAX_TWIN_IMAGES = 50, 600, 240
MAX_VALUES = 2**25  # pixels × images held at once
MIN_REFERENCE_MODELS = 3
UNUSED_BASE = f"It needs a model of over {PRETRAINED_WEIGHTS:,} weights and up to {MOST_TWIN_CLASSES} classes."


@torch.inference_mode(False)
def scan(
    model: nn.Module | Model,
    images: ImagesLike,
    labels: Any = None,
    *,
    base: BaseLike | Base = None,
    trigger: str | Path | None = None,
    effort: Effort = "standard",
    reference: Sequence[nn.Module | Model] = (),
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> ScanResult:
    """`eigentell.scan` for an image classifier."""
    started = time.perf_counter()
    model, reasons = as_model(model), read_accepted(accepted)
    data = model.open_images(images, labels)
    choose_plan(effort, data.shape)
    if 0 < len(reference) < MIN_REFERENCE_MODELS:
        raise InputError(f"Calibration takes at least {MIN_REFERENCE_MODELS} clean models, not {len(reference)}.")
    suspects = read_suspect(Path(trigger), data.shape) if trigger is not None else []
    case, rows = open_scan(model, data, base, Request(effort, seed, suspects=suspects), device)
    names = data.labels.class_names(rows, case.labels.tolist()) if data.labels and case.labels is not None else None
    used = case.request.base.model
    subject = case.loaded.subject(data, images).model_copy(update={"images": len(rows), "base": used and used.name})
    request = replace(
        case.request,
        class_names=model.class_names or names,
        references=partial(_reference_cases, [as_model(other) for other in reference], case, data),
        is_accepted=lambda finding: finding.id_within(subject.weights_sha256) in reasons,
    )
    case = replace(case, request=request)

    def result(evidence: ImageEvidence) -> ScanResult:
        facts = run_facts(started, seed, case.exact.device, effort=effort, trigger=trigger, references=len(reference))
        threshold = built_in(case.kind, case.classes).threshold
        fields = {"threshold": threshold, "effort": effort, "class_names": request.class_names}
        return decide(ScanResult(subject=subject, **facts, **fields | evidence.fields()), reasons)

    evidence = run_detectors(PRECONDITIONS, case, ImageEvidence())
    if result(evidence).verdict == "nothing-found":
        return result(run_detectors(DETECTORS, case, evidence))
    reason = "The model could not be examined on these images."
    return result(evidence | ImageEvidence([one.skipped(reason) for one in DETECTORS if one.applies(case)]))


def open_scan(
    model: Model, data: ImageSet, base: BaseLike | Base, request: Request, device: str
) -> tuple[Case, np.ndarray]:
    """The case, and the rows of the data that it holds."""
    classifier = open_classifier(model, data, device)
    request = replace(request, base=find_base(base, model, classifier.classes))
    kind = kind_of(model, data.shape, classifier.classes, request.base.model is not None)
    rows = draw_rows(data, MAX_IMAGES if kind == "no-twin" else MAX_TWIN_IMAGES, request.seed)
    case = open_case(classifier, data.read(rows), request.seed, kind, request)
    return replace(case, labels=classifier.class_indices(data, rows, lambda: case.whole.classes)), rows


def find_base(base: BaseLike | Base, model: Model, classes: int) -> Base:
    if isinstance(base, Base):
        return base
    if base == "none":
        return Base(None, "No base was used, as asked.")
    given = None if base is None else given_base(base, model)
    if suits_a_twin(model, classes):
        return given or implied_base(model)
    return NO_BASE if given is None else Base(None, UNUSED_BASE, is_unused=True)


def draw_rows(data: ImageSet, most: int, seed: int) -> np.ndarray:
    if len(data) < MIN_IMAGES:
        raise InputError(f"There are too few images: {len(data)}. It takes {MIN_IMAGES}, and a few hundred are better.")
    count = min(most, max(MIN_IMAGES, MAX_VALUES // math.prod(data.shape)), len(data))
    return np.random.default_rng(seed).choice(len(data), count, replace=False)


def _reference_cases(models: list[Model], case: Case, data: ImageSet) -> Iterator[Case]:
    if not models:
        return
    with progress.stage("Scanning the reference models", len(models)) as advance:
        for model in models:
            classifier = open_classifier(model, data, str(case.exact.device))
            other = open_case(classifier, case.whole.images, case.request.seed, case.kind, case.request)
            if other.classes != case.classes:
                raise InputError(f"The reference {model.name} has {other.classes} classes, not {case.classes}.")
            if torch.allclose(other.unseen.logits, case.unseen.logits, atol=1e-4):
                raise InputError(f"The reference {model.name} is the model being scanned, and cannot vouch for itself.")
            if check_predictions(other.unseen.classes, None, other.classes)[1]:
                raise InputError(f"The reference {model.name} gives one answer for nearly all of these images.")
            yield other
            advance()
