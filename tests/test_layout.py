"""Imports run one way: a part uses only those listed before it."""

import re
from pathlib import Path

import eigentell

ORDER = ["results", "theory", "curvature", "triggers", "tasks", "loading", "audits", "remedies", "report", "lab", "cli"]


def test_no_part_imports_a_later_one():
    root = Path(eigentell.__file__).parent
    assert {path.parent.name for path in root.glob("*/__init__.py")} == set(ORDER)
    for position, part in enumerate(ORDER):
        for path in (root / part).rglob("*.py"):
            assert not set(re.findall(r"(?:from|import) eigentell\.(\w+)", path.read_text())) & set(
                ORDER[position + 1 :]
            ), path
