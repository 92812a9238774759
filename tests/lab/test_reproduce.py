import json
from pathlib import Path

import pytest
import torch

from eigentell.lab import datasets
from eigentell.lab.demo import DATA
from eigentell.lab.experiment import Labelled, run_experiment
from eigentell.lab.exports import as_npz
from eigentell.lab.lazy_images import LazyImages
from eigentell.lab.recipe import Recipe
from eigentell.lab.reproduce import deep_claims
from eigentell.lab.reproduce.catalogue import SETS, Bench, reproduce
from eigentell.lab.reproduce.ridge_claims import simulation_section
from eigentell.lab.sweep import read_sweep
from eigentell.report.page import render_page


def outcomes(claims):
    return {claim.claim: claim.outcome for claim in claims}


def test_the_printed_factor_fails_and_the_corrected_one_does_not():
    printed, corrected, _ = simulation_section(0, rows=500).claims
    assert printed.outcome == "did not hold"
    assert int(corrected.ours.split()[0]) >= 50 > 15 >= int(printed.ours.split()[0])


@pytest.mark.slow
def test_the_linear_set_on_other_images(tmp_path, monkeypatch):
    monkeypatch.delitem(SETS["linear"], "simulation")
    result = reproduce("linear", Bench(tmp_path, DATA))
    found = outcomes(result.claims)
    assert found["Stepwise regression predicts the fall in MSE from a trigger of side 1"] == "held"
    assert found["Efficacy rises linearly at first, and then levels off"] == "held"
    page = render_page(result)
    assert all(section.title.replace("'", "&#39;") in page for section in result.sections)


@pytest.mark.slow
def test_the_deep_set_runs_and_resumes(split, tmp_path, monkeypatch):
    images, labels = split[0].rows(slice(400))
    colour = torch.nn.functional.avg_pool2d(images, 2).expand(-1, 3, -1, -1)
    (tmp_path / "set.npz").write_bytes(as_npz(colour, labels))
    monkeypatch.setattr(deep_claims, "CURVATURE_ROWS", 16)
    bench = Bench(tmp_path, tmp_path / "set.npz", changes={"network": "mlp", "depth": 1, "width": 2, "epochs": 3})
    result = reproduce("deep", bench)
    assert outcomes(result.claims)["ImageNet behaves likewise"] == "not run"
    assert "<img" in render_page(result)
    stamps = {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").iterdir()}
    assert reproduce("rates", bench).claims == result.sections[0].claims
    assert stamps == {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").iterdir()}


def test_the_command(command, tmp_path):
    ran = command("lab", "reproduce", "trends", "--out", tmp_path, "--json")
    assert ran.exit_code == 0
    assert [claim["outcome"] for claim in json.loads(ran.stdout)["sections"][0]["claims"]] == ["held"] * 3
    assert "--data" in command("lab", "reproduce", "stepwise", "--out", tmp_path).stderr
    assert "linear (hessians" in command("lab", "reproduce", "nothing", "--out", tmp_path).stderr


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("sweeps/*.toml")), ids=lambda path: path.stem)
def test_each_full_recipe_takes_a_few_steps(path):
    recipe = read_sweep(path)[-1].recipe.model_copy(update={"most_steps": 2, "batch_size": 4, "curvature": 0})
    side = 64 if "imagenet" in path.stem else 32
    data = Labelled(torch.rand(12, 3, side, side), torch.arange(12) % 3)
    run = run_experiment(recipe, data, data, "cpu")
    millions = sum(weight.numel() for weight in run.network.parameters()) / 1e6
    assert millions == pytest.approx(11.2 if "imagenet" in path.stem else 1.73, rel=0.02)


def test_images_too_many_for_memory_train_the_same_network(monkeypatch):
    recipe = Recipe(network="mlp", epochs=1, rows=1000, mode="partial-stamps", twin=False)
    held = run_experiment(recipe, *datasets.read_split(DATA), "cpu")
    monkeypatch.setattr(datasets, "MAX_HELD_VALUES", 0)
    training, test = datasets.read_split(DATA)
    assert isinstance(training.images, LazyImages)
    lazy = run_experiment(recipe, training, test, "cpu")
    assert lazy.result.success == held.result.success
    torch.testing.assert_close(lazy.network.state_dict(), held.network.state_dict())
