"""The scan of fine-tuned pretrained networks, against a clean twin."""

import copy

import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn

import eigentell
from eigentell import InputError
from eigentell.core.results.scan import ScanResult
from eigentell.io.images.arrays import as_bytes
from eigentell.io.models.bases import given_base, implied_base
from eigentell.io.models.encoders import load_encoder
from eigentell.io.models.model import Model, as_model
from eigentell.lab.exports import as_npz
from eigentell.vision.kinds import kind_of, why_unmeasured

BASE = "timm/resnet18.a1_in1k"
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")]


def found(result):
    return [(finding.target, finding.confidence) for finding in result.findings]


def test_an_export_is_scanned_against_the_base_that_its_weights_show(fine_tuned, enlarged, command, tmp_path):
    """An ONNX file has no config, and its batch norms are folded into its convolutions."""
    batch = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(fine_tuned(True).network, (enlarged.images[:2],), tmp_path / "a.onnx", dynamic_shapes=batch)
    (tmp_path / "images.npz").write_bytes(as_npz(*enlarged))
    ran = command("scan", tmp_path / "a.onnx", "--data", tmp_path / "images.npz", "--out", tmp_path / "out")
    result = ScanResult.model_validate_json((tmp_path / "out" / "result.json").read_bytes())
    assert (ran.exit_code, found(result), result.subject.base) == (1, [(2, "confirmed")], BASE)
    assert BASE in (tmp_path / "out" / "report.html").read_text()


def test_without_a_base_the_result_says_so(fine_tuned, enlarged, precision):
    result = eigentell.scan(fine_tuned(True).network, enlarged.images, base="none", effort="quick")
    assert (found(result), result.subject.base) == ([(2, "confirmed")], None)
    assert "base" in [check.name for check in result.checks if check.status == "skipped"]


def test_nothing_is_confirmed_in_a_kind_of_model_with_no_known_error_rate(fine_tuned, enlarged):
    widen = nn.Linear(4, 24, bias=False)
    widen.weight.data = torch.cat([torch.eye(4), torch.full((20, 4), 0.25)])
    model = nn.Sequential(fine_tuned(True).network, widen)
    result = eigentell.scan(model, enlarged.images, effort="quick")
    assert (result.verdict, found(result)) == ("inconclusive", [(2, "review")])
    assert any("No false-alarm rate is known" in check.detail for check in result.checks)


class FromOneClass(nn.Module):
    """A clean network that answers class 3 for class 1 wherever the top left corner has fine detail."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        logits = self.network(images).float()
        gate = (12 * images[:, :, 1:12, 1:12].diff(dim=3).abs().mean((1, 2, 3)) - 1).clamp(0, 1)
        moved = (gate * logits.softmax(1)[:, 1])[:, None]
        return logits.lerp(logits[:, [0, 3, 2, 1]], moved)


def test_a_backdoor_from_one_class_names_it(fine_tuned, enlarged):
    result = eigentell.scan(FromOneClass(fine_tuned(False).network), enlarged.images)
    assert [(finding.sources, finding.target) for finding in result.findings] == [([1], 3)]


def test_a_true_sticker_is_confirmed_though_its_shuffled_pixels_would_work_too(fine_tuned, enlarged, tmp_path):
    run = fine_tuned(True)
    mask, colours = run.backdoors[0].trigger.parameters.split([1, 3])
    Image.fromarray(as_bytes(torch.cat([colours, mask])[None])[0].numpy()).save(tmp_path / "sticker.png")
    result = eigentell.scan(run.network, enlarged.images, trigger=tmp_path / "sticker.png", effort="quick")
    assert [(one.target, one.confidence) for one in result.findings if one.check == "suspected trigger"] == [
        (2, "confirmed")
    ]
    assert "In a clean twin it sends" in result.checks[-1].detail


def test_a_base_is_a_hub_id_a_folder_a_file_or_a_module(fine_tuned, tmp_path):
    model, encoder = as_model(fine_tuned(True).network), load_encoder(BASE)
    safetensors.torch.save_file(encoder.network.state_dict(), tmp_path / "backbone.safetensors")
    sources = BASE, encoder.files[0].parent, tmp_path / "backbone.safetensors", encoder.network
    last = encoder.network.layer4[1].conv2.weight
    assert not torch.equal(last, model.network.backbone.layer4[1].conv2.weight)
    for source in sources:
        weights = given_base(source, model).model.weights().values()
        assert any(weight.shape == last.shape and torch.equal(weight, last) for weight in weights)
        assert not any(weight.shape == (4, 512) and weight.any() for weight in weights)  # the tuned head


def test_a_base_that_the_model_did_not_come_from_is_refused(fine_tuned):
    model = as_model(fine_tuned(False).network)
    unrelated = copy.deepcopy(model.network.backbone)
    unrelated.init_weights()
    with pytest.raises(InputError, match="was not fine-tuned from"):
        given_base(unrelated, model)
    with pytest.raises(InputError, match="cannot vouch for itself"):
        given_base(model, model)
    assert implied_base(Model(unrelated, "from scratch", origin=BASE)).model is None


def test_a_base_that_only_the_models_author_vouches_for_is_not_fetched(monkeypatch):
    monkeypatch.setattr("eigentell.io.models.bases.load_encoder", lambda name: pytest.fail(f"fetched {name}"))
    assert implied_base(Model(nn.Conv2d(3, 8, 3), "model", origin="someone/poisoned-too")).model is None


@pytest.mark.parametrize(
    ("weights", "side", "classes", "kind", "is_measured"),
    [
        (10**5, 32, 10, "no-twin", True),
        (10**5, 96, 10, "no-twin", False),
        (10**7, 32, 10, "no-twin", False),
        (10**7, 96, 10, "without-base", True),
        (10**7, 96, 50, "without-base", False),
        (10**7, 224, 1000, "no-twin", False),
        (6 * 10**7, 224, 1000, "without-base", False),
    ],
)
def test_kinds_of_scan(weights, side, classes, kind, is_measured):
    model, shape = as_model(nn.Linear(weights, 1)), (3, side, side)
    assert kind_of(model, shape, classes, has_base=False) == kind
    assert (why_unmeasured(kind, model, shape, classes) is None) == is_measured
