"""Know eigentell's own reports by their content, whichever version wrote them."""

import json
import re
from pathlib import Path

from eigentell.core.errors import InputError
from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.stored import read_result

RESULT, PAGE, ROWS, KEYED_TESTS = REPORTS = "result.json", "report.html", "rows.csv", "keyed-tests.jsonl"
HEAD = 1000  # bytes that are read first, since a path given by mistake may hold gigabytes of weights
FORMS = {
    PAGE: (rb"\s*<!doctype html>\s*<html [^>]*>\s*<head>\s*(<meta [^>]*>\s*)+<title>eigentell ", rb"(?s:.*)</html>\s*"),
    ROWS: (rb"row,score,finding\r?\n", rb"(\d+,[\d.]*,\d*\r?\n)*+"),
    KEYED_TESTS: (rb'(?=\{"prompt": )', rb'(\{"prompt": .*, "answer": .*, "model_answer": .*, "key": .*\}\r?\n)++'),
}


def result_at(path: Path) -> AnyResult | None:
    try:
        return read_result(path) if path.is_file() else None
    except InputError:
        return None


def is_report(path: Path) -> bool:
    if path.name not in FORMS:
        return path.name == RESULT and result_at(path) is not None
    start, rest = FORMS[path.name]
    return bool(re.match(start, head(path)) and re.fullmatch(start + rest, path.read_bytes()))


def is_sarif(path: Path) -> bool:
    try:
        runs = json.loads(path.read_bytes())["runs"] if b"sarif-2.1.0" in head(path) else []
        return [run["tool"]["driver"]["name"] for run in runs] == ["eigentell"]
    except (ValueError, LookupError, TypeError):
        return False


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD)
