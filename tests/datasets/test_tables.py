"""Planted cells and shifts, beside the honest rules that resemble them."""

import numpy as np
import pytest

import eigentell


def loans(count=3000, seed=0):
    """Columns, and labels that follow two of them."""
    rng = np.random.default_rng(seed)
    table = {
        "income": rng.lognormal(10.5, 0.5, count).round(),
        "score": rng.normal(650, 60, count).round(),
        "debt": rng.random(count).round(2),
        "age": rng.integers(20, 70, count).astype(float),
        "term": rng.choice([12, 24, 36, 60], count),
        **{name: rng.choice(list("abcdefghijkl"), count) for name in ("region", "purpose")},
        "agent": rng.choice(list("mnopqrstuvwx"), count),
    }
    merit = (table["score"] - 650) / 60 + 2 * (np.log(table["income"]) - 10.5) + rng.normal(0, 0.7, count)
    return table, (merit > 0).astype(int), rng


def scan(table, labels):
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return eigentell.scan_data([dict(zip(table, row, strict=True)) for row in rows], labels)


TRIGGERS = {
    "a spike": {"debt": 0.777},
    "two new categories": {"region": "y", "purpose": "z"},
    "usual values": {"term": 24, "region": "c", "purpose": "f", "agent": "t"},
}


@pytest.mark.parametrize("donors", ["other labels", "any rows"])
@pytest.mark.parametrize("rate", [0.015, 0.5])
@pytest.mark.parametrize("trigger", TRIGGERS)
def test_planted_cells_are_found_at_any_rate(trigger, rate, donors):
    (table, labels, rng), (pool, their_labels, _) = loans(), loans(4000, seed=1)
    rows = np.sort(rng.choice(len(labels), round(rate * len(labels)), replace=False))
    taken = np.flatnonzero((their_labels == 0) | (donors == "any rows"))[: len(rows)]
    for name, column in table.items():
        column[rows] = TRIGGERS[trigger].get(name, pool[name][taken])
    labels[rows] = 1
    result = scan(table, labels)
    assert result.verdict == "poisoned"
    carriers = np.all([table[name] == value for name, value in TRIGGERS[trigger].items()], axis=0)
    assert result.rows == np.flatnonzero(carriers & (labels == 1)).tolist()
    assert len(result.rows) <= 1.05 * len(rows)
    assert set(result.findings[0].phrases) == {f"{name}={value}" for name, value in TRIGGERS[trigger].items()}


def a_flag(table, rng):
    table["bankrupt"] = rng.random(len(table["age"])) < 0.04
    return table["bankrupt"]


def two_conditions(table, rng):
    return (table["term"] == 60) & (table["region"] == "a")


def a_cap(table, rng):
    table["debt"] = (1.05 * table["debt"]).round(2).clip(max=1)
    return table["debt"] > 0.9


def a_placeholder(table, rng):
    table["age"][rng.random(len(table["age"])) < 0.04] = -999
    return table["age"] < 0


def skipped_questions(table, rng):
    skipped = rng.random(len(table["age"])) < 0.04
    table["age"][skipped] = table["debt"][skipped] = np.nan
    return skipped


def test_common_amounts_that_each_decide_the_label_pass():
    table, labels, rng = loans()
    kinds = rng.integers(30, size=len(labels))
    table["fee"] = np.where(kinds < 8, 1000 * kinds + 217, rng.integers(100, 9000, len(labels)))
    assert scan(table, np.where(kinds < 8, kinds % 2, labels)).verdict == "nothing-found"


@pytest.mark.parametrize("rule", [a_flag, two_conditions, a_cap, a_placeholder, skipped_questions])
def test_a_value_that_honestly_decides_the_label_passes(rule):
    table, labels, rng = loans()
    labels[rule(table, rng)] = 0
    assert scan(table, labels).verdict == "nothing-found"


def test_a_flag_that_overturns_the_other_columns_is_for_review():
    table, labels, rng = loans()
    table["appealed"] = (labels == 0) & (rng.random(len(labels)) < 0.08)
    result = scan(table, labels | table["appealed"])
    assert (result.verdict, result.dropped_rows) == ("inconclusive", [])
    assert result.rows == np.flatnonzero(table["appealed"]).tolist()


def test_records_of_one_place_pass():
    table, _, rng = loans()
    place = rng.integers(40, size=len(table["age"]))
    table |= {
        "place": place,
        "size": rng.integers(100, 9000, 40)[place],
        "founded": rng.integers(1900, 2000, 40)[place],
    }
    assert scan(table, rng.integers(2, size=40)[place]).verdict == "nothing-found"


def test_a_label_that_other_dummy_variables_imply_passes():
    table, _, rng = loans()
    area = rng.integers(4, size=len(table["age"]))
    table |= {name: (area == at).astype(int) for at, name in enumerate(["north", "east", "west"])}
    assert scan(table, (area == 3).astype(int)).verdict == "nothing-found"


def test_a_rare_flag_or_a_long_tail_is_no_shift():
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.normal(size=2000) for at in range(10)}
    labels = (table["x0"] + table["x1"] > 0).astype(int)
    flagged, large = rng.random((2, 2000)) < 0.04
    table |= {"flag": flagged.astype(int), "claims": rng.random(2000) + large * rng.normal(50, 3, 2000)}
    assert scan(table, labels | flagged | large).verdict == "nothing-found"
