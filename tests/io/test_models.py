"""Checkpoints as people save them, and as attackers might."""

import argparse
import copy
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

import eigentell
from eigentell import InputError
from eigentell.classifiers.classifier import open_classifier
from eigentell.io.models.model import as_model

ARCHITECTURE = """
from torch import nn

def network():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(72, 3))
"""


@pytest.fixture
def arch(tmp_path):
    (tmp_path / "net.py").write_text(ARCHITECTURE)
    return f"{tmp_path}/net.py:network"


@pytest.fixture
def weights():
    scope = {}
    exec(ARCHITECTURE, scope)
    return {key: value.half().to(value.dtype) for key, value in scope["network"]().state_dict().items()}


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


SAVERS = {
    "a.safetensors": safetensors.torch.save_file,
    "a.pt": torch.save,
    "A.PTH": lambda w, path: torch.save({"epoch": 3, "net": prefixed("module.", w)}, path),
    "a.th": lambda w, path: torch.save({"state_dict": w}, path, _use_new_zipfile_serialization=False),
    "a.pth.tar": lambda w, path: torch.save(
        {"model": w, "args": argparse.Namespace(lr=1), "best": np.float64(1)}, path
    ),
    "compiled.pt": lambda w, path: torch.save(prefixed("module._orig_mod.", w), path),
    "deep.ckpt": lambda w, path: torch.save({"run": {"state_dict": prefixed("model.", w), "copy": w}}, path),
    "half.pt": lambda w, path: torch.save({k: v.half() if v.is_floating_point() else v for k, v in w.items()}, path),
    "old.pt": lambda w, path: torch.save({k: v for k, v in w.items() if "tracked" not in k}, path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_checkpoints_load_as_saved(name, arch, weights, tmp_path):
    SAVERS[name](weights, tmp_path / name)
    torch.testing.assert_close(dict(eigentell.load_model(tmp_path / name, arch).network.state_dict()), weights)
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize("save", [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value, 2))])
def test_a_pickle_that_would_run_code_is_refused(save, arch, weights, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save({"state_dict": weights, "note": Payload()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="would run code"):
        eigentell.load_model(tmp_path / "model.pt", arch)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt", "a.th"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_checkpoint_is_named(name, kept, arch, weights, tmp_path):
    path = tmp_path / name
    SAVERS[name](weights, path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="not a checkpoint"):
        eigentell.load_model(path, arch)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {k: v for k, v in w.items() if k != "3.bias"}, r"1 missing \(such as 3.bias"),
        (lambda w: w | {"extra": torch.ones(1)}, r"1 unexpected \(such as extra"),
        (lambda w: w | {"3.bias": torch.ones(4)}, r"3.bias is \[4\], not \[3\]"),
        (lambda w: {"epoch": 3}, "no named weights"),
    ],
)
def test_mismatched_keys_are_named(change, message, arch, weights, tmp_path):
    torch.save(change(weights), tmp_path / "model.pt")
    with pytest.raises(InputError, match=message):
        eigentell.load_model(tmp_path / "model.pt", arch)


def test_two_different_sets_of_weights_need_a_key(arch, weights, tmp_path):
    other = weights | {"3.bias": weights["3.bias"] + 1}
    torch.save({"state_dict": weights, "ema": other}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="'state_dict', 'ema'"):
        eigentell.load_model(tmp_path / "model.pt", arch)
    assert torch.equal(eigentell.load_model(tmp_path / "model.pt", arch, key="ema").network[3].bias, other["3.bias"])


@pytest.mark.parametrize(
    ("arch", "build"),
    [
        ("torchvision:mobilenet_v3_small", lambda: torchvision.models.mobilenet_v3_small(num_classes=7)),
        ("timm:test_resnet", lambda: timm.create_model("test_resnet", num_classes=7, in_chans=1)),
    ],
)
def test_library_architectures_take_the_checkpoints_classes(arch, build, tmp_path):
    network = build()
    torch.save(network.state_dict(), tmp_path / "model.pt")
    model = eigentell.load_model(tmp_path / "model.pt", arch)
    torch.testing.assert_close(model.network.state_dict(), network.state_dict())
    assert model.mean is None


def test_code_in_a_model_folder_is_never_run(tmp_path):
    (tmp_path / "custom.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    mapping = '{"AutoConfig": "custom.Config", "AutoModelForImageClassification": "custom.Model"}'
    (tmp_path / "config.json").write_text(f'{{"model_type": "custom", "auto_map": {mapping}}}')
    with pytest.raises(InputError, match="custom code"):
        eigentell.load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


class Forked(nn.Module):
    """Reads a convolution's output twice and reshapes with `view`, which rules out both speed-ups."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Linear(144, 3)
        self.norm.running_var.fill_(0.1)

    def forward(self, images):
        hidden = self.conv(images)
        return self.head((self.norm(hidden) + hidden).view(len(images), -1))


@pytest.mark.parametrize("build", [Forked, lambda: torchvision.models.resnet18(num_classes=3)])
def test_tuning_changes_no_output_and_leaves_the_callers_model(build):
    network, images = build().train(), torch.rand(6, 3, 8, 8)
    before = copy.deepcopy(network)
    model = as_model(network)
    tuned = open_classifier(model, model.open_images(images)).fused()
    assert any(isinstance(layer, nn.BatchNorm2d) for layer in tuned.network.modules()) == (build is Forked)
    assert network.training and all(weight.requires_grad for weight in network.parameters())
    torch.testing.assert_close(network.state_dict(), before.state_dict())
    torch.testing.assert_close(tuned.logits(images), before.eval()(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("outputs", "ending"), [(3, nn.Softmax(1)), (3, nn.LogSoftmax(1)), (1, nn.Sigmoid())])
def test_saturated_outputs_keep_their_margins(outputs, ending):
    network, images = nn.Sequential(nn.Flatten(), nn.Linear(16, outputs)), torch.rand(6, 1, 4, 4)
    network[1].weight.data *= 2000
    model = as_model(nn.Sequential(network, ending))
    logits, true = open_classifier(model, model.open_images(images)).logits(images), network(images)
    expected = true[:, 0] if outputs == 1 else true[:, 1] - true[:, 0]
    torch.testing.assert_close(logits[:, 1] - logits[:, 0], expected, atol=1e-2, rtol=1e-4)
