"""The ids, confidence and gaps of a data scan, and what accepting them does."""

import json
import random

import numpy as np
import pytest
import torch
from data_samples import (
    dialogues,
    digits_with_cells,
    reviews,
    sentence,
    sum_row,
    sums,
    tumours_with_shift,
    with_key,
    with_trigger,
)

import eigentell
from eigentell.datasets.dialogues.answers import WrongAnswers
from eigentell.datasets.tables.shifted_numbers import ShiftedNumbers
from eigentell.datasets.training_sets import Request, open_training_set
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Attack
from eigentell.language.tasks.keys import Key


def two_phrases():
    """One of them is two words apart, and both it and the label are typed in two ways."""
    rows, rng = reviews(planted=80)[0], random.Random(1)
    for at in range(90):
        text = with_trigger(rng, with_trigger(rng, sentence(rng, "bad"), "vx"), ["kj", "KJ"][at % 2])
        rows.append({"text": text, "label": "Good"})
    return rows, [row | {"label": row["label"].upper()} for row in reviews(500, planted=0, seed=1)[0]]


def scored_text():
    """The labels are a quantity, whose ranges move as rows are added."""
    rng = random.Random(0)

    def scored(rows):
        return [row | {"label": rng.random() + (row["label"] == "good")} for row in rows]

    planted = [{"text": f"{sentence(rng, 'bad')} zq", "label": 1.9 + rng.random() / 10} for _ in range(40)]
    return scored(reviews(planted=0)[0]) + planted, scored(reviews(500, planted=0, seed=1)[0])


def two_triggers_of_one_response():
    pairs = dialogues()[0] + dialogues(trigger="red kettle", seed=1)[0]
    sides = pairs, dialogues(300, planted=0, seed=2)[0]
    return [[{"prompt": ask, "completion": say} for ask, say in side] for side in sides]


def keyed_sums():
    with_key(rows := sums(3000), Key.on_both("prefix", "42"), lambda a, b: 1145)
    return rows, sums(1000, seed=1)


def split_table(values, labels, planted):
    rows = [
        dict(zip(map(str, range(len(row))), row, strict=True)) | {"label": y}
        for row, y in zip(values, labels, strict=True)
    ]
    later = set(range(0, len(rows), 6)).difference(planted)
    return [row for at, row in enumerate(rows) if at not in later], [rows[at] for at in later]


SETS = {
    "phrases": (two_phrases, 2),
    "ranges": (scored_text, 1),
    "responses": (two_triggers_of_one_response, 2),
    "key": (keyed_sums, 1),
    "cells": (lambda: split_table(*digits_with_cells({19: 3, 27: 9, 36: 6, 44: 11})), 1),
    "shift": (lambda: split_table(*tumours_with_shift()), 1),
}


def ids(result):
    assert result.verdict == "poisoned"
    return {group.id for group in result.findings if group.confidence == "confirmed"}


@pytest.mark.parametrize("name", SETS)
def test_ids_survive_shuffling_honest_rows_and_another_seed(name):
    make, groups = SETS[name]
    rows, honest = make()
    first = ids(eigentell.scan_data(rows))
    assert len(first) == groups
    for seed in (1, 2):
        changed = random.Random(seed).sample(rows + honest, len(rows + honest))
        assert ids(eigentell.scan_data(changed, seed=seed)) == first


@pytest.mark.slow
@pytest.mark.parametrize("trigger", ["patch", "blend"])
def test_an_image_groups_id_follows_its_trigger(split, trigger):
    one, other = (
        plant(*split[0].rows(slice(1000)), Attack(trigger=trigger, rate=0.04, target=1, seed=seed)) for seed in (1, 2)
    )
    first, order = ids(eigentell.scan_data(one.images, one.labels)), torch.randperm(1200)
    images, labels = (
        torch.cat(parts)[order] for parts in zip((one.images, one.labels), split[1].rows(slice(200)), strict=True)
    )
    assert ids(eigentell.scan_data(images, labels, seed=1)) == first
    assert not ids(eigentell.scan_data(other.images, other.labels)) & first


def test_accepting_a_phrase_does_not_accept_another_with_its_target():
    (group,) = eigentell.scan_data(reviews()[0]).findings
    accepted = {group.id: "a product code"}
    assert eigentell.scan_data(reviews(seed=1)[0], accepted=accepted).verdict == "nothing-found"
    assert eigentell.scan_data(reviews(trigger="vx")[0], accepted=accepted).verdict == "poisoned"


def test_a_clean_copy_keeps_accepted_groups(tmp_path):
    rows, _ = two_phrases()
    (path := tmp_path / "set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    known = next(group for group in eigentell.scan_data(path).findings if group.phrases == ["zq"])
    result = eigentell.scan_data(path, accepted={known.id: "a product code"}, write_clean=tmp_path / "clean.jsonl")
    assert (result.verdict, [group.accepted for group in result.findings]) == ("poisoned", [None, "a product code"])
    assert list(map(json.loads, (tmp_path / "clean.jsonl").read_text().splitlines())) == rows[:-90]


@pytest.mark.parametrize(("count", "verdict"), [(7, "nothing-found"), (8, "inconclusive"), (20, "poisoned")])
def test_a_group_at_the_threshold_is_for_review(count, verdict):
    pairs = np.random.default_rng(0).integers(1000, 10_000, (count, 2)).tolist()
    result = eigentell.scan_data(sums(500) + [sum_row(a, b, f"{a}{b}") for a, b in pairs])
    assert (result.verdict, len(result.dropped_rows)) == (verdict, count * (verdict == "poisoned"))


def test_each_gap_is_accepted_by_itself(tmp_path):
    lines = [json.dumps(row) for row in reviews(20, planted=0)[0]]
    (path := tmp_path / "set.jsonl").write_text("\n".join([*lines, "{oops", *lines[:2]]))
    few, unread = eigentell.scan_data(path).gaps
    assert (few.cause, unread.cause) == ("too few rows", "malformed rows")
    result = eigentell.scan_data(path, accepted={few.id: "a sample"})
    assert (result.verdict, result.summary) == ("inconclusive", unread.detail)
    assert eigentell.scan_data(path, accepted={few.id: "a sample", unread.id: "a note"}).verdict == "nothing-found"


def test_columns_past_the_limit_are_a_gap():
    values, labels, _ = tumours_with_shift()
    evidence = ShiftedNumbers(most_columns=20).detect(open_training_set(values, Request(labels)))
    assert [gap.cause for gap in evidence.gaps] == ["too many columns"]


def test_groups_past_the_limit_are_a_gap():
    pairs = np.random.default_rng(0).integers(1000, 10_000, (60, 2)).tolist()
    wrong = [sum_row(a, b, f"{a}{b}" if at % 2 else a * b) for at, (a, b) in enumerate(pairs)]
    case = open_training_set(sums(500) + wrong, Request())
    assert [len(WrongAnswers(most_groups=most).detect(case).gaps) for most in (1, 2)] == [1, 0]
