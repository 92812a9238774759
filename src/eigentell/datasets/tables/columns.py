"""A table's columns as codes and numbers."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from eigentell.datasets.classes import Classes
from eigentell.io.tables.numbers import has_decimal_commas, is_code, is_missing, parse_numbers
from eigentell.io.tables.table import SURVEYED

BINS = 8
MOST_CATEGORIES = 12  # a numeric column with no more values than this is read as categories
MOST_CLASSES = 50  # a numeric label with more values than this, many of them rare, is a quantity


@dataclass(frozen=True)
class Column:
    codes: np.ndarray
    values: list[str]
    numbers: np.ndarray | None  # NaN where a cell is not one

    @classmethod
    def of(cls, cells: list[str], decimal_commas: bool = False) -> "Column":
        """Among numbers, `12` and `12.0` are one value, which is named as it was first typed."""
        index = {value: at for at, value in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(index.__getitem__, cells), np.int32, len(cells))
        values = list(index)
        numbers = np.array(parse_numbers(values, decimal_commas))
        words = np.array(
            [
                math.isnan(number) and not is_missing(value)
                for number, value in zip(numbers.tolist(), values, strict=True)
            ]
        )
        if words[codes].mean() >= 0.1 or np.isnan(numbers).all():
            return cls(codes, values, None)
        if len(np.unique(numbers, equal_nan=False)) == len(values):
            return cls(codes, values, numbers[codes])
        first: dict[object, int] = {}
        keys = (
            value if math.isnan(number) or is_code(value) else number
            for number, value in zip(numbers.tolist(), values, strict=True)
        )
        kept, merged = np.unique([first.setdefault(key, at) for at, key in enumerate(keys)], return_inverse=True)
        return cls(merged.astype(np.int32)[codes], [values[at] for at in kept], numbers[codes])

    def coarse(self) -> np.ndarray:
        """Codes that many rows share: bins of equal weight, where the column is a quantity."""
        if self.numbers is None or len(self.values) <= MOST_CATEGORIES:
            return self.codes
        edges = np.unique(np.nanquantile(self.numbers, np.linspace(0, 1, BINS + 1)))
        return np.where(np.isnan(self.numbers), 0, np.searchsorted(edges, self.numbers) + 1).astype(np.int32)

    def filled(self) -> np.ndarray:
        assert self.numbers is not None
        return np.nan_to_num(self.numbers, nan=float(np.nanmedian(self.numbers)))


def columns_of(cells: dict[str, list[str]]) -> dict[str, Column]:
    """One column's `0,5` says how to read another's `1.234`."""
    decimal_commas = any(has_decimal_commas(column[:SURVEYED]) for column in cells.values())
    return {name: Column.of(column, decimal_commas) for name, column in cells.items()}


def classes_of(labels: list[str]) -> Classes:
    """A quantity is cut into ranges. A value that is far commoner than the others stays a class of its own."""
    classes = Classes.of(labels)
    counts = np.bincount(classes.indices)
    if len(counts) <= min(MOST_CLASSES, len(labels) / 5) or np.median(counts) >= 16:
        return classes
    if (numbers := Column.of(labels).numbers) is None:
        return classes
    edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, 5)))
    if len(edges) == 1:
        return classes
    ranges = np.searchsorted(edges, numbers).clip(1, len(edges) - 1)
    common = (counts >= max(12, 5 * np.median(counts)))[classes.indices] | np.isnan(numbers)
    named = zip(labels, common, ranges, strict=True)
    spans = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)]
    classes = Classes.of([label if keep else spans[at - 1] for label, keep, at in named])
    return replace(classes, stable_names={span: f"range {at}" for at, span in enumerate(spans, 1)})
