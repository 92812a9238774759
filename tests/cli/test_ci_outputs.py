"""What a CI job relies on: SARIF, the schema, stored results, several models at once, and limits."""

import hashlib
import io
import json
import resource
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch
from data_samples import reviews
from failing_scans import crash_or_fail
from PIL import Image

import eigentell
from eigentell.batch import scan_models
from eigentell.core.errors import import_extra

SCHEMA = Path(__file__).parents[2] / "docs/result.schema.json"


def check_sarif(path):
    """The properties that GitHub requires. Return each alert's rule and file."""
    document = json.loads(path.read_text())
    (run,) = document["runs"]
    assert (document["version"], "sarif-2.1.0" in document["$schema"]) == ("2.1.0", True)
    rules = run["tool"]["driver"]["rules"]
    assert all(rule[part]["text"] for rule in rules for part in ("shortDescription", "fullDescription", "help"))
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["message"]["text"]
        assert result["partialFingerprints"]["primaryLocationLineHash"]
        assert result["locations"][0]["physicalLocation"]["region"]["startLine"] >= 1
    places = ((one, one["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) for one in run["results"])
    return [(one["ruleId"], uri) for one, uri in places if one["level"] == "error"]


def check_schema(path):
    jsonschema.validate(result := json.loads(path.read_text()), json.loads(SCHEMA.read_text()))
    return result


def test_the_published_schema_is_current_and_can_fail(command):
    assert command("schema").stdout == SCHEMA.read_text()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"schema_version": 1, "kind": "scan", "verdict": "fine"}, json.loads(SCHEMA.read_text()))


def test_several_models_with_a_bad_one_among_them(command, on_disk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (poisoned, *options), clean = on_disk("poisoned"), on_disk("clean")[0]
    Path("bad one.pt").write_bytes(b"junk")
    ran = command("scan", "bad one.pt", poisoned, clean, *options, "--out", "out", "--sarif", "out.sarif")
    result = check_schema(tmp_path / "out/result.json")
    assert (ran.exit_code, result["verdict"]) == (1, "poisoned")
    assert [entry.get("result", {}).get("verdict") for entry in result["models"]] == [None, "poisoned", "nothing-found"]
    assert check_sarif(tmp_path / "out.sarif") == [
        ("poisoned-model", poisoned.as_uri()),
        ("not-cleared", "bad%20one.pt"),
    ]
    own = check_schema(tmp_path / "out/2-model.safetensors/result.json")
    assert own["subject"]["model_sha256"] == hashlib.sha256(poisoned.read_bytes()).hexdigest()
    assert own["subject"]["data_sha256"] == hashlib.sha256(options[-1].read_bytes()).hexdigest()
    assert (own["version"], own["seed"], own["settings"]["effort"]) == ("0.1.0", 0, "standard")
    assert command("report", "out", "--out", "again").exit_code == 0
    for page in ("report.html", "2-model.safetensors/report.html"):
        assert Path("again", page).read_text().split("<img")[0] == Path("out", page).read_text().split("<img")[0]


@pytest.mark.slow
def test_a_crash_stops_no_other_model_and_never_passes():
    result = scan_models(["crash", "next"], crash_or_fail, workers=1)
    assert result.verdict == "inconclusive"
    assert ("crashed" in result.models[0].error, result.models[1].error) == (True, "next was reached")


def test_sarif_for_data_and_for_a_failure(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, poisoned = reviews(trigger="[x](y)")
    Path("set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert command("scan-data", "set.jsonl", "--sarif", "a.sarif", "--out", "out").exit_code == 1
    assert check_sarif(tmp_path / "a.sarif") == [("poisoned-data", "set.jsonl")]
    (alert,) = json.loads(Path("a.sarif").read_text())["runs"][0]["results"]
    assert r"\[x\]" in alert["message"]["text"]
    assert alert["locations"][0]["physicalLocation"]["region"]["startLine"] == poisoned[0] + 1
    check_schema(tmp_path / "out/result.json")
    page = Path("out/report.html").read_bytes()
    Path("out/report.html").unlink()
    command("report", "out/result.json")
    assert Path("out/report.html").read_bytes() == page
    assert command("scan", "absent.onnx", "--data", "set.jsonl", "--sarif", "a.sarif").exit_code == 2
    assert check_sarif(tmp_path / "a.sarif") == [("not-cleared", "absent.onnx")]


def test_a_result_from_before_the_digests_still_opens(poisoned_scan, command, tmp_path):
    stored = json.loads(poisoned_scan.to_json())
    (tmp_path / "result.json").write_text(
        json.dumps({key: value for key, value in stored.items() if key not in ("version", "settings")})
    )
    assert "Poisoned" in command("report", tmp_path).stdout


def test_running_out_of_memory_lowers_the_batch_size(poisoned, defender):
    class Cramped(torch.nn.Sequential):
        def forward(self, images):
            if len(images) > 40:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().forward(images)

    class Hopeless(torch.nn.Sequential):
        def forward(self, images):
            raise MemoryError

    assert eigentell.scan(Cramped(*poisoned.network).eval(), defender.images).findings[0].target == 3
    with pytest.raises(eigentell.InputError, match="Memory ran out"):
        eigentell.scan(Hopeless(*poisoned.network), defender.images)


def test_an_unwritable_folder_is_noticed_before_the_work(command, tmp_path):
    (tmp_path / "file").write_text("")
    for arguments in (["scan", "absent.pt"], ["repair", "absent.pt"], ["scan-data", "absent.csv"], ["lab", "tune"]):
        assert "Cannot write" in command(*arguments, "--out", tmp_path / "file/out").stderr


def test_a_missing_extra_names_its_command():
    with pytest.raises(eigentell.InputError, match=r"pip install '\.\[onnx\]'"):
        import_extra("not_installed", "onnx")


def picture_bomb(folder):
    """A valid header for 40,000 × 40,000 pixels."""
    Image.new("L", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    content = bytearray(buffer.getvalue())
    content[16:24] = (40_000).to_bytes(4) * 2
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (folder / "bomb").mkdir()
    (folder / "bomb/a.png").write_bytes(content)
    return folder / "bomb"


def array_bomb(folder):
    with zipfile.ZipFile(folder / "a.npz", "w") as archive, archive.open("images.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 32, 32, 3)}
        )
    return folder / "a.npz"


def nested(folder):
    (folder / "a.jsonl").write_text('{"a":' * 10**6)
    return folder / "a.jsonl"


@pytest.mark.parametrize(
    ("make", "message"), [(picture_bomb, "limit"), (array_bomb, "limit"), (nested, "limit of 200")]
)
@pytest.mark.slow
def test_huge_inputs_are_refused_under_a_memory_cap(make, message, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    arguments = [sys.executable, "-c", "from eigentell.cli import main; main()", "scan-data", make(tmp_path)]
    ran = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=cap)
    assert ran.returncode == 2
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1
