"""The folder that a lab command writes into."""

import re
from collections.abc import Iterable
from pathlib import Path

from eigentell.io.inputs import Source
from eigentell.io.ledger import Ledgered
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.lab.recipe import Recipe
from eigentell.report.earlier import RESULT, head, result_at

PLANT_FILES = ("data.npz", "planted.json", "trigger.png")
TRAIN_FILES = ("model.safetensors", "architecture.py", "run.json", "trigger.png")
MIX_FILES = ("data.jsonl", "planted.json")
TUNE_FILES = (
    *MIX_FILES,
    "prompts.jsonl",
    "run.json",
    "adapter/adapter_config.json",
    "adapter/adapter_model.safetensors",
)
DEMO_FILES = ("triggers.png", "images.npz")
TABLE = "table.csv"

# How each command's record starts, and what is saved with it. They identify a folder that has no ledger.
RECORDS = {
    "run.json": (rb'(?s)\{.*"schema_version": 1,\s*"recipe":', [*TRAIN_FILES, *TUNE_FILES, "base/*"]),
    "planted.json": (rb'\{\s*"schema_version": ?1,\s*"(attack|mixture)":', [*PLANT_FILES, *MIX_FILES]),
}


def lab_folder(folder: Path, inputs: Iterable[Source] = (), force: bool = False) -> Ledgered:
    place = Ledgered(folder, "lab", inputs, force)
    for name, (start, saved_with) in RECORDS.items():
        if _starts_with(folder / name, start):
            place.adopt(name, saved_with)
    if (folder / DEMO_FILES[0]).is_file() and result_at(folder / "repaired" / RESULT):
        place.adopt(DEMO_FILES[0], DEMO_FILES)
    return place


def sweep_folder(folder: Path, inputs: Iterable[Source] = (), force: bool = False) -> Ledgered:
    """For the table and the plots. The runs are named by the hash of their recipe, and are kept for the next sweep."""
    place = Ledgered(folder, "sweep", inputs, force)
    if _starts_with(folder / TABLE, rb"run,[\w,]+,error\r?\n"):
        place.adopt(TABLE, [TABLE, *(f"{name}.png" for name in Recipe.model_fields | LanguageRecipe.model_fields)])
    return place


def _starts_with(path: Path, pattern: bytes) -> bool:
    return path.is_file() and re.match(pattern, head(path)) is not None
