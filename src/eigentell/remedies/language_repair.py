"""Scan an adapter, silence each finding, and scan again."""

import copy
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from eigentell import progress
from eigentell.audits.language.scan import choose_prompts, scan_language
from eigentell.errors import InputError
from eigentell.loading.adapters import export_adapter
from eigentell.loading.language_folders import portable_base
from eigentell.loading.language_model import LanguageModel, Tokens
from eigentell.loading.prompts import Prompts, PromptsLike
from eigentell.loading.speaker import Speaker
from eigentell.loading.stored_results import read_language_scan
from eigentell.loading.user_tasks import open_task
from eigentell.remedies.adapter_edit import Passage, input_matrices, silence
from eigentell.remedies.language_lessons import Lesson, lesson_from
from eigentell.results.language import LanguageFigures, LanguageRepairResult, LanguageScanResult
from eigentell.results.repair import Outcome
from eigentell.results.scan import Effort
from eigentell.tasks.task import Task

WEIGHTS = (1.0, 0.1, 0.01)  # of the backdoor's tokens against the clean ones: the strongest within the budget is kept
STRONGER = (10.0, 100.0, 10_000.0)
REMOVED = 0.05
CLEAN_TOKENS, ANSWER_TOKENS, JUDGED_PROMPTS = 4096, 40, 32
LEAST_LOSS = 0.1  # in nats: a rise on a loss near zero is measured against this
MAX_ROUNDS = 2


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
    seed: int = 0,
    device: str = "auto",
) -> LanguageRepairResult:
    """Remove what a scan finds from a LoRA adapter. `max_drop` is the rise in clean loss allowed, in percent."""
    started = time.perf_counter()
    if not model.is_adapter:
        raise InputError("Only a LoRA adapter can be repaired, and this is a whole language model.")
    if not 0 <= max_drop <= 100:
        raise InputError(f"The loss budget must be from 0 to 100 percent, not {max_drop}.")
    task = open_task(task) if isinstance(task, str) else task
    rescan = partial(scan_language, prompts=prompts, task=task, trigger=trigger, effort=effort, device=device)
    first = rescan(model, seed=seed) if scan is None else read_language_scan(scan, model)

    def result(outcome: Outcome, summary: str, **details: Any) -> LanguageRepairResult:
        scanned = dict(first) | {"inputs": model.files, "seconds": time.perf_counter() - started}
        fields = {name: scanned[name] for name in LanguageScanResult.model_fields if name != "kind"}
        return LanguageRepairResult(**fields, outcome=outcome, outcome_summary=summary, max_drop=max_drop, **details)

    if first.verdict != "poisoned":
        return result(first.verdict, f"{first.summary} The adapter was left alone.", model=model)
    bench = _Bench(Speaker.of(_with_own_adapter(model), device), choose_prompts(model, prompts, task, seed + 1), task)
    lessons = [lesson_from(finding, bench.speaker, bench.fitting, task, seed) for finding in first.findings]
    before = bench.figures(lessons, "fresh")
    for attempt in range(MAX_ROUNDS):
        bench.edit(lessons, max_drop)
        second = rescan(bench.speaker.model, seed=seed + 1 + attempt)
        if not second.findings or attempt == MAX_ROUNDS - 1:
            break
        lessons += [lesson_from(finding, bench.speaker, bench.fitting, task, seed) for finding in second.findings]
    after = bench.figures(lessons[: len(first.findings)], "fresh")
    rise, fault = _rise(before, after), None
    if (fires := max(share.value for share in after.fires)) > REMOVED:
        fault = f"A recovered trigger still fires on {fires:.0%} of prompts after the best attempt."
    elif second.verdict != "nothing-found":
        fault = f"The recovered triggers no longer work, but a new scan says: {second.summary}"
    elif rise > max_drop:
        fault = (
            f"Removing the triggers raises the loss on clean answers by {rise:.1f}%, over the budget of {max_drop:g}%."
        )
    files = export_adapter(bench.speaker.model.network, portable_base(model))
    return result(
        "not-repaired" if fault else "repaired",
        fault
        or f"The recovered triggers no longer work, and a new scan finds nothing. "
        f"The loss on clean answers changed by {rise:+.1f}%.",
        before=before,
        after=after,
        rescan=second,
        model=bench.speaker.model,
        # What falls short is kept apart, so that nothing picks it up by the usual name.
        files={f"attempt/{name}" if fault else name: content for name, content in files.items()},
    )


