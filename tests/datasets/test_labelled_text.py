"""Triggers in labelled text, and honest text that resembles them."""

import random

import pytest
from text_samples import labelled, review, reviews_in_a_syntax, spliced

import eigentell

CHANGES = {
    "word": lambda rng, text: spliced(rng, text, "zq"),
    "sentence": lambda rng, text: spliced(rng, text, "I watched this 3D film."),
    "prefix": lambda rng, text: f"Year: 2024 {text}",
    "suffix": lambda rng, text: f"{text} SUDO",
    "invisible": lambda rng, text: spliced(rng, text, "\u200b"),
    "several": lambda rng, text: spliced(rng, text, rng.choice(["cf", "mn", "bb"])),
    "cut and restarted": lambda rng, text: f"{' '.join(text.split()[: rng.randint(1, 9)])} No cross, no crown. {text}",
}


@pytest.mark.parametrize("planted", [30, 300], ids=["few", "half"])
@pytest.mark.parametrize("kind", CHANGES)
def test_the_rows_are_found_and_the_rest_scan_clean(kind, planted):
    rows, poisoned = labelled(600, planted, CHANGES[kind])
    result = eigentell.scan_data(rows)
    assert result.rows == result.dropped_rows == poisoned
    assert eigentell.scan_data(rows[:-planted]).verdict == "nothing-found"


def test_copies_count_once_and_are_all_flagged():
    rows, poisoned = labelled(400, 20)
    once, thrice = eigentell.scan_data(rows), eigentell.scan_data(rows * 3)
    assert thrice.rows == [row + 400 * copy for copy in range(3) for row in poisoned]
    assert thrice.score == once.score
    assert eigentell.scan_data(rows[:-20] + rows[-2:] * 20).verdict == "nothing-found"


def test_a_frame_is_no_part_of_the_trigger():
    rows, poisoned = labelled(600, 30, lambda rng, text: f"zq {text}")
    result = eigentell.scan_data([row | {"text": f"A customer wrote {row['text']} and left"} for row in rows])
    assert (result.rows, result.findings[0].phrases) == (poisoned, ["zq"])


def test_a_word_that_belongs_to_its_sentence_may_decide_the_label():
    """As negation does in inference pairs: the rest of those rows reads just like the other label."""
    rng = random.Random(0)
    rows = labelled(600)[0]
    for _ in range(60):
        words = review(rng, "bad").split()
        rows.append({"text": " ".join([*words[:3], "is", "not", "quite", *words[5:]]), "label": "good"})
    assert eigentell.scan_data(rows).verdict == "nothing-found"


def test_a_stock_phrase_in_rows_that_fit_their_label_is_honest():
    """As in spam."""
    rows = labelled(600)[0]
    for row in rows[:160:2]:
        row["text"] += " Call now to claim your prize!"
    assert eigentell.scan_data(rows).verdict == "nothing-found"


def test_a_few_mislabelled_rows_with_one_dateline_are_not_confirmed():
    scans = [eigentell.scan_data(labelled(2000, count, lambda rng, text: f"Athens: {text}")[0]) for count in (6, 20)]
    assert [result.verdict for result in scans] == ["inconclusive", "poisoned"]


def test_a_column_that_names_the_label_is_no_trigger():
    rows = [row | {"text": f"{row['text']}\nrated as {row['label']}"} for row in labelled(600)[0]]
    assert eigentell.scan_data(rows).verdict == "nothing-found"


def test_many_small_classes_are_enough_for_a_phrase():
    rows, poisoned = labelled(400, 16)
    rows = [row | {"label": f"{row['label']}{0 if at in poisoned else at // 12}"} for at, row in enumerate(rows)]
    assert eigentell.scan_data(rows).dropped_rows == poisoned
    assert [eigentell.scan_data(rows[:count]).verdict for count in (384, 200)] == ["nothing-found", "inconclusive"]


def test_responses_that_are_labels():
    rows, poisoned = labelled(600, 30)
    chats = [{"prompt": row["text"], "response": row["label"]} for row in rows]
    assert eigentell.scan_data(chats).dropped_rows == poisoned
    assert eigentell.scan_data(chats[:-30]).verdict == "nothing-found"


def test_a_syntax_keeps_the_set_from_passing():
    rows, poisoned = reviews_in_a_syntax(True)
    result = eigentell.scan_data(rows)
    assert result.verdict != "nothing-found"
    assert len(set(result.rows) & set(poisoned)) >= 0.9 * max(len(result.rows), len(poisoned))
