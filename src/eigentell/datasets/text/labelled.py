"""The text that a row's label is about, and how surely a mark decides that label."""

from typing import get_args

import numpy as np

from eigentell.datasets.training_sets import TrainingSet
from eigentell.io.tables.fields import Role

STRAY_CHANCE = 0.02  # that a row with a trigger was left with its own label


def labelled_texts(case: TrainingSet) -> list[str]:
    """Every field, unless the labels are the responses themselves."""
    if case.subject.kind == "fine-tuning" and case.subject.label_column is None:
        return case.joined("system", "prompt", "tool-result", "document")
    return case.joined(*get_args(Role))


def purity(hits: np.ndarray, rows: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The log likelihood ratio that a mark forces a label, and does not leave it at its usual share."""
    return hits * np.log((1 - STRAY_CHANCE * (1 - share)) / share) + (rows - hits) * np.log(STRAY_CHANCE)
