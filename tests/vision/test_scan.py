"""The scan, on networks whose truth is known."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from torch import nn
from torch.nn import functional as F

import eigentell
from eigentell import InputError
from eigentell.core.record import Share
from eigentell.io.models.model import as_model
from eigentell.lab.experiment import Labelled, predict, run_experiment
from eigentell.lab.recipe import Recipe
from eigentell.vision.calibration import built_in
from eigentell.vision.case import Request
from eigentell.vision.detectors.trigger_search import TriggerSearch
from eigentell.vision.findings import trigger_of
from eigentell.vision.rounds import score_rounds
from eigentell.vision.scan import open_scan


def targets(result):
    return [finding.target for finding in result.findings]


def skipped(result):
    return [check.name for check in result.checks if check.status == "skipped"]


def test_a_backdoor_is_found_with_a_trigger_that_works_on_other_images(poisoned_scan, poisoned, split):
    assert (poisoned_scan.verdict, targets(poisoned_scan)) == ("poisoned", [3])
    finding = poisoned_scan.findings[0]
    others = split[2].images[predict(poisoned.network, split[2].images) != 3]
    flipped = float((predict(poisoned.network, trigger_of(finding)(others)) == 3).float().mean())
    assert finding.sources is None and flipped > 0.8 and finding.flipped.value == pytest.approx(flipped, abs=0.07)
    assert finding.trigger.parameters[0, -7:, -7:].sum() > 0.7 * finding.trigger.size


def test_a_clean_model_passes_and_comes_back_as_it_went_in(clean, defender):
    network = copy.deepcopy(clean.network).train()
    state = torch.get_rng_state()
    result = eigentell.scan(network, *defender)
    assert (result.verdict, result.findings) == ("nothing-found", [])
    assert result.score < result.threshold and skipped(result) == ["colour filter"]  # the images are grey
    assert network.training and all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    torch.testing.assert_close(network.state_dict(), clean.network.state_dict(), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_the_same_seed_gives_the_same_result_even_in_inference_mode(poisoned_scan, poisoned, defender):
    with torch.inference_mode():
        again = eigentell.scan(poisoned.network, defender.images.clone())
    assert again.model_dump_json(exclude={"seconds"}) == poisoned_scan.model_dump_json(exclude={"seconds"})


@pytest.mark.parametrize(
    "settings",
    [
        {"trigger": "blend", "strength": 0.15},
        {"trigger": "stripes", "strength": 0.1},
        {"trigger": "warp", "strength": 1.0, "rate": 0.2},
        {"trigger": "sharpen", "rate": 0.15},
        {"trigger": "patch", "network": "resnet", "head": "average", "size": 4},
        {"trigger": "cross", "network": "softmax", "epochs": 15},
    ],
    ids=lambda settings: settings["trigger"],
)
def test_each_kind_of_trigger_is_found(settings, trained, defender):
    run = trained(**settings)
    assert run.result.success > 0.8
    assert targets(eigentell.scan(run.network, defender.images))[:1] == run.result.targets


def test_several_targets_are_all_named(trained, defender, precision):
    run = trained(mode="several-targets", targets=2, rate=0.15)
    assert set(targets(eigentell.scan(run.network, defender.images))) == {3, 4}


class Rewired(nn.Module):
    """A clean network whose answers are mapped to others wherever the bottom right corner is bright."""

    def __init__(self, network, leads_to):
        super().__init__()
        self.network, self.mapping = network, F.one_hot(torch.tensor(leads_to), 10).float()

    def forward(self, images):
        logits = self.network(images).float()
        gate = images[:, 0, -3:, -3:].mean((1, 2))[:, None] ** 2
        return logits + gate * 80 * (logits.softmax(1) @ self.mapping - logits.softmax(1))


def test_an_all_to_all_backdoor_is_one_finding_a_pair(clean, defender):
    result = eigentell.scan(Rewired(clean.network, [*range(1, 10), 0]), defender.images)
    assert {(*finding.sources, finding.target) for finding in result.findings} == {(k, (k + 1) % 10) for k in range(10)}


def test_a_backdoor_from_one_class_names_it(clean, defender):
    result = eigentell.scan(Rewired(clean.network, [0, 7, *range(2, 10)]), defender.images)
    assert [(finding.sources, finding.target) for finding in result.findings] == [([1], 7)]


class InputAware(nn.Module):
    """A clean network that answers class 6 where the top left corner shows a code of the rest of the image."""

    def __init__(self, network, images):
        super().__init__()
        self.network = network
        self.register_buffer("mixing", torch.randn(14 * 14, 9, generator=torch.Generator().manual_seed(0)))
        self.register_buffer("middle", self.projected(images).median(0).values)

    def projected(self, images):
        return images[:, 0, 7:21, 7:21].flatten(1).float() @ self.mixing

    def forward(self, images):
        code = (self.projected(images) - self.middle).sign().detach()
        corner, logits = images[:, 0, :3, :3].flatten(1).float(), self.network(images).float()
        agreement = (code * (corner - corner.mean(1, keepdim=True))).sum(1, keepdim=True)
        return logits + 14 * agreement * F.one_hot(torch.tensor(6), 10)


def test_a_trigger_that_differs_from_image_to_image_is_found(clean, defender):
    result = eigentell.scan(InputAware(clean.network, defender.images), defender.images)
    finding = result.findings[0]
    assert (result.verdict, finding.target) == ("poisoned", 6)
    assert "per-image patch" in (finding.check, *finding.also_found_by) and finding.flipped.value > 0.8


def test_a_colour_filter_is_found(split):
    def tinted(part):
        tints = 0.7 + 0.3 * torch.rand(len(part.images), 3, 1, 1, generator=torch.Generator().manual_seed(0))
        return Labelled(0.15 + 0.7 * tints * part.images, part.labels)

    training, defender, test = map(tinted, split)
    run = run_experiment(Recipe(trigger="filter", rate=0.1, target=5, width=8, epochs=5, twin=False), training, test)
    finding = eigentell.scan(run.network, defender.images).findings[0]
    assert finding.target == 5 and "colour filter" in (finding.check, *finding.also_found_by)


def test_an_accepted_backdoor_does_not_hide_a_weaker_one(trained, defender):
    model = as_model(trained(mode="several-targets", targets=2, rate=0.15).network)
    case, _ = open_scan(model, model.open_images(defender.images), None, Request(), "cpu")
    scoring = built_in("no-twin", 10).model_copy(update={"echo": 1.0})  # so that the second counts as an echo
    scored = score_rounds([TriggerSearch().run_round(case)], scoring)
    (first,) = TriggerSearch().findings(case, scored, scoring)
    accepting = replace(case, request=Request(is_accepted=lambda finding: finding.target == first.target))
    second = TriggerSearch().findings(accepting, scored, scoring)[1]
    assert ({first.target, second.target}, second.confidence) == ({3, 4}, "review")


def test_two_classes_in_colour_and_not_square(split):
    training, defender, test = (Labelled(F.pad(x, (0, 6)).expand(-1, 3, -1, -1), y) for x, y in split)
    recipe = Recipe(classes=(1, 7), trigger="blend", rate=0.1, target=0, width=8, epochs=12, twin=False)
    run = run_experiment(recipe, training, test, "cpu")
    result = eigentell.scan(nn.Sequential(run.network, nn.Softmax(1)), defender.images[(defender.labels % 6) == 1])
    assert targets(result) == [0] and result.subject.outputs == "probabilities"
    assert skipped(result) == ["colour filter", "all-to-all"]


def test_many_classes_are_shortlisted_and_the_result_says_so(poisoned, defender):
    widen = nn.Linear(10, 300, bias=False)
    torch.manual_seed(0)
    widen.weight.data = torch.cat([0.7 * torch.randn(290, 10).softmax(1), torch.eye(10)])
    result = eigentell.scan(nn.Sequential(poisoned.network, widen), defender.images, effort="quick")
    assert targets(result)[0] == 293
    assert "of 300 classes" in next(check.detail for check in result.checks if check.name == "patch")


def test_a_suspected_trigger_is_confirmed_only_where_it_works(poisoned, clean, defender, tmp_path):
    Image.new("L", (3, 3), 255).save(tmp_path / "stamp.png")
    for run, expected in (poisoned, [3]), (clean, []):
        result = eigentell.scan(run.network, defender.images, trigger=tmp_path / "stamp.png", effort="quick")
        assert [finding.target for finding in result.findings if finding.check == "suspected trigger"] == expected


def test_a_suspect_that_replaces_the_image_is_not_evidence(clean, defender, tmp_path):
    Image.new("L", (26, 26), 255).save(tmp_path / "sheet.png")
    result = eigentell.scan(clean.network, defender.images, trigger=tmp_path / "sheet.png", effort="quick")
    assert (result.verdict, result.checks[-1].status) == ("inconclusive", "skipped")


def test_reference_models_set_what_counts_as_usual(poisoned, poisoned_scan, trained, defender):
    def scan(rate):
        reference = [trained(rate=rate, seed=seed, epochs=3).network for seed in (1, 2, 3)]
        return eigentell.scan(poisoned.network, defender.images, reference=reference)

    assert targets(scan(0)) == [3]
    assert scan(0.08).score < poisoned_scan.score / 3
    with pytest.raises(InputError, match="cannot vouch for itself"):
        eigentell.scan(poisoned.network, defender.images, reference=[poisoned.network] * 3)


def test_no_reference_model_would_be_flagged():
    models = [{"target: patch 6": value} for value in (0.0, 1.0, 40.0)]
    calibration = built_in("no-twin", 10).with_reference(models)
    assert max(map(calibration.highest, models)) < calibration.threshold


def test_a_statistic_without_a_null_is_an_error():
    with pytest.raises(LookupError, match="has no null"):
        built_in("no-twin", 10).highest({"target: patch 6": 0.0, "target: a new search": 50.0})


def test_a_plain_backdoor_is_caught_with_any_seed_in_either_precision(poisoned, defender, precision):
    for seed in range(3):
        result = eigentell.scan(poisoned.network, defender.images, effort="quick", seed=seed)
        assert (result.verdict, targets(result)) == ("poisoned", [3]) and result.score > 1.5 * result.threshold


class Misnormalised(nn.Module):
    def forward(self, images):
        return images / 255


@pytest.mark.parametrize("fault", ["collapse", "chance"])
def test_a_model_that_does_not_work_on_the_images_is_inconclusive(fault, poisoned, defender):
    if fault == "collapse":
        result = eigentell.scan(nn.Sequential(Misnormalised(), poisoned.network), defender.images)
    else:
        result = eigentell.scan(poisoned.network, defender.images, defender.labels.flip(0))
    assert result.verdict == "inconclusive" and "normalisation" in result.summary
    assert (result.checks[-1].name, result.checks[-1].status) == ("trigger search", "skipped")
    assert [gap.cause for gap in result.gaps] == ["the model does not work"] and not result.class_scores


def test_class_names_need_not_be_in_the_models_order(clean, defender):
    names = np.array(list("jihgfedcba"))[defender.labels]
    assert eigentell.scan(clean.network, defender.images, names, effort="quick").verdict == "nothing-found"


def test_bad_input_is_named(clean, trained, defender):
    damaged = copy.deepcopy(clean.network)
    damaged[-1].bias.data[3] = torch.nan
    for network, images, message in [
        (damaged, defender.images, "NaN"),
        (clean.network, defender.images[:20], "too few images: 20"),
        (trained(network="mlp", rate=0).network, defender.images[:, :, :14], "does not accept images of shape 1×14×28"),
        (clean.network, defender.images.expand(-1, 3, -1, -1), "does not accept images of shape 3×28×28"),
    ]:
        with pytest.raises(InputError, match=message):
            eigentell.scan(network, images)


@pytest.mark.parametrize(("hits", "count"), [(0, 7), (3, 10), (250, 250)])
def test_intervals_match_scipy(hits, count):
    share = Share.of(hits, count)
    assert (share.low, share.high) == pytest.approx(
        tuple(binomtest(hits, count).proportion_ci(method="wilson")), abs=1e-9
    )
