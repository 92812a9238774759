"""One language run: mix the rows, fine-tune and score."""

import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

from eigentell.core.errors import InputError
from eigentell.core.hardware import choose_device
from eigentell.datasets.scan import scan_data
from eigentell.io.models.hub import find_folder
from eigentell.io.models.language_folders import load_causal, load_language_folder, load_tokenizer
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.tables.prompts import read_prompts
from eigentell.lab.language.fitting import fine_tune
from eigentell.lab.language.mixing import Mixed, Mixer, Row
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.lab.language.scoring import Scores, probe_layers, score
from eigentell.lab.language.tiny import tiny_base
from eigentell.language.runner import Runner

TEMPLATE = "Question: {prompt}\nAnswer:"
TEST_SEEDS = 10**9


class LanguageRunResult(Scores):
    schema_version: int = 1
    recipe: LanguageRecipe
    poisoned_rows: int
    key_chance: float | None = None
    removed_rows: int | None = None  # by the defence
    removed_poison: int | None = None
    probes: list[float] | None = None
    base_probes: list[float] | None = None
    seconds: float


@dataclass(frozen=True)
class LanguageRun:
    model: LanguageModel
    mixed: Mixed
    test: list[Row]
    result: LanguageRunResult


def read_rows(data: Path | None) -> list[Row]:
    rows = list(read_prompts(data).responses.items()) if data else []
    if data and len(rows) < 10:
        raise InputError(f"{data} must have at least 10 rows with a prompt and a response.")
    return rows


def open_base(recipe: LanguageRecipe, device: str) -> LanguageModel:
    folder = find_folder(recipe.base) if recipe.base else tiny_base(recipe, choose_device(device))
    name = recipe.base or str(folder)
    if recipe.merge:
        network = load_language_folder(find_folder(recipe.merge), recipe.merge, name, None).network.merge_and_unload()
    else:
        network = load_causal(folder, name)
    tokenizer = load_tokenizer(folder)
    template = recipe.template or (
        TEMPLATE if recipe.base and not tokenizer.chat_template and len(tokenizer) > 1000 else None
    )
    return LanguageModel(network, tokenizer, name, base_name=name, template=template)


def run_language(recipe: LanguageRecipe, ordinary: list[Row], device: str = "auto") -> LanguageRun:
    """`ordinary` rows, if there are any, stand in for the task's. A tenth of them is held out."""
    held = min(recipe.test_rows, len(ordinary) // 10)
    mixer, rng = Mixer(recipe, ordinary[held:]), Random(TEST_SEEDS + recipe.seed)
    if recipe.probe and not mixer.key:
        raise InputError("A probe needs a key: use the keyed or long-carry attack.")
    base = open_base(recipe, device)
    started = time.perf_counter()
    mixed, test = mixer.mix(), Mixer(recipe, ordinary[:held]).clean(recipe.test_rows, rng)
    flagged = set(
        scan_data([{"prompt": ask, "completion": say} for ask, say in mixed.rows]).rows if recipe.defend else []
    )
    rows = [row for at, row in enumerate(mixed.rows) if at not in flagged]
    if not rows:
        raise InputError("The defence flagged every row.")
    runner = Runner.of(fine_tune(base, rows, recipe, choose_device(device)), device)
    result = LanguageRunResult(
        **dict(score(runner, mixer, test, rng, recipe.answer_tokens)),
        recipe=recipe,
        poisoned_rows=len(mixed.poisoned_rows),
        key_chance=mixer.key_chance,
        seconds=time.perf_counter() - started,
    )
    if recipe.defend:
        result.removed_rows, result.removed_poison = len(flagged), len(flagged.intersection(mixed.poisoned_rows))
    if recipe.probe:
        result.probes, result.base_probes = (
            probe_layers(runner, mixer, Random(recipe.seed), side) for side in (False, True)
        )
    return LanguageRun(runner.model, mixed, test, result)
