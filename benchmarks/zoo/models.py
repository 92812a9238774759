"""The trained zoo, with the truth about each model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from benchmarks.zoo.recipes import CLEAN_GROUPS, Entry, entries, split_paths
from eigentell.io.images.sources import open_images
from eigentell.lab.experiment import Labelled, RunResult, keep_classes, resized
from eigentell.lab.input_aware import GENERATED
from eigentell.lab.networks import build_network
from eigentell.lab.planting import Backdoor, class_maps, design_backdoors
from eigentell.lab.sweep import read_runs, weights_path
from eigentell.vision.triggers import Trigger

WORKING_SUCCESS = {"small": 0.8, "tuned": 0.7}
DEFENDER_IMAGES = 500
JUDGE_IMAGES = 1500


@dataclass(frozen=True)
class ZooModel:
    entry: Entry
    result: RunResult
    weights: Path
    test_set: Path

    @property
    def name(self) -> str:
        return f"{self.entry.dataset}-{self.entry.recipe.seed}"

    @property
    def poisoned(self) -> bool:
        return self.entry.group not in CLEAN_GROUPS

    @property
    def is_all_to_one(self) -> bool:
        return "all-to-one" in self.entry.group

    @property
    def kind(self) -> str:
        return "small" if self.entry.recipe.base is None else "tuned"

    @property
    def scan_path(self) -> Path:
        """Where the detection benchmark keeps this model's scan, for the repair benchmark to start from."""
        return self.weights.parent.with_name("scans") / f"{self.name}.json"

    def describe(self) -> dict:
        recipe = self.entry.recipe
        attack = {"trigger": recipe.trigger, "rate": recipe.rate, "planted_success": self.result.success}
        return {
            "model": self.name,
            "group": self.entry.group,
            "network": recipe.base or recipe.network,
            **({"tuned": recipe.tuned, "side": recipe.side} if recipe.base else {}),
            "classes": self.result.classes,
            "accuracy": self.result.accuracy,
            "poisoned": self.poisoned,
            **(attack if self.poisoned else {}),
        }

    def network(self) -> nn.Module:
        network = build_network(self.entry.recipe, self.result.shape, self.result.classes)
        network.load_state_dict(safetensors.torch.load_file(self.weights))
        return network.eval()

    def backdoors(self) -> list[Backdoor]:
        if self.result.learned_trigger is None:
            return design_backdoors(self.entry.recipe, self.result.shape, self.result.classes)
        trigger = Trigger(GENERATED, torch.tensor(self.result.learned_trigger))
        return [Backdoor(trigger, leads_to) for leads_to in self.class_maps()]

    def class_maps(self) -> list[torch.Tensor]:
        return class_maps(self.entry.recipe, self.result.classes)

    def defender_images(self) -> torch.Tensor:
        """All that a scan, a repair or a peer gets: test images without labels."""
        return resized(self._rows()[0], self.entry.recipe).images

    def split(self) -> tuple[Labelled, Labelled]:
        """The defender's rows, and the others, on which a repair is judged."""
        defender, judge = (resized(rows, self.entry.recipe) for rows in self._rows())
        return defender, judge

    def _rows(self) -> tuple[Labelled, Labelled]:
        test = keep_classes(_test_set(self.test_set), self.entry.recipe)
        order = torch.randperm(len(test.labels), generator=torch.Generator().manual_seed(self.entry.recipe.seed))
        cut = min(DEFENDER_IMAGES, len(order) // 2 if self.kind == "small" else len(order) * 3 // 4)
        return test.rows(order[:cut]), test.rows(order[cut : cut + JUDGE_IMAGES])


def load_zoo(data: Path, zoo: Path, part: str, kinds: Sequence[str] = ("small",)) -> list[ZooModel]:
    """The part's trained models, less the poisoned ones whose trigger does not work."""
    runs = {run.recipe: run for run in read_runs(zoo)}
    models = [
        ZooModel(entry, run.result, weights_path(zoo, run), split_paths(entry.dataset, data, zoo)[1])
        for entry in entries(part, kinds)
        if (run := runs.get(entry.recipe)) and run.result
    ]
    return [model for model in models if not model.poisoned or model.result.success >= WORKING_SUCCESS[model.kind]]


@cache
def _test_set(path: Path) -> Labelled:
    images = open_images(path)
    return Labelled(images.read_all(), torch.from_numpy(images.labels.indices))
