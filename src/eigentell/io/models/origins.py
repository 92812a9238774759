"""Name the pretrained backbone that a model was probably tuned from. Nothing is downloaded."""

import re

from torch import nn

from eigentell.core.errors import import_extra

HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# timm's tags for its copies of torchvision's default weights.
TORCHVISION_TAGS = {
    "tv_in1k": re.compile(r"resnet(18|34)|densenet(121|161|169|201)|vgg(11|13|16|19)(_bn)?|inception_v3"),
    "tv2_in1k": re.compile(r"resnet(50|101|152)|resnext(50_32x4d|101_32x8d)|wide_resnet(50|101)_2"),
}


def origin_of_network(network: nn.Module) -> str | None:
    """From the first timm or Hugging Face model in it that names one."""
    for module in network.modules():
        described = vars(module).get("pretrained_cfg")
        if isinstance(described, dict) and "architecture" in described:
            origin = origin_in_timm(described["architecture"], described.get("tag"))
        else:
            origin = as_hub_id(getattr(vars(module).get("config"), "_name_or_path", None))
        if origin:
            return origin
    return None


def origin_in_timm(architecture: str, tag: str | None) -> str | None:
    """The tagged weights where timm knows them, and otherwise the architecture's default ones."""
    models = import_extra("timm").models
    name = f"{architecture}.{tag}"
    name = name if name in models.list_pretrained() else architecture.partition(".")[0]
    return getattr(models.get_pretrained_cfg(name), "hf_hub_id", None)


def origin_in_torchvision(name: str) -> str | None:
    return next((f"timm/{name}.{tag}" for tag, names in TORCHVISION_TAGS.items() if names.fullmatch(name)), None)


def as_hub_id(name: object) -> str | None:
    return name if isinstance(name, str) and "/" in name and HUB_ID.fullmatch(name) else None
