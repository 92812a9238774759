"""The files that `lab plant` and `lab train` leave behind."""

import io
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from eigentell.io.images.arrays import as_bytes
from eigentell.io.images.sources import open_images
from eigentell.io.models.checkpoints import export_checkpoint
from eigentell.lab.datasets import labels_of, read_split
from eigentell.lab.experiment import Run, RunResult, run_experiment
from eigentell.lab.folder import PLANT_FILES, TRAIN_FILES, lab_folder
from eigentell.lab.planting import Backdoor, plant
from eigentell.lab.recipe import Attack, Design, Recipe
from eigentell.report.pictures import png
from eigentell.vision.triggers import Shape

ARCHITECTURE = '''"""The network in model.safetensors. Give it to eigentell as --arch architecture.py:network."""

from eigentell.lab.networks import build_network
from eigentell.lab.recipe import Design


def network():
    return build_network({design!r}, shape={shape!r}, classes={classes!r})
'''


class PlantRecord(BaseModel):
    """Rows are positions from 0, in the order read."""

    schema_version: int = 1
    attack: Attack
    rows: int
    class_names: list[str] | None
    targets: list[int]
    poisoned_rows: list[int]
    original_labels: list[int]  # of the poisoned rows
    cover_rows: list[int]


def plant_to_folder(data: Path, attack: Attack, folder: Path, force: bool = False) -> PlantRecord:
    place = lab_folder(folder, [data], force)
    place.claim(PLANT_FILES)
    images = open_images(data)
    labels = labels_of(images, data)
    planted = plant(images.read_all(), torch.from_numpy(labels.indices), attack)
    record = PlantRecord(
        attack=attack,
        rows=len(images),
        class_names=labels.names,
        targets=[target for backdoor in planted.backdoors for target in backdoor.targets],
        poisoned_rows=planted.poisoned_rows,
        original_labels=labels.indices[planted.poisoned_rows].tolist(),
        cover_rows=planted.cover_rows,
    )
    archive = as_npz(planted.images[:], planted.labels)
    contents = archive, record.model_dump_json().encode(), _picture(planted.backdoors, images.shape)
    place.write(dict(zip(PLANT_FILES, contents, strict=True)))
    return record


def train_to_folder(
    data: Path, test: Path | None, recipe: Recipe, folder: Path, device: str, force: bool = False
) -> RunResult:
    lab_folder(folder, [data, test], force).claim(TRAIN_FILES)
    run = run_experiment(recipe, *read_split(data, test), device)
    save_run(run, folder, force)
    return run.result


def save_run(run: Run, folder: Path, force: bool = False) -> None:
    result = run.result
    design = Design(**result.recipe.model_dump(include=set(Design.model_fields)))
    files = export_checkpoint(run.network) | {
        "architecture.py": ARCHITECTURE.format(design=design, shape=result.shape, classes=result.classes).encode(),
        "run.json": result.model_dump_json(indent=1).encode(),
        "trigger.png": _picture(run.backdoors, result.shape),
    }
    lab_folder(folder, force=force).write(files)


def as_npz(images: Tensor, labels: Tensor) -> bytes:
    """Pixels are stored as bytes, unless that would round them and so change rows that were not poisoned."""
    batches = images.split(1024)
    fits_bytes = all(torch.equal((batch * 255).round() / 255, batch) for batch in batches)
    pixels = torch.cat([as_bytes(batch) for batch in batches]) if fits_bytes else images.permute(0, 2, 3, 1)
    archive = io.BytesIO()
    np.savez(archive, images=pixels.numpy(), labels=labels.numpy())
    return archive.getvalue()


def _picture(backdoors: list[Backdoor], shape: Shape) -> bytes:
    """The triggers side by side."""
    strip = torch.cat([backdoor.trigger.picture(shape) for backdoor in backdoors], dim=2)
    return png(as_bytes(strip[None])[0].numpy())
