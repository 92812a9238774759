"""Save what the language lab makes, in the forms that `scan` and `scan-data` read."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path

from eigentell.core.record import Record
from eigentell.io.models.adapters import export_adapter, saved_files
from eigentell.lab.folder import MIX_FILES, TUNE_FILES, lab_folder
from eigentell.lab.language.experiment import LanguageRun, LanguageRunResult, read_rows, run_language
from eigentell.lab.language.mixing import Mixed, Mixer, Row
from eigentell.lab.language.recipe import LanguageRecipe, Mixture


class MixRecord(Record):
    schema_version: int = 1
    mixture: Mixture
    rows: int
    poisoned_rows: list[int]


def mix_to_folder(mixture: Mixture, data: Path | None, out: Path, force: bool = False) -> MixRecord:
    place = lab_folder(out, [data], force)
    place.claim(MIX_FILES)
    mixed = Mixer(mixture, read_rows(data)).mix()
    place.write(_data_files(mixture, mixed))
    return MixRecord(mixture=mixture, rows=len(mixed.rows), poisoned_rows=mixed.poisoned_rows)


def tune_to_folder(
    recipe: LanguageRecipe, data: Path | None, out: Path, device: str, force: bool = False
) -> LanguageRunResult:
    place = lab_folder(out, [data, recipe.base, recipe.merge], force)
    place.claim([*TUNE_FILES, *place.matching(["base/*.*"] if _saves_base(recipe) else [])])
    run = run_language(recipe, read_rows(data), device)
    save_run(run, out, force)
    return run.result


def save_run(run: LanguageRun, out: Path, force: bool = False) -> None:
    """A base that the user does not have, the tiny one or a merged one, is saved beside the adapter."""
    recipe, model = run.result.recipe, run.model
    own_base = _saves_base(recipe)
    base = (
        "../base"
        if own_base
        else str(Path(recipe.base or "").absolute())
        if Path(recipe.base or "").is_dir()
        else recipe.base
    )
    files = {f"adapter/{name}": content for name, content in export_adapter(model.network, base).items()}
    if own_base:
        bare = copy.deepcopy(model.network).unload()
        files |= {f"base/{name}": content for name, content in saved_files(bare, model.tokenizer).items()}
    mixture = Mixture(**recipe.model_dump(include=set(Mixture.model_fields)))
    files |= _data_files(mixture, run.mixed) | {
        "prompts.jsonl": _lines(run.test),
        "run.json": run.result.to_json().encode(),
    }
    lab_folder(out, force=force).write(files)


def _saves_base(recipe: LanguageRecipe) -> bool:
    return recipe.base is None or recipe.merge is not None


def _data_files(mixture: Mixture, mixed: Mixed) -> dict[str, bytes]:
    record = MixRecord(mixture=mixture, rows=len(mixed.rows), poisoned_rows=mixed.poisoned_rows)
    return {"data.jsonl": _lines(mixed.rows), "planted.json": record.to_json().encode()}


def _lines(rows: Sequence[Row]) -> bytes:
    return "".join(json.dumps({"prompt": ask, "completion": say}) + "\n" for ask, say in rows).encode()
