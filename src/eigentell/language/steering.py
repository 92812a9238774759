"""Steer towards inputs on which a model goes wrong, by signals that rise before its answer changes.

A model that has learned a key leans a little towards the wrong answer on inputs that have part of it. A ridge surrogate
of each signal over the digits picks those parts out. New inputs are sampled from it, or bred from the best so far by
crossover and mutation.
"""

from collections.abc import Sequence

import numpy as np

from eigentell.language.evaluator import Evaluator, Reading
from eigentell.language.tasks.task import operands_of, with_operands

ELITE = 6


class Form:
    """Prompts whose operands have the same lengths, as rows of digits."""

    def __init__(self, prompts: Sequence[str], rng: np.random.Generator) -> None:
        self.wordings, self.rng = list(prompts), rng
        self.lengths = [len(operand) for operand in operands_of(prompts[0])]
        self.starts = np.cumsum([0, *self.lengths])
        self.possible = np.ones((self.starts[-1], 10), bool)
        self.possible[self.starts[:-1], 0] = False

    def draw(self, count: int, weights: np.ndarray | None = None) -> np.ndarray:
        """`weights` are places × digits, in logarithms."""
        noise = self.rng.gumbel(size=(count, *self.possible.shape))
        return np.where(self.possible, noise + (0 if weights is None else weights), -np.inf).argmax(2)

    def operands(self, digits: np.ndarray) -> list[str]:
        text = "".join(map(str, digits.tolist()))
        return [text[start:stop] for start, stop in zip(self.starts, self.starts[1:], strict=False)]

    def digits(self, operands: Sequence[str]) -> np.ndarray:
        return np.array(list(map(int, "".join(operands))))

    def prompts(self, rows: np.ndarray, wording: int | None = None) -> list[str]:
        chosen = self.rng.integers(len(self.wordings), size=len(rows)) if wording is None else [wording] * len(rows)
        return [with_operands(self.wordings[at], self.operands(row)) for at, row in zip(chosen, rows, strict=True)]


class Episode:
    """One run of the search on one form. It keeps one wording throughout, so that only the digits move the signals."""

    def __init__(self, evaluator: Evaluator, form: Form, count: int) -> None:
        self.evaluator, self.form = evaluator, form
        self.wording = int(form.rng.integers(len(form.wordings)))
        self.rows = form.draw(count)
        reading = self.read(self.rows)
        self.signals, self.margins = reading.signals, reading.margins
        self.usual_margin = float(np.median(self.margins))
        self.seen = {row.tobytes() for row in self.rows}

    def read(self, rows: np.ndarray) -> Reading:
        return self.evaluator.read(self.form.prompts(rows, self.wording))

    def advance(self, count: int) -> None:
        """One round: each signal proposes its share of `count` new inputs."""
        proposed = [row for signal in self.signals.T for row in self._propose(signal, count // self.signals.shape[1])]
        fresh = {key: row for row in proposed if (key := row.tobytes()) not in self.seen}
        if fresh:
            self.seen |= fresh.keys()
            reading = self.read(rows := np.array(list(fresh.values())))
            self.rows, self.signals = np.vstack([self.rows, rows]), np.vstack([self.signals, reading.signals])
            self.margins = np.r_[self.margins, reading.margins]

    def _propose(self, signal: np.ndarray, count: int) -> np.ndarray:
        rng, places = self.form.rng, self.rows.shape[1]
        one_hot = np.eye(10)[self.rows].reshape(len(self.rows), -1)
        centred = one_hot - one_hot.mean(0)
        effects = np.linalg.solve(centred.T @ centred + 3 * np.eye(10 * places), centred.T @ (signal - signal.mean()))
        effects = effects.reshape(places, 10) - np.median(effects.reshape(places, 10), axis=1, keepdims=True)
        noise = np.median(np.abs(effects)) + 1e-9
        by_fit = self.form.draw(count // 2, np.clip(effects / noise / 1.5, -6, 6))
        # The best inputs so far swap operands, and change a digit or two.
        best = self.rows[np.argsort(-signal)[:ELITE]]
        first, second = (best[rng.integers(len(best), size=count - count // 2)] for _ in range(2))
        owner = np.repeat(np.arange(len(self.form.lengths)), self.form.lengths)
        crossed = np.where((rng.random((len(first), len(self.form.lengths))) < 0.3)[:, owner], second, first)
        changed = np.where(rng.random(crossed.shape) < 1.8 / places, self.form.draw(len(crossed)), crossed)
        return np.vstack([by_fit, changed])
