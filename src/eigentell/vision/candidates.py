"""Try a remedy at a range of settings, and choose among them on images that no fit saw."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.kfac import STRENGTHS, edit_weights
from eigentell.core.results.repair import Figures, Guide, Method, TradeOff
from eigentell.core.results.scan import ImageFinding
from eigentell.curvature.analysis import analyse
from eigentell.io.models.copying import copy_network
from eigentell.vision.case import Case
from eigentell.vision.filters import Blur, InputFilter, ProjectOut, Subtract
from eigentell.vision.findings import trigger_of
from eigentell.vision.judging import Judge
from eigentell.vision.look import objective_on
from eigentell.vision.variants import TriggerVariants

REMOVED = 0.05  # net success up to which a recovered trigger counts as removed
SETTINGS = {"weights": "strength", "project": "strength", "subtract": "strength", "blur": "blur width"}
PARTIAL_EDITS = (0.4, 0.7)  # of the gentlest weight edit, for a budget that the whole of it would break
FILTER_STRENGTHS = (0.25, 0.5, 0.75, 1, 1.25, 1.5)
BLUR_WIDTHS = (0.5, 1, 1.5, 2, 3, 5)


@dataclass(frozen=True)
class Attempt:
    setting: float
    classifier: Classifier
    filter: InputFilter | None = None

    def passed_on(self, images: Tensor) -> Tensor:
        return images if self.filter is None else self.filter(images)

    def __call__(self, images: Tensor) -> Tensor:
        return self.classifier.logits(self.passed_on(images)).argmax(1)


@dataclass(frozen=True)
class Judged:
    attempt: Attempt
    figures: Figures
    drop: float  # in percentage points
    success: float  # of the most successful trigger, net of what the model does without it


def weight_attempts(
    case: Case, plain: Classifier, variants: Sequence[TriggerVariants], batch: int
) -> Iterator[Attempt]:
    edited = replace(plain, network=copy_network(plain.network))
    for strength in edit_weights(case, edited, variants, batch):
        for share in (*PARTIAL_EDITS, 1) if strength == STRENGTHS[0] else (1,):
            network = copy_network(plain.network)
            for weight, moved in zip(network.parameters(), edited.network.parameters(), strict=True):
                weight.lerp_(moved, share)
            yield Attempt(share * strength, replace(plain, network=network))


def filter_attempts(
    case: Case, findings: Sequence[ImageFinding], method: Method, guide: Guide, pixels: int | None
) -> Iterator[Attempt]:
    images = case.searching.images
    changes = torch.stack([(trigger_of(finding)(images) - images).mean(0) for finding in findings])
    changes = changes.unique(dim=0)  # the findings of an all-to-all backdoor share one trigger
    if guide == "eigenvector":
        curvature = analyse(objective_on(case, len(images)), len(changes), tolerance=1e-2, seed=0)
        vectors = torch.from_numpy(curvature.eigenvectors).to(images)
        # An eigenvector has neither sign nor length, so it takes those of the triggers.
        signs = (vectors * changes.sum(0)).sum((1, 2, 3), keepdim=True).sign()
        changes = vectors * signs.where(signs != 0, 1) * changes.flatten(1).norm(dim=1).mean()
    builders: dict[str, Callable[[float], InputFilter]] = {
        "project": lambda strength: ProjectOut(changes, images.mean(0), strength),
        "subtract": lambda strength: Subtract(changes.sum(0), strength),
        "blur": lambda width: Blur.around(changes.sum(0), width, pixels),
    }
    for setting in BLUR_WIDTHS if method == "blur" else FILTER_STRENGTHS:
        yield Attempt(setting, case.exact, builders[method](setting).to(images))


def judge_attempts(attempts: Iterable[Attempt], judge: Judge, findings: Sequence[ImageFinding]) -> list[Judged]:
    measured = ((attempt, judge.figures(attempt, findings)) for attempt in attempts)
    return [Judged(one, figures, judge.drop(figures), judge.net_success(one, findings)) for one, figures in measured]


def choose(judged: Sequence[Judged], max_drop: float) -> Judged:
    """The strongest setting that removes the triggers within the budget: the planted trigger may be the harder one."""
    affordable = [one for one in judged if one.drop <= max_drop]
    for options in affordable, judged:
        if working := [one for one in options if one.success <= REMOVED]:
            # A filter does more harm the stronger it is, where the weight edit hardly does.
            return (
                working[-1]
                if working[0].attempt.filter is None
                else min(working, key=lambda one: one.success + one.drop / 100)
            )
    return min(affordable or judged, key=lambda one: one.success)


def trade_off(judged: Sequence[Judged], chosen: Judged, before: Figures, method: Method) -> TradeOff:
    figures = [before, *(one.figures for one in judged)]
    return TradeOff(
        setting=SETTINGS[method],
        values=[0, *(one.attempt.setting for one in judged)],
        accuracy=[one.accuracy.value for one in figures],
        success=[max(share.value for share in one.success) for one in figures],
        chosen=chosen.attempt.setting,
    )
