"""What names a model: the hash of its weights, and the backbone that it came from."""

import hashlib
import json

import pytest
import timm
import torch
import torchvision
import transformers
from model_formats import SAVERS, in_format, noise, small_cnn
from torch import nn

import eigentell
from eigentell.io.models.model import as_model
from eigentell.io.models.origins import origin_in_torchvision


def test_a_checkpoints_hash_is_that_of_its_state_dict():
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2))
    content = b"".join(value.float().numpy().tobytes() for value in network.state_dict().values())
    assert as_model(network).weights_sha256() == hashlib.sha256(content).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVERS)
def test_the_hash_follows_a_bias_in_every_format(name, tmp_path):
    changed = small_cnn()
    changed[-1].bias.data[0] += 1
    networks = small_cnn(), small_cnn(), changed
    first, again, other = (in_format(name, one, noise(1), tmp_path).weights_sha256() for one in networks)
    assert first == again != other


class Shifted(nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.network, self.shift = small_cnn(), torch.full((3,), shift)

    def forward(self, images):
        return self.network(images) + self.shift


@pytest.mark.slow
@pytest.mark.parametrize("name", ["traced.pt", "scripted.pt", "program.pt2", "graph.onnx"])
def test_the_hash_follows_a_graphs_constants(name, tmp_path):
    first, other = (in_format(name, Shifted(shift), noise(1), tmp_path).weights_sha256() for shift in (1.0, 2.0))
    assert first != other


def test_torchvisions_backbones_are_named_as_timm_publishes_them():
    origins = set(map(origin_in_torchvision, torchvision.models.list_models())) - {None}
    assert {"timm/resnet18.tv_in1k", "timm/resnet50.tv2_in1k"} <= origins
    assert all(timm.get_pretrained_cfg(origin.removeprefix("timm/")).hf_hub_id == origin for origin in origins)


def test_a_timm_model_names_its_backbone(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3)
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    checkpoint = eigentell.load_model(tmp_path / "model.safetensors", "timm:test_resnet")
    origins = {model.origin for model in (eigentell.load_model(tmp_path), checkpoint, as_model(nn.Sequential(network)))}
    assert origins == {"timm/test_resnet.r160_in1k"}
    assert as_model(small_cnn()).origin is None


@pytest.mark.parametrize(("written", "origin"), [("google/vit", "google/vit"), ("./runs/a", None), ("/tmp/a", None)])
def test_a_transformers_config_names_its_backbone(written, origin, tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"_name_or_path": written}))
    assert eigentell.load_model(tmp_path).origin == origin
