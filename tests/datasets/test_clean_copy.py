"""From files to a verdict and a clean copy."""

import csv
import json

import numpy as np
import pytest
from data_samples import reviews
from table_forms import BINARY_FORMS, as_csv, as_lines

import eigentell
from eigentell.core.results.data import DataResult

ROWS, POISONED = reviews()
HONEST = [row for at, row in enumerate(ROWS) if at not in POISONED]


def test_the_copy_of_one_file_keeps_its_format(tmp_path):
    save, load = BINARY_FORMS["set.jsonl.gz"]
    save(ROWS, path := tmp_path / "set.jsonl.gz")
    for name in ("clean.jsonl", "clean.csv.gz"):
        with pytest.raises(eigentell.InputError, match=r"ending in \.jsonl\.gz"):
            eigentell.scan_data(path, write_clean=tmp_path / name)
    result = eigentell.scan_data(path, write_clean=tmp_path / "clean.jsonl.gz")
    assert [(group.target, group.phrases, group.rows) for group in result.findings] == [("good", ["zq"], POISONED)]
    assert load(tmp_path / "clean.jsonl.gz") == HONEST


def test_several_files_are_one_set(command, tmp_path):
    paths = [tmp_path / "a.jsonl", tmp_path / "b.csv"]
    paths[0].write_text(as_lines(ROWS[:900]))
    paths[1].write_bytes(as_csv(ROWS[900:]).encode() + b"a,b,c")
    outputs = ["--write-clean", tmp_path / "clean", "--out", tmp_path / "out", "--sarif", tmp_path / "a.sarif"]
    ran = command("scan-data", *paths, *outputs)
    assert ran.exit_code == 1
    assert "Columns were read as label: label; text: text." in ran.stdout
    assert f"Row 2000 (line 1102 of {paths[1]})" in ran.stdout
    assert "<th>Rows 900 to 2000</th>" in (tmp_path / "out/report.html").read_text()
    (group,) = json.loads((tmp_path / "out/result.json").read_text())["findings"]
    assert group["rows"] == POISONED
    assert group["samples"][-1]["file"] == str(paths[1])
    again = eigentell.scan_data([str(tmp_path / "clean" / path.name) for path in paths])
    assert (again.subject.rows, again.findings) == (len(HONEST) + 1, [])
    assert [gap.cause for gap in again.gaps] == ["malformed rows"]
    with pytest.raises(eigentell.InputError, match="is a folder with a copy of each"):
        eigentell.scan_data(paths, write_clean=tmp_path / "clean.jsonl")


def test_several_files_of_images_are_one_set(tmp_path):
    paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
    for seed, path in enumerate(paths):
        np.savez(
            path, images=np.random.default_rng(seed).integers(0, 256, (20, 4, 4), np.uint8), labels=np.arange(20) % 2
        )
    assert eigentell.scan_data(paths, write_clean=tmp_path / "clean").subject.rows == 40
    assert np.array_equal(np.load(tmp_path / "clean/b.npz")["images"], np.load(paths[1])["images"])


def test_groups_are_chosen_by_id(command, tmp_path):
    (path := tmp_path / "set.jsonl").write_text(as_lines(ROWS))
    result = eigentell.scan_data(path)
    (group,), copy = result.findings, tmp_path / "clean.jsonl"
    ran = command("scan-data", path, "--write-clean", copy, "--keep", group.id)
    assert (ran.exit_code, copy.read_text()) == (1, as_lines(ROWS))
    assert "still has 1 flagged group" in ran.stderr
    eigentell.scan_data(path, write_clean=copy, accepted={group.id: "ours"}, drop=group.id)
    assert copy.read_text() == as_lines(HONEST)
    ran = command("scan-data", path, "--write-clean", copy, "--drop", "feed")
    assert (ran.exit_code, copy.exists()) == (2, False)
    assert group.id in ran.stderr
    group.confidence = "review"
    assert result.dropped_rows == []
    assert (
        DataResult.model_validate_json(result.model_copy(update={"drop": [group.id]}).to_json()).dropped_rows
        == POISONED
    )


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
