"""Text as rows of words, and the short phrases that several rows share."""

import heapq
import itertools
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

# Scripts without spaces go a character at a time, as do signs and invisible characters.
WORD = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u9fff]+|\S")
LONGEST = 3
BLOCK_CHARACTERS = 30_000_000  # searched together, which bounds the memory
SAMPLE = 200
LONGEST_SHARED = 80


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def blocks_of(rng: np.random.Generator, characters: int, *columns: Sequence[str]) -> list[np.ndarray]:
    """Rows drawn at random, so that each block is a fair sample of a file that is sorted or takes labels in turn."""
    count = sum(sum(map(len, column)) for column in columns) // characters + 1
    chosen = rng.integers(count, size=len(columns[0]))
    return [np.flatnonzero(chosen == block) for block in range(count)]


def rows_with(texts: Sequence[str], phrase: Sequence[str]) -> np.ndarray:
    rarest, wanted = max(phrase, key=len), f" {' '.join(phrase)} "
    found = (rarest in text.lower() and wanted in f" {' '.join(words_of(text))} " for text in texts)
    return np.fromiter(found, bool, len(texts))


def sample_of(texts: Sequence[str]) -> list[str]:
    """Chosen by a hash of each text, so that neither the order of the rows nor the seed changes the sample."""
    return heapq.nsmallest(SAMPLE, texts, key=lambda text: zlib.crc32(text.encode(errors="replace")))


def shared_phrase(texts: Sequence[str], seed: Sequence[str]) -> list[str]:
    """The longest run of words round `seed` that nearly all of `texts` have."""
    places = [
        (row, words, at)
        for row, words in enumerate(map(words_of, sample_of(texts)))
        for at in range(len(words))
        if words[at : at + len(seed)] == list(seed)
    ]
    phrase, needed = list(seed), 0.9 * len({row for row, _, _ in places})
    for leftwards in (True, False):
        while len(phrase) < LONGEST_SHARED:
            step = -1 if leftwards else len(phrase)
            following = [(row, words, at) for row, words, at in places if 0 <= at + step < len(words)]
            votes = Counter(word for _, word in {(row, words[at + step]) for row, words, at in following})
            if not votes or (winner := max(sorted(votes.items()), key=lambda vote: vote[1]))[1] < needed:
                break
            places = [(row, words, at - leftwards) for row, words, at in following if words[at + step] == winner[0]]
            phrase = [winner[0], *phrase] if leftwards else [*phrase, winner[0]]
    return phrase


def as_typed(texts: Sequence[str], phrase: Sequence[str]) -> str:
    """A phrase with the case and spacing that it has in the data."""
    pattern = re.compile(r"\s*".join(map(re.escape, phrase)), re.IGNORECASE)
    spellings = Counter(match for text in sample_of(texts) for match in pattern.findall(text))
    return spellings.most_common(1)[0][0] if spellings else " ".join(phrase)


class Phrases:
    """`words` and `phrases` say which rows have which. Phrases are of one to three words, in `least` rows or more."""

    def __init__(self, texts: Sequence[str], least: int) -> None:
        ids: dict[str, int] = defaultdict(itertools.count().__next__)
        lengths: list[int] = []

        def counted(text: str) -> list[str]:
            lengths.append(len(words := words_of(text)))
            return words

        self.tokens = np.fromiter(map(ids.__getitem__, itertools.chain.from_iterable(map(counted, texts))), np.int32)
        self.vocabulary = list(ids)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), lengths)
        self.words = presence(owners, self.tokens, (len(texts), len(ids)))
        starts, keys = np.arange(len(self.tokens)), self.tokens.astype(np.int64)
        parts, spans = [], []
        for size in range(1, LONGEST + 1):
            _, first, codes, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
            common = counts[codes] >= least
            found = presence(owners[starts[common]], codes[common], (len(texts), len(counts))).tocsc()
            (kept,) = np.nonzero(np.diff(found.indptr) >= least)
            parts.append(found[:, kept])
            spans.append(np.stack([starts[first[kept]], starts[first[kept]] + size], 1))
            # A longer phrase can be common only if both of the shorter ones in it are.
            starts, codes = starts[common], codes[common]
            (joined,) = np.nonzero((np.diff(starts) == 1) & (np.diff(owners[starts]) == 0))
            starts, keys = starts[joined], codes[joined] * len(ids) + self.tokens[starts[joined] + size]
        self.phrases = sparse.hstack(parts, "csc")
        self.spans = np.concatenate(spans)
        self.sizes = self.spans[:, 1] - self.spans[:, 0]
        self.counts = np.diff(self.phrases.indptr)

    def spelled(self, phrase: int) -> list[str]:
        return [self.vocabulary[token] for token in self.tokens[slice(*self.spans[phrase])]]


def presence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


def carriers_of(marks: sparse.csc_array, mark: int) -> np.ndarray:
    return marks.indices[marks.indptr[mark] : marks.indptr[mark + 1]]


def thinned(marks: sparse.csc_array, most: int, rng: np.random.Generator) -> sparse.csr_array:
    """Marks by rows, with about `most` of each mark's carriers kept at random."""
    sample = sparse.csr_array(marks.T, copy=True)
    counts = np.diff(sample.indptr)
    sizes, order = np.repeat(counts, counts), np.arange(sample.nnz) - np.repeat(sample.indptr[:-1], counts)
    shift = np.repeat(rng.random(len(counts)), counts)
    sample.data[np.floor((order + 1) * most / sizes + shift) == np.floor(order * most / sizes + shift)] = 0
    sample.eliminate_zeros()
    return sample
