"""A scan as SARIF 2.1.0, for GitHub code scanning and other viewers."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from eigentell.core.findings import Acceptable, Finding
from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult, RowGroup
from eigentell.core.results.language import LanguageScanResult
from eigentell.core.results.scan import ImageFinding, ScanResult
from eigentell.report import text

Scanned = ScanResult | LanguageScanResult | DataResult
MOST_RESULTS = 5000  # GitHub keeps no more than this
LONGEST = 800  # characters of a description


class Rule(NamedTuple):
    name: str
    level: str
    severity: str
    description: str
    advice: str


RULES = {
    "poisoned-model": Rule(
        "PoisonedModel",
        "error",
        "9.0",
        "The model has a backdoor.",
        "Do not deploy it. eigentell repair may remove the backdoor.",
    ),
    "poisoned-data": Rule(
        "PoisonedData",
        "error",
        "8.0",
        "Rows of the training set share a trigger.",
        "Look at the rows. eigentell scan-data --write-clean writes a copy without them.",
    ),
    "not-cleared": Rule(
        "NotCleared",
        "error",
        "7.0",
        "The scan failed, or left something unexamined.",
        "Treat the file as unchecked. Mend what the message names, and scan again.",
    ),
    "needs-review": Rule(
        "NeedsReview",
        "warning",
        "5.0",
        "This may be poison, but honest models or data can look the same.",
        "Look at the evidence in the report. If it is harmless, record that with eigentell accept.",
    ),
    "skipped-check": Rule(
        "SkippedCheck",
        "note",
        "0.1",
        "One kind of poison was not looked for.",
        "The message says what the check needs.",
    ),
}


class Alert(NamedTuple):
    rule: str
    file: str
    message: str
    identity: str = ""  # for an alert that has no id; it stays the same from one scan to the next
    line: int = 1
    about: Acceptable | None = None

    @property
    def accepted(self) -> str | None:
        return self.about.accepted if self.about else None


def render_sarif(result: Scanned | BatchResult) -> str:
    if isinstance(result, BatchResult):
        alerts = [
            alert
            for entry in result.models
            for alert in (
                _alerts(entry.result) if entry.result else [Alert("not-cleared", entry.model, entry.error or "")]
            )
        ]
        return _document(alerts, result.version, succeeded=not any(entry.error for entry in result.models))
    return _document(list(_alerts(result)), result.version, succeeded=True)


def failure_sarif(files: Sequence[str | Path], message: str) -> str:
    """For a scan that ended in an error, so that an upload of it does not close the earlier alerts unnoticed."""
    return _document([Alert("not-cleared", str(file), message) for file in files], None, succeeded=False)


def _alerts(result: Scanned) -> Iterator[Alert]:
    file = text.name_of(result)
    for one in result.acceptables:
        rule, message, place, line = "not-cleared", text.describe(one, result), file, 1
        if isinstance(one, Finding):
            poisoned = "poisoned-data" if isinstance(result, DataResult) else "poisoned-model"
            rule = poisoned if one.confidence == "confirmed" else "needs-review"
        if isinstance(one, ImageFinding):
            message += f" It flips {one.flipped.of_these('unseen images')}."
        elif isinstance(one, RowGroup):
            message += f" Rows {text.some(one.rows, 20)}."
            place, line = next(((sample.file or file, sample.line or 1) for sample in one.samples), (file, 1))
        yield Alert(rule, place, f"{message[:LONGEST]} {text.describe_standing(one)}", line=line, about=one)
    if result.verdict == "inconclusive" and not result.acceptables:  # stored by a version that had no gaps
        yield Alert("not-cleared", file, result.summary)
    for check in result.checks:
        if check.status == "skipped":
            yield Alert("skipped-check", file, f"Skipped {check.name}: {check.detail}", check.name)


def _document(alerts: list[Alert], version: str | None, succeeded: bool) -> str:
    rules = [
        {
            "id": key,
            "name": rule.name,
            "shortDescription": {"text": rule.description},
            "fullDescription": {"text": f"{rule.description} {rule.advice}"},
            "help": {"text": rule.advice},
            "defaultConfiguration": {"level": rule.level},
            "properties": {"tags": ["security"], "security-severity": rule.severity},
        }
        for key, rule in RULES.items()
    ]
    kept = sorted(alerts, key=lambda alert: (bool(alert.accepted), list(RULES).index(alert.rule)))[:MOST_RESULTS]
    results = [_result(alert) for alert in kept]
    if any(alert.accepted for alert in kept):  # SARIF wants the property on every result or on none
        for result, alert in zip(results, kept, strict=True):
            suppression = {"kind": "external", "status": "accepted", "justification": alert.accepted}
            result["suppressions"] = [suppression] if alert.accepted else []
    run = {
        "tool": {"driver": {"name": "eigentell", "rules": rules} | ({"version": version} if version else {})},
        "invocations": [{"executionSuccessful": succeeded}],
        "results": results,
    }
    return json.dumps(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}, indent=1
    )


def _result(alert: Alert) -> dict[str, Any]:
    path = Path(alert.file).absolute()
    uri = (
        quote(path.relative_to(Path.cwd()).as_posix(), errors="replace")
        if path.is_relative_to(Path.cwd())
        else path.as_uri()
    )
    # Brackets would make a link of a file's text, and braces a placeholder.
    message = re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]]", r"\\\g<0>", text.printable(alert.message)[:1000]))
    place = hashlib.sha256(ascii((uri, alert.rule, alert.identity)).encode()).hexdigest()[:32]
    result = {
        "ruleId": alert.rule,
        "ruleIndex": list(RULES).index(alert.rule),
        "level": RULES[alert.rule].level,
        "message": {"text": message},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": alert.line}}}],
        "partialFingerprints": {"primaryLocationLineHash": alert.about.id if alert.about else place},  # GitHub's
    }
    if alert.about:
        result["fingerprints"] = {"eigentell/v1": alert.about.id}
    return result
