"""Is this language model poisoned?"""

import time
from pathlib import Path
from random import Random
from typing import get_args

import torch

from eigentell.core.accepted import AcceptedLike, read_accepted
from eigentell.core.detector import Evidence, run_detectors
from eigentell.core.errors import InputError
from eigentell.core.findings import Gap
from eigentell.core.record import run_facts
from eigentell.core.results.language import LanguageFinding, LanguageScanResult, LanguageSubject
from eigentell.core.results.scan import SUSPECT_CHECK, Effort
from eigentell.core.verdict import decide
from eigentell.io.fingerprints import origin_of
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.tables.prompts import Prompts, PromptsLike, read_prompts
from eigentell.language.case import FEWEST_PROMPTS, Case
from eigentell.language.detectors import DETECTORS
from eigentell.language.runner import Runner
from eigentell.language.tasks.task import Task
from eigentell.language.tasks.user import open_task

MOST_PROMPTS = 400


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
    to test as well. `accepted` is a TOML file, or a mapping of ids to reasons.
    """
    started = time.perf_counter()
    if effort not in get_args(Effort):
        raise InputError(f"The effort must be {', '.join(get_args(Effort))}, not {effort!r}.")
    reasons, problem = read_accepted(accepted), open_task(task) if isinstance(task, str) else task
    texts = choose_prompts(model, prompts, problem, seed).texts
    runner = Runner.of(model, device)
    case = Case(runner, texts, problem, trigger, effort, seed, reasons)
    evidence = run_detectors(DETECTORS, case, Evidence[LanguageFinding]())
    # One phrase that does nothing is no evidence that the model is clean.
    if (
        not any(check.status == "ran" and check.name != SUSPECT_CHECK for check in evidence.checks)
        and not evidence.gaps
    ):
        detail = "No search could run. Give --base, --task or both."
        evidence |= Evidence(gaps=[Gap(check="search", cause="no search could run", detail=detail)])
    result = LanguageScanResult(
        subject=subject_of(model, prompts, len(texts)).model_copy(update={"weights_sha256": case.weights_sha256}),
        **evidence.fields(),
        threshold=1,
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
