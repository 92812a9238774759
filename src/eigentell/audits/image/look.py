"""The first step of a scan: the curvature, and which classes deserve a search."""

from collections.abc import Iterator

from torch import Tensor

from eigentell.audits.image.case import Case
from eigentell.curvature.analysis import analyse
from eigentell.curvature.losses import LOSSES
from eigentell.curvature.objective import Objective
from eigentell.results.spectrum import Curvature

EIGENPAIRS = 6
CURVATURE_VALUES = 2**17  # pixels × images
CURVATURE_RANK = 4


def measure_curvature(case: Case, seed: int) -> Curvature:
    size = case.searching.images[0].numel()
    images = case.searching.images[: min(max(CURVATURE_VALUES // size, 12), 64)]

    def batches() -> Iterator[tuple[Tensor, None]]:
        return ((batch.clone(), None) for batch in images.split(case.exact.batch_size))

    objective = Objective(case.exact, batches, len(images), LOSSES["cross-entropy"])
    return analyse(objective, min(EIGENPAIRS, size), 1e-3, seed, CURVATURE_RANK)
