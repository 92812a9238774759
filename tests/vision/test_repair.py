"""Repairs, judged by the planted trigger on images that they never saw."""

import copy

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch import nn

import eigentell
from eigentell import InputError
from eigentell.classifiers.classifier import open_classifier
from eigentell.classifiers.layers import LayerCalls, take
from eigentell.io.images.image_set import Framing
from eigentell.io.models.model import Model, as_model
from eigentell.lab.experiment import accuracy, predict, success
from eigentell.vision.candidates import Candidate
from eigentell.vision.filters import Blur, ProjectOut, Subtract
from eigentell.vision.findings import trigger_of
from eigentell.vision.judging import open_judges
from eigentell.vision.scan import find_base
from eigentell.vision.twin_remedy import twin_candidate
from eigentell.vision.variants import find_variants
from eigentell.vision.weight_edit import editable


def opened(network, images, labels=None):
    model = as_model(network)
    classifier = open_classifier(model, data := model.open_images(images, labels))
    return open_judges(classifier, data, find_base(None, model, classifier.classes), seed=0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_norm": False, "depth": 2, "head": "flatten"},
        {"network": "depthwise", "width": 16},
        {"network": "mlp", "width": 16},
        {"network": "vit", "learning_rate": 0.002, "epochs": 10, "trigger": "chessboard", "strength": 0.04},
    ],
    ids=["batch-norm", "no-batch-norm", "depthwise", "mlp", "vit"],
)
def test_the_edit_removes_the_planted_trigger_and_keeps_accuracy(settings, trained, split):
    run, (_, defender, test) = trained(**settings), split
    before = copy.deepcopy(run.network.state_dict())
    assert run.result.success > 0.8
    result = eigentell.repair(run.network, *defender, max_drop=4)
    assert (result.outcome, result.rescan.verdict) == ("repaired", "nothing-found")
    assert success(result.model, run.backdoors[0], test) < 0.08
    assert accuracy(result.model, test) > run.result.accuracy - 0.025
    assert {key: value.shape for key, value in result.model.state_dict().items()} == {
        k: v.shape for k, v in before.items()
    }
    torch.testing.assert_close(run.network.state_dict(), before, rtol=0, atol=0)


def test_a_model_over_the_budget_is_not_called_repaired(poisoned, poisoned_scan, split, tmp_path):
    images = split[0].images  # labelled by the model itself, so that every changed answer is a loss
    labels = predict(poisoned.network, images)
    result = eigentell.repair(poisoned.network, images, labels, scan=poisoned_scan, max_drop=0, effort="quick")
    assert result.outcome == "not-repaired" and "over the budget" in result.outcome_summary
    eigentell.save_report(result, tmp_path)
    assert not (tmp_path / "model.safetensors").exists() and (tmp_path / "attempt" / "model.safetensors").exists()


def test_without_labels_close_calls_do_not_withhold_the_model(poisoned, poisoned_scan, defender, split):
    result = eigentell.repair(poisoned.network, defender.images, scan=poisoned_scan, effort="quick", seed=4)
    lost = 100 * (accuracy(poisoned.network, split[2]) - accuracy(result.model, split[2]))
    assert (result.outcome, result.measure) == ("repaired", "agreement") and result.rescan.seed > 4
    assert result.after.loss == pytest.approx(lost, abs=1.5)
    assert result.after.loss < 100 * (1 - result.after.accuracy.value) / 2


def test_no_image_both_fits_or_selects_a_repair_and_judges_it(poisoned, defender):
    case, selecting, judging = opened(poisoned.network, *defender)
    parts = case.searching.images, selecting.images[: selecting.count], judging.images[: judging.count]
    assert min(map(len, parts)) >= 50 and len(torch.cat(parts).unique(dim=0)) == len(defender.images)
    assert sum(map(len, parts)) == len(defender.images) and selecting.labels is None


