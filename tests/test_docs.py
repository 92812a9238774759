"""The Python examples in the docs run."""

import re
from pathlib import Path

import pytest
import torch

import eigentell

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, poisoned, defender, tmp_path):
    scope = {
        "eigentell": eigentell,
        "torch": torch,
        "model": poisoned.network,
        "folder": tmp_path,
        **defender._asdict(),
    }
    exec(code, scope)
    assert scope["result"].subject.classes == 10
