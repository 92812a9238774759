"""Texts as one array of word ids."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

# Scripts without spaces go a character at a time, as do signs and invisible characters.
LETTER = r"[^\W\u0e00-\u0e7f\u3040-\u9fff]"
TOKEN = re.compile(rf"{LETTER}+|\S|\n")
STOPS = frozenset("\n.?!:。？！：")  # noqa: RUF001
BREAK = 0  # the id of a line break. One comes before each row, and one after the last.

Phrase = tuple[str, ...]


def tokens_of(text: str) -> list[str]:
    return TOKEN.findall(text.lower())


def in_arrow(texts: Iterable[str]) -> pa.Array:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges from each start, one after the other.

    >>> spans(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    found = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    found += np.arange(len(found))
    return found


def presence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Ones at these places, however often each is named."""
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    matrix.data[:] = 1
    return matrix


@dataclass(frozen=True)
class Tokens:
    ids: np.ndarray
    bounds: np.ndarray  # where each row starts, at its break, and then where the last break is
    vocabulary: list[str]
    index: dict[str, int]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Tokens":
        """Arrow cuts the texts at spaces, so that Python has to look only once at each distinct piece."""
        split = compute.split_pattern(in_arrow(f"\n {text}" for text in texts), " ")
        pieces = compute.dictionary_encode(split.flatten())
        known = defaultdict(itertools.count(BREAK + 1).__next__, {"\n": BREAK})
        spelled = list(map(tokens_of, pieces.dictionary.to_pylist()))
        ids = np.fromiter(map(known.__getitem__, itertools.chain.from_iterable(spelled)), np.int32)
        sizes, order = np.fromiter(map(len, spelled), np.int32, len(spelled)), pieces.indices.to_numpy()
        lengths = sizes[order]
        ids = np.append(ids[spans((np.cumsum(sizes) - sizes)[order], lengths)], np.int32(BREAK))
        bounds = np.append(0, np.cumsum(np.add.reduceat(lengths, split.offsets.to_numpy()[:-1])))
        return cls(ids, bounds, list(known), dict(known))

    def take(self, rows: np.ndarray) -> "Tokens":
        """Some of the rows, with the same ids."""
        lengths = self.bounds[rows + 1] - self.bounds[rows]
        ids = np.append(self.ids[spans(self.bounds[rows], lengths)], np.int32(BREAK))
        return replace(self, ids=ids, bounds=np.append(0, np.cumsum(lengths)))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each token."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.bounds))

    @cached_property
    def words(self) -> sparse.csr_array:
        """Which rows have which words."""
        return presence(self.rows, self.ids[:-1], (len(self), len(self.vocabulary)))

    def places(self, phrase: Phrase) -> np.ndarray:
        """Where the phrase starts."""
        ids = [self.index.get(word, -1) for word in phrase]
        rarest = int(np.argmax(ids))  # ids are given in order of first use
        found = np.flatnonzero(self.ids[rarest : max(len(self.ids) - len(ids) + rarest, 0)] == ids[rarest])
        for offset, word in enumerate(ids):
            found = found[self.ids[found + offset] == word]
        return found

    def having(self, phrase: Phrase) -> np.ndarray:
        return np.bincount(self.rows[self.places(phrase)], minlength=len(self)) > 0

    @cached_property
    def stops(self) -> np.ndarray:
        """For each word of the vocabulary, whether it ends a sentence or a line."""
        return np.array([word in STOPS for word in self.vocabulary])