def test_stopping_only_the_recovered_trigger_does_not_pass_the_judge(poisoned, poisoned_scan, defender):
    (case, _, judge), finding = opened(poisoned.network, defender.images), poisoned_scan.findings[0]
    known = trigger_of(finding)(judge.images).flatten(1)

    def memorised(images):
        distances, rows = torch.cdist(images.flatten(1), known).min(1)
        return judge.original[rows].where(distances < 0.05, predict(poisoned.network, images))

    measured = judge.measure(memorised, [finding], find_variants(case, [finding]))
    assert measured.success < 0.05 and measured.variant_success > 0.5


def test_a_half_precision_model_is_judged_as_it_is_saved(poisoned, defender):
    model = as_model(copy.deepcopy(poisoned.network).bfloat16())
    classifier = open_classifier(model, model.open_images(defender.images))
    for weight in classifier.network.parameters():
        weight.mul_(1.003)
    candidate = Candidate(1, classifier).rounded()
    saved = candidate.applied_to(model).network.float().state_dict()
    torch.testing.assert_close(saved, classifier.network.state_dict(), rtol=0, atol=0)


def test_a_fine_tuned_model_is_repaired(fine_tuned, enlarged, enlarged_test):
    run = fine_tuned(True)
    result = eigentell.repair(run.network, enlarged.images, effort="quick")
    assert result.outcome == "repaired" and success(result.model, run.backdoors[0], enlarged_test) < 0.05
    assert accuracy(result.model, enlarged_test) > accuracy(run.network, enlarged_test) - 0.03


def test_the_base_shows_which_layers_to_edit_and_gives_a_repair_that_needs_no_trigger(
    fine_tuned, enlarged, enlarged_test
):
    run = fine_tuned(True)
    case, _, _ = opened(run.network, enlarged.images)
    names = {weight: name for name, weight in case.loaded.network.named_parameters()}
    edited = [names[weight].removeprefix("backbone.") for weight in editable(case, list(names), only_tuned=True)]
    assert {name.partition(".")[0] for name in edited} == {"layer4", "head"}
    rebuilt = twin_candidate(case).applied_to(case.loaded.model).network
    assert success(rebuilt, run.backdoors[0], enlarged_test) < 0.3 and accuracy(rebuilt, enlarged_test) > 0.8


def test_with_no_trigger_to_test_the_twin_is_handed_over_and_not_called_repaired(fine_tuned, enlarged, tmp_path):
    result = eigentell.repair(fine_tuned(False).network, enlarged.images, method="twin", effort="quick", max_drop=10)
    assert (result.outcome, list(result.files)) == ("inconclusive", ["attempt/model.safetensors"])
    eigentell.save_report(result, tmp_path)
    assert "Estimated loss of accuracy" in (tmp_path / "report.html").read_text()


def test_the_twin_needs_a_base(poisoned, defender):
    with pytest.raises(InputError, match="needs the backbone"):
        eigentell.repair(poisoned.network, defender.images, method="twin")


def test_a_scan_of_another_model_is_refused(clean, poisoned_scan, defender):
    with pytest.raises(InputError, match="does not match this model in its weights"):
        eigentell.repair(clean.network, defender.images, scan=poisoned_scan)


def test_a_scan_of_the_same_weights_in_another_network_is_refused(poisoned, poisoned_scan, defender):
    other = nn.Sequential(*(nn.ELU() if isinstance(layer, nn.ReLU) else layer for layer in poisoned.network))
    with pytest.raises(InputError, match="another --arch"):
        eigentell.repair(other, defender.images, scan=poisoned_scan)


def test_a_scan_with_another_crop_is_refused(poisoned, poisoned_scan, defender):
    cropped = Model(poisoned.network, "cropped", framing=Framing((1, 28, 28), crop=0.8))
    with pytest.raises(InputError, match="other preprocessing"):
        eigentell.repair(cropped, defender.images, scan=poisoned_scan)


def test_a_stored_scan_that_found_nothing_does_not_clear_a_model(poisoned, poisoned_scan, defender):
    unprobed = poisoned_scan.subject.model_copy(update={"probe": None})
    passed = poisoned_scan.model_copy(update={"subject": unprobed, "findings": [], "verdict": "nothing-found"})
    result = eigentell.repair(poisoned.network, defender.images, scan=passed, method="subtract", effort="quick")
    assert (result.verdict, result.findings[0].target) == ("poisoned", 3)


