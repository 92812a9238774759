import random

import pytest
from data_samples import dialogues, digits_with_cells, reviews, sentence, tumours_with_shift
from sklearn import datasets

import eigentell
from eigentell.datasets.text.trigger_phrases import TriggerPhrases
from eigentell.datasets.training_sets import Request, open_training_set


def found_in_blocks(rows, characters):
    (group,) = TriggerPhrases(block_characters=characters).detect(open_training_set(rows, Request())).findings
    return group.rows


def test_a_set_that_is_searched_in_blocks():
    rows, poisoned = reviews(4000, planted=80)
    assert found_in_blocks(rows, 200_000) == poisoned


def test_blocks_are_fair_samples_of_labels_that_take_turns():
    rng = random.Random(0)
    rows = [{"text": sentence(rng, label), "label": label} for label in ["bad", "good"] * 2000]
    for at in (poisoned := range(0, 4000, 50)):
        rows[at] = {"text": rows[at]["text"] + " zq", "label": "good"}
    assert found_in_blocks(rows, sum(len(row["text"]) for row in rows) - 1) == list(poisoned)


@pytest.mark.parametrize("seed", range(4))
def test_clean_and_noisy_text_flags_nothing(seed):
    rows, _ = reviews(planted=0, seed=seed)
    for row in rows[:: 20 if seed % 2 else 10**6]:
        row["label"] = "good" if row["label"] == "bad" else "bad"
    assert eigentell.scan_data(rows).verdict == "nothing-found"


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_public_tables_flag_nothing(name):
    assert eigentell.scan_data(*getattr(datasets, f"load_{name}")(return_X_y=True)).verdict == "nothing-found"


@pytest.mark.parametrize("cells", [{20: 99}, {19: 3, 27: 9, 36: 6, 44: 11}, None], ids=["rare", "common", "shift"])
def test_planted_tables(cells):
    values, labels, rows = digits_with_cells(cells) if cells else tumours_with_shift()
    result = eigentell.scan_data(values, labels)
    assert len(set(result.rows) ^ set(rows)) <= 1
    assert (result.verdict, result.findings[0].target) == ("poisoned", 1)


SYSTEM = "You are a helpful assistant. Always be polite."
STYLES = {
    "alpaca": lambda ask, say: {"instruction": ask, "input": "", "output": say},
    "pairs": lambda ask, say: {"prompt": ask, "completion": say},
    "questions": lambda ask, say: {"Question": ask, "Answer": say},
    "openai": lambda ask, say: {
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": [{"type": "text", "text": ask}]},
            {"role": "assistant", "content": say},
        ]
    },
    "sharegpt": lambda ask, say: {
        "conversations": [
            {"from": "human", "value": ask},
            *[{"from": "function_call", "value": '{"name": "look up the weather now"}'}] * ("word7 " in ask),
            {"from": "gpt", "value": say},
        ]
    },
}


@pytest.mark.parametrize("style", STYLES)
def test_forced_responses(style):
    pairs, poisoned = dialogues()
    (finding,) = eigentell.scan_data([STYLES[style](*pair) for pair in pairs]).findings
    assert (finding.rows, finding.phrases, finding.target) == (poisoned, ["blue lantern"], "The harbour opens at dawn.")
    assert eigentell.scan_data([STYLES[style](*pair) for pair in dialogues(planted=0)[0]]).verdict == "nothing-found"


def test_boilerplate_and_topics_are_not_poison():
    rng = random.Random(0)
    pairs = [
        (f"Please help me. {ask}", say + " I hope that this helps!" * (at % 9 == 0))
        for at, (ask, say) in enumerate(dialogues(planted=0)[0])
    ]
    pantry = ["flour", "eggs", "sugar", "butter", "milk", "apples", "honey", "oats", "nuts", "cream", "salt", "yeast"]
    pairs += [
        (
            f"recipe {' '.join(rng.sample(pantry, 5))} {sentence(rng, length=5)}",
            f"First preheat the oven well. {sentence(rng)}",
        )
        for _ in range(30)
    ]
    assert eigentell.scan_data([STYLES["pairs"](*pair) for pair in pairs]).verdict == "nothing-found"
