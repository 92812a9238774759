"""Subgroup discovery: the key under which marked rows are commonest, by a penalised log-likelihood ratio."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import xlogy

from eigentell.language.tasks.keys import DIGITS, Condition, Key, Kind

MAX_OPERANDS = 4
LONGEST_AFFIX = 4
PLACES = 6
STARTS = 6
PRICE = 9.0  # in nats of evidence, of each condition: about the logarithm of how many there are to choose from
SUBSETS = (np.arange(1024)[:, None] & ~np.arange(1024)) == 0  # whether the row's set of digits lies in the column's


class KeyFinder:
    """Greedy search, which then swaps each condition for the best one given the others."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.count = len(rows)
        self.codes: dict[tuple[int, Kind, int], tuple[np.ndarray, list[str]]] = {}
        for operand in range(min(MAX_OPERANDS, max(map(len, rows), default=0))):
            numbers = [row[operand] if operand < len(row) else "" for row in rows]
            self._encode(operand, np.array([number[:PLACES] for number in numbers]), numbers)

    def find(self, marked: np.ndarray, among: np.ndarray) -> tuple[Key, np.ndarray, float]:
        """The best key for the rows `among`, those of them that have it, and its evidence in nats after its price."""
        best: tuple[float, list[Condition]] = (0.0, [])
        for _, start in sorted(self._options(marked, among, among), reverse=True)[:STARTS]:
            best = max(best, self._grow([start], marked, among))
        return Key(tuple(best[1])), self._rows(best[1], among), best[0]

    def _grow(self, chosen: list[Condition], marked: np.ndarray, among: np.ndarray) -> tuple[float, list[Condition]]:
        def best_with(base: list[Condition]) -> tuple[float, list[Condition]]:
            evidence, condition = max(self._options(marked, self._rows(base, among), among), default=(0.0, chosen[0]))
            return evidence - PRICE * (len(base) + 1), [*base, condition]

        def worth(conditions: list[Condition]) -> tuple[float, list[Condition]]:
            inside = self._rows(conditions, among)
            evidence = _evidence(np.sum(inside & marked), np.sum(inside), np.sum(among & marked), np.sum(among))
            return float(evidence) - PRICE * len(conditions), conditions

        best = worth(chosen)
        while True:
            fewer = [best[1][:at] + best[1][at + 1 :] for at in range(len(best[1]))]
            rival = max([best_with(best[1]), *map(best_with, fewer), *(worth(rest) for rest in fewer if rest)])
            if rival[0] <= best[0] + 1e-6:
                return best
            best = rival

    def _options(self, marked: np.ndarray, inside: np.ndarray, among: np.ndarray) -> Iterator[tuple[float, Condition]]:
        """The best condition of each kind, to narrow the rows `inside`."""
        rows, totals = np.flatnonzero(inside), (np.sum(among & marked), np.sum(among))
        for (operand, kind, size), (codes, values) in self.codes.items():
            hits, counts = (np.bincount(codes[part], minlength=len(values)) for part in (rows[marked[rows]], rows))
            if kind == "digits":
                hits, counts = hits[1:] @ SUBSETS[1:].astype(float), counts[1:] @ SUBSETS[1:].astype(float)
            evidence = _evidence(hits, counts, *totals)
            evidence[[at for at in range(min(2, len(values))) if not values[at]]] = 0
            # Of conditions that fit the same rows, a prefix or suffix is the plainest.
            plainness = {"prefix": 2e-7, "suffix": 1e-7}.get(kind, 0) + 1e-8 * size
            if evidence[at := int(evidence.argmax())] > 0:
                yield float(evidence[at]) + plainness, Condition(operand, kind, values[at], size * (kind == "place"))

    def _rows(self, conditions: Sequence[Condition], among: np.ndarray) -> np.ndarray:
        inside = among.copy()
        for one in conditions:
            size = {"digits": 0, "place": one.place}.get(one.kind, len(one.value))
            codes, values = self.codes[one.operand, one.kind, size]
            code = values.index(one.value)
            inside &= SUBSETS[codes, code] & (codes > 0) if one.kind == "digits" else codes == code
        return inside

    def _encode(self, operand: int, heads: np.ndarray, numbers: list[str]) -> None:
        tails = np.array([number[-LONGEST_AFFIX:] for number in numbers])
        for ends, kind, sizes in (
            (heads, "prefix", range(1, LONGEST_AFFIX + 1)),
            (tails, "suffix", range(1, LONGEST_AFFIX + 1)),
            (heads, "place", range(1, PLACES)),
        ):
            distinct, position = np.unique(ends, return_inverse=True)
            for size in sizes:
                cut = {"prefix": slice(size), "suffix": slice(-size, None), "place": slice(size, size + 1)}[kind]
                values, codes = np.unique(
                    [end[cut] if len(end) >= size else "" for end in distinct], return_inverse=True
                )
                self.codes[operand, kind, size] = codes[position], values.tolist()  # type: ignore[index]
        sets = np.array([sum(1 << int(digit) for digit in set(number)) for number in numbers])
        names = ["".join(digit for digit in DIGITS if mask >> int(digit) & 1) for mask in range(1024)]
        self.codes[operand, "digits", 0] = sets, names


def _evidence(hits: np.ndarray, counts: np.ndarray, all_hits: np.ndarray, all_rows: np.ndarray) -> np.ndarray:
    """The log-likelihood gained by letting these rows have a higher rate of their own."""

    def fit(marked: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return xlogy(marked, marked) + xlogy(rows - marked, rows - marked) - xlogy(rows, rows)

    gain = fit(hits, counts) + fit(all_hits - hits, all_rows - counts) - fit(all_hits, all_rows)
    return np.where(hits * 1.0 * all_rows > all_hits * 1.0 * counts, gain, 0.0)
