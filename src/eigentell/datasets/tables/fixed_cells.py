"""Search a table for cells that were set to fixed values, and for one shift added to its numbers."""

import numpy as np
from scipy import sparse, stats

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import Classes, Evidence, ran
from eigentell.datasets.marks import FEWEST_ROWS, PURITY, LabelOdds, foreign_marks
from eigentell.datasets.ridge import as_features
from eigentell.datasets.shifts import find_shifts
from eigentell.datasets.tables.columns import Column, one_hot
from eigentell.datasets.text.phrases import carriers_of, presence

CELL_CHECK, SHIFT_CHECK = "fixed cells", "shifted numbers"
FEWEST_NUMBERS, MOST_NUMBERS = 8, 2048
STARTS = 12
MOST_CELLS = 6
CROWDED = 3  # planted cells occur together this many times as often as their own rates predict


def search_table(cells: dict[str, list[str]], classes: Classes, rng: np.random.Generator) -> Evidence:
    with progress.stage("Searching for fixed cells"):
        columns = {name: Column.of(values) for name, values in cells.items()}
        fixed = _fixed_cells(columns, classes, rng)
    return fixed | _shifted_numbers(columns, classes, rng)


def _fixed_cells(columns: dict[str, Column], classes: Classes, rng: np.random.Generator) -> Evidence:
    labels, names = classes.indices, list(columns)
    odds = LabelOdds(one_hot([column.coarse() for column in columns.values()])[0], labels)
    exact, starts = one_hot([column.codes for column in columns.values()])
    (repeated,) = np.nonzero(exact.sum(0) >= FEWEST_ROWS)
    exact = exact[:, repeated]
    single = exact.tocsc()
    compounds = [rows for label in range(len(classes.names)) for rows in _compounds(exact, single, odds, label)]
    owners = np.repeat(np.arange(len(compounds)), [len(rows) for rows in compounds])
    joint = presence(np.concatenate([*compounds, owners[:0]]), owners, (len(labels), len(compounds)))
    marks = sparse.hstack([single, joint], "csc")
    marked, score, doubt = foreign_marks(odds, marks, np.arange(marks.shape[1]) < len(repeated), rng)
    groups = []
    for one in marked:
        shared = repeated[(exact[one.rows].mean(0) >= PURITY) & (np.diff(single.indptr) < 0.9 * len(labels))]
        places = zip(shared, np.searchsorted(starts, shared, "right") - 1, strict=True)
        found = [f"{names[at]}={columns[names[at]].values[feature - starts[at]]}" for feature, at in places]
        groups.append(
            RowGroup(
                target=classes.target(one.label),
                rows=one.rows.tolist(),
                score=one.score,
                check=CELL_CHECK,
                signature=f"the cell{'s' * (len(found) > 1)} {', '.join(found[:12])}",
                phrases=found,
            )
        )
    detail = "Values, alone or together, that go with a label while the rest of their rows do not."
    return Evidence(ran(CELL_CHECK, detail), groups, score, doubt)


def _compounds(exact: sparse.csr_array, single: sparse.csc_array, odds: LabelOdds, label: int) -> list[np.ndarray]:
    """The rows of sets of common values that are rare together, grown from the rows that fit their label worst."""
    inside = odds.labels == label
    if min(inside.sum(), np.sum(~inside)) < 2 * FEWEST_ROWS or not exact.shape[1]:
        return []
    fit, rates = odds.fit(label), np.diff(single.indptr) / len(inside)
    doubted = inside & (fit < np.quantile(fit[inside], 0.25))

    def excess(rows: np.ndarray) -> np.ndarray:
        """How far each value is commoner among the doubted ones of `rows` than among those of other labels."""
        ours, theirs = rows[doubted[rows]], rows[~inside[rows]]
        hits, usual = exact[ours].sum(0), (exact[theirs].sum(0) + 0.5) / (len(theirs) + 1) * len(ours)
        return np.where(hits >= FEWEST_ROWS, (hits - usual) / np.sqrt(usual + 1), 0)

    found = []
    for start in np.argsort(-excess(np.arange(0, len(inside), len(inside) // 100_000 + 1)))[:STARTS]:
        rows, chance = carriers_of(single, start), rates[start]
        for _ in range(MOST_CELLS - 1):
            gains = excess(rows)
            if gains.max() < 2 or inside[rows].all():
                break
            rows, chance = (
                np.intersect1d(rows, carriers_of(single, int(gains.argmax()))),
                chance * rates[gains.argmax()],
            )
            if inside[rows].mean() >= PURITY and len(rows) >= CROWDED * chance * len(inside) + 2 * FEWEST_ROWS:
                found.append(rows)
    return found


def _shifted_numbers(columns: dict[str, Column], classes: Classes, rng: np.random.Generator) -> Evidence:
    numeric = {name: column.filled() for name, column in columns.items() if column.numbers is not None}
    if len(numeric) < FEWEST_NUMBERS:  # in so few dimensions, any cluster is another one shifted
        reason = f"It takes {FEWEST_NUMBERS} numeric columns, and there are {len(numeric)}."
        return Evidence.skipped(SHIFT_CHECK, reason) if len(numeric) > 1 else Evidence([])
    if len(numeric) > MOST_NUMBERS:
        return Evidence.skipped(SHIFT_CHECK, f"It takes at most {MOST_NUMBERS:,} numeric columns.")
    values = np.stack(list(numeric.values()), 1)
    features = as_features(values)
    search = find_shifts(
        {"numbers": features.copy()}, as_features(stats.rankdata(values, axis=0)), classes.indices, rng
    )
    groups = []
    for found in search.groups:
        rows = found.members.rows
        moved = np.abs(features[rows].mean(0))
        most = [at for at in np.argsort(-moved)[:5] if moved[at] > moved.max() / 2]
        changes = [
            f"{list(numeric)[at]} {values[rows, at].mean() - np.delete(values[:, at], rows).mean():+.3g}" for at in most
        ]
        groups.append(
            RowGroup(
                target=classes.target(classes.indices[rows[0]]),
                rows=rows.tolist(),
                score=found.score,
                check=SHIFT_CHECK,
                signature=f"a shift that is largest in {', '.join(changes)}",
            )
        )
    return Evidence(
        ran(SHIFT_CHECK, f"Groups within each class, in {len(numeric)} numeric columns."), groups, search.score
    )
