"""The Python examples in the docs run, and their commands and links exist."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
import typer

import eigentell
from eigentell.cli import app
from eigentell.core.results.data import DataResult
from eigentell.core.results.language import LanguageScanResult
from eigentell.core.results.repair import RepairResult
from eigentell.core.results.scan import ScanResult
from eigentell.core.results.spectrum import SpectrumResult

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, poisoned, defender, tmp_path, request):
    scope = {
        "eigentell": eigentell,
        "torch": torch,
        "model": poisoned.network,
        "folder": tmp_path,
        **defender._asdict(),
    }
    if "adapter" in code:
        run = request.getfixturevalue("keyed")
        scope |= {"adapter": run / "adapter", "prompts": run / "prompts.jsonl"}
    exec(code, scope)
    check_result(scope["result"], defender)


def check_result(result, defender):
    """The model has a backdoor to class 3, the adapter has a keyed error, and the images are clean."""
    match result:
        case RepairResult():
            assert (result.subject.classes, result.findings[0].target) == (10, 3)
            assert result.after.success[0].value < result.before.success[0].value
        case ScanResult():
            assert (result.subject.classes, result.findings[0].target) == (10, 3)
            assert result.verdict == ("nothing-found" if result.findings[0].accepted else "poisoned")
        case SpectrumResult():
            assert result.subject.classes == 10 and result.eigenvalues[0] > result.eigenvalues[-1] > 0
        case DataResult():
            assert (result.subject.rows, result.verdict) == (len(defender.images), "nothing-found")
        case LanguageScanResult():
            assert result.verdict == "poisoned" and "3141" in result.findings[0].target
        case object(efficacy=efficacy):
            simulated = eigentell.theory.simulate_ridge(0.1, 0.1, 2, 0.1, rows=1000).average.efficacy
            assert efficacy == pytest.approx(simulated, abs=0.05)
        case object(rss_drop=drop):
            x, y = defender.images.flatten(1).double().numpy(), np.eye(10)[defender.labels]
            before, after = (np.square(y - one @ np.linalg.lstsq(one, y)[0]).sum() for one in (x[:, :100], x[:, :104]))
            assert np.sum(drop) == pytest.approx(before - after, rel=1e-3)
        case _:
            assert result == pytest.approx(1 / 8100, rel=1e-3)  # the Bayes threshold of a key is about its chance


def test_every_command_in_the_docs_has_only_options_that_exist():
    root = typer.main.get_command(app)
    lines = [
        line for page in PAGES for line in re.findall(r"^ *(?:- run: )?eigentell (.*)", page.read_text(), re.MULTILINE)
    ]
    commands = [
        words for line in lines if (words := shlex.split(line.replace("'s", ""), comments=True))[0] in root.commands
    ]
    assert len(commands) > 20
    for words in commands:
        command = root.commands[words[0]]
        command = command.commands[words[1]] if hasattr(command, "commands") else command
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, words


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ], (page, anchor)
