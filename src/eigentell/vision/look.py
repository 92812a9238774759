"""The first step of a scan: the curvature, which gives starting points and pictures."""

from collections.abc import Iterator

from torch import Tensor

from eigentell.core.results.spectrum import Curvature
from eigentell.curvature.analysis import analyse
from eigentell.curvature.losses import LOSSES
from eigentell.curvature.objective import Objective
from eigentell.vision.case import Case

EIGENPAIRS = 6
CURVATURE_VALUES = 2**17  # pixels × images
CURVATURE_RANK = 4


def measure_curvature(case: Case, seed: int) -> Curvature:
    """A quick picture, from a few images and each one's likeliest classes."""
    size = case.searching.images[0].numel()
    objective = objective_on(case, min(max(CURVATURE_VALUES // size, 12), 64))
    return analyse(objective, min(EIGENPAIRS, size), 1e-3, seed, CURVATURE_RANK)


def objective_on(case: Case, count: int) -> Objective:
    images = case.searching.images[:count]

    def batches() -> Iterator[tuple[Tensor, None]]:
        return ((batch.clone(), None) for batch in images.split(case.exact.batch_size))

    return Objective(case.exact, batches, len(images), case.exact.batch_bytes, LOSSES["cross-entropy"])
