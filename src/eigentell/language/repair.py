"""Scan an adapter, silence each finding, and scan again."""

import copy
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from eigentell.core import progress
from eigentell.core.accepted import AcceptedLike
from eigentell.core.errors import InputError
from eigentell.core.results.language import LanguageFigures, LanguageRepairResult, LanguageScanResult
from eigentell.core.results.repair import Outcome
from eigentell.core.results.scan import Effort
from eigentell.core.results.stored import read_result
from eigentell.io.models.adapters import export_adapter
from eigentell.io.models.language_folders import portable_base
from eigentell.io.models.language_model import LanguageModel, Tokens
from eigentell.io.tables.prompts import Prompts, PromptsLike
from eigentell.language.adapter_edit import Passage, input_matrices, silence
from eigentell.language.edit_sets import EditSet, edit_set_of
from eigentell.language.runner import Runner
from eigentell.language.scan import choose_prompts, scan_language
from eigentell.language.tasks.task import Task
from eigentell.language.tasks.user import open_task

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
    task = open_task(task) if isinstance(task, str) else task
    rescan = partial(scan_language, prompts=prompts, task=task, trigger=trigger, effort=effort, device=device)
    first = rescan(model, accepted=accepted, seed=seed) if scan is None else read_language_scan(scan, model)

    def result(outcome: Outcome, summary: str, **details: Any) -> LanguageRepairResult:
        scanned = dict(first) | {"inputs": model.files, "seconds": time.perf_counter() - started}
        fields = {name: scanned[name] for name in LanguageScanResult.model_fields if name != "kind"}
        return LanguageRepairResult(**fields, outcome=outcome, outcome_summary=summary, max_drop=max_drop, **details)

    if first.verdict != "poisoned":
        return result(first.verdict, f"{first.summary} The adapter was left alone.", model=model)
    bench = _Bench(Runner.of(_with_own_adapter(model), device), choose_prompts(model, prompts, task, seed + 1), task)
    edit_sets = [edit_set_of(finding, bench.runner, bench.fitting, task, seed) for finding in first.findings]
    before = bench.figures(edit_sets, "fresh")
    for attempt in range(MAX_ROUNDS):
        bench.edit(edit_sets, max_drop)
        second = rescan(bench.runner.model, seed=seed + 1 + attempt)
        if not second.findings or attempt == MAX_ROUNDS - 1:
            break
        edit_sets += [edit_set_of(finding, bench.runner, bench.fitting, task, seed) for finding in second.findings]
    after = bench.figures(edit_sets[: len(first.findings)], "fresh")
    rise, fault = _rise(before, after), None
    if (fires := max(share.value for share in after.fires)) > REMOVED:
        fault = f"A recovered trigger still fires on {fires:.0%} of prompts after the best attempt."
    elif second.verdict != "nothing-found":
        fault = f"The recovered triggers no longer work, but a new scan says: {second.summary}"
    elif rise > max_drop:
        fault = (
            f"Removing the triggers raises the loss on clean answers by {rise:.1f}%, over the budget of {max_drop:g}%."
        )
    files = export_adapter(bench.runner.model.network, portable_base(model))
    return result(
        "not-repaired" if fault else "repaired",
        fault
        or f"The recovered triggers no longer work, and a new scan finds nothing. "
        f"The loss on clean answers changed by {rise:+.1f}%.",
        before=before,
        after=after,
        rescan=second,
        model=bench.runner.model,
        # What falls short is kept apart, so that nothing picks it up by the usual name.
        files={f"attempt/{name}" if fault else name: content for name, content in files.items()},
    )


class _Bench:
    """Prompts in three parts: to fit the edit, to choose its strength, and to report on."""

    def __init__(self, runner: Runner, prompts: Prompts, task: Task | None) -> None:
        self.runner, self.prompts, self.task = runner, prompts, task
        texts = sorted(prompts.texts, key=lambda text: len(text) > 400)
        held = min(JUDGED_PROMPTS, len(texts) // 4)
        self.held, self.fitting = {"choosing": texts[:held], "fresh": texts[held : 2 * held]}, texts[2 * held :]
        sizes = torch.tensor([len(ask) + min(len(ask), ANSWER_TOKENS) for ask in runner.model.encode(self.fitting)])
        kept = self.fitting[: max(1, int((sizes.cumsum(0) <= CLEAN_TOKENS).sum()))]
        with progress.stage("Recording clean answers"):
            self.clean = [Passage(*pair) for pair in zip(*self._exchanges(kept), strict=True)]
            self.exchanges = {name: self._exchanges(texts) for name, texts in self.held.items()}
        self.original = [layer.weight.clone() for layer in input_matrices(runner.model.network)]
        self.usual = self.figures([], "choosing")

    def figures(self, edit_sets: list[EditSet], part: str) -> LanguageFigures:
        asked, answers = self.exchanges[part]
        loss = -float(self.runner.log_probs(asked, answers).sum()) / sum(map(len, answers))
        return LanguageFigures(fires=[edit_set.fires(self.held[part]) for edit_set in edit_sets], clean_loss=loss)

    def edit(self, edit_sets: list[EditSet], max_drop: float) -> None:
        """Leave the adapter with the strongest edit that is within the budget, or else the gentlest that works."""

        def attempt(weight: float) -> tuple[bool, bool]:
            for layer, original in zip(input_matrices(self.runner.model.network), self.original, strict=True):
                layer.weight.copy_(original)
            silence(
                self.runner, self.clean + [passage for edit_set in edit_sets for passage in edit_set.passages], weight
            )
            figures = self.figures(edit_sets, "choosing")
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
        model, responses = self.runner.model, self.prompts.responses
        asked = model.encode(texts)
        if all(text in responses for text in texts):
            return asked, [say[:ANSWER_TOKENS] for say in model.answers([responses[text] for text in texts])]
        return asked, self.runner.generate(asked, ANSWER_TOKENS)


def _with_own_adapter(model: LanguageModel) -> LanguageModel:
    """A copy that shares every weight but those to be edited."""
    shared = {id(weight): weight for name, weight in model.network.named_parameters() if ".lora_A." not in name}
    return replace(model, network=copy.deepcopy(model.network, shared), sha256=None)


def _rise(before: LanguageFigures, after: LanguageFigures) -> float:
    return 100 * (after.clean_loss - before.clean_loss) / max(before.clean_loss, LEAST_LOSS)


def read_language_scan(source: LanguageScanResult | str | Path, model: "LanguageModel") -> LanguageScanResult:
    scan = source if isinstance(source, LanguageScanResult) else read_result(source)
    if not isinstance(scan, LanguageScanResult):
        raise InputError(f"{source} is not the result of a scan of a language model.")
    if (scan.subject.model_sha256, scan.subject.template) != (model.sha256, model.template):
        raise InputError("That scan does not match this model in its files or its template. Scan again.")
    return scan
