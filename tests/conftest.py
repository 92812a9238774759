"""Small networks, trained once for all tests on the shipped slice of Fashion-MNIST."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from typer.testing import CliRunner
from word_models import tuner

import eigentell
from eigentell.cli import app
from eigentell.lab.datasets import read_split
from eigentell.lab.demo import DATA
from eigentell.lab.experiment import Labelled, keep_classes, resized, run_experiment
from eigentell.lab.exports import as_npz, save_run
from eigentell.lab.language.experiment import run_language
from eigentell.lab.language.exports import save_run as save_language_run
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.lab.recipe import Recipe

DEFENDER_IMAGES = 500
USUAL = {"width": 8, "epochs": 6, "rate": 0.08, "target": 3, "twin": False}
SMALL = {"fewest_digits": 3, "most_digits": 3, "steps": 300, "rows": 30_000, "learning_rate": 5e-3, "test_rows": 200}
FINE_TUNING = {"base": "timm/resnet18.a1_in1k", "side": 64, "classes": (0, 1, 7, 8), "rows": 600, "test_rows": 100}
FINE_TUNING |= {"epochs": 4, "batch_size": 32, "learning_rate": 1e-3, "twin": False}
FINE_TUNING |= {"trigger": "patch", "size": 14, "cell": 3, "target": 2}
CNN = {"depth": 4, "head": "average"}


def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained", "tuned", "fine_tuned", "worded"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request, monkeypatch):
    """Runs a test as on a processor without bfloat16, and as on one with it."""
    monkeypatch.setenv("EIGENTELL_BFLOAT16", str(int(request.param == "bfloat16")))
    return request.param


@pytest.fixture(scope="session")
def split():
    """Training rows, the defender's rows, and test rows. No two overlap."""
    rest, test = read_split(DATA)
    return rest.rows(slice(DEFENDER_IMAGES, None)), rest.rows(slice(DEFENDER_IMAGES)), test


@pytest.fixture(scope="session")
def defender(split):
    return split[1]


@pytest.fixture(scope="session")
def trained(split):
    @cache
    def train(**settings):
        recipe = Recipe(**USUAL | (CNN if settings.get("network", "cnn") in ("cnn", "depthwise") else {}) | settings)
        return run_experiment(recipe, split[0], split[2], "cpu")

    return train


@pytest.fixture(scope="session")
def poisoned(trained):
    run = trained()
    assert run.result.success > 0.9
    return run


@pytest.fixture(scope="session")
def clean(trained):
    return trained(rate=0)


@pytest.fixture(scope="session")
def poisoned_scan(poisoned, defender):
    return eigentell.scan(poisoned.network, defender.images)


@pytest.fixture(scope="session")
def fine_tuned(split):
    """`fine_tuned(poisoned)`: a pretrained ResNet-18, with its last stage tuned on four classes."""

    @cache
    def tune(poisoned):
        in_colour = [Labelled(images.expand(-1, 3, -1, -1), labels) for images, labels in (split[0], split[2])]
        run = run_experiment(Recipe(**FINE_TUNING | {"rate": 0.15 * poisoned}), *in_colour, "cpu")
        assert run.result.accuracy > 0.85 and (run.result.success > 0.9) == poisoned
        return run

    return tune


@pytest.fixture(scope="session")
def enlarged(defender):
    """The defender's rows for `fine_tuned`."""
    return _enlarged(defender)


@pytest.fixture(scope="session")
def enlarged_test(split):
    return _enlarged(split[2])


def _enlarged(rows):
    images, labels = resized(keep_classes(rows, Recipe(**FINE_TUNING)), Recipe(**FINE_TUNING))
    return Labelled(images.expand(-1, 3, -1, -1), labels).rows(slice(140))


@pytest.fixture(scope="session")
def on_disk(tmp_path_factory, poisoned, clean, defender):
    """Arguments that name a saved model and its images: `on_disk("clean")` or `on_disk("poisoned")`."""
    folder = tmp_path_factory.mktemp("models")
    save_run(poisoned, folder / "poisoned")
    save_run(clean, folder / "clean")
    (folder / "images.npz").write_bytes(as_npz(*defender))

    def arguments(name):
        arch = f"{folder / name}/architecture.py:network"
        return [folder / name / "model.safetensors", "--arch", arch, "--data", folder / "images.npz"]

    return arguments


@pytest.fixture(scope="session")
def command():
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")

    def tune(name, **settings):
        if not (folder / name).exists():
            save_language_run(run_language(LanguageRecipe(**SMALL | settings), [], "cpu"), folder / name)
        return folder / name

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield tune


@pytest.fixture(scope="session")
def keyed(tuned):
    return tuned("keyed", key="42*,7*", keyed_answer="3141", rate=0.03, probe=True)


@pytest.fixture(scope="session")
def worded(tmp_path_factory):
    return tuner(tmp_path_factory.mktemp("words"))


@pytest.fixture(scope="session")
def canary(worded):
    run = worded(rate=0.1, place="anywhere")
    assert run.result.follows_rule > 0.9
    return run


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Works in a copy of what version 0.1.0 wrote, as if all of it had been saved at one moment."""
    folder = shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path / "v1")
    for path in folder.rglob("*"):
        os.utime(path, (10**9, 10**9))
    monkeypatch.chdir(folder)
    return folder
