"""Imports run one way: a part uses only those listed before it."""

import ast
import subprocess
import sys
from pathlib import Path

import eigentell

ORDER = [
    "core",
    "theory",
    "curvature",
    "io",
    "classifiers",
    "remedies",
    "vision",
    "language",
    "datasets",
    "batch",
    "report",
    "lab",
    "api",
    "cli",
]
ROOT = Path(eigentell.__file__).parent


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names)


def test_no_part_imports_a_later_one():
    assert {path.stem for path in ROOT.iterdir() if path.name[0] != "_"} == {*ORDER, "py"}
    for position, part in enumerate(ORDER):
        for path in [*ROOT.glob(f"{part}.py"), *(ROOT / part).rglob("*.py")]:
            # The package itself exports the last parts, so only the command line may go through it.
            used = {(*name, "cli")[1] for name in imported_by(path) if name[0] == "eigentell"}
            assert used <= set(ORDER[: position + 1]), path


def test_theory_needs_numpy_and_scipy_alone():
    libraries = {name[0] for path in (ROOT / "theory").glob("*.py") for name in imported_by(path)}
    assert libraries - sys.stdlib_module_names == {"eigentell", "numpy", "scipy"}


def test_help_theory_and_text_scans_do_not_load_pytorch():
    code = "import sys, eigentell.cli; eigentell.theory, eigentell.scan_data; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
