"""Odd data gets a result or a clear error, and never a crash or a NaN."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eigentell

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
CELLS = [
    "",
    "0",
    "1",
    "2.5",
    "1e999",
    "a",
    "b c d e",
    "12 + 7 =",
    "19",
    "é 漢字 😀",
    "nan",
    None,
    True,
    3,
    [1],
    {"k": 1},
]


def check(*data):
    with contextlib.suppress(eigentell.InputError):
        result = eigentell.scan_data(*data)
        assert np.isfinite([result.score, *result.row_scores]).all()
        assert np.flatnonzero(result.row_scores >= 0.5).tolist() == result.rows
        assert result.to_json()


@quick
@given(
    st.integers(1, 300),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([1, 3, 33]),
    st.sampled_from([1, 3, 4]),
    st.sampled_from([1, 2, 256]),
    st.floats(0.01, 3),
    st.integers(0, 99),
)
@pytest.mark.slow
def test_images(count, height, width, channels, levels, skew, seed):
    rng = np.random.default_rng(seed)
    labels = rng.exponential(skew, count).astype(int)
    check(rng.integers(0, levels, (count, channels, height, width)).astype(np.uint8), labels)


@settings(quick, max_examples=150)
@given(
    st.sampled_from(
        [("text", "label"), ("x", "y", "label"), ("prompt", "completion"), ("messages",), (*"abcdefghi", "label")]
    ),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), min_size=10, max_size=10),
    st.integers(1, 200),
    st.integers(0, 99),
)
def test_rows(columns, pools, count, seed):
    rng = np.random.default_rng(seed)
    check(
        [
            {name: pool[rng.integers(len(pool))] for name, pool in zip(columns, pools, strict=False)}
            for _ in range(count)
        ]
    )
