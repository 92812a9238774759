"""The class scores are found among a model's outputs, or the user is asked for them."""

import numpy as np
import pytest
import torch
import transformers
from model_formats import in_format, noise, opened
from torch import nn
from torch.nn import functional as F

import eigentell
from eigentell import InputError

IMAGES = noise(60)


class Heads(nn.Module):
    def __init__(self, returns):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head, self.side, self.returns = nn.Linear(64, 9), nn.Linear(9, 4), nn.Linear(9, 6), returns

    def forward(self, images):
        features = self.body(images.flatten(1)).tanh()
        return self.returns(features, self.head(features), self.side(features))


LOGITS = Heads(lambda features, logits, side: logits)(IMAGES).detach()
CLEAR = {
    "features first": lambda features, logits, side: (features, logits),
    "features last": lambda features, logits, side: [logits, features],
    "label first": lambda features, logits, side: (logits.argmax(1), logits.softmax(1), logits),
    "confidence": lambda features, logits, side: (logits.softmax(1).amax(1), logits.topk(2).values, logits),
    "embedding": lambda features, logits, side: (F.normalize(side), logits),
    "maps": lambda features, logits, side: ([features.view(-1, 1, 3, 3)], logits),
    "named": lambda features, logits, side: {"aux_logits": side, "out": logits},
}


def siblings(features, logits, side):
    return side, logits


@pytest.mark.parametrize("returns", CLEAR)
def test_the_logits_are_chosen_where_that_is_clear(returns):
    torch.testing.assert_close(opened(Heads(CLEAR[returns]), IMAGES).logits(IMAGES), LOGITS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["traced.pt", "program.pt2", "graph.onnx"])
def test_every_format_chooses_the_logits_or_asks(name, tmp_path):
    for returns, output in (CLEAR["features first"], None), (CLEAR["label first"], None), (siblings, 1):
        model = in_format(name, Heads(returns), IMAGES, tmp_path, output=output)
        torch.testing.assert_close(opened(model, IMAGES).logits(IMAGES), LOGITS)
    with pytest.raises(InputError, match=r"not clear which.*--output"):
        opened(eigentell.load_model(tmp_path / name, trust_code=True), IMAGES)
    with pytest.raises(InputError, match="no output 'nothing'"):
        opened(eigentell.load_model(tmp_path / name, trust_code=True, output="nothing"), IMAGES)


@pytest.mark.slow
def test_a_keras_model_is_judged_and_written_back_on_its_chosen_output(tmp_path):
    import keras

    images = keras.Input((8, 8, 1))
    features = keras.layers.Dense(9)(keras.layers.Flatten()(keras.layers.Conv2D(2, 1)(images)))
    heads = [keras.layers.Dense(width, name=name)(features) for name, width in (("colour", 6), ("shape", 4))]
    keras.Model(images, [features, *heads]).save(tmp_path / "a.keras")
    with pytest.raises(InputError, match=r"'colour' \(3×6\), 'shape'"):
        eigentell.load_model(tmp_path / "a.keras")
    model = eigentell.load_model(tmp_path / "a.keras", output="shape")
    model.network.inner.kernels[0].data += 1
    (tmp_path / "b.keras").write_bytes(model.export(model.network)["model.keras"])
    written = keras.saving.load_model(tmp_path / "b.keras")(IMAGES.permute(0, 2, 3, 1))[2]
    torch.testing.assert_close(opened(model, IMAGES).logits(IMAGES), written, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_the_command_takes_the_output(command, tmp_path):
    in_format("graph.onnx", Heads(siblings), IMAGES, tmp_path, output=1)
    np.save(tmp_path / "images.npy", IMAGES.numpy())
    arguments = "spectrum", tmp_path / "graph.onnx", "--data", tmp_path / "images.npy", "--top", 1, "--json"
    assert "--output" in command(*arguments).stderr
    assert '"classes":6' in "".join(command(*arguments, "--output", 0).stdout.split())


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (lambda features, logits, side: F.normalize(side), "is an embedder"),
        (lambda features, logits, side: {"image_embeds": side}, "is an embedder"),
        (lambda features, logits, side: [{"boxes": logits, "scores": side}], "is an object detector"),
        (lambda features, logits, side: features.view(-1, 3, 3), "Detectors, segmenters and embedders"),
    ],
)
def test_a_model_that_is_no_classifier_is_named(returns, message):
    with pytest.raises(InputError, match=message):
        eigentell.scan(Heads(returns), IMAGES)


def declared_multi_label():
    sizes = {"num_channels": 1, "embedding_size": 4, "hidden_sizes": [4], "depths": [1], "num_labels": 3}
    config = transformers.ResNetConfig(problem_type="multi_label_classification", **sizes)
    return transformers.ResNetForImageClassification(config)


@pytest.mark.parametrize("build", [lambda: Heads(lambda _, logits, side: logits.sigmoid()), declared_multi_label])
def test_a_multi_label_head_is_a_gap(build):
    result = eigentell.scan(build(), IMAGES)
    assert (result.verdict, result.gaps[0].cause) == ("inconclusive", "multi-label head")


def test_one_sigmoid_is_not_multi_label():
    assert not opened(Heads(lambda _, logits, side: logits[:, 0].sigmoid()), IMAGES).is_multi_label
