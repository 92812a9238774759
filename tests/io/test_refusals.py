"""Ordinary files load without running code, and those that cannot be scanned are named for what they are."""

import argparse
import collections
import datetime
import json
import pickle
import subprocess
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import eigentell
from eigentell import InputError

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
NETWORK = nn.Sequential(nn.Flatten(), nn.Linear(4, 3))


@pytest.fixture
def arch(tmp_path):
    (tmp_path / "net.py").write_text("from torch import nn\nnet = lambda: nn.Sequential(nn.Flatten(), nn.Linear(4, 3))")
    return f"{tmp_path}/net.py:net"


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    def save(content):
        torch.save(content, tmp_path / "a.ckpt", _use_new_zipfile_serialization=request.param == "zip")
        return tmp_path / "a.ckpt"

    return save


class AttributeDict(dict):
    pass


class FocalLoss(nn.Module):
    def __setstate__(self, state):
        raise AssertionError("code in the checkpoint was run")


EXTRAS = {
    "arrays": [np.eye(2), np.array(["cat"]), np.array([{}], object), np.float32(1), np.random.get_state()],
    "generator": np.random.default_rng(0),
    "paths": argparse.Namespace(data=Path("data"), out=PureWindowsPath("C:/runs"), when=datetime.datetime(2020, 1, 1)),
    "containers": [collections.defaultdict(list, loss=[1.0]), collections.deque([1, 2]), range(3), {Path("a"): 1}],
    "criterion": AttributeDict(criterion=nn.CrossEntropyLoss(torch.ones(3)), other=FocalLoss(), activation=nn.ReLU),
    "the network again": AttributeDict(backbone=NETWORK),
}


@pytest.mark.parametrize(
    ("extra", "save"),
    [*((name, "zip") for name in EXTRAS), ("arrays", "legacy"), ("paths", "legacy")],
    indirect=["save"],
)
def test_a_checkpoint_loads_beside_other_things(extra, arch, save):
    weights = {f"model.{key}": value for key, value in NETWORK.state_dict().items()}
    path = save({"state_dict": weights | {"criterion.weight": torch.ones(3)}, "hyper_parameters": EXTRAS[extra]})
    torch.testing.assert_close(eigentell.load_model(path, arch).network.state_dict(), NETWORK.state_dict())


def test_a_second_network_is_not_passed_over(arch, save):
    with pytest.raises(InputError, match=r"would run code.*--trust-code"):
        eigentell.load_model(save({"state_dict": NETWORK.state_dict(), "ema": nn.Linear(4, 3)}), arch)


@pytest.mark.parametrize("function", [subprocess.call, np.save, eval])
def test_a_call_that_is_not_data_is_refused(function, arch, save, tmp_path):
    class Payload:
        def __reduce__(self):
            return function, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match=rf"would run code \(\S+{function.__name__}\)"):
        eigentell.load_model(save({"state_dict": NETWORK.state_dict(), "note": Payload()}), arch)


@pytest.mark.parametrize("name", ["model.safetensors", "model.pt", "model.onnx", "model.keras"])
def test_a_git_lfs_pointer_is_named(name, tmp_path):
    (tmp_path / name).write_text(POINTER)
    with pytest.raises(InputError, match=f"{name} is a Git LFS pointer"):
        eigentell.load_model(tmp_path / name)


def test_a_git_lfs_pointer_is_named_in_a_folder_and_as_data(tmp_path):
    for name in "pytorch_model.bin", "images.npz", "rows.csv":
        (tmp_path / name).write_text(POINTER)
    with pytest.raises(InputError, match=r"pytorch_model.bin is a Git LFS pointer"):
        eigentell.load_model(tmp_path)
    with pytest.raises(InputError, match="Git LFS pointer"):
        eigentell.scan(NETWORK, tmp_path / "images.npz")
    with pytest.raises(InputError, match="Git LFS pointer"):
        eigentell.scan_data(tmp_path / "rows.csv")


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("trust_code", [False, True])
def test_a_scikit_learn_pickle_is_named(protocol, trust_code, tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(LogisticRegression().fit(np.eye(2), [0, 1]), protocol))
    with pytest.raises(InputError, match="is a pickled scikit-learn model"):
        eigentell.load_model(tmp_path / "a.pkl", trust_code=trust_code)


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        ({"architectures": ["DetrForObjectDetection"]}, "an object detector"),
        ({"architectures": ["CLIPModel"]}, "an embedder"),
        ({"architectures": ["WhisperForConditionalGeneration"]}, "a model for another task"),
        ({"architecture": "vit_small_patch14_dinov2", "num_classes": 0}, "an embedder"),
    ],
)
def test_a_folder_of_another_kind_is_named(config, kind, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"is {kind}"):
        eigentell.load_model(tmp_path)


def test_a_torchvision_detector_is_named_before_it_is_built(save):
    with pytest.raises(InputError, match="torchvision's detection models"):
        eigentell.load_model(save(NETWORK.state_dict()), "torchvision:fasterrcnn_resnet50_fpn")
