"""Build the network that `--arch` names, and fill it from a checkpoint."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from eigentell.core.errors import InputError, explained, import_extra
from eigentell.io.images.image_set import Framing
from eigentell.io.models.checkpoints import Weights, choose_weights, load_weights, read_checkpoint
from eigentell.io.models.hub import describe_timm
from eigentell.io.models.model import Model
from eigentell.io.models.origins import origin_in_torchvision, origin_of_network
from eigentell.io.models.other_kinds import not_a_classifier
from eigentell.io.models.processors import with_processor
from eigentell.io.user_code import import_function

FORMS = "FILE.py:FACTORY, timm:NAME or torchvision:NAME"
AUXILIARY_HEADS = ("aux1", "aux2", "AuxLogits")
IMAGENET = (0.485, 0.456, 0.406, 0.229, 0.224, 0.225)  # the mean, and then the standard deviation


def load_checkpoint(path: Path, arch: str | None, key: str | None, trust_code: bool = False) -> Model:
    checkpoint = read_checkpoint(path, trust_code)
    if arch is None:
        raise InputError(f"{path} holds weights but not their network. Name it with --arch, as {FORMS}.")
    source, _, name = arch.rpartition(":")
    if not source or not name:
        raise InputError(f"--arch must be {FORMS}, not {arch!r}.")
    with explained(f"Cannot build {arch}"):
        factory = _factory(source, name)
        network = factory()
        if not isinstance(network, nn.Module):
            raise InputError(f"{arch} returned a {type(network).__name__}, not a torch.nn.Module.")
        weights = choose_weights(network, checkpoint, path, key)
        changes = _differences(network, weights, source)
        model = Model(factory(**changes) if changes else network, str(path))
        # With the published head, this is taken to be the published model, which has a preprocessing of its own.
        if source == "timm" and not changes:
            model = describe_timm(model)
        elif source == "torchvision" and not changes:
            model = _describe_torchvision(model, name)
        if source == "torchvision":
            _fit_auxiliary_heads(model.network, weights)
    load_weights(model.network, weights, path)
    origin = origin_in_torchvision(name.lower()) if source == "torchvision" else origin_of_network(model.network)
    return replace(model, files=(path, Path(source)), origin=origin)


def _factory(source: str, name: str) -> Callable[..., Any]:
    if source == "timm":
        return partial(import_extra("timm").create_model, name)
    if source == "torchvision":
        models = import_extra("torchvision").models
        if name.lower() in set(models.list_models()) - set(models.list_models(models)):
            task = models.get_model_builder(name).__module__.split(".")[2]
            raise not_a_classifier(name, f"one of torchvision's {task} models")
        quick = {"init_weights": False} if name.lower() in ("googlenet", "inception_v3") else {}
        return partial(models.get_model, name, **quick)
    return import_function(f"{source}:{name}", f"--arch must be {FORMS}.")


def _differences(network: nn.Module, weights: Weights, source: str) -> dict[str, int]:
    """The arguments that give a library's network the checkpoint's number of classes and channels."""
    if source not in ("timm", "torchvision"):
        return {}
    own = {key: value.shape for key, value in network.state_dict().items() if value.ndim > 1 and key in weights}
    changes = {}
    if own and weights[head := list(own)[-1]].shape[:1] != own[head][:1]:
        changes["num_classes"] = len(weights[head])
    stem = next((key for key, shape in own.items() if len(shape) == 4), None)
    if source == "timm" and stem and weights[stem].shape[1:2] != own[stem][1:2]:
        changes["in_chans"] = weights[stem].shape[1]
    return changes


def _describe_torchvision(model: Model, name: str) -> Model:
    published = import_extra("torchvision").models.get_model_weights(name).DEFAULT
    steps = published.transforms()
    framing = Framing((3, steps.crop_size[0], steps.crop_size[0]), steps.crop_size[0] / steps.resize_size[0])
    return with_processor(replace(model, class_names=published.meta["categories"]), steps, framing)


def _fit_auxiliary_heads(network: nn.Module, weights: Weights) -> None:
    """GoogLeNet and Inception have heads for training alone, which fine-tuning may drop, resize or leave."""
    for name in AUXILIARY_HEADS:
        if (head := getattr(network, name, None)) is None:
            continue
        if not any(key.startswith(f"{name}.") for key in weights):
            setattr(network, name, None)
        for inner, layer in head.named_children():
            if isinstance(layer, nn.Linear) and (stored := weights.get(f"{name}.{inner}.weight")) is not None:
                setattr(head, inner, nn.Linear(layer.in_features, len(stored)))


def set_transform_input(model: Model) -> None:
    """torchvision's GoogLeNet and Inception turn ImageNet's normalisation into their own when they are pretrained."""
    if hasattr(model.network, "transform_input"):
        given = [*(model.mean or []), *(model.std or [])]
        is_imagenet = len(given) == len(IMAGENET) and math.dist(given, IMAGENET) < 0.01
        model.network.transform_input = is_imagenet  # type: ignore[assignment]
