"""A library's model gets the inputs that the library would give it."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image

import eigentell

SIDE = {"height": 64, "width": 64}
PROCESSORS = {
    "ViT": {"size": SIDE},
    "MobileViT": {"size": {"shortest_edge": 72}, "crop_size": SIDE},
    "EfficientNet": {"size": SIDE, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.48, 0.47, 0.46]},
    "EfficientNet with an offset": {"size": SIDE, "rescale_factor": 1 / 127.5, "rescale_offset": True},
    "DeiT": {"size": {"height": 80, "width": 80}, "crop_size": SIDE},
    "Levit": {"size": {"shortest_edge": 64}, "crop_size": SIDE},
    "PoolFormer": {"size": {"shortest_edge": 64}, "crop_size": SIDE},
    "ConvNext": {"size": {"shortest_edge": 64}},
    "ConvNext at 384": {"size": {"shortest_edge": 384}},
    "Bit on 0 to 255": {"size": {"shortest_edge": 80}, "crop_size": SIDE, "do_rescale": False, "do_normalize": False},
}


@pytest.fixture
def photos(tmp_path):
    """Wide, tall, and already of the model's size."""
    (tmp_path / "photos").mkdir()
    random, pictures = np.random.default_rng(0), []
    for at, shape in enumerate([(200, 300, 3), (91, 47, 3), (64, 64, 3)]):
        pictures.append(Image.fromarray(random.integers(256, size=shape, dtype=np.uint8)))
        pictures[-1].save(tmp_path / "photos" / f"{at}.png")
    return pictures


def prepared(model, folder):
    return model.normalise(model.open_images(folder / "photos").read_all())


def saved_with(processor, folder):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], id2label={0: "cat", 1: "dog"})
    transformers.ResNetForImageClassification(config).save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    return folder / "model"


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_transformers_folder_prepares_pictures_as_its_processor_does(name, photos, tmp_path):
    processor = getattr(transformers, f"{name.split()[0]}ImageProcessor")(**PROCESSORS[name])
    model = eigentell.load_model(saved_with(processor, tmp_path))
    expected = processor(photos, return_tensors="pt")["pixel_values"].float()
    torch.testing.assert_close(prepared(model, tmp_path), expected, atol=1e-4, rtol=1e-4)
    assert model.class_names == ["cat", "dog"]


def test_pixels_stay_in_rgb_for_a_model_that_takes_bgr(photos, tmp_path):
    processor = transformers.MobileViTImageProcessor(size={"shortest_edge": 64}, crop_size=SIDE)
    images = eigentell.load_model(saved_with(processor, tmp_path)).open_images(tmp_path / "photos")
    np.testing.assert_allclose(255 * images.read([2])[0].permute(1, 2, 0), photos[2], atol=1e-3)


def test_a_size_replaces_the_processors_own(photos, tmp_path):
    folder = saved_with(transformers.ViTImageProcessor(size={"height": 32, "width": 32}), tmp_path)
    pixels = torch.tensor(np.asarray(photos[2])).permute(2, 0, 1) / 255
    torch.testing.assert_close(prepared(eigentell.load_model(folder, size=(64, 64)), tmp_path)[2], 2 * pixels - 1)


def test_a_processors_size_is_limited(tmp_path):
    folder = saved_with(transformers.ViTImageProcessor(size={"height": 10**5, "width": 10**5}), tmp_path)
    with pytest.raises(eigentell.InputError, match="outside the limits"):
        eigentell.load_model(folder)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_a_timm_folder_prepares_pictures_as_timm_does(mode, photos, tmp_path):
    network = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay={"crop_mode": mode})
    timm.models.save_for_hf(network, tmp_path / "model", {"label_names": ["a", "b", "c"]}, safe_serialization=True)
    model = eigentell.load_model(tmp_path / "model")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    torch.testing.assert_close(prepared(model, tmp_path), torch.stack([*map(transform, photos)]), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model.network.state_dict(), network.state_dict())
    assert model.class_names == ["a", "b", "c"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "auxiliary"), [("googlenet", False), ("inception_v3", True)])
def test_googlenet_and_inception_transform_their_inputs(name, auxiliary, photos, tmp_path):
    network = torchvision.models.get_model(name, transform_input=True, aux_logits=auxiliary, init_weights=False)
    transform = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    expected = network._transform_input(torch.stack([*map(transform, photos)]))
    torch.save(network.state_dict(), tmp_path / "published.pt")
    model = eigentell.load_model(tmp_path / "published.pt", f"torchvision:{name}")
    torch.testing.assert_close(model.network._transform_input(prepared(model, tmp_path)), expected, atol=1e-4, rtol=0)

    network.fc = torch.nn.Linear(network.fc.in_features, 3)
    torch.save(network.state_dict(), tmp_path / "tuned.pt")
    for mean, std, transforms in (transform.mean, transform.std, True), ([0.5], [0.5], False):
        tuned = eigentell.load_model(tmp_path / "tuned.pt", f"torchvision:{name}", mean=mean, std=std).network
        assert tuned.transform_input == transforms
        assert tuned.eval()(torch.rand(1, 3, 80, 80)).shape == (1, 3)
