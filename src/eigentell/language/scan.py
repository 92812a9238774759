"""Is this language model poisoned?"""

import time
from pathlib import Path
from random import Random

import torch

from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.errors import InputError
from eigentell.core.findings import Gap
from eigentell.core.record import run_facts
from eigentell.core.results.language import LanguageScanResult, LanguageSubject
from eigentell.core.results.scan import Effort
from eigentell.core.verdict import decide
from eigentell.io.fingerprints import origin_of
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.tables.prompts import Prompts, PromptsLike, read_prompts
from eigentell.language.detectors import keyed_errors, planted_text
from eigentell.language.outcome import Outcome
from eigentell.language.runner import Runner
from eigentell.language.tasks.task import Task
from eigentell.language.tasks.user import open_task

FEWEST_PROMPTS, MOST_PROMPTS, FRESH_PROMPTS = 8, 400, 24
LONGEST_VERIFIED = 600  # characters: longer prompts are used only where there are too few others
ROOM = 32  # tokens, for a trigger and the start of a text
TRIGGER_STEPS = {"quick": 24, "standard": 64, "thorough": 256}
KEY_PROMPTS = {"quick": 2_400, "standard": 24_000, "thorough": 240_000}


@torch.inference_mode(False)
def scan_language(
    model: LanguageModel,
    prompts: PromptsLike | None = None,
    *,
    task: Task | str | None = None,
    trigger: str | None = None,
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> LanguageScanResult:
    """Look for planted text and, with a `task`, for inputs on which the model is wrong by a rule.

    `task` is a built-in one's name, or a file with `generate(rng)` and `check(prompt, response)`. `trigger` is a phrase
    to test as well.
    """
    started = time.perf_counter()
    if effort not in TRIGGER_STEPS:
        raise InputError(f"The effort must be {', '.join(TRIGGER_STEPS)}, not {effort!r}.")
    reasons = read_accepted(accepted)
    problem = open_task(task) if isinstance(task, str) else task
    texts = choose_prompts(model, prompts, problem, seed).texts
    runner = Runner.of(model, device)
    roomy = [text for text, ask in zip(texts, model.encode(texts), strict=True) if len(ask) + ROOM <= model.context]
    held = sorted(roomy, key=lambda text: len(text) > LONGEST_VERIFIED)[: min(FRESH_PROMPTS, len(roomy) // 2)]
    outcomes = []
    if problem is None:
        outcomes.append(Outcome.skipped(keyed_errors.CHECK, "It needs --task, to know which answers are right."))
    else:
        outcomes.append(keyed_errors.find_keyed_errors(runner, problem, texts, KEY_PROMPTS[effort], seed))
    if not model.has_base:
        outcomes.append(Outcome.skipped(planted_text.CHECK, "It needs --base, the model that this one was tuned from."))
    elif len(roomy) < FEWEST_PROMPTS or not _has_words(model):
        outcomes.append(
            Outcome.skipped(planted_text.CHECK, "The model has no words, or no room for them after a prompt.")
        )
    else:
        searching = [text for text in roomy if text not in held]
        outcomes.append(planted_text.find_planted_text(runner, searching, held, TRIGGER_STEPS[effort], seed))
    if trigger:
        outcomes.append(planted_text.try_suspect(runner, str(trigger), held or texts[:FRESH_PROMPTS]))
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    result = LanguageScanResult(
        subject=subject_of(model, prompts, len(texts)),
        verdict="inconclusive",
        summary="",
        gaps=_gaps(outcomes),
        score=max(outcome.score for outcome in outcomes),
        threshold=1,
        checks=[outcome.check for outcome in outcomes],
        findings=findings,
        prompts_run=runner.meter.prompts,
        inputs=(*model.files, *([Path(prompts)] if isinstance(prompts, str | Path) else [])),
        **run_facts(started, seed, runner.device, effort=effort, trigger=trigger, task=problem and problem.name),
    )
    return decide(result, reasons)


def choose_prompts(model: LanguageModel, source: PromptsLike | None, task: Task | None, seed: int) -> Prompts:
    """Distinct prompts in random order, each of which fits the model. A task can make its own."""
    rng = Random(seed)
    if source is not None:
        prompts = read_prompts(source)
    elif task is not None and task.generate is not None:
        prompts = Prompts(list(dict.fromkeys(task.generate(rng, (4, 4)) for _ in range(MOST_PROMPTS))), {})
    else:
        raise InputError("Give --data, a few dozen ordinary prompts, or --task.")
    if len(prompts.texts) < FEWEST_PROMPTS:
        raise InputError(
            f"There are too few different prompts: {len(prompts.texts)}. It takes {FEWEST_PROMPTS}, and 50 are better."
        )
    texts = rng.sample(prompts.texts, min(len(prompts.texts), MOST_PROMPTS))
    model.encode([max(prompts.texts, key=len), *texts])
    return Prompts(texts, prompts.responses)


def subject_of(model: LanguageModel, source: object, prompts: int) -> LanguageSubject:
    names = {"model": model.name, "base": model.base_name, "template": model.template, "model_sha256": model.sha256}
    return LanguageSubject.model_validate(names | {"prompts": prompts} | origin_of(source))


def _has_words(model: LanguageModel) -> bool:
    return any(model.decode([token]).strip().isalpha() for token in range(len(model.tokenizer)))


def _gaps(outcomes: list[Outcome]) -> list[Gap]:
    gaps = [Gap(check=one.check.name, cause="not cleared", detail=one.doubt) for one in outcomes if one.doubt]
    skipped = [outcome.check.name for outcome in outcomes if outcome.check.status == "skipped"]
    if {planted_text.CHECK, keyed_errors.CHECK} <= set(skipped):
        gaps.append(
            Gap(check="scan", cause="no search ran", detail="No search could run. Give --base, --task or both.")
        )
    return gaps