def test_an_accepted_finding_is_left_alone(poisoned, poisoned_scan, defender):
    accepted = {finding.id: "our watermark" for finding in poisoned_scan.findings}
    result = eigentell.repair(poisoned.network, defender.images, accepted=accepted)
    assert (result.outcome, result.findings[0].accepted, result.files) == ("nothing-found", "our watermark", {})


def test_a_finding_for_review_is_repaired_and_an_accepted_gap_does_not_stop_the_rescan(poisoned, defender, split):
    wrong = (defender.labels + 1) % 10
    accepted = {gap.id: "the labels are off" for gap in eigentell.scan(poisoned.network, defender.images, wrong).gaps}
    scan = eigentell.scan(poisoned.network, defender.images, wrong, accepted=accepted, effort="quick")
    scan.findings[0].confidence = "review"
    result = eigentell.repair(poisoned.network, defender.images, wrong, scan=scan, accepted=accepted, effort="quick")
    assert success(result.model, poisoned.backdoors[0], split[2]) < 0.08
    assert [gap.accepted for gap in result.rescan.gaps] == ["the labels are off"]
    assert len(result.rescan.class_scores) == 10


@pytest.mark.parametrize("guide", ["trigger", "eigenvector"])
@pytest.mark.parametrize("method", ["project", "subtract", "blur"])
def test_filters_stop_the_trigger_of_a_softmax_model(method, guide, trained, split, tmp_path):
    run, (_, defender, test) = (
        trained(network="softmax", rate=0.15, epochs=10, optimizer="sgd", learning_rate=0.02),
        split,
    )
    result = eigentell.repair(run.network, *defender, method=method, guide=guide, max_drop=5, effort="quick")
    assert success(result.model, run.backdoors[0], test) < run.result.success / 2
    assert accuracy(result.model, test) > run.result.accuracy - 0.06
    eigentell.save_report(result, tmp_path)
    loaded = eigentell.load_filter(next(tmp_path.rglob("filter.safetensors")))
    assert torch.equal(predict(nn.Sequential(loaded, run.network), test.images), predict(result.model, test.images))


def test_filters_compute_what_they_say():
    generator = torch.Generator().manual_seed(0)
    images, directions = (
        0.4 + 0.2 * torch.rand(4, 3, 21, 25, generator=generator),
        torch.randn(2, 3, 21, 25, generator=generator),
    )
    projected = ProjectOut(directions, centre=0.5)(images)
    assert ((projected - 0.5).flatten(1) @ directions.flatten(1).T).abs().max() < 1e-3
    assert torch.linalg.matrix_rank((images - projected).flatten(1), rtol=1e-3) == 2
    torch.testing.assert_close(Subtract(0.01 * directions[0], 2)(images), images - 0.02 * directions[0])

    spot = torch.zeros(3, 21, 25)
    spot[:, 10, 12] = 1
    expected = images.numpy().copy()
    expected[..., 9:12, 11:14] = gaussian_filter(expected, 1.5, axes=(2, 3))[..., 9:12, 11:14]
    np.testing.assert_allclose(Blur.around(spot, 1.5)(images), expected, atol=1e-4)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), groups=2, bias=False),
        nn.Conv2d(4, 4, 4, padding="same", groups=4, bias=False),
        nn.Conv2d(4, 2, 3, dilation=2, padding=1, padding_mode="reflect", bias=False),
        nn.Linear(9, 5, bias=False),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_layers_design_matrix_gives_its_outputs(layer):
    calls = []
    with torch.no_grad():
        with LayerCalls(layer.parameters(), lambda _, call: calls.append(call) or call.outputs()):
            outputs = layer(torch.rand(2, 4, 8, 9))
        (call,) = calls
        positions = torch.arange(call.as_table(outputs).shape[:-1].numel())
        design = call.design(positions)
        products = design @ call.weight.reshape(call.groups, -1, design.shape[2]).mT
    torch.testing.assert_close(products.transpose(0, 1).flatten(1), take(call.as_table(outputs), positions))
