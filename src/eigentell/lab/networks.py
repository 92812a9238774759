"""The lab's networks. All take pixels in [0, 1] and return logits."""

import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError
from eigentell.lab.fine_tuning import FineTuned
from eigentell.lab.recipe import Design
from eigentell.vision.triggers import Shape

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "gelu": nn.GELU, "elu": nn.ELU, "silu": nn.SiLU}


def build_network(design: Design, shape: Shape, classes: int) -> nn.Module:
    if design.base is not None:
        return FineTuned(design.base, shape, classes)
    match design.network:
        case "linear" | "softmax":
            return nn.Sequential(nn.Flatten(), nn.Linear(shape[0] * shape[1] * shape[2], classes))
        case "mlp":
            return _mlp(design, shape, classes)
        case "vit":
            return VisionTransformer(design, shape, classes)
        case "cnn" | "depthwise":
            body = _plain_stages(design, shape[0])
        case "resnet" | "preact-resnet":
            body = _residual_stages(design, shape[0])
        case "resnet18":
            body = _imagenet_stages(design, shape[0])
    if design.head == "average":
        body.append(nn.AdaptiveAvgPool2d(1))
    features = nn.Sequential(Centre(), *body, nn.Flatten())
    with torch.no_grad():
        count = features.eval()(torch.zeros(1, *shape)).shape[1]
    return nn.Sequential(*features, nn.Linear(count, classes)).train()


class Centre(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return (images - 0.5) * 4


def _mlp(design: Design, shape: Shape, classes: int) -> nn.Module:
    layers: list[nn.Module] = [Centre(), nn.Flatten()]
    inputs = shape[0] * shape[1] * shape[2]
    for _ in range(design.depth or 2):
        layers += [nn.Linear(inputs, 8 * design.width), ACTIVATIONS[design.activation]()]
        inputs = 8 * design.width
    return nn.Sequential(*layers, nn.Linear(inputs, classes))


def _norm(design: Design, channels: int) -> nn.Module:
    return nn.BatchNorm2d(channels) if design.batch_norm else nn.Identity()


def _convolution(design: Design, inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups, bias=not design.batch_norm)


def _plain_stages(design: Design, inputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for stage in range(design.depth or 3):
        outputs = design.width * 2 ** min(stage, 2)
        if design.network == "depthwise" and stage:
            layers += [_convolution(design, inputs, inputs, 3, groups=inputs), _convolution(design, inputs, outputs, 1)]
        else:
            layers.append(_convolution(design, inputs, outputs, 3))
        if stage < 3:  # pooling first leaves a quarter of the pixels to normalise
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        layers += [_norm(design, outputs), ACTIVATIONS[design.activation]()]
        inputs = outputs
    return layers


class ResidualBlock(nn.Module):
    def __init__(self, design: Design, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        activation = ACTIVATIONS[design.activation]
        first, second = _convolution(design, inputs, outputs, 3, stride), _convolution(design, outputs, outputs, 3)
        middle = [first, _norm(design, outputs), activation(), second]
        activates_first = design.network == "preact-resnet"
        layers = (
            [_norm(design, inputs), activation(), *middle] if activates_first else [*middle, _norm(design, outputs)]
        )
        self.branch = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, stride)
        self.after = nn.Identity() if activates_first else activation()

    def forward(self, hidden: Tensor) -> Tensor:
        return self.after(self.branch(hidden) + self.shortcut(hidden))


def _residual_stages(design: Design, channels: int) -> list[nn.Module]:
    blocks, remainder = divmod((design.depth or 8) - 2, 6)
    if remainder or blocks < 1:
        raise InputError(f"A residual network's depth is 6n + 2, such as 8, 20 or 110, not {design.depth}.")
    inputs = design.width
    # The 8-layer network is the quick one: it halves the resolution at once. Deeper ones follow the CIFAR design.
    layers = [_convolution(design, channels, inputs, 3, stride=2 if blocks == 1 else 1)]
    if design.network == "resnet":
        layers += [_norm(design, inputs), ACTIVATIONS[design.activation]()]
    for stage in range(3):
        for block in range(blocks):
            outputs = design.width * 2**stage
            layers.append(ResidualBlock(design, inputs, outputs, 2 if stage and not block else 1))
            inputs = outputs
    if design.network == "preact-resnet":
        layers += [_norm(design, inputs), ACTIVATIONS[design.activation]()]
    return layers


def _imagenet_stages(design: Design, channels: int) -> list[nn.Module]:
    """The published network has a width of 64 and the average head."""
    inputs = design.width
    layers = [_convolution(design, channels, inputs, 7, 2), _norm(design, inputs), ACTIVATIONS[design.activation]()]
    layers.append(nn.MaxPool2d(3, 2, 1))
    for block in range(8):
        outputs = design.width * 2 ** (block // 2)
        layers.append(ResidualBlock(design, inputs, outputs, 1 if inputs == outputs else 2))
        inputs = outputs
    return layers


class VisionTransformer(nn.Module):
    def __init__(self, design: Design, shape: Shape, classes: int) -> None:
        super().__init__()
        channels, height, width = shape
        side, features = max(1, min(height, width) // 4), 4 * design.width
        self.embed = nn.Sequential(Centre(), nn.Conv2d(channels, features, side, side), nn.Flatten(2))
        self.positions = nn.Parameter(0.2 * torch.randn((height // side) * (width // side), features))
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(features, 2, 2 * features, 0.0, "gelu", batch_first=True, norm_first=True)
                for _ in range(design.depth or 2)
            )
        )
        self.norm = nn.LayerNorm(features)
        self.head = nn.Linear(features, classes)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embed(images).transpose(1, 2) + self.positions
        return self.head(self.norm(self.blocks(tokens)).mean(1))
