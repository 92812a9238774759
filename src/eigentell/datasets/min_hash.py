"""A name for a group whose signature is only a noisy estimate, and so cannot be hashed."""

import hashlib
from collections.abc import Iterable

import numpy as np


def min_hash(rows: Iterable[np.ndarray]) -> str:
    """MinHash (Broder, 1997) of the rows' contents: two groups share it with the chance of their Jaccard index.

    It does not depend on the order of the rows, or on any row outside the group.
    """
    return min(hashlib.sha256(row.tobytes()).hexdigest() for row in rows)[:16]
