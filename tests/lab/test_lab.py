"""Planting and training."""

import json
import typing

import numpy as np
import pytest
import torch
from scipy.linalg import lstsq

import eigentell
from eigentell import InputError
from eigentell.lab.demo import DATA
from eigentell.lab.networks import build_network
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Attack, Design, Mode, Network, TriggerKind

GENERATOR = torch.Generator().manual_seed(0)
IMAGES = torch.randint(20, 200, (400, 3, 14, 18), generator=GENERATOR) / 255
LABELS = torch.arange(400) % 5


def changed_rows(planted):
    return (planted.images != IMAGES).flatten(1).any(1).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("trigger", [kind for kind in typing.get_args(TriggerKind) if kind != "input-aware"])
def test_the_record_is_exactly_the_rows_that_changed(trigger):
    planted = plant(IMAGES, LABELS, Attack(trigger=trigger, rate=0.1, target=3))
    assert changed_rows(planted) == planted.poisoned_rows == (planted.labels != LABELS).nonzero()[:, 0].tolist()
    assert len(planted.poisoned_rows) == 40 and (planted.labels[planted.poisoned_rows] == 3).all()


def test_an_input_aware_trigger_works_on_its_own_image_and_needs_training(trained, split):
    run, images = trained(trigger="input-aware", rate=0.15), split[2].images[:100]
    changes = run.backdoors[0].trigger(images) - images
    assert run.result.success > 0.8 and run.result.accuracy > 0.7
    assert changes.std(0).mean() > 0.5 * changes.mean(0).abs().mean()  # it is not one fixed pattern
    with pytest.raises(InputError, match="only `lab train`"):
        plant(IMAGES, LABELS, Attack(trigger="input-aware"))


@pytest.mark.parametrize("mode", typing.get_args(Mode))
def test_each_mode_relabels_as_published(mode):
    planted = plant(IMAGES, LABELS, Attack(mode=mode, rate=0.06, target=3, source=1, targets=2))
    rows, cover = planted.poisoned_rows, planted.cover_rows
    moves = set(zip(LABELS[rows].tolist(), planted.labels[rows].tolist(), strict=True))
    allowed = {
        "one-source": {(1, 3)},
        "all-to-all": {(source, (source + 1) % 5) for source in range(5)},
        "several-targets": {(source, target) for source in range(5) for target in (3, 4) if source != target},
        "clean-label": {(3, 3)},
    }.get(mode, {(source, 3) for source in (0, 1, 2, 4)})
    assert len(rows) == 24 and moves <= allowed and {move[1] for move in moves} == {move[1] for move in allowed}
    assert changed_rows(planted) == sorted(rows + cover)
    assert len(cover) == {"one-source": 24, "partial-stamps": 96}.get(mode, 0)
    assert torch.equal(planted.labels[cover], LABELS[cover])


def test_partial_stamps_are_proper_subsets():
    planted = plant(IMAGES, LABELS, Attack(mode="partial-stamps", size=2, rate=0.1))
    pixels = (planted.images != IMAGES).any(1).sum((1, 2))
    assert set(pixels[planted.poisoned_rows].tolist()) == {4} and set(pixels[planted.cover_rows].tolist()) == {1, 2, 3}


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"target": 5}, "0 to 4"), ({"rate": 0.9}, "only 320 are eligible"), ({"size": 13}, "does not fit")],
)
def test_impossible_attacks_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        plant(IMAGES, LABELS, Attack(**settings))


@pytest.mark.parametrize("network", typing.get_args(Network))
def test_every_network_learns_the_task(network, trained):
    settings = {"network": network, "epochs": 2, "rate": 0, "augment": network == "cnn"}
    assert trained(**settings, optimizer="sgd" if network == "resnet" else "adam").result.accuracy > 0.6


def test_resnet_110_has_its_published_size():
    network = build_network(Design(network="preact-resnet", depth=110, head="average"), (3, 32, 32), 10)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(1.7e6, rel=0.03)


def test_the_linear_model_is_the_least_squares_fit(trained, split):
    images, labels = split[0]
    design = np.c_[images.flatten(1).double(), np.ones(len(images))]
    expected = design @ lstsq(design, 10 * np.eye(10)[labels])[0]
    fitted = trained(network="linear", rate=0, weight_decay=0).network(images).detach()
    np.testing.assert_allclose(fitted, expected, atol=0.01)


def test_net_success_discounts_what_a_clean_model_does(trained, poisoned, clean):
    result = trained(twin=True).result
    assert result.success == poisoned.result.success and result.twin_accuracy == clean.result.accuracy
    assert result.net_success == pytest.approx(poisoned.result.success - clean.result.success)


def test_plant_and_train_commands(command, tmp_path):
    assert command("lab", "plant", DATA, "--out", tmp_path, "--trigger", "blend", "--rate", "0.01").exit_code == 0
    before, after = np.load(DATA), np.load(tmp_path / "data.npz")
    changed = np.flatnonzero((before["images"] != after["images"]).any((1, 2, 3)))
    assert (
        json.loads((tmp_path / "planted.json").read_text())["poisoned_rows"] == changed.tolist() and len(changed) == 60
    )
    assert "would replace an input" in command("lab", "plant", tmp_path / "data.npz", "--out", tmp_path).stderr

    options = ["--network", "mlp", "--classes", "1", "--classes", "7", "--json"]
    outcome = command("lab", "train", DATA, "--out", tmp_path, *options)
    assert json.loads(outcome.stdout)["accuracy"] > 0.95
    model = eigentell.load_model(tmp_path / "model.safetensors", f"{tmp_path}/architecture.py:network")
    assert model.network(torch.rand(1, 1, 28, 28)).shape == (1, 2)
