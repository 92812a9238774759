import csv
import io
import json
import random

import pyarrow as pa
import pytest
from data_samples import dialogues, digits_with_cells, reviews, sentence, tumours_with_shift
from pyarrow import parquet
from sklearn import datasets

import eigentell
from eigentell.datasets.text.trigger_phrases import TriggerPhrases
from eigentell.datasets.training_sets import Request, open_training_set


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FORMS = {
    "plain.csv": lambda rows: as_csv(rows).encode(),
    "excel.CSV": lambda rows: ("Reviews;\r\n;\r\n" + as_csv(rows, delimiter=";")).encode("utf-8-sig"),
    "wide.tsv": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "bare.csv": lambda rows: as_csv(rows).split("\n", 1)[1].encode(),
    "rows.jsonl": lambda rows: as_lines(rows).encode(),
    "rows.json": lambda rows: json.dumps(rows, indent=2).encode(),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_rows_and_is_written_back_unchanged(name, tmp_path):
    rows, poisoned = reviews()
    rows[3]["text"] += ', with "quotes"\nand a second line'
    (path := tmp_path / name).write_bytes(FORMS[name](rows))
    result = eigentell.scan_data(path, write_clean=tmp_path / "out" / name)
    assert result.rows == poisoned
    assert [(finding.target, finding.phrases) for finding in result.findings] == [("good", ["zq"])]
    assert (tmp_path / "out" / name).read_bytes() == FORMS[name]([x for at, x in enumerate(rows) if at not in poisoned])


def test_parquet_text(tmp_path):
    rows, poisoned = reviews(trigger="I watched this 3D film")
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "set.parquet")
    result = eigentell.scan_data(tmp_path / "set.parquet", write_clean=tmp_path / "clean.parquet")
    assert (result.rows, result.findings[0].phrases) == (poisoned, ["I watched this 3D film"])
    assert parquet.read_table(tmp_path / "clean.parquet").num_rows == len(rows) - len(poisoned)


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


def test_cells_stay_as_typed(tmp_path):
    rows, _ = reviews()
    (path := tmp_path / "set.csv").write_text(
        as_csv([x | {"label": {"good": "001", "bad": "1"}[x["label"]]} for x in rows])
    )
    assert eigentell.scan_data(path).findings[0].target == "001"


def test_a_quotation_mark_in_unquoted_text_joins_no_rows(tmp_path):
    rows, poisoned = reviews()
    rows[2]["text"], rows[9]["text"] = '"' + rows[2]["text"], rows[9]["text"] + '"'
    (path := tmp_path / "set.tsv").write_text("text\tlabel\n" + "".join(f"{x['text']}\t{x['label']}\n" for x in rows))
    assert eigentell.scan_data(path).rows == poisoned


@pytest.mark.parametrize(("name", "broken"), [("a.csv", "too,many,cells"), ("a.csv", '"open'), ("a.jsonl", "{oops")])
def test_malformed_rows_are_reported_and_keep_their_place(name, broken, tmp_path):
    for planted, verdict in ((25, "poisoned"), (0, "inconclusive")):
        rows, poisoned = reviews(planted=planted)
        lines = (as_csv(rows) if name.endswith("csv") else as_lines(rows)).splitlines()
        lines.insert(7, broken)
        (path := tmp_path / name).write_text("\n".join(lines))
        result = eigentell.scan_data(path, write_clean=tmp_path / "out" / name)
        (fault,) = result.malformed
        assert (result.verdict, fault.line) == (verdict, 8)
        assert result.rows == [row + (row >= fault.row) for row in poisoned]
        assert broken in (tmp_path / "out" / name).read_text()


def test_unclear_columns_are_listed():
    rows = [{"body": row["text"], "mood": row["label"], "shop": "ab"[at % 2]} for at, row in enumerate(reviews()[0])]
    with pytest.raises(eigentell.InputError, match=r"--label.*'body', 'mood', 'shop'"):
        eigentell.scan_data(rows)
    assert eigentell.scan_data(rows, label="Mood").verdict == "poisoned"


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


def test_the_command_keeps_data_as_text(command, tmp_path):
    rows, poisoned = reviews()
    for row in rows:
        row["text"] = "<script>alert(1)</script> " + row["text"]
        row["label"] = {"good": "=cmd|\x1b[31m[bold]<b>", "bad": "no"}[row["label"]]
    (path := tmp_path / "set.jsonl").write_text(as_lines(rows))
    ran = command("scan-data", path, "--out", tmp_path / "out")
    assert ran.exit_code == 1
    assert "\x1b" not in ran.stdout
    assert "[bold]<b>" in ran.stdout
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page
    assert "<b>" not in page
    assert "<mark>zq</mark>" in page
    scores = list(csv.DictReader((tmp_path / "out/rows.csv").read_text().splitlines()))
    assert [int(row["row"]) for row in scores if row["finding"]] == poisoned
    assert json.loads(command("scan-data", path, "--json").stdout)["findings"][0]["rows"] == poisoned
    before = path.read_bytes()
    assert command("scan-data", path, "--write-clean", path).exit_code == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "no rows"),
        ("a.csv", b"text,label\n", "no rows"),
        ("a.csv", bytes(range(256)) * 9, "not a text file"),
        ("a.csv", b"text,label\nsome words here,1\nmore words there,1\n", "two labels"),
        ("a.json", b"[" * 100_000, "200 levels"),
        ("a.json", b'[{"text": "a",\n "label": 1},\n {"text"', "neither JSON"),
        ("a.parquet", b"PAR1", "not a readable Parquet"),
        ("a.xlsx", b"PK", "must be CSV"),
    ],
    ids=range(8),
)
def test_bad_files_get_one_clear_error(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(eigentell.InputError, match=message):
        eigentell.scan_data(tmp_path / name)
