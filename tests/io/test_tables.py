"""Files as tables, and their copies."""

import gzip
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from data_samples import reviews
from pyarrow import parquet
from table_forms import BINARY_FORMS, TEXT_FORMS, as_csv, as_lines

from eigentell import InputError
from eigentell.io.tables.names import HEADER_NAMES
from eigentell.io.tables.nesting import unnested
from eigentell.io.tables.numbers import parse_numbers
from eigentell.io.tables.prompts import read_prompts
from eigentell.io.tables.shards import open_tables
from eigentell.io.tables.text_files import check_size

DROPPED = {0, 4, 5, 17, 39}


@pytest.fixture
def rows():
    made = reviews(40, planted=0)[0]
    made[3]["text"] += ', with "quotes", é, 😀\nand a second line'
    made[4]["text"] += "\nand more"
    return made


@pytest.fixture
def opened(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return unnested(open_tables([tmp_path / name], HEADER_NAMES))

    return read


def cells_of(table):
    return list(zip(*table.columns.values(), strict=True))


def kept(rows):
    return [row for at, row in enumerate(rows) if at not in DROPPED]


@pytest.mark.parametrize("name", TEXT_FORMS)
def test_a_text_file_gives_its_rows_and_its_copy_keeps_the_other_bytes(name, rows, opened, tmp_path):
    table = opened(name, TEXT_FORMS[name](rows))
    assert cells_of(table) == [tuple(row.values()) for row in rows]
    assert (table.malformed, list(table.doubts)) == ([], [])
    table.write_without(DROPPED, copy := tmp_path / f"copy-{name}")
    assert copy.read_bytes() == TEXT_FORMS[name](kept(rows))


@pytest.mark.parametrize("name", BINARY_FORMS)
def test_a_binary_file_gives_its_rows_and_its_copy_loads_in_its_own_library(name, rows, tmp_path):
    save, load = BINARY_FORMS[name]
    save(rows, tmp_path / name)
    table = open_tables([tmp_path / name], HEADER_NAMES)
    assert cells_of(table) == [tuple(row.values()) for row in rows]
    for dropped, left in ((DROPPED, kept(rows)), (set(), rows), ({1}, rows[:1] + rows[2:])):
        table.write_without(dropped, copy := tmp_path / f"copy-{name}")
        assert load(copy) == left


def test_valid_utf8_is_read_as_utf8_however_odd(tmp_path):
    texts = ["".join(chr(0x9F00 + step * at % 97) for step in (1, 3, 7)) * 9 for at in range(1, 8)]
    (tmp_path / "a.csv").write_bytes("\n".join(["prompt", *texts]).encode())
    assert read_prompts(tmp_path / "a.csv").texts == texts


def test_an_older_encoding(opened):
    texts = ["Это был очень хороший фильм", "Никому не советую смотреть", "Актёры играют плохо, но музыка приятная"]
    content = as_csv([{"text": text, "label": 1} for text in texts]).encode("cp1251")
    assert opened("a.csv", content).columns["text"] == texts


@pytest.mark.parametrize(
    ("content", "names", "count"),
    [
        ("a fine film\tpraise\nnot my thing\tblame\nwhat is it\tquestion\nlovely\tpraise\n", ["1", "2"], 4),
        ("what is it\tquestion\nnot my thing\tblame\nwho is she\tquestion\n", ["1", "2"], 3),
        ("it is rather long for a name\trare\nnot my thing at all\tblame\nso so\tblame\n", ["1", "2"], 3),
        ("a film\t1\ncomment\t0\nso so\t1\nbad\t0\n", ["1", "2"], 4),
        ("1e-3,NA,x\n2,NA,y\nNA,4,z\n5,6,w\n", ["1", "2", "3"], 4),
        ("1,,\n2,3,a\n4,5,b\n6,7,a\n", ["1", "2", "3"], 4),
        ("body,mood\nnot my thing at all,blame\nso so it was,praise\n", ["body", "mood"], 2),
        ("0,1,label\n0,1,1\n1,1,0\n", ["0", "1", "label"], 2),
        ("sep=,\nExported,today\ntext,label\nso so,1\ntext,label\nbad,0\n", ["text", "label"], 2),
    ],
    ids=range(9),
)
def test_a_row_of_data_is_never_the_header(content, names, count, opened):
    table = opened("a.csv", content)
    assert (list(table.columns), table.count, table.malformed) == (names, count, [])


@pytest.mark.parametrize("order", ["{text},{label}\n", "{label},{text}\n"])
@pytest.mark.parametrize("closing", [11, 30])
def test_two_stray_quotes_swallow_no_rows(order, closing, opened):
    rows = reviews(40, planted=0)[0]
    rows[10]["text"], rows[closing]["text"] = '"' + rows[10]["text"], rows[closing]["text"] + '"'
    table = opened("a.csv", "".join(order.format(**row) for row in [{"text": "text", "label": "label"}, *rows]))
    assert [(fault.row, fault.line) for fault in table.malformed] == [(10, 12)]
    assert table.columns["text"][11:] == [row["text"] for row in rows[11:]]


def test_a_quotation_mark_in_unquoted_tsv_joins_no_rows(opened):
    rows = reviews(40, planted=0)[0]
    rows[2]["text"], rows[9]["text"] = '"' + rows[2]["text"], rows[9]["text"] + '"'
    table = opened("a.tsv", "text\tlabel\n" + "".join("{text}\t{label}\n".format(**row) for row in rows))
    assert cells_of(table) == [tuple(row.values()) for row in rows]


def test_a_quoted_cell_of_many_lines_is_one_cell(rows, opened):
    rows[8]["text"] = "Roses, red\nviolets, blue\nsugar, sweet\nand so, you"
    assert opened("a.csv", as_csv(rows)).columns["text"] == [row["text"] for row in rows]


@pytest.mark.parametrize(
    ("name", "broken"),
    [("a.csv", b"too,many,cells"), ("a.csv", b'"open'), ("a.jsonl", b"{oops"), ("a.jsonl", b'{"text": "\xe9"}')],
)
@pytest.mark.parametrize("at", [1, 7])
def test_a_malformed_row_keeps_its_number_and_stays_in_the_copy(name, broken, at, opened, tmp_path):
    rows = reviews(40, planted=0)[0]
    header, at = name.endswith("csv"), at - (not name.endswith("csv"))
    lines = (as_csv(rows) if header else as_lines(rows)).encode().splitlines()
    lines.insert(at, broken)
    table = opened(name, b"\n".join(lines))
    assert [(fault.row, fault.line) for fault in table.malformed] == [(at - header, at + 1)]
    table.write_without({40}, tmp_path / f"copy-{name}")
    assert (tmp_path / f"copy-{name}").read_bytes().splitlines() == lines[:-1]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "987", "12,345,678.5"], [1234, 987, 12345678.5]),
        (["1.234,5", "0,25", "1 234,5"], [1234.5, 0.25, 1234.5]),
        (["$1,200", "−3.5", "45%", "(20)", "-€4", "\uff11\uff12"], [1200, -3.5, 45, -20, -4, 12]),
        (["NA", "#DIV/0!", "inf", "1e3", "about 4"], [np.nan, np.nan, np.nan, 1000, np.nan]),
    ],
)
def test_numbers_as_people_type_them(cells, numbers):
    np.testing.assert_array_equal(parse_numbers(cells), numbers)


