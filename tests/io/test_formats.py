"""Models in other formats: they compute what their own runtime does, and a repaired one goes back to it."""

import os
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn

import eigentell
from eigentell import InputError
from eigentell.lab.experiment import success

os.environ["KERAS_BACKEND"] = "torch"
import keras


class ChannelsLast(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network(images.permute(0, 3, 1, 2)).softmax(1)


class Runtime(nn.Module):
    """A function of one image at a time, as a module that the lab can measure."""

    def __init__(self, function):
        super().__init__()
        self.function, self.anchor = function, nn.Parameter(torch.zeros(()))

    def forward(self, images):
        return torch.cat([torch.as_tensor(self.function(image[None])) for image in images])


def to_onnx(network, path, shape=(1, 1, 28, 28), **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, (torch.rand(shape),), path, input_names=["x"], verbose=False, **{"external_data": False} | options
        )
    return path


def in_onnxruntime(path, arrange=lambda image: image):
    session = onnxruntime.InferenceSession(path)
    return Runtime(lambda image: session.run(None, {"x": arrange(image).numpy()})[0])


def to_keras(network):
    """The lab's CNN, layer by layer."""
    layers = [keras.Input((28, 28, 1)), keras.layers.Rescaling(4, -2)]
    weights = []
    for module in network:
        if isinstance(module, nn.Conv2d):
            layers.append(keras.layers.Conv2D(module.out_channels, 3, padding="same", use_bias=False))
            weights.append(module.weight.permute(2, 3, 1, 0))
        elif isinstance(module, nn.BatchNorm2d):
            layers += [keras.layers.BatchNormalization(epsilon=module.eps), keras.layers.ReLU()]
            weights += [module.weight, module.bias, module.running_mean, module.running_var]
        elif isinstance(module, nn.MaxPool2d):
            layers.append(keras.layers.MaxPooling2D(2, padding="same"))
        elif isinstance(module, nn.Linear):
            layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10, "softmax")]
            weights += [module.weight.T, module.bias]
    model = keras.Sequential(layers)
    model.set_weights([weight.detach().numpy() for weight in weights])
    return model


def last(images):
    return images.permute(0, 2, 3, 1).contiguous()


def in_keras(path):
    model = keras.saving.load_model(path, compile=False)
    return nn.Sequential(Batched(lambda images: model(last(images), training=False)))


class Batched(Runtime):
    def forward(self, images):
        return self.function(images)


FORMATS = {
    "fixed.onnx": (to_onnx, in_onnxruntime),
    "last.onnx": (
        lambda network, path: to_onnx(ChannelsLast(network).eval(), path, (1, 28, 28, 1), external_data=True),
        lambda path: in_onnxruntime(path, last),
    ),
    "model.keras": (lambda network, path: to_keras(network).save(path), in_keras),
    "model.h5": (lambda network, path: to_keras(network).save(path), in_keras),
    "script.pt": (
        lambda network, path: torch.jit.save(torch.jit.trace(network, torch.rand(2, 1, 28, 28)), path),
        torch.jit.load,
    ),
    "program.pt2": (
        lambda network, path: torch.export.save(torch.export.export(network, (torch.rand(1, 1, 28, 28),)), path),
        lambda path: Runtime(torch.export.load(path).module().forward),
    ),
    "whole.pth": (torch.save, lambda path: torch.load(path, weights_only=False)),
}
NEED_TRUST = ["script.pt", "program.pt2", "whole.pth"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("name", FORMATS)
def test_a_model_gives_the_same_spectrum_in_every_format(name, poisoned, defender, tmp_path):
    FORMATS[name][0](poisoned.network, tmp_path / name)
    model = eigentell.load_model(tmp_path / name, trust_code=name in NEED_TRUST)
    ours, theirs = (eigentell.spectrum(one, defender.images[:40], top=3) for one in (model, poisoned.network))
    np.testing.assert_allclose(ours.eigenvalues, theirs.eigenvalues, rtol=0.01)


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in ("fixed.onnx", "model.h5")])
def test_a_repaired_model_runs_in_its_own_runtime(name, poisoned, defender, split, tmp_path):
    save, reopen = FORMATS[name]
    save(poisoned.network, tmp_path / name)
    result = eigentell.repair(
        eigentell.load_model(tmp_path / name, trust_code=name in NEED_TRUST), *defender, max_drop=5, effort="quick"
    )
    assert (result.verdict, result.findings[0].target) == ("poisoned", 3)
    eigentell.save_report(result, tmp_path / "out")
    (saved,) = (tmp_path / "out").rglob(f"model.{name.split('.')[1]}")
    network, test = reopen(saved), split[2].rows(slice(200))
    assert success(network, poisoned.backdoors[0], test) < 0.15
    with torch.no_grad():
        assert (network(test.images).argmax(1) == result.model(test.images).argmax(1)).float().mean() > 0.99


def test_a_clean_model_is_clean_as_onnx(clean, defender, tmp_path):
    assert (
        eigentell.scan(eigentell.load_model(to_onnx(clean.network, tmp_path / "a.onnx")), defender.images).verdict
        == "nothing-found"
    )


@pytest.mark.parametrize("name", NEED_TRUST)
def test_formats_that_can_run_code_are_refused(name, poisoned, command, on_disk, tmp_path):
    FORMATS[name][0](poisoned.network, tmp_path / name)
    ran = command("scan", tmp_path / name, *on_disk("clean")[3:])
    assert ran.exit_code == 2
    assert "run code" in ran.stderr
    assert "--trust-code" in ran.stderr


def one_node(path, operator, **attributes):
    shapes = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("x", [1, 1, 4, 4]), ("y", [1, 16]))
    )
    nodes = [helper.make_node(operator, ["x"], ["z"], **attributes), helper.make_node("Flatten", ["z"], ["y"])]
    graph = helper.make_graph(nodes, "one", [next(shapes)], [next(shapes)])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("operator", "domain"), [("Load", ""), ("Mystery", "com.example"), ("DynamicQuantizeLinear", "")]
)
def test_an_unsupported_operator_is_named(operator, domain, tmp_path):
    with pytest.raises(InputError, match=operator):
        eigentell.load_model(one_node(tmp_path / "a.onnx", operator, domain=domain))


def test_external_data_outside_the_folder_is_refused(clean, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    model = onnx.load(to_onnx(clean.network, tmp_path / "a.onnx", external_data=True), load_external_data=False)
    for entry in (
        entry for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == "location"
    ):
        entry.value = "../a.onnx.data"
    (inner / "a.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="not a readable ONNX"):
        eigentell.load_model(inner / "a.onnx")


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_keras_lambda_is_refused(suffix, tmp_path):
    layers = [
        keras.Input((4, 4, 1)),
        keras.layers.Lambda(lambda x: x * 2, output_shape=(4, 4, 1)),
        keras.layers.Flatten(),
    ]
    keras.Sequential(layers).save(tmp_path / f"a.{suffix}")
    with pytest.raises(InputError, match="Lambda layer holds code"):
        eigentell.load_model(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("name", ["a.onnx", "a.keras", "a.h5"])
def test_a_damaged_file_gets_one_error(name, tmp_path):
    (tmp_path / name).write_bytes(b"\x08\x01 not a model" * 9)
    with pytest.raises(InputError, match="not a readable"):
        eigentell.load_model(tmp_path / name)
