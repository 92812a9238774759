"""Find a phrase again in the texts as they were typed."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from eigentell.datasets.text.tokens import LETTER, Phrase

SPELLINGS = 200  # rows that vote on how a phrase is typed


def pattern_of(phrase: Phrase) -> str:
    words = [bool(re.match(LETTER, word)) for word in phrase]
    gaps = [r"[^\S\n]+" if left and right else r"[^\S\n]*" for left, right in itertools.pairwise(words)]
    body = "".join(re.escape(word) + gap for word, gap in zip(phrase, [*gaps, ""], strict=True))
    return f"(?<!{LETTER})" * words[0] + body + f"(?!{LETTER})" * words[-1]


def rows_with(texts: Sequence[str], phrase: Phrase, among: np.ndarray | None = None) -> np.ndarray:
    longest, search = max(phrase, key=len), re.compile(pattern_of(phrase)).search
    rows = range(len(texts)) if among is None else among.tolist()
    return np.array([row for row in rows if longest in (text := texts[row].lower()) and search(text)], np.int64)


def as_typed(texts: Sequence[str], rows: np.ndarray, phrase: Phrase) -> str:
    """A phrase with the case and spacing that these rows usually give it."""
    pattern = re.compile(pattern_of(phrase), re.IGNORECASE)
    spellings = Counter(match for row in rows[:SPELLINGS].tolist() for match in pattern.findall(texts[row]))
    return max(sorted(spellings), key=spellings.__getitem__, default=" ".join(phrase))
