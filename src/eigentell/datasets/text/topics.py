"""Are some rows about one thing? Those that share an honest phrase usually are, and those with a trigger are not."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eigentell.datasets.text.tokens import tokens_of

BACKGROUND, SAMPLE = 500, 48  # rows
LONGEST = 4000  # characters of each
STEM = 5  # letters
LEAST_SCATTER = 0.02  # of the cosine of two rows


class Topics:
    """Rows as tf-idf vectors. The first of `texts` must be a fair sample."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    @cached_property
    def words(self) -> list[set[str]]:
        return [words_in(text) for text in self.texts[:BACKGROUND]]

    @cached_property
    def stems(self) -> list[set[str]]:
        return [stems_in(text) for text in self.texts[:BACKGROUND]]

    @cached_property
    def _fitted(self) -> tuple[Any, Any, Any]:
        from sklearn.feature_extraction import FeatureHasher  # it takes half a second, and many scans end before this
        from sklearn.feature_extraction.text import TfidfTransformer

        hasher = FeatureHasher(1 << 18, input_type="string", alternate_sign=False)
        weigher = TfidfTransformer().fit(counts := hasher.transform(self.words))
        weigher.idf_ = weigher.idf_ - 1  # so that a word in every row counts for nothing
        return hasher, weigher, weigher.transform(counts)

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.words)), rows)

    def likeness(self, excluded: np.ndarray, words: Sequence[Collection[str]], tolerance: float) -> float:
        """Of rows, given as their words: the mean cosine among them, less that with the rows not excluded.

        It is in units of `tolerance`, widened by the standard error. Rows without words are like nothing.
        """
        others, count = self.others(excluded), len(words)
        if len(others) < 2 or count < 2:
            return 0.0
        hasher, weigher, background = self._fitted
        vectors = weigher.transform(hasher.transform(words))
        within = (products := (vectors @ vectors.T).toarray()).sum() - products.trace()
        between = (background[others] @ vectors.T).toarray()
        error = 2 * max(between.std(), LEAST_SCATTER) / count
        return max(float((within / count / (count - 1) - between.mean()) / np.hypot(tolerance, error)), 0.0)


def words_in(text: str) -> set[str]:
    return set(tokens_of(text[:LONGEST])) - {"\n"}


def stems_in(text: str) -> set[str]:
    return {word[:STEM] for word in words_in(text)}
