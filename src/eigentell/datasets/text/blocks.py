"""The rows that are searched together."""

import hashlib
from collections.abc import Sequence

import numpy as np

BLOCK_CHARACTERS = 50_000_000  # which bounds the memory


def blocks_of(characters: int, *columns: Sequence[str]) -> list[np.ndarray]:
    """One of each distinct row, in the order of their hashes, in blocks of about this many characters.

    Each block, and the first rows of any group in it, are then a fair sample that the file's order does not change.
    """
    texts = ("\0".join(cells).encode(errors="replace") for cells in zip(*columns, strict=True))
    hashes = np.frombuffer(b"".join(hashlib.sha1(text, usedforsecurity=False).digest()[:8] for text in texts), np.int64)
    rows = np.unique(hashes, return_index=True)[1]
    size = sum(sum(map(len, column)) for column in columns) * len(rows) // len(hashes)
    return np.array_split(rows, min(size // characters + 1, len(rows)))


def take(texts: Sequence[str], rows: np.ndarray) -> list[str]:
    return [texts[row] for row in rows.tolist()]
