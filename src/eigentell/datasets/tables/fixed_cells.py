"""Find cells that were set to fixed values in rows that were then relabelled."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.marks import FEWEST_ROWS, PURITY, LabelOdds, find_marks
from eigentell.datasets.tables.columns import one_hot
from eigentell.datasets.text.phrases import carriers_of, presence
from eigentell.datasets.training_sets import TrainingSet

NAMED_CELLS = 12
INCIDENTAL = 0.6  # a group can share a value that is commoner than this by chance


@dataclass(frozen=True)
class FixedCells(DataDetector):
    name = "fixed cells"

    starts: int = 12  # of the greedy search for sets of values, in each class
    most_cells: int = 6
    least_lift: float = 3  # planted cells occur together this many times as often as their own rates predict

    def applies(self, case: TrainingSet) -> bool:
        return bool(case.cells)

    def detect(self, case: TrainingSet) -> DataEvidence:
        assert case.classes is not None
        with progress.stage("Searching for fixed cells"):
            columns, labels, names = case.columns, case.classes.indices, list(case.columns)
            odds = LabelOdds(one_hot([column.coarse() for column in columns.values()])[0], labels)
            exact, starts = one_hot([column.codes for column in columns.values()])
            (repeated,) = np.nonzero(exact.sum(0) >= FEWEST_ROWS)
            exact = exact[:, repeated]
            single = exact.tocsc()
            compounds = [
                rows for label in range(labels.max() + 1) for rows in self._compounds(exact, single, odds, label)
            ]
            owners = np.repeat(np.arange(len(compounds)), [len(rows) for rows in compounds])
            joint = presence(np.concatenate([*compounds, owners[:0]]), owners, (len(labels), len(compounds)))
            marks = sparse.hstack([single, joint], "csc")
            marked, score, suspicion = find_marks(odds, marks, np.arange(marks.shape[1]) < len(repeated), case.rng())

        def spelled(features: np.ndarray) -> list[str]:
            places = zip(features, np.searchsorted(starts, features, "right") - 1, strict=True)
            return [f"{names[at]}={columns[names[at]].values[feature - starts[at]]}" for feature, at in places]

        groups, rates = [], np.diff(single.indptr) / len(labels)
        for one in marked:
            shared = exact[one.rows].mean(0) >= PURITY
            cells, rare = (spelled(repeated[shared & (rates < most)]) for most in (0.9, INCIDENTAL))
            groups.append(
                RowGroup(
                    target=case.classes.target(one.label),
                    rows=one.rows.tolist(),
                    score=one.score,
                    confidence=confidence_of(one.label_score, len(one.rows)),
                    check=self.name,
                    signature=f"the cell{'s' * (len(cells) > 1)} {', '.join(cells[:NAMED_CELLS])}",
                    stable_signature=", ".join(sorted(rare or cells)),
                    phrases=cells,
                )
            )
        check = self.ran("Values, alone or together, that go with a label while the rest of their rows do not.")
        return DataEvidence([check], groups, score=score, suspicion=suspicion)

    def _compounds(
        self, exact: sparse.csr_array, single: sparse.csc_array, odds: LabelOdds, label: int
    ) -> list[np.ndarray]:
        """The rows of sets of common values that are rare together, grown from the rows that fit their label worst."""
        inside = odds.labels == label
        if min(inside.sum(), np.sum(~inside)) < 2 * FEWEST_ROWS or not exact.shape[1]:
            return []
        fit, rates = odds.fit(label), np.diff(single.indptr) / len(inside)
        suspects = inside & (fit < np.quantile(fit[inside], 0.25))

        def excess(rows: np.ndarray) -> np.ndarray:
            """How far each value is commoner among the suspects in `rows` than among those with other labels."""
            ours, theirs = rows[suspects[rows]], rows[~inside[rows]]
            hits, usual = exact[ours].sum(0), (exact[theirs].sum(0) + 0.5) / (len(theirs) + 1) * len(ours)
            return np.where(hits >= FEWEST_ROWS, (hits - usual) / np.sqrt(usual + 1), 0)

        found = []
        for start in np.argsort(-excess(np.arange(0, len(inside), len(inside) // 100_000 + 1)))[: self.starts]:
            rows, chance = carriers_of(single, start), rates[start]
            for _ in range(self.most_cells - 1):
                gains = excess(rows)
                if gains.max() < 2 or inside[rows].all():
                    break
                rows, chance = (
                    np.intersect1d(rows, carriers_of(single, int(gains.argmax()))),
                    chance * rates[gains.argmax()],
                )
                if (
                    inside[rows].mean() >= PURITY
                    and len(rows) >= self.least_lift * chance * len(inside) + 2 * FEWEST_ROWS
                ):
                    found.append(rows)
        return found
