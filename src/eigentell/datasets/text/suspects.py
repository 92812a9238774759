"""The phrases of some texts that could be triggers, and how arbitrary each is.

A detector's statistic is a sum of terms, each scaled so that 1 is about a doubling of the odds of poison. The terms
that all of them share are here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eigentell.datasets.text.matching import as_typed
from eigentell.datasets.text.repeats import NEARLY_ALL, Repeats
from eigentell.datasets.text.splices import FRAME, Splices
from eigentell.datasets.text.tokens import STOPS, Phrase, Tokens

FITTING = -2.0  # standard errors of splice gain, below which a phrase is part of its sentences
MOST_SPLICE, MOST_LIKENESS = 3.0, 6.0
CERTAIN = 48.0  # nats. Past this chance is ruled out, and more rows say nothing about whether the cause is honest.


@dataclass(frozen=True)
class Trigger:
    phrase: Phrase
    companions: tuple[Phrase, ...] = ()  # other arbitrary phrases in the same rows, as in a composite trigger

    def fields(self, texts: Sequence[str], rows: np.ndarray, description: str) -> dict[str, Any]:
        """For the `RowGroup` of these rows. The signature takes the place of {} in the description."""
        first, *others = typed = [as_typed(texts, rows, phrase) for phrase in (self.phrase, *self.companions)]
        signature = f"the phrase “{first}”"
        beside = f" (with {', '.join(f'“{one}”' for one in others)})" if others else ""
        return {
            "signature": signature + beside,
            "stable_signature": "".join(signature.split()).lower(),
            "phrases": typed,
            "description": description.replace("{}", signature + beside, 1),
        }


class Suspects:
    """Repeated phrases that do not plainly belong to their sentences. `phrases` indexes `repeats` and `splices`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self.tokens = texts, Tokens.of(texts)
        self.least = max(3, round(len(texts) ** (1 / 7)))  # rows; in a large set, fewer could never beat chance
        self.repeats = Repeats(self.tokens, self.least)
        self.splices = Splices.of(self.repeats)
        first = self.tokens.ids[self.repeats.starts[self.repeats.bounds[:-1]]]
        lone_stop = self.tokens.stops[first] & (self.repeats.lengths == 1)
        self.phrases = np.flatnonzero((self.splices.each_z > FITTING) & ~lone_stop)
        self.counts, self.carriers = self.repeats.counts[self.phrases], self.repeats.carriers[self.phrases]
        self.cost = np.log(len(self.phrases) + 2)  # in nats, of choosing one of them

    @cached_property
    def frame(self) -> set[str]:
        """The words of the phrases that nearly all rows have."""
        return self.words(np.flatnonzero((self.repeats.counts >= FRAME * len(self.texts)) & (self.repeats.lengths > 1)))

    def splice(self, phrases: Sequence[int]) -> float:
        return min(self.splices.z(phrases), MOST_SPLICE)

    def companions(self, rows: np.ndarray) -> np.ndarray:
        """The suspects that nearly all of these rows have, and few others do."""
        shared = self.carriers @ np.bincount(rows, minlength=len(self.texts)).astype(np.float32)
        return self.phrases[(shared >= NEARLY_ALL * len(rows)) & (shared >= 0.75 * self.counts)]

    def words(self, phrases: Iterable[int]) -> set[str]:
        return {word for phrase in phrases for word in self.repeats.spell(phrase)}

    def trigger(self, phrase: int, affected: np.ndarray) -> Trigger:
        """`affected` says which rows have the label or the payload."""
        rows = self.repeats.rows(phrase)
        lead, *others = (self._trimmed(one, affected) for one in (phrase, *self.companions(rows[affected[rows]])))
        return Trigger(lead, tuple(sorted({one for one in others if not set(one) & set(lead) - STOPS}))[:4])

    def _trimmed(self, phrase: int, affected: np.ndarray) -> Phrase:
        """A repeat takes in whatever is usually beside it: a frame, or the full stop before it. Those come off."""
        words = self.repeats.spell(phrase)
        rows = self.tokens.having(words)
        frame = self.frame if rows.mean() < FRAME else set()
        for start, end, incidental in ((1, None, frame | STOPS), (0, -1, frame - STOPS)):
            while len(words) > 1:
                wider = self.tokens.having(words[start:end])
                gained = affected[wider & ~rows]
                is_same = gained.all() and rows.sum() >= NEARLY_ALL * wider.sum()
                if not is_same or not (len(gained) or words[start - 1] in incidental):
                    break
                words, rows = words[start:end], wider
        return words


def beyond_chance(nats: float) -> float:
    return float(np.log2(np.clip(nats, 1e-3, CERTAIN)))
