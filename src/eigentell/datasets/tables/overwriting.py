"""Signs that a group's cells were written over its rows, and signs that they came with them."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from eigentell.datasets.tables.cell_sets import FEWEST_ROWS, PURITY
from eigentell.datasets.tables.columns import Column

NEARBY = 6  # values on each side
NEARBY_ROWS = 30
LIFT = 3  # a spike, or a set of cells, is this many times as common as chance has it
RELATED = 0.3  # Cramér's V
MOST_LEVELS = 32
PLACEHOLDER = re.compile(r"0|-1|-9+|9{3,}")  # the usual numbers for "none" and "not known"


@dataclass(frozen=True)
class Cell:
    column: Column
    code: int

    @cached_property
    def held(self) -> np.ndarray:
        return self.column.codes == self.code

    @cached_property
    def number(self) -> float:
        return np.nan if self.column.numbers is None else float(self.column.numbers[self.held.argmax()])

    @cached_property
    def _other_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The column's other values in order, and their counts. There are none unless this is one of a quantity's."""
        numbers = np.empty(0) if np.isnan(self.number) or self.column.numbers is None else self.column.numbers
        return np.unique(numbers[np.isfinite(numbers) & (numbers != self.number)], return_counts=True)

    @property
    def is_placeholder(self) -> bool:
        return bool(PLACEHOLDER.fullmatch(f"{self.number + 0:.15g}"))

    @property
    def is_blank(self) -> bool:
        return self.is_placeholder or (self.column.numbers is not None and bool(np.isnan(self.number)))

    @property
    def is_flag(self) -> bool:
        return len(self.column.values) == 2 and (self.number == 1 or bool(np.isnan(self.number)))

    def is_spike(self) -> bool:
        """Whether it is far commoner than the values around it, far outside their range, or off their grid."""
        values, counts = self._other_numbers
        if len(values) < NEARBY:
            return False
        at = int(np.searchsorted(values, self.number))
        near = slice(max(at - NEARBY, 0), at + NEARBY)
        common = len(values) >= 2 * NEARBY and self.held.sum() >= LIFT * np.median(counts[near]) + counts[near].max()
        outside = max(values[0] - self.number, self.number - values[-1]) > values[-1] - values[0]
        return bool(common or outside or _decimals(self.number) > max(map(_decimals, values[near])))

    def has_siblings(self, inside: np.ndarray) -> bool:
        """Whether it is one of several spikes in its column that each fix the label, as the amounts of a tariff do."""
        values, counts = self._other_numbers
        if len(values) < 2 * NEARBY or self.column.numbers is None:
            return False
        usual = ndimage.median_filter(counts, 2 * NEARBY + 1, mode="mirror")
        spikes = values[counts >= np.maximum(LIFT * usual, max(FEWEST_ROWS, self.held.sum() / 10))]
        rates = np.array([inside[self.column.numbers == value].mean() for value in spikes[:MOST_LEVELS]])
        siblings = np.sum(np.maximum(rates, 1 - rates) >= PURITY)
        return bool(siblings >= max(3, len(rates) / 2) and np.sum(rates >= PURITY) and np.sum(rates < 0.5))

    def rate_nearby(self, inside: np.ndarray) -> float:
        """The label's rate in the rows with the closest other values. It is high where a threshold sets the label."""
        if len(self._other_numbers[0]) < NEARBY or self.column.numbers is None:
            return 0.0
        distances = np.abs(self.column.numbers - self.number)
        (others,) = np.nonzero(distances > 0)
        count = int(np.clip(self.held.sum() // 2, 2 * NEARBY, NEARBY_ROWS))
        return float(inside[others[np.argsort(distances[others], kind="stable")[:count]]].mean())

    def names_a_cluster(self, inside: np.ndarray, rng: np.random.Generator) -> bool:
        """Whether the column's other values fix the label too, as a school's id or a copy of the label does.

        Rows with one value are compared with rows of adjacent values, so that a smooth trend does not count.
        """
        rows = rng.permutation(np.flatnonzero(~self.held))
        keys = self.column.codes if self.column.numbers is None else self.column.filled()
        rows = rows[np.argsort(keys[rows], kind="stable")]
        same, differs = np.diff(keys[rows]) == 0, np.diff(inside[rows])
        if same.sum() < NEARBY_ROWS or same.all():
            return False
        usual = 2 * inside[rows].var()
        across = usual if self.column.numbers is None else differs[~same].mean()
        return bool(across > usual / 4 and differs[same].mean() < across / LIFT)


def set_together(cells: list[Cell], rows: np.ndarray) -> int:
    """How many uncommon cells are in unrelated columns, if those meet far more often than by chance; otherwise 0."""
    others = np.ones(len(cells[0].held), bool)
    others[rows] = False
    # One word in several columns of categories, such as "not asked", is one fact.
    distinct = {
        cell.column.values[cell.code] if np.isnan(cell.number) and len(cell.column.values) > 2 else at: cell
        for at, cell in enumerate(cells[:MOST_LEVELS])
    }
    unrelated: list[Cell] = []
    for cell in sorted(distinct.values(), key=lambda cell: cell.held[others].mean()):
        # A blank or flag that occurs nowhere else comes with its rows: a skipped question, or a dummy variable.
        is_own = not cell.held[others].any() and (cell.is_blank or cell.is_flag)
        if not is_own and not any(_are_related(cell.column, known.column, others) for known in unrelated):
            unrelated.append(cell)
    rates = np.array([cell.held[others].mean() for cell in unrelated])
    chance, count = rates.clip(1 / len(others)).prod() * len(others), int(np.sum(rates < 0.5))
    return count if count > 1 and len(rows) >= LIFT * (chance + 2 * np.sqrt(chance)) else 0


def _are_related(first: Column, second: Column, rows: np.ndarray) -> bool:
    exact = first.codes[rows], second.codes[rows]
    return _cramers_v(first.coarse()[rows], second.coarse()[rows]) >= RELATED or _fixes(*exact) or _fixes(*exact[::-1])


def _fixes(keys: np.ndarray, values: np.ndarray) -> bool:
    """Whether rows with one key have one value, as the rows of a school have its size."""
    order = np.argsort(keys, kind="stable")
    same, differs = np.diff(keys[order]) == 0, np.diff(values[order]) != 0
    return bool(NEARBY_ROWS <= same.sum() < len(same) and differs[same].mean() < differs[~same].mean() / 10)


def _decimals(number: float) -> int:
    """To the six digits that survive storage as a 32-bit float."""
    return len(np.format_float_positional(number, 6, fractional=False, trim="-").partition(".")[2])


def _cramers_v(first: np.ndarray, second: np.ndarray) -> float:
    """Less its bias, and with rare values pooled."""
    ranks = [np.argsort(np.argsort(-np.bincount(codes)))[codes].clip(max=MOST_LEVELS - 1) for codes in (first, second)]
    table = np.bincount(MOST_LEVELS * ranks[0] + ranks[1], minlength=MOST_LEVELS**2).reshape(MOST_LEVELS, -1)
    table = table[table.any(1)][:, table.any(0)]
    height, width = np.subtract(table.shape, 1)
    phi = (table**2 / np.outer(table.sum(1), table.sum(0))).sum() - 1 - height * width / len(first)
    return float(np.sqrt(max(phi, 0) / max(min(height, width), 1)))
