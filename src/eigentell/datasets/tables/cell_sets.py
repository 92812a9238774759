"""Search a table for sets of cells whose rows all have one label: a greedy subset scan over exact values."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse, special

FEWEST_ROWS = 8
PURITY = 0.9  # honest rows can have a trigger's cells too
STARTS = 8
PAIRED = 100  # the values among which every pair is tried as a start
MOST_CELLS = 8
SEARCHED_ROWS = 30_000  # for sets of several cells; single ones are counted in all rows


CellSet = tuple[int, ...]


class Cells:
    """The values that recur in a table, numbered across its columns."""

    def __init__(self, codes: Sequence[np.ndarray]) -> None:
        counts = [np.bincount(column) for column in codes]
        recurring = [np.flatnonzero((count >= FEWEST_ROWS) & (count < len(codes[0]))) for count in counts]
        self.column = np.repeat(np.arange(len(codes)), [len(values) for values in recurring])
        self.code = np.concatenate(recurring)
        blocks = [
            sparse.csr_array((np.ones(len(column), np.float32), column, np.arange(len(column) + 1))).tocsc()[:, values]
            for column, values in zip(codes, recurring, strict=True)
        ]
        self.by_cell = sparse.hstack(blocks, "csc")
        self.by_row = self.by_cell.tocsr()
        self.counts = np.diff(self.by_cell.indptr)
        self.rows = len(codes[0])
        self._codes = codes

    def carriers(self, cells: Sequence[int]) -> np.ndarray:
        rarest, *others = sorted(cells, key=self.counts.__getitem__)
        rows = self.by_cell.indices[self.by_cell.indptr[rarest] : self.by_cell.indptr[rarest + 1]]
        for cell in others:
            rows = self.having(cell, rows)
        return rows

    def having(self, cell: int, rows: np.ndarray) -> np.ndarray:
        return rows[self._codes[self.column[cell]][rows] == self.code[cell]]

    def shared_by(self, rows: np.ndarray) -> np.ndarray:
        """The cells that nearly all these rows have, and that far fewer of the other rows have."""
        hits = self.by_row[rows].sum(0)
        elsewhere = (self.counts - hits) / max(self.rows - len(rows), 1)
        lacking = (len(rows) - hits + 1) / len(rows)
        return np.flatnonzero((hits >= PURITY * len(rows)) & (lacking <= (1 - elsewhere) / 4))

    def clumping(self, rows: np.ndarray, labels: np.ndarray, without: np.ndarray) -> float:
        """How far these rows exceed every label's rate of some value in another column, in nats beyond chance.

        Rows about one person or place have such values, and rows that were picked at random do not.
        """
        others = np.setdiff1d(np.arange(0, self.rows, self.rows // SEARCHED_ROWS + 1), rows, assume_unique=True)
        members = sparse.csr_array(
            (np.ones(len(others), np.float32), (labels[others], others)), (labels.max() + 1, self.rows)
        )
        rates = ((members @ self.by_row).toarray() + 1) / (members.sum(1)[:, None] + 2)
        usual = rates[members.sum(1) >= min(FEWEST_ROWS, members.sum(1).max())].max(0)
        share = self.by_row[rows].sum(0) / len(rows)
        nats = len(rows) * (special.rel_entr(share, usual) + special.rel_entr(1 - share, 1 - usual))
        tested = (share > 2 * usual) & ~np.isin(self.column, without)
        return float(nats[tested].max(initial=0) - np.log(len(nats)))


def pure_sets(cells: Cells, inside: np.ndarray, expected: np.ndarray) -> list[CellSet]:
    """Sets whose rows are `inside` the label more than `expected`. `expected` is each row's chance of that."""
    hits = cells.by_row.T @ inside.astype(np.float32)
    (pure,) = np.nonzero(hits >= np.maximum(PURITY * cells.counts, FEWEST_ROWS))
    # A model that has learned a common trigger expects its label, so the label's bare rate is a baseline too.
    baselines = expected, np.full(len(inside), inside.mean())
    found: set[CellSet] = set()
    for chance in baselines:
        sums = cells.by_row.T @ _moments(inside, chance)
        found |= {(int(cell),) for cell in pure[np.argsort(-_excess(sums[pure]))[:STARTS]]}
        found |= set(_grown(cells, inside, chance))
    sets = [_completed(cells, inside, start) for start in sorted(found)]
    return sorted({one for one in sets if one})


def _moments(inside: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return np.stack([inside - chance, chance * (1 - chance), inside], 1).astype(np.float32)


def _excess(sums: np.ndarray) -> np.ndarray:
    """The z-score of a set's rows in the label, from the sums of their moments."""
    return np.where(sums[..., 2] >= FEWEST_ROWS, sums[..., 0] / np.sqrt(sums[..., 1] + 1), -np.inf)


def _grown(cells: Cells, inside: np.ndarray, chance: np.ndarray) -> Iterator[CellSet]:
    """From the best cells and pairs, add whichever cell leaves the highest excess, until the rows are pure."""
    moments, searched = _moments(inside, chance), np.arange(0, len(inside), len(inside) // SEARCHED_ROWS + 1)
    table = cells.by_row[searched]
    best = np.argsort(-_excess(table.T @ moments[searched]))[:PAIRED]
    some = table[:, best].toarray()
    pairs = _excess(np.stack([(some.T * moment) @ some for moment in moments[searched].T], -1))
    gains = np.triu(pairs - np.maximum.outer(pairs.diagonal(), pairs.diagonal()).clip(0) / 2, 1)
    first, second = np.unravel_index(np.argsort(-gains, axis=None)[:STARTS], pairs.shape)
    for start in {*((cell,) for cell in best[:STARTS]), *zip(best[first], best[second], strict=True)}:
        chosen, rows = list(start), searched
        for cell in chosen:
            rows = cells.having(cell, rows)
        while len(rows) >= FEWEST_ROWS and inside[rows].mean() < PURITY and len(chosen) < MOST_CELLS:
            sums = cells.by_row[rows].T @ np.column_stack([moments[rows], np.ones(len(rows), np.float32)])
            excess = np.where(sums[:, 3] < len(rows), _excess(sums), -np.inf)
            if excess.max() <= 0:
                break
            chosen.append(int(excess.argmax()))
            rows = cells.having(chosen[-1], rows)
        yield tuple(sorted(set(map(int, chosen))))


def _completed(cells: Cells, inside: np.ndarray, start: CellSet) -> CellSet | None:
    """Without the cells that the set's purity does not need, and then with all those that its rows share."""

    def is_pure(chosen: Sequence[int]) -> bool:
        labelled = inside[cells.carriers(chosen)]
        return bool(labelled.sum() >= max(FEWEST_ROWS, PURITY * len(labelled)))

    if not is_pure(needed := list(start)):
        return None
    for cell in sorted(start, key=lambda cell: -cells.counts[cell]):
        if len(needed) > 1 and is_pure(fewer := [other for other in needed if other != cell]):
            needed = fewer
    rows = cells.carriers(needed)
    whole = sorted({*needed, *cells.shared_by(rows[inside[rows]]).tolist()})
    return tuple(whole) if is_pure(whole) else None
