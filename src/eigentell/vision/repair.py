"""Scan, remove each backdoor found, and scan again."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from torch import nn

from eigentell.classifiers.classifier import open_classifier
from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.errors import InputError
from eigentell.core.results.repair import Guide, Method, Outcome, RepairResult
from eigentell.core.results.scan import Effort, ScanResult
from eigentell.core.verdict import decide
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.bases import BaseLike
from eigentell.io.models.model import Model, as_model
from eigentell.remedies.loop import Repair, accepted_in_repair, as_attempt, run_repair
from eigentell.vision.candidates import Candidate
from eigentell.vision.judging import open_judges
from eigentell.vision.remedy import ImageRemedy
from eigentell.vision.scan import find_base
from eigentell.vision.scan import scan as run_scan
from eigentell.vision.stored_scan import read_scan
from eigentell.vision.twin_remedy import require_base, twin_candidate

LABELS_HELP = " Labelled images would measure the loss of accuracy."
TWIN_OFFER = " If you still suspect it, --method twin rebuilds it from its base, which needs no trigger."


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
    base: BaseLike = None,
    reference: Sequence[nn.Module | Model] = (),
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> RepairResult:
    """`eigentell.repair` for an image classifier."""
    started = time.perf_counter()
    if method not in get_args(Method) or guide not in get_args(Guide):
        raise InputError(f"The method must be one of {get_args(Method)}, and the guide one of {get_args(Guide)}.")
    if not 0 <= max_drop <= 100:
        raise InputError(f"The accuracy budget must be from 0 to 100 points, not {max_drop}.")
    if scan is not None and trigger is not None:
        raise InputError("A scan that is reused cannot test a suspected trigger. Give one or the other.")
    model, reasons = as_model(model), read_accepted(accepted)
    data = model.open_images(images, labels)
    classifier = open_classifier(model, data, device)
    found = find_base(base, model, classifier.classes)  # once, for the first scan and every rescan
    if method == "twin":
        require_base(found)
    scan_anew = partial(run_scan, base=found, effort=effort, reference=reference, device=device)
    stored = None if scan is None else decide(read_scan(scan, classifier.subject(data)), reasons)
    # A stored scan never clears a model: it may have stopped at a gap that is now accepted, and no check of a few
    # outputs proves that two networks are the same.
    if stored is None or stored.verdict == "nothing-found":
        first = scan_anew(model, images, labels, trigger=trigger, accepted=reasons, seed=seed)
    else:
        first = stored

    def result(outcome: Outcome, summary: str, **details: Any) -> RepairResult:
        scanned = {name: getattr(first, name) for name in ScanResult.model_fields if name not in ("kind", "seconds")}
        details |= {"method": method, "max_drop": max_drop, "seconds": time.perf_counter() - started}
        return RepairResult(outcome=outcome, outcome_summary=summary, **scanned | details | {"inputs": model.files})

    def rescan(repaired: Model, number: int) -> ScanResult:
        still_accepted = accepted_in_repair(first, repaired.weights_sha256())
        return scan_anew(repaired, data, accepted=still_accepted, seed=seed + number)

    findings, is_clear = first.open_findings, first.verdict == "nothing-found"
    if not findings and not (is_clear and method == "twin"):
        summary = f"{first.summary} The model was left alone.{TWIN_OFFER if is_clear and found.model else ''}"
        return result("nothing-found" if is_clear else "inconclusive", summary, model=model.network)
    case, selecting, judging = open_judges(classifier, data, found, seed)
    remedy = ImageRemedy(case, selecting, judging, rescan, method, guide, pixels)
    done = run_repair(remedy, first, max_drop) if findings else _rebuild(remedy, max_drop)
    chosen = done.candidate
    before, after = remedy.figures(chosen, first.findings)
    return result(
        done.outcome,
        done.summary + (LABELS_HELP if judging.labels is None and (after.loss or 0) > max_drop else ""),
        measure="agreement" if judging.labels is None else "accuracy",
        rounds=done.rounds,
        before=before,
        after=after,
        trade_off=None if method == "twin" else remedy.trade_off(chosen),
        examples=judging.examples(chosen, findings[0]) if findings else [],
        rescan=done.rescan,
        model=chosen.applied_to(model).network,
        filter=chosen.filter,
        files=done.files,
    )


def _rebuild(remedy: ImageRemedy, budget: float) -> Repair[Candidate, ScanResult]:
    """With no trigger to test it by, a repair can be priced and handed over, and never be called done."""
    twin = twin_candidate(remedy.case)
    loss = max(remedy.judging.measure(twin).loss, 0)
    summary = (
        "No trigger is known, so nothing shows that a backdoor was there or is gone. Rebuilding the model from its "
        f"base cost {remedy.describe_cost(loss)}, {'within' if loss <= budget else 'over'} the budget of {budget:g}."
    )
    return Repair("inconclusive", summary, twin, 1, remedy.rescan(twin, 1), as_attempt(remedy.export(twin)))