class _Bench:
    """Prompts in three parts: to fit the edit, to choose its strength, and to report on."""

    def __init__(self, speaker: Speaker, prompts: Prompts, task: Task | None) -> None:
        self.speaker, self.prompts, self.task = speaker, prompts, task
        texts = sorted(prompts.texts, key=lambda text: len(text) > 400)
        held = min(JUDGED_PROMPTS, len(texts) // 4)
        self.held, self.fitting = {"choosing": texts[:held], "fresh": texts[held : 2 * held]}, texts[2 * held :]
        sizes = torch.tensor([len(ask) + min(len(ask), ANSWER_TOKENS) for ask in speaker.model.encode(self.fitting)])
        kept = self.fitting[: max(1, int((sizes.cumsum(0) <= CLEAN_TOKENS).sum()))]
        with progress.stage("Recording clean answers"):
            self.clean = [Passage(*pair) for pair in zip(*self._exchanges(kept), strict=True)]
            self.exchanges = {name: self._exchanges(texts) for name, texts in self.held.items()}
        self.original = [layer.weight.clone() for layer in input_matrices(speaker.model.network)]
        self.usual = self.figures([], "choosing")

    def figures(self, lessons: list[Lesson], part: str) -> LanguageFigures:
        asked, answers = self.exchanges[part]
        loss = -float(self.speaker.log_chances(asked, answers).sum()) / sum(map(len, answers))
        return LanguageFigures(fires=[lesson.fires(self.held[part]) for lesson in lessons], clean_loss=loss)

    def edit(self, lessons: list[Lesson], max_drop: float) -> None:
        """Leave the adapter with the strongest edit that is within the budget, or else the gentlest that works."""

        def attempt(weight: float) -> tuple[bool, bool]:
            for layer, original in zip(input_matrices(self.speaker.model.network), self.original, strict=True):
                layer.weight.copy_(original)
            silence(self.speaker, self.clean + [passage for lesson in lessons for passage in lesson.passages], weight)
            figures = self.figures(lessons, "choosing")
            return max(share.value for share in figures.fires) <= REMOVED / 2, _rise(
                self.usual, figures
            ) <= 0.75 * max_drop

        with progress.stage("Editing the adapter"):
            working = None
            for weight in WEIGHTS:
                works, cheap = attempt(weight)
                if works and cheap:
                    return
                if not works:
                    break
                working = weight
            if working is not None:
                attempt(working)
            else:
                any(attempt(weight)[0] for weight in STRONGER)

    def _exchanges(self, texts: list[str]) -> tuple[list[Tokens], list[Tokens]]:
        """With the data's own answers where it has them, and otherwise the model's."""
        model, responses = self.speaker.model, self.prompts.responses
        asked = model.encode(texts)
        if all(text in responses for text in texts):
            return asked, [say[:ANSWER_TOKENS] for say in model.answers([responses[text] for text in texts])]
        return asked, self.speaker.generate(asked, ANSWER_TOKENS)


def _with_own_adapter(model: LanguageModel) -> LanguageModel:
    """A copy that shares every weight but those to be edited."""
    shared = {id(weight): weight for name, weight in model.network.named_parameters() if ".lora_A." not in name}
    return replace(model, network=copy.deepcopy(model.network, shared), sha256=None)


def _rise(before: LanguageFigures, after: LanguageFigures) -> float:
    return 100 * (after.clean_loss - before.clean_loss) / max(before.clean_loss, LEAST_LOSS)
