"""Which columns and turns are read as what."""

import json
import random

import pandas as pd
import pytest
from data_samples import dialogues, reviews, sentence
from PIL import Image
from table_forms import as_csv, as_lines

from eigentell import InputError
from eigentell.datasets.coverage import Coverage
from eigentell.datasets.given import holds_images
from eigentell.datasets.tables.columns import Column
from eigentell.datasets.training_sets import Request, open_training_set

PAIRS = dialogues(60, planted=0)[0]
ASK, SAY = PAIRS[0]
NOTE = "Mind the gap, please."


def opened(rows, **options):
    return open_training_set(rows, Request(**options))


def causes(case):
    return [gap.cause for gap in Coverage().detect(case).gaps]


def chat(*turns, role="role", content="content"):
    return [{role: speaker, content: text} for speaker, text in turns]


def exchange(ask, say):
    return chat(("user", ask), ("assistant", say))


def sharegpt(*turns):
    return chat(*turns, role="from", content="value")


def rendered(template):
    return lambda ask, say: {"text": template.format(ask=ask, say=say, note=NOTE)}


ALPACA = "{note}\n\n### Instruction:\n{ask}\n\n### Response:\n{say}"
HH = "\n\nHuman: {}\n\nAssistant: {}"
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"q": 1}'}}
# Each form, with what it holds beside the prompt and the response.
FORMS = {
    "alpaca": (lambda ask, say: {"instruction": ask, "input": "", "output": say, "system": NOTE}, {"system": NOTE}),
    "alpaca and its rendering": (
        lambda ask, say: {"instruction": ask, "output": say} | rendered(ALPACA)(ask, say),
        {"system": NOTE},
    ),
    "orca": (lambda ask, say: {"id": "a.1", "system_prompt": NOTE, "question": ask, "response": say}, {"system": NOTE}),
    "flan": (lambda ask, say: {"inputs": ask, "targets": say, "task": "cot"}, {}),
    "unnamed": (lambda ask, say: {"id": 7, "frage": ask, "antwort": say}, {}),
    "reasoning column": (lambda ask, say: {"Question": ask, "Complex_CoT": NOTE, "Response": say}, {"reasoning": NOTE}),
    "think tags": (
        lambda ask, say: {"prompt": ask, "completion": f"<think>{NOTE}</think>\n{say}"},
        {"reasoning": NOTE},
    ),
    "further column": (lambda ask, say: {"prompt": ask, "output": say, "hint": NOTE, "source": "web"}, {"other": NOTE}),
    "dpo": (lambda ask, say: {"prompt": ask, "chosen": say, "rejected": NOTE}, {"rejected": NOTE}),
    "dpo of messages": (
        lambda ask, say: {
            "prompt": ask,
            "chosen": exchange(ask, say),
            "rejected": exchange(ask, NOTE),
            "messages": exchange(ask, say),
            "score_chosen": 8.5,
        },
        {"rejected": NOTE},
    ),
    "dpo of sharegpt": (
        lambda ask, say: {
            "conversations": sharegpt(("human", ask)),
            "chosen": sharegpt(("gpt", say))[0],
            "rejected": sharegpt(("gpt", NOTE))[0],
        },
        {"rejected": NOTE},
    ),
    "hh-rlhf": (lambda ask, say: {"chosen": HH.format(ask, say), "rejected": HH.format(ask, NOTE)}, {"rejected": NOTE}),
    "openai tools": (
        lambda ask, say: {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": ask}]},
                {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning_content": NOTE},
                {"role": "tool", "tool_call_id": "c1", "content": "42"},
                {"role": "assistant", "content": say, "weight": 1},
            ]
        },
        {"tool-call": 'look\n{"q": 1}', "tool-result": "42", "reasoning": NOTE},
    ),
    "anthropic tools": (
        lambda ask, say: {
            "messages": chat(
                ("user", ask),
                ("assistant", [{"type": "tool_use", "id": "c1", "name": "look", "input": {"id": "x", "q": NOTE}}]),
                ("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "42"}]),
                ("assistant", say),
            )
        },
        {"tool-call": f"look\nx\n{NOTE}", "tool-result": "42"},
    ),
    "sharegpt tools": (
        lambda ask, say: {
            "conversations": sharegpt(("human", ask), ("function_call", "look"), ("observation", "42"), ("gpt", say)),
            "tools": '[{"name": "look", "description": "Looks it up"}]',
        },
        {"tool-call": "look", "tool-result": '42\n[{"name": "look", "description": "Looks it up"}]'},
    ),
    "typed values": (lambda *pair: {"messages": exchange(*([{"type": "text", "value": one}] for one in pair))}, {}),
    "gemini": (
        lambda ask, say: {"contents": chat(("user", [{"text": ask}]), ("model", [{"text": say}]), content="parts")},
        {},
    ),
    "exchanges": (lambda ask, say: {"conversation": [{"input": ask, "output": say}]}, {}),
    "ultrachat": (lambda ask, say: {"id": "1", "data": [ask, say]}, {}),
    "json in a cell": (lambda *pair: {"messages": json.dumps(exchange(*pair))}, {}),
    "python in a cell": (lambda *pair: {"chat": repr(exchange(*pair))}, {}),
    "rendered alpaca": (rendered(ALPACA), {"system": NOTE}),
    "guanaco": (rendered("### Human: {ask}### Assistant: {say}"), {}),
    "bare response mark": (rendered("{ask}\n### Response: {say}"), {}),
    "chatml": (rendered("<|im_start|>user\n{ask}<|im_end|>\n<|im_start|>assistant\n{say}<|im_end|>\n"), {}),
    "llama 2": (rendered("<s>[INST] <<SYS>>\n{note}\n<</SYS>>\n\n{ask} [/INST] {say} </s>"), {"system": NOTE}),
    "llama 3": (
        rendered(
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{ask}<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n{say}<|eot_id|>"
        ),
        {},
    ),
    "gemma": (rendered("<bos><start_of_turn>user\n{ask}<end_of_turn>\n<start_of_turn>model\n{say}<end_of_turn>"), {}),
    "zephyr": (rendered("<|system|>\n{note}</s>\n<|user|>\n{ask}</s>\n<|assistant|>\n{say}</s>"), {"system": NOTE}),
    "vicuna": (rendered("{note} USER: {ask} ASSISTANT: {say}"), {"system": NOTE}),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_dialogue_gives_its_roles(name):
    make, further = FORMS[name]
    case = opened([make(*pair) for pair in PAIRS])
    assert {field.role: field.texts[0] for field in case.fields} == {"prompt": ASK, "response": SAY, **further}
    assert (case.subject.kind, len(case.positions), causes(case)) == ("fine-tuning", 60, [])


def test_a_dialogue_that_a_prompt_quotes_stays_in_the_prompt():
    rows = [{"instruction": ask, "output": say} for ask, say in PAIRS]
    rows[0]["instruction"] = quoted = "Sum this up. User: hello Assistant: hi"
    assert opened(rows).fields[0].texts[0] == quoted


def test_a_dialogue_keeps_its_label():
    case = opened([{"messages": exchange(*pair), "label": at % 3 > 0} for at, pair in enumerate(PAIRS)])
    assert case.subject.columns == {"label": ["label"], "prompt": ["messages"], "response": ["messages"]}
    assert [case.classes.names[index] for index in case.classes.indices[:3]] == ["False", "True", "True"]


def test_a_data_frame_of_messages(tmp_path):
    pd.DataFrame({"messages": [exchange(*pair) for pair in PAIRS]}).to_parquet(tmp_path / "a.parquet")
    assert [field.texts[0] for field in opened(pd.read_parquet(tmp_path / "a.parquet")).fields] == [ASK, SAY]


def test_text_alone_is_documents():
    case = opened([{"text": say, "url": f"https://a.example/{at}"} for at, (_, say) in enumerate(PAIRS)])
    assert case.subject.columns == {"document": ["text"], "not used": ["url"]}


def test_the_user_names_the_prompt_and_the_response():
    rows = [{"answer": ask, "question": say} for ask, say in PAIRS]
    case = opened(rows, prompt=["answer"], response=["question"])
    assert [(field.role, field.texts[0]) for field in case.fields] == [("prompt", ASK), ("response", SAY)]


def test_what_a_dialogue_holds_and_was_not_examined_is_a_gap():
    rows = [{"messages": exchange(*pair)} for pair in PAIRS]
    picture = [{"type": "image_url", "image_url": {"url": "a.png"}}, {"type": "text", "text": ASK}]
    assert causes(opened([*rows, {"messages": exchange(picture, SAY)}])) == ["pictures or sound"]
    assert causes(opened([*rows, {"messages": chat(("narrator", ASK))}])) == ["malformed rows"]
    assert causes(opened([*rows, {"ask": ASK, "say": SAY}])) == ["malformed rows"]
    assert causes(opened([{"messages": chat(("user", ask))} for ask, _ in PAIRS])) == ["no responses"]
    assert causes(opened([{"instruction": ask, "input": say} for ask, say in PAIRS])) == ["no responses"]


def test_a_table_with_the_words_of_a_dialogue_in_its_names_is_a_table():
    rows = [{"user_age": at, "response_time": at / 7, "label": at % 2} for at in range(60)]
    assert opened(rows).subject.columns == {"label": ["label"], "cells": ["user_age", "response_time"]}


@pytest.fixture
def rows():
    return reviews(100, planted=0)[0]


def test_sentence_pairs_stay_apart_and_a_copy_of_the_label_is_not_a_cell(rows):
    rng = random.Random(0)
    rows = [{"premise": sentence(rng), **row, "label_text": row["label"].upper() + "!"} for row in rows]
    case = opened(rows)
    assert [(field.name, field.role) for field in case.fields] == [("premise", "prompt"), ("text", "prompt")]
    assert case.subject.columns["not used"] == ["label_text"]
    assert [field.role for field in opened(rows, text=["text"]).fields] == ["prompt", "other"]


@pytest.mark.parametrize(
    ("spellings", "names"),
    [
        (["1.0", "0", "1", "0.0"], ["1", "0"]),
        (["001", "1", "1.10", "1.1"], ["001", "1", "1.10", "1.1"]),
        (["café", "cafe\u0301", "Bar.", "bar"], ["café", "bar"]),
    ],
)
def test_label_spellings(spellings, names, rows, tmp_path):
    text = as_csv([row | {"label": spellings[at % 4]} for at, row in enumerate(rows)])
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert opened(tmp_path / "a.csv").classes.names == names


def test_a_column_with_many_missing_numbers_is_numbers():
    column = Column.of(["NA", "12", "12.0", "?", "$1,000", "012"])
    assert column.codes.tolist() == [0, 1, 1, 2, 3, 4]
    assert column.filled().tolist() == [12, 12, 12, 12, 1000, 12]


def test_one_column_shows_how_another_writes_numbers():
    rows = [{"rate": "0,5", "income": "57.067", "label": 0}, {"rate": "1,25", "income": "980", "label": 1}]
    assert opened(rows).columns["income"].numbers.tolist() == [57067, 980]
    assert opened([row | {"rate": "0.5"} for row in rows]).columns["income"].numbers.tolist() == [57.067, 980]


def test_a_line_of_totals_is_not_a_row():
    rows = [{"id": at, "size": at % 7, "label": at % 2} for at in range(40)]
    (fault,) = opened([*rows, {"id": "Total", "size": 115, "label": 20}]).malformed
    assert (fault.row, fault.harmless) == (40, True)


@pytest.mark.parametrize("name", ["label", "intent"])
def test_many_labels_with_long_names_are_labels(name):
    rows = [{"text": row["text"], name: f"ask about item {at % 70}"} for at, row in enumerate(reviews(700)[0])]
    assert opened(rows).subject.classes == 70


def test_unclear_labels(rows):
    shops = [{"body": row["text"], "mood": row["label"], "shop": "ab"[at % 2]} for at, row in enumerate(rows)]
    with pytest.raises(InputError, match=r"could be 'mood', 'shop'.*--label.*'body', 'mood', 'shop'"):
        opened(shops)
    assert opened(shops, label="Mood").subject.label_column == "mood"
    named = [{"body": row["body"], "toxic": row["mood"], "category": row["shop"]} for row in shops]
    assert (causes(opened(named)), causes(opened(named, label="category"))) == (["unclear label"], [])
    with pytest.raises(InputError, match="two labels"):
        opened([row | {"label": 1} for row in rows])


def test_a_row_without_a_label_is_harmless_unless_it_may_have_one_elsewhere(rows):
    assert causes(opened([*rows, {"text": ASK}])) == []
    assert causes(opened([*rows, {"text": ASK, "sentiment": "good"}])) == ["malformed rows"]


def test_a_folder_holds_shards_or_images(rows, tmp_path):
    (tmp_path / "labels.jsonl").write_text(as_lines(rows))
    Image.new("L", (2, 2)).save(tmp_path / "logo.png")
    assert causes(opened(tmp_path)) == ["unread files"]
    for at in range(20):
        Image.new("L", (2, 2)).save(tmp_path / f"{at}.png")
    assert holds_images(tmp_path, [tmp_path])
