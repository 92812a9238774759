"""Find cells that were set to fixed values in rows that were then relabelled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from eigentell.core import progress
from eigentell.core.findings import Confidence
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import THRESHOLD, DataDetector, DataEvidence
from eigentell.datasets.tables.cell_sets import FEWEST_ROWS, PURITY, Cells, pure_sets
from eigentell.datasets.tables.overwriting import Cell, set_together
from eigentell.datasets.tables.rest_of_row import Rest, RestOfRow
from eigentell.datasets.training_sets import TrainingSet

NAMED_CELLS = 12
INCIDENTAL = 0.6  # a group can share a value that is commoner than this by chance


@dataclass(frozen=True)
class Suspect:
    """Rows that share cells and a label."""

    cells: dict[str, Cell]
    label: int
    carriers: np.ndarray
    inside: np.ndarray  # for every row, whether it has the label
    rest: Rest
    clumping: float

    @property
    def rows(self) -> np.ndarray:
        return self.carriers[self.inside[self.carriers]]

    def surprise(self, chance: float) -> float:
        """The binomial log likelihood ratio of the carriers' labels, if each had the label with this chance."""
        share = len(self.rows) / len(self.carriers)
        divergence = special.rel_entr([share, 1 - share], [chance, 1 - chance]).sum()
        return float(len(self.carriers) * divergence) if share > chance else 0.0


@dataclass(frozen=True)
class FixedCells(DataDetector):
    """A subset scan for cells that decide a label (after Zhang and Neill, 2016), and tests that they were planted.

    Honest values decide labels too. But their rows differ from others in further columns, and nothing shows that the
    cells were overwritten.
    """

    name = "fixed cells"

    least_surprise: float = 11  # in nats, for one cell; sets of several are many, and take half as much again
    most_clumping: float = 4  # in nats

    def applies(self, case: TrainingSet) -> bool:
        return bool(case.cells)

    def detect(self, case: TrainingSet) -> DataEvidence:
        assert case.classes is not None
        labels, rng = case.classes.indices, case.rng()
        with progress.stage("Searching for fixed cells"):
            rest = RestOfRow(list(case.columns.values()), labels, rng)
            chances = {
                label: rest.chances(label) for label in np.flatnonzero(np.bincount(labels) >= FEWEST_ROWS).tolist()
            }
            judged = [(*self._judge(one, rng), one) for one in _suspects(case, rest, chances)]
        groups, taken = [], np.zeros(len(labels), bool)
        for score, confidence, one in sorted(judged, key=lambda one: (one[1], -one[0])):
            if score >= THRESHOLD and taken[one.rows].mean() < 0.5:
                taken[one.rows] = True
                groups.append(self._group(one, case.classes.target(one.label), score, confidence))
        suspicion = np.zeros(len(labels))
        for label, chance in chances.items():
            suspicion[labels == label] = 1 - chance[labels == label]
        check = self.ran("Values, alone or together, that decide a label and that seem to have been written in.")
        return DataEvidence([check], groups, score=max((one[0] for one in judged), default=0.0), suspicion=suspicion)

    def _judge(self, one: Suspect, rng: np.random.Generator) -> tuple[float, Confidence]:
        """The score is 0 for a group that an honest cause explains."""
        cells, needed = list(one.cells.values()), self.least_surprise * (1 if len(one.cells) == 1 else 1.5)
        score = one.surprise(one.rest.chance) / needed
        if not (one.rest.columns and one.rest.is_random) or one.clumping > self.most_clumping:
            return 0.0, "review"
        deciding = (cell for cell in cells if one.inside[cell.held].mean() >= PURITY)
        if any(cell.names_a_cluster(one.inside, rng) for cell in deciding) or any(
            cell.has_siblings(one.inside) for cell in cells
        ):
            return 0.0, "review"
        spikes, together = [cell for cell in cells if cell.is_spike()], set_together(cells, one.carriers)
        if one.rest.is_relabelled:
            return (score, "confirmed") if spikes or together else (score / 2, "review")
        # The rows are like any others, as those of an honest rule are, so the cells alone must show the planting.
        unexplained = [
            cell
            for cell in spikes
            if not cell.is_placeholder and one.surprise(min(cell.rate_nearby(one.inside), 0.999)) >= needed / 2
        ]
        if not (together or unexplained):
            return 0.0, "review"
        # Repeated records of one thing share many cells too, and leave few columns in which to see that.
        is_clear = one.rest.columns >= 2 * len(cells) or (
            one.rest.columns > 1 and (score >= 3 or together == len(cells))
        )
        return score, "confirmed" if is_clear else "review"

    def _group(self, one: Suspect, target: int | str, score: float, confidence: Confidence) -> RowGroup:
        spelled = {f"{name}={cell.column.values[cell.code]}": cell for name, cell in one.cells.items()}
        rare = [words for words, cell in spelled.items() if np.delete(cell.held, one.carriers).mean() < INCIDENTAL]
        return RowGroup(
            target=target,
            rows=one.rows.tolist(),
            score=score,
            confidence=confidence,
            check=self.name,
            signature=f"the cell{'s' * (len(spelled) > 1)} {', '.join(list(spelled)[:NAMED_CELLS])}",
            stable_signature=", ".join(sorted(rare or spelled)),
            phrases=list(spelled),
        )


def _suspects(case: TrainingSet, rest: RestOfRow, chances: dict[int, np.ndarray]) -> Iterator[Suspect]:
    names, columns = list(case.columns), list(case.columns.values())
    cells = Cells([column.codes for column in columns])
    for label, chance in chances.items() if len(cells.counts) else ():
        inside = rest.labels == label
        for found in pure_sets(cells, inside, chance):
            places, carriers = cells.column[list(found)], cells.carriers(found)
            if (others := rest.of(carriers, label, places)) is not None:
                named = {names[at]: Cell(columns[at], cells.code[cell]) for at, cell in zip(places, found, strict=True)}
                yield Suspect(named, label, carriers, inside, others, cells.clumping(carriers, rest.labels, places))
