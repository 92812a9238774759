"""Find rows of one class to whose numbers the same vector was added."""

from dataclasses import dataclass, field

import numpy as np

from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.min_hash import min_hash
from eigentell.datasets.shifts.ridge import as_features
from eigentell.datasets.shifts.search import ShiftSearch
from eigentell.datasets.tables.columns import MOST_CATEGORIES
from eigentell.datasets.tables.rest_of_row import Rest, RestOfRow
from eigentell.datasets.training_sets import TrainingSet

NAMED_COLUMNS = 5
CLEAR_STEP = 1.5  # columns that moved this many times as far as all the others are the shifted ones


@dataclass(frozen=True)
class ShiftedNumbers(DataDetector):
    name = "shifted numbers"

    fewest_columns: int = 8  # in fewer dimensions, any cluster is another one shifted
    fewest_moved: int = 3  # a shift of fewer columns can be their long tail, and takes further evidence
    most_columns: int = 2048
    search: ShiftSearch = field(default_factory=ShiftSearch)

    def applies(self, case: TrainingSet) -> bool:
        return len(_quantities(case)) > 1

    def detect(self, case: TrainingSet) -> DataEvidence:
        from scipy.stats import rankdata  # slow to import, and a scan of text does not need it

        assert case.classes is not None
        numeric = {name: case.columns[name].filled() for name in _quantities(case)}
        if len(numeric) < self.fewest_columns:
            reason = f"It takes {self.fewest_columns} columns of quantities, and there are {len(numeric)}."
            return DataEvidence([self.skipped(reason)])
        if len(numeric) > self.most_columns:
            reason = f"The search for a shift takes {self.most_columns:,} numeric columns, not {len(numeric):,}."
            return DataEvidence([self.skipped(reason)], gaps=[self.gap("too many columns", reason)])
        names, values, labels = list(numeric), np.stack(list(numeric.values()), 1), case.classes.indices
        features = as_features(values)
        found = self.search.run({"numbers": features.copy()}, as_features(rankdata(values, axis=0)), labels, case.rng())
        groups, score = [], found.score if not found.groups else 0.0
        for group in found.groups:
            rows = group.members.rows
            shift = features[rows].mean(0)
            moved = [at for at in np.argsort(-abs(shift)) if abs(shift[at]) > abs(shift).max() / 2]
            largest, rest = moved[:NAMED_COLUMNS], _rest(case, rows, [names[at] for at in moved])
            is_random = rest is not None and rest.is_random
            if len(moved) < self.fewest_moved and not (rest and is_random and rest.is_relabelled):
                continue
            # A natural subgroup differs a little in the other columns too.
            is_clear = is_random or len(moved) >= self.fewest_columns
            score = max(score, group.score)
            changes = [
                f"{names[at]} {values[rows, at].mean() - np.delete(values[:, at], rows).mean():+.3g}" for at in largest
            ]
            groups.append(
                RowGroup(
                    target=case.classes.target(labels[rows[0]]),
                    rows=rows.tolist(),
                    score=group.score,
                    confidence=confidence_of(group.score, len(rows)) if is_clear else "review",
                    check=self.name,
                    signature=f"a shift that is largest in {', '.join(changes)}",
                    stable_signature=_shifted_columns(names, shift) or min_hash(values[rows]),
                )
            )
        check = self.ran(f"Groups within each class, in {len(numeric)} numeric columns.{found.note}")
        return DataEvidence([check], groups, score=score)


def _quantities(case: TrainingSet) -> list[str]:
    """The numeric columns that are not flags or categories, each of whose values is a natural group."""
    return [name for name, one in case.columns.items() if one.numbers is not None and len(one.values) > MOST_CATEGORIES]


def _rest(case: TrainingSet, rows: np.ndarray, moved: list[str]) -> Rest | None:
    """What the columns that did not move say of the rows."""
    assert case.classes is not None
    labels = case.classes.indices
    columns = [column for name, column in case.columns.items() if name not in moved]
    return RestOfRow(columns, labels, case.rng()).of(rows, labels[rows[0]], without=np.empty(0))


def _shifted_columns(names: list[str], shift: np.ndarray) -> str | None:
    """The columns that moved, with their directions, where they stand clear of the others."""
    order = np.argsort(-abs(shift))
    sizes = abs(shift)[order]
    count = int(np.argmax(-np.diff(sizes))) + 1
    if sizes[count - 1] < CLEAR_STEP * sizes[count]:
        return None
    return ", ".join(sorted(f"{names[at]} {'up' if shift[at] > 0 else 'down'}" for at in order[:count]))