def test_parquet_class_names(tmp_path):
    features = {"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}
    table = pa.table({"text": list("abc"), "label": [1, -1, 0]}, metadata={"huggingface": json.dumps(features)})
    parquet.write_table(table, tmp_path / "a.parquet")
    read = open_tables([tmp_path / "a.parquet"])
    assert read.columns["label"] == ["pos", None, "neg"]
    read.write_without({1}, tmp_path / "b.parquet")
    assert open_tables([tmp_path / "b.parquet"]).columns["label"] == ["pos", "neg"]


def test_keys_that_each_row_has_to_itself_share_a_column(opened):
    table = opened("a.jsonl", as_lines({"label": at % 2, f"key{at}": f"value{at}"} for at in range(12_000)))
    assert list(table.columns) == ["label", "rare keys"]
    assert table.columns["rare keys"][77] == "key77: value77"
    with pytest.raises(InputError, match="share none"):
        opened("a.jsonl", as_lines({f"key{at}": "value"} for at in range(500)))


def test_other_sheets_and_lists_are_doubts(rows, opened, tmp_path):
    BINARY_FORMS["set.xlsx"][0](rows, path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    book.create_sheet("More", 0).append(["a further row", "good"])
    book.create_sheet("Blank")
    book.save(path)
    table = open_tables([path])
    assert (table.count, [doubt.cause for doubt in table.doubts]) == (40, ["unread sheets"])
    assert "'More'." in table.doubts[0].detail
    table = opened("a.json", json.dumps({"data": rows, "extra": {"data": rows[:3]}}))
    assert (table.count, [doubt.cause for doubt in table.doubts]) == (40, ["unread lists"])


def test_a_folder_of_shards_is_one_table_and_its_copy_has_the_same_layout(rows, tmp_path):
    (data := tmp_path / "set/data").mkdir(parents=True)
    save, load = BINARY_FORMS["set.jsonl.gz"]
    save(rows[:15], data / "part-2.jsonl.gz")
    (data / "part-10.csv").write_bytes(as_csv(rows[15:]).replace("text,label", "Text,Label").encode() + b"a,b,c\r\n")
    for name in ("README.md", "dataset_info.json", "more.pkl", "broken.parquet"):
        (tmp_path / "set" / name).write_text("{}")
    table = open_tables([tmp_path / "set"], HEADER_NAMES)
    assert cells_of(table)[:-1] == [tuple(row.values()) for row in rows]
    assert str(table.malformed[0]).startswith(f"Row 40 (line 27 of {data / 'part-10.csv'})")
    (doubt,) = table.doubts
    assert doubt.detail.startswith("These files were not read: 'broken.parquet', 'more.pkl'.")
    table.write_without(DROPPED, copy := tmp_path / "copy")
    assert load(copy / "data/part-2.jsonl.gz") == kept(rows)[:12]
    assert cells_of(open_tables([copy], HEADER_NAMES))[:-1] == [tuple(row.values()) for row in kept(rows)]
    assert (copy / "README.md").exists()


def test_several_files_of_one_name_keep_their_folders(rows, tmp_path):
    paths = [tmp_path / folder / "rows.jsonl" for folder in "ab"]
    for path, part in zip(paths, (rows[:20], rows[20:]), strict=True):
        path.parent.mkdir()
        path.write_text(as_lines(part), "utf-8")
    open_tables([*paths, paths[0]]).write_without(DROPPED, tmp_path / "copy")
    copies = [(tmp_path / "copy" / folder / "rows.jsonl").read_text("utf-8") for folder in "ab"]
    assert copies == [as_lines(kept(rows)[:16]), as_lines(kept(rows)[16:])]
    with pytest.raises(InputError, match="does not exist"):
        open_tables([*paths, tmp_path / "c.jsonl"])


def test_a_report_in_a_folder_is_no_shard(rows, tmp_path):
    (tmp_path / "rows.csv").write_bytes(as_csv(rows).encode())
    (tmp_path / "scan").mkdir()
    for name in ("rows.csv", "result.json", "report.html"):
        (tmp_path / "scan" / name).write_text("row,score\n0,0.1\n")
    table = open_tables([tmp_path])
    assert (table.count, list(table.doubts)) == (40, [])


def test_the_size_limit_counts_unpacked_bytes(tmp_path):
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b"\n" * 2**23))
    check_size(path, most=2**23)
    with pytest.raises(InputError, match="over the limit"):
        check_size(path, most=2**22)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "no rows"),
        ("a.csv", b"text,label\n", "no rows"),
        ("a.csv", bytes(range(256)) * 9, "not a text file"),
        ("a.json", b"[" * 100_000, "200 levels"),
        ("a.json", b'[{"text": "a",\n "label": 1},\n {"text"', "neither JSON"),
        ("a.json", b'{"train": [{}], "test": [{}]}', "one list of rows. It has 2: 'train', 'test'"),
        ("a.jsonl.gz", gzip.compress(b"{}\n" * 99)[:-12], "Cannot read"),
        ("a.parquet", b"PAR1", "not a readable Parquet"),
        ("a.arrow", b"ARROW1", "not a readable Arrow"),
        ("a.xlsx", b"PK", "not a readable Excel"),
        ("a.xls", b"PK", "must be CSV"),
    ],
    ids=range(11),
)
def test_bad_files_get_one_clear_error(name, content, message, opened):
    with pytest.raises(InputError, match=message):
        opened(name, content)
