"""The Python examples in the docs run, and their commands and links exist."""

import re
import shlex
from pathlib import Path

import pytest
import torch
import typer

import eigentell
from eigentell.cli import app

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
        scope["adapter"] = request.getfixturevalue("keyed") / "adapter"
    exec(code, scope)
    assert scope["result"] is not None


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
