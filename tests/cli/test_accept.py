"""Accepting findings and gaps, and how every view shows them."""

import json
import tomllib
from pathlib import Path

import pytest
from data_samples import reviews

import eigentell
from eigentell.core.findings import Gap
from eigentell.core.results.batch import BatchResult, Entry
from eigentell.core.results.stored import read_result
from eigentell.core.verdict import decide

pytestmark = pytest.mark.usefixtures("stored")

REASON = 'Our own "mark" <b>'


def alerts():
    results = json.loads(Path("log.sarif").read_text())["runs"][0]["results"]
    return {one["fingerprints"]["eigentell/v1"]: one for one in results if "fingerprints" in one}


def test_an_accepted_finding_passes_and_stays_in_sight(command):
    Path("set.jsonl").write_text("".join(json.dumps(row) + "\n" for row in reviews(600, planted=20)[0]))
    scan = ["scan-data", "set.jsonl", "--out", "out", "--sarif", "log.sarif"]
    first = command(*scan)
    (found,) = alerts()
    assert (first.exit_code, "suppressions" in alerts()[found]) == (1, False)
    assert f"Confirmed, id {found}" in first.stdout and "eigentell accept out/result.json ID" in first.stdout
    assert command("accept", "out/result.json", found, "--reason", REASON, "--accepted", "ok.toml").exit_code == 0
    assert command(*scan).exit_code == 1  # no file is read unless it is named
    second = command(*scan, "--accepted", "ok.toml")
    assert (second.exit_code, read_result("out").findings[0].accepted) == (0, REASON)
    assert REASON in second.stdout and "eigentell accept" not in second.stdout
    assert alerts()[found]["suppressions"] == [{"kind": "external", "status": "accepted", "justification": REASON}]


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# Reviewed by the platform team.",
        '# Head\r\n[[accepted]]\r\nid = "abc"  # see the ticket\r\nreason = "earlier"\r\n',
        'accepted = [{id = "abc", reason = "earlier"}]  # in one line\n',
    ],
)
def test_accepting_keeps_what_the_file_had(before):
    Path("real.toml").write_bytes(before.encode())
    Path("ok.toml").symlink_to("real.toml")
    found = read_result("scan").findings[0].id
    for reason in "first", REASON:
        eigentell.accept("scan", found.upper(), reason=reason, accepted="ok.toml")
    after = Path("real.toml").read_text()
    reasons = [(entry["id"], entry["reason"]) for entry in tomllib.loads(after)["accepted"]]
    assert reasons == [("abc", "earlier")] * ("abc" in before) + [(found, REASON)]
    assert all(line.partition("#")[2] in after for line in before.splitlines())


@pytest.mark.parametrize(
    ("result", "found", "reason", "file", "message"),
    [
        ("scan", "0123", "ours", "ok.toml", "no finding or gap with the id '0123'"),
        ("study", "0123", "ours", "ok.toml", "nothing to accept"),
        ("scan", None, " ", "ok.toml", "Give a reason"),
        ("scan", None, "ours", "sweep.toml", "not a file of accepted findings"),
        ("scan", None, "ours", "run/model.safetensors", "not a file of accepted findings"),
    ],
)
def test_a_bad_acceptance_changes_nothing(result, found, reason, file, message, command):
    before = Path(file).exists() and Path(file).read_bytes()
    found = found or read_result("scan").findings[0].id
    ran = command("accept", result, found, "--reason", reason, "--accepted", file)
    assert ran.exit_code == 2 and message in ran.stderr
    assert (Path(file).exists() and Path(file).read_bytes()) == before


def mixed(name):
    """A stored result with an accepted finding, one for review that is described alike, and a gap."""
    result = read_result(name)
    fields = dict(result) | {"gaps": [Gap(check="rows", cause="unread", detail="Some of it was not read.")]}
    fields["findings"] = [result.findings[0], result.findings[0].model_copy(update={"id": "", "confidence": "review"})]
    if "outcome" in fields:
        fields |= {"outcome": "inconclusive", "before": None, "after": None, "rescan": None}
    return decide(type(result)(**fields), {result.findings[0].id: REASON})


@pytest.mark.parametrize("name", ["scan", "scan-data", "language-scan", "repair", "language-repair", "batch"])
def test_every_view_shows_ids_confidence_gaps_and_reasons(name, command):
    result = scan = mixed("scan" if name == "batch" else name)
    if name == "batch":
        entry = Entry(model="a.pt", folder="1-a.pt", result=scan)
        result = BatchResult(**dict(read_result("batch")) | {"verdict": "inconclusive", "models": [entry]})
    eigentell.save_report(result, "out")
    accepted, review, gap = (one.id for one in scan.acceptables)
    terminal, page = command("report", "out", "--sarif", "log.sarif").stdout, Path("out/report.html").read_text()
    for view in terminal, page:
        for words in accepted, review, gap, "For review:", "Some of it was not read.", "Our own", "eigentell accept":
            assert words in view
    assert "<b>" not in page
    shown = {found: (one["ruleId"], one["level"], len(one["suppressions"])) for found, one in alerts().items()}
    assert (shown[review], shown[gap]) == (("needs-review", "warning", 0), ("not-cleared", "error", 0))
    assert shown[accepted][1:] == ("error", 1)


def test_the_terminal_shows_accuracy(command):
    assert f"Accuracy: {read_result('repair').before.accuracy.value:.1%}" in command("report", "repair").stdout
    result = read_result("scan")
    eigentell.save_report(result.model_copy(update={"accuracy": result.findings[0].flipped}), "out")
    assert "Accuracy: 96.1% of 259 labelled images" in command("report", "out").stdout
