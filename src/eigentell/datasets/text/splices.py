"""Was a phrase written as part of its sentences, or spliced into them afterwards?

This is ONION's test (Qi et al., 2021), which asks whether a text reads better without a word. Here the language model
is the set's own table of word pairs, and the answer is averaged over the rows that have the phrase.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from eigentell.datasets.text.repeats import LONGEST, Repeats
from eigentell.datasets.text.tokens import BREAK, presence, spans

FRAME = 0.8  # a phrase that this share of the rows have is the set's own wording
SAMPLE = 256
SCATTER, SPREAD = 1.5, 0.3  # of the gain, in nats: from use to use, and from phrase to phrase
ORDERLY = 0.3  # nats that a word tells of the next. With less, as in lists of keywords, the test means less.
PRIOR = 0.25  # added to the seen and the expected count of a pair of words


@dataclass(frozen=True)
class Splices:
    """Each array has an entry for each phrase."""

    gain: np.ndarray  # in nats: above 0 within a sentence that it breaks, 0 between sentences, and below 0 if it fits
    contexts: np.ndarray  # how many different pairs of neighbours that was measured on
    inside: np.ndarray  # the share of its uses that have a word on both sides

    def z(self, phrases: np.ndarray | Sequence[int]) -> float:
        """The gain of these phrases together, in standard errors."""
        contexts = self.contexts[phrases]
        return float(standardised(self.gain[phrases] @ contexts / contexts.sum(), contexts.sum()))

    @cached_property
    def each_z(self) -> np.ndarray:
        return standardised(self.gain, self.contexts)

    @classmethod
    def of(cls, repeats: Repeats) -> "Splices":
        pairs = WordPairs(context := _context(repeats))
        sizes = repeats.counts.clip(max=SAMPLE)
        phrase = np.repeat(np.arange(len(sizes)), sizes)
        start = repeats.starts[spans(repeats.bounds[:-1], sizes)]
        end = start + repeats.lengths[phrase]
        left, first, last = context[start - 1], context[start], context[end - 1]
        right = np.where(repeats.lengths[phrase] < LONGEST, context[end], BREAK)
        has_left, has_right = left != BREAK, right != BREAK
        bridge = pairs.information(left, right, own=(right == first) | (left == last)) * (has_left | has_right)
        before, after = pairs.adjacent[start - 1] * has_left, pairs.adjacent[end - 1] * has_right
        bridge, before, after, inside = (
            np.bincount(phrase, values, len(sizes)) / sizes for values in (bridge, before, after, has_left & has_right)
        )
        # Only the bridge speaks for a splice. Odd neighbours may just mean that a word has another use.
        gain = np.minimum(bridge - before - after, bridge.clip(0) + SPREAD)
        # After a phrase that ends in a stop, a new sentence may start in place of the one that it broke.
        gain = np.where(last[np.cumsum(sizes) - sizes] == BREAK, np.maximum(gain, np.minimum(-before, 0)), gain)
        gain *= np.clip(pairs.adjacent.mean() / ORDERLY, 0, 1)
        neighbours = (left.astype(np.int64) * 1_000_003 + right) & 0x7FFFFFFF
        return cls(gain, np.diff(presence(phrase, neighbours, (len(sizes), 1 << 31)).indptr), inside)


def standardised(gain: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    return gain / np.hypot(SCATTER / np.sqrt(contexts), SPREAD)


class WordPairs:
    """Pointwise mutual information, shrunk as in a gamma-Poisson model and centred so that chance gives 0."""

    def __init__(self, words: np.ndarray) -> None:
        frequencies = np.bincount(words)
        frequencies[BREAK] -= np.sum((words[:-1] == BREAK) & (words[1:] == BREAK))  # a run of breaks is one break
        self.frequencies = (frequencies / np.sqrt(frequencies.sum())).astype(np.float32)
        self.pairs, which, self.counts = np.unique(
            words[:-1].astype(np.int64) << 32 | words[1:], return_inverse=True, return_counts=True
        )
        self.adjacent = self._centred(self.counts - 1, self.pairs >> 32, self.pairs.astype(np.int32))[which]

    def information(self, left: np.ndarray, right: np.ndarray, own: np.ndarray) -> np.ndarray:
        """`own` says where the pair is counted because of the very place that is being judged."""
        wanted, which = np.unique(left.astype(np.int64) << 32 | right, return_inverse=True)
        at = np.searchsorted(self.pairs, wanted).clip(max=len(self.pairs) - 1)
        return self._centred(((self.counts[at] * (self.pairs[at] == wanted))[which] - own).clip(0), left, right)

    def _centred(self, seen: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        expected = self.frequencies[left] * self.frequencies[right]
        return np.log((seen + PRIOR) / (expected + PRIOR)) - np.interp(expected, *_bias())


@cache
def _bias() -> tuple[np.ndarray, np.ndarray]:
    """Expected counts, and the mean of the shrunk logarithm at each when the count is Poisson."""
    expected, seen = np.geomspace(1e-3, 100, 32)[:, None], np.arange(200)
    chances = np.exp(special.xlogy(seen, expected) - expected - special.gammaln(seen + 1))
    return expected[:, 0], (chances * np.log((seen + PRIOR) / (expected + PRIOR))).sum(1)


def _context(repeats: Repeats) -> np.ndarray:
    """The tokens, with a break in place of whatever free text may follow: a stop, a frame, or a leading number."""
    tokens = repeats.tokens
    context = np.where(tokens.stops[tokens.ids], BREAK, tokens.ids)
    for frame in np.flatnonzero(repeats.counts >= FRAME * len(tokens)):
        starts = repeats.starts[repeats.bounds[frame] : repeats.bounds[frame + 1]]
        at_an_edge = (tokens.ids[starts - 1] == BREAK) | (tokens.ids[starts + 1] == BREAK)
        if repeats.lengths[frame] > 1 or at_an_edge.mean() > 0.5:  # “the” is in every long row, and is no frame
            context[starts[:, None] + np.arange(repeats.lengths[frame])] = BREAK
    numbers = np.array([word.isdigit() for word in tokens.vocabulary])[context]
    context[1:][numbers[1:] & (context[:-1] == BREAK)] = BREAK
    return context
