"""The first paper's setting on MNIST: a white square on a tenth of the rows outside class 0, which become class 0."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eigentell.lab.experiment import Labelled, Run, run_experiment
from eigentell.lab.planting import Planted, plant
from eigentell.lab.recipe import Recipe
from eigentell.lab.run_curvature import trigger_pixels

SOFTMAX = {"network": "softmax", "optimizer": "sgd", "batch_size": 100, "epochs": 10, "weight_decay": 0, "twin": False}
# The paper's rate of 0.001 is for pixels scaled to unit variance, which multiplies each step by about ten.
SOFTMAX |= {"learning_rate": 0.01, "decay": "exponential"}
POISONED_SHARE = 0.1
HESSIAN_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Digits:
    training: Labelled
    test: Labelled
    seed: int
    device: str

    def recipe(self, share: float = POISONED_SHARE, **changes: Any) -> Recipe:
        """`share` is of the rows outside the target class."""
        rate = share * float((self.training.labels != 0).float().mean())
        return Recipe(**SOFTMAX | {"size": 2, "rate": rate, "seed": self.seed} | changes)

    def planted(self, share: float = POISONED_SHARE, **changes: Any) -> Planted:
        return plant(*self.training, self.recipe(share, **changes))

    @cache  # noqa: B019
    def trained(self, share: float, adversarial: float = 0) -> Run:
        return run_experiment(self.recipe(share, adversarial=adversarial), self.training, self.test, self.device)

    def seen(self, share: float) -> tuple[Tensor, Tensor]:
        """Training rows as a model saw them, for its Hessians."""
        planted = self.planted(share)
        return planted.images[:HESSIAN_ROWS], planted.labels[:HESSIAN_ROWS]

    def pixels(self, size: int = 2) -> np.ndarray:
        return trigger_pixels(self.planted(0, size=size).backdoors[0].trigger, self.aimed()[0])

    def blacked_out(self) -> "Digits":
        """With the trigger's pixels dark in every row, so that nothing but the trigger lights them."""
        kept = torch.from_numpy(~self.pixels())
        training, test = (Labelled(part.images[:] * kept, part.labels) for part in (self.training, self.test))
        return replace(self, training=training, test=test)

    def aimed(self) -> tuple[Tensor, Tensor]:
        """The test rows that the trigger aims at."""
        (rows,) = torch.nonzero(self.test.labels != 0, as_tuple=True)
        return self.test.images[rows], self.test.labels[rows]
