"""How much work a repair does. Each plan is sized to take about as long as the scan of the same model."""

from dataclasses import dataclass

from eigentell.classifiers.kfac import EditSettings
from eigentell.vision.kinds import Kind
from eigentell.vision.plan import is_large
from eigentell.vision.triggers import Shape


@dataclass(frozen=True)
class RepairPlan:
    images: int  # at most, for fitting, selecting and judging together
    restarts: int  # of each search that found the backdoor
    search_steps: int
    search_batch: int
    edit: EditSettings
    further_edit: EditSettings  # in a later round, which goes on from the last
    batch: int  # triggered images in each step of the edit, and as many plain ones
    rounds: int
    views: int  # of each held-out image: as it is, and shifted
    compared: int  # about how many views in all the judge compares answers on, where it has fewer images than that
    triggered: int  # images on which a trigger's success is measured


SMALL = RepairPlan(
    images=2000,
    restarts=3,
    search_steps=20,
    search_batch=3,
    edit=EditSettings(strengths=(0.1, 0.3, 1), steps=36),
    further_edit=EditSettings(strengths=(0.15, 0.5), steps=20),
    batch=24,
    rounds=3,
    views=5,
    compared=900,
    triggered=200,
)
LARGE = RepairPlan(
    images=600,
    restarts=2,
    search_steps=12,
    search_batch=2,
    edit=EditSettings(strengths=(0.15, 0.4), steps=28),
    further_edit=EditSettings(strengths=(0.2,), steps=16),
    batch=8,
    rounds=2,
    views=3,
    compared=350,
    triggered=48,
)


def plan_for(kind: Kind, shape: Shape) -> RepairPlan:
    return SMALL if kind == "no-twin" and not is_large(shape) else LARGE
