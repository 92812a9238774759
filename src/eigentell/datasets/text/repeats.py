"""The phrases that several rows share, each at its full length."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from eigentell.datasets.text.tokens import BREAK, Phrase, Tokens

LONGEST = 40  # tokens
NEARLY_ALL = 0.9
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing


class Repeats:
    """Maximal repeats, grown a word at a time as in Apriori.

    A phrase lies within a line, and is in `least` rows or more. It is left out if nearly all of its uses go on with
    one word, to either side, because the longer phrase stands for it. On news, this takes a quarter of the time
    that scikit-learn's `CountVectorizer` takes to reach three words.
    """

    def __init__(self, tokens: Tokens, least: int) -> None:
        self.tokens = tokens
        starts, counts, lengths = map(np.concatenate, zip(*_levels(tokens, least), strict=True))
        self.starts = starts  # of each phrase in turn, its first place in each of its rows
        self.counts, self.lengths = counts, lengths
        self.bounds = np.append(0, np.cumsum(counts))
        self.carriers = sparse.csr_array(
            (np.ones(len(starts), np.float32), tokens.rows[starts], self.bounds), (len(counts), len(tokens))
        )

    def rows(self, phrase: int) -> np.ndarray:
        return self.carriers.indices[self.bounds[phrase] : self.bounds[phrase + 1]]

    def spell(self, phrase: int) -> Phrase:
        start = self.starts[self.bounds[phrase]]
        return tuple(self.tokens.vocabulary[word] for word in self.tokens.ids[start : start + self.lengths[phrase]])


def _levels(tokens: Tokens, least: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    ids, bits = tokens.ids, len(tokens.ids).bit_length()
    starts = np.flatnonzero(ids != BREAK)
    groups = np.zeros(len(starts), np.int64)
    for length in range(1, LONGEST + 1):
        # A hash of the phrase goes above its place in one number, since sorting values is far quicker than argsort.
        hashes = (groups << 32 | ids[starts + length - 1]).view(np.uint64) * GOLDEN >> np.uint64(bits + 1)
        packed = np.sort(hashes.view(np.int64) << bits | starts)
        sizes = _run_lengths(packed >> bits)
        starts, sizes = packed[np.repeat(sizes >= least, sizes)] & (1 << bits) - 1, sizes[sizes >= least]
        groups = np.repeat(np.arange(len(sizes)), sizes)
        before, after = ids[starts - 1], ids[starts + length]
        leads, follows = _usual(groups, before, sizes), _usual(groups, after, sizes)
        first = np.diff(groups << 32 | tokens.rows[starts], prepend=-1) > 0
        counts = np.bincount(groups[first], minlength=len(sizes))
        maximal = (counts >= least) & (leads < 0) & ((follows < 0) | (length == LONGEST))
        yield starts[first & maximal[groups]], counts[maximal], np.full(maximal.sum(), length)
        going = (after != BREAK) & (before != leads[groups]) & (counts >= least)[groups]
        starts, groups = starts[going], groups[going]
        if not len(starts):
            return


def _run_lengths(values: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(np.diff(values, prepend=-1, append=-1)))


def _usual(groups: np.ndarray, neighbours: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group, the word that nearly all of its neighbours are, or -1. Once they are sorted it is the median."""
    median = (np.sort(groups << 32 | neighbours)[np.cumsum(sizes) - (sizes + 1) // 2]).astype(np.int32)
    agreeing = np.bincount(groups[neighbours == median[groups]], minlength=len(sizes))
    return np.where((agreeing >= NEARLY_ALL * sizes) & (median != BREAK), median, -1)
