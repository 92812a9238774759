"""Scan an adapter, silence each finding, and scan again."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.errors import InputError
from eigentell.core.results.language import LanguageRepairResult, LanguageScanResult
from eigentell.core.results.repair import Outcome
from eigentell.core.results.scan import Effort
from eigentell.core.results.stored import read_result
from eigentell.core.verdict import decide
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.tables.prompts import PromptsLike
from eigentell.language.adapter_remedy import AdapterRemedy
from eigentell.language.scan import choose_prompts, scan_language
from eigentell.language.tasks.task import Task
from eigentell.language.tasks.user import open_task
from eigentell.remedies.loop import accepted_in_repair, run_repair


@torch.inference_mode(False)
def repair_language(
    model: LanguageModel,
    prompts: PromptsLike | None = None,
    *,
    task: Task | str | None = None,
    trigger: str | None = None,
    scan: LanguageScanResult | str | Path | None = None,
    max_drop: float = 2.0,
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> LanguageRepairResult:
    """Remove what a scan finds from a LoRA adapter. `max_drop` is the rise in clean loss allowed, in percent."""
    started = time.perf_counter()
    if not model.is_adapter:
        raise InputError("Only a LoRA adapter can be repaired, and this is a whole language model.")
    if not 0 <= max_drop <= 100:
        raise InputError(f"The loss budget must be from 0 to 100 percent, not {max_drop}.")
    task, reasons = open_task(task) if isinstance(task, str) else task, read_accepted(accepted)
    scan_anew = partial(scan_language, prompts=prompts, task=task, trigger=trigger, effort=effort, device=device)
    stored = None if scan is None else decide(read_language_scan(scan, model), reasons)
    # A stored scan never clears a model: it may have lacked the task, or have stopped at a key that is now accepted.
    # Nor is one reused that has no hash of the weights, as its base may have changed.
    if stored and stored.open_findings and stored.subject.weights_sha256:
        first = stored
    else:
        first = scan_anew(model, accepted=reasons, seed=seed)

    def result(outcome: Outcome, summary: str, **details: Any) -> LanguageRepairResult:
        scanned = dict(first) | {"inputs": model.files, "seconds": time.perf_counter() - started}
        fields = {name: scanned[name] for name in LanguageScanResult.model_fields if name != "kind"}
        return LanguageRepairResult(**fields, outcome=outcome, outcome_summary=summary, max_drop=max_drop, **details)

    def rescan(repaired: LanguageModel, seed: int) -> LanguageScanResult:
        return scan_anew(repaired, accepted=accepted_in_repair(first, repaired.weights_sha256()), seed=seed)

    if not first.open_findings:
        outcome: Outcome = "nothing-found" if first.verdict == "nothing-found" else "inconclusive"
        return result(outcome, f"{first.summary} The adapter was left alone.", model=model)
    remedy = AdapterRemedy(model, choose_prompts(model, prompts, task, seed + 1), task, rescan, seed, device)
    done = run_repair(remedy, first, max_drop)
    before, after = (remedy.figures(matrices, first.findings) for matrices in (remedy.original, done.candidate))
    repaired = remedy.model_with(done.candidate)
    return result(
        done.outcome, done.summary, before=before, after=after, rescan=done.rescan, model=repaired, files=done.files
    )


def read_language_scan(source: LanguageScanResult | str | Path, model: LanguageModel) -> LanguageScanResult:
    """An earlier scan, if it is of this model."""
    scan = source if isinstance(source, LanguageScanResult) else read_result(source)
    if not isinstance(scan, LanguageScanResult):
        raise InputError(f"{source} is not the result of a scan of a language model.")
    subject = scan.subject
    hashes = [(subject.weights_sha256, model.weights_sha256()), (subject.model_sha256, model.sha256)]
    known = [then == now for then, now in hashes if then and now]
    if not known or not all(known) or subject.template != model.template:
        raise InputError("That scan does not match this model in its weights, base, files or template. Scan again.")
    return scan
