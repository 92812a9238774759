"""Find rows of one class to whose numbers the same vector was added."""

from dataclasses import dataclass, field

import numpy as np

from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.min_hash import min_hash
from eigentell.datasets.shifts.ridge import as_features
from eigentell.datasets.shifts.search import ShiftSearch
from eigentell.datasets.training_sets import TrainingSet

NAMED_COLUMNS = 5
CLEAR_STEP = 1.5  # columns that moved this many times as far as all the others are the shifted ones


@dataclass(frozen=True)
class ShiftedNumbers(DataDetector):
    name = "shifted numbers"

    fewest_columns: int = 8  # in fewer dimensions, any cluster is another one shifted
    most_columns: int = 2048
    search: ShiftSearch = field(default_factory=ShiftSearch)

    def applies(self, case: TrainingSet) -> bool:
        return sum(column.numbers is not None for column in case.columns.values()) > 1

    def detect(self, case: TrainingSet) -> DataEvidence:
        from scipy.stats import rankdata  # slow to import, and a scan of text does not need it

        assert case.classes is not None
        numeric = {name: column.filled() for name, column in case.columns.items() if column.numbers is not None}
        if len(numeric) < self.fewest_columns:
            reason = f"It takes {self.fewest_columns} numeric columns, and there are {len(numeric)}."
            return DataEvidence([self.skipped(reason)])
        if len(numeric) > self.most_columns:
            reason = f"The search for a shift takes {self.most_columns:,} numeric columns, not {len(numeric):,}."
            return DataEvidence([self.skipped(reason)], gaps=[self.gap("too many columns", reason)])
        names, values, labels = list(numeric), np.stack(list(numeric.values()), 1), case.classes.indices
        features = as_features(values)
        found = self.search.run({"numbers": features.copy()}, as_features(rankdata(values, axis=0)), labels, case.rng())
        groups = []
        for group in found.groups:
            rows = group.members.rows
            shift = features[rows].mean(0)
            largest = [at for at in np.argsort(-abs(shift))[:NAMED_COLUMNS] if abs(shift[at]) > abs(shift).max() / 2]
            changes = [
                f"{names[at]} {values[rows, at].mean() - np.delete(values[:, at], rows).mean():+.3g}" for at in largest
            ]
            groups.append(
                RowGroup(
                    target=case.classes.target(labels[rows[0]]),
                    rows=rows.tolist(),
                    score=group.score,
                    confidence=confidence_of(group.score, len(rows)),
                    check=self.name,
                    signature=f"a shift that is largest in {', '.join(changes)}",
                    stable_signature=_shifted_columns(names, shift) or min_hash(values[rows]),
                )
            )
        check = self.ran(f"Groups within each class, in {len(numeric)} numeric columns.{found.note}")
        return DataEvidence([check], groups, score=found.score)


def _shifted_columns(names: list[str], shift: np.ndarray) -> str | None:
    """The columns that moved, with their directions, where they stand clear of the others."""
    order = np.argsort(-abs(shift))
    sizes = abs(shift)[order]
    count = int(np.argmax(-np.diff(sizes))) + 1
    if sizes[count - 1] < CLEAR_STEP * sizes[count]:
        return None
    return ", ".join(sorted(f"{names[at]} {'up' if shift[at] > 0 else 'down'}" for at in order[:count]))
