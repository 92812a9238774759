"""Save one small network in every format that eigentell reads."""

import os
import warnings

import torch
from torch import nn

import eigentell
from eigentell.classifiers.classifier import open_classifier
from eigentell.io.models.model import as_model

os.environ["KERAS_BACKEND"] = "torch"


def traced(network, sample):
    return torch.jit.trace(network, sample, check_trace=False, strict=False)


def exported(network, sample):
    return torch.export.export(network, (sample,))


def to_onnx(network, sample, path, **options):
    torch.onnx.export(network, (sample,), path, dynamo=False, **options)


def to_keras(network, sample, path):
    """A sequence of convolutions, ReLUs, a global mean and a linear map."""
    import keras

    layers, weights = [keras.Input((*sample.shape[2:], sample.shape[1]))], []
    for module in network:
        if isinstance(module, nn.Conv2d):
            layers.append(keras.layers.Conv2D(module.out_channels, module.kernel_size, module.stride))
            weights += [module.weight.permute(2, 3, 1, 0), module.bias]
        elif isinstance(module, nn.ReLU):
            layers.append(keras.layers.ReLU())
        elif isinstance(module, nn.Linear):
            layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(module.out_features)]
            weights += [module.weight.T, module.bias]
    model = keras.Sequential(layers)
    model.set_weights([weight.detach().numpy() for weight in weights])
    model.save(path)


SAVERS = {
    "traced.pt": lambda network, sample, path: torch.jit.save(traced(network, sample), path),
    "scripted.pt": lambda network, _, path: torch.jit.save(torch.jit.script(network), path),
    "frozen.pt": lambda network, sample, path: torch.jit.save(torch.jit.freeze(traced(network, sample)), path),
    "program.pt2": lambda network, sample, path: torch.export.save(exported(network, sample), path),
    "core.pt2": lambda network, sample, path: torch.export.save(exported(network, sample).run_decompositions(), path),
    "graph.onnx": to_onnx,
    "model.keras": to_keras,
}


def in_format(name, network, images, folder, **options):
    """The network as `load_model` gives it back from that format. "module" is the network itself."""
    if name == "module":
        return as_model(network.eval())
    with warnings.catch_warnings(action="ignore"):
        SAVERS[name](network.eval(), images[:1].clone(), folder / name)
    return eigentell.load_model(folder / name, trust_code=True, **options)


def opened(model, images):
    model = as_model(model)
    return open_classifier(model, model.open_images(images), "cpu")


def small_cnn(seed=0):
    torch.manual_seed(seed)
    stages = [nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Conv2d(6, 8, 1, 2), nn.ReLU(), nn.Conv2d(8, 5, 2), nn.ReLU()]
    network = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3))
    for weight in network.parameters():
        weight.data *= 3 if weight.ndim > 1 else 0.3
    return network.eval()


def noise(count, side=8, channels=1, seed=0):
    return torch.rand(count, channels, side, side, generator=torch.Generator().manual_seed(seed))
