"""A twin of the classifier whose activations cannot leave the range that they have on clean images.

A planted trigger works through neurons that clean images hardly excite, so it loses more of its effect here than a
change that leans on the model's ordinary features.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from eigentell.classifiers.classifier import Classifier
from eigentell.io.models.copying import copy_network


def clipped_twin(classifier: Classifier, images: Tensor) -> Classifier:
    twin = replace(classifier, network=copy_network(classifier.network))
    layers = [layer for layer in twin.network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    limits = _Limits()
    twin.network.register_forward_pre_hook(limits.restart)
    for layer in layers[1:] or layers:  # the first layer sees pixels, and their range says nothing about the model
        layer.register_forward_pre_hook(limits.visit)
    twin.logits(images)
    limits.learning = False
    return twin


class _Limits:
    """Ranges are kept by order of call, since one layer may be called several times in a pass."""

    def __init__(self) -> None:
        self.ranges: dict[int, tuple[Tensor, Tensor]] = {}
        self.learning = True
        self.call = self.batch = 0

    def restart(self, network: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.call, self.batch = 0, len(inputs[0])

    def visit(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        self.call += 1
        if not inputs:
            return None
        values = inputs[0]
        if not self.learning:
            bounds = self.ranges.get(self.call)
            fits = bounds is not None and len(values) == self.batch and bounds[0].shape[1:] == values.shape[1:]
            return (values.clamp(*bounds), *inputs[1:]) if bounds and fits else None
        if len(values) == self.batch:  # otherwise the first axis is not the batch, and the layer is left alone
            if known := self.ranges.get(self.call):
                values = torch.cat([values, *known])
            layout = values[:1]
            self.ranges[self.call] = tuple(  # type: ignore[assignment]
                torch.empty_like(layout).copy_(bound) for bound in (values.amin(0, True), values.amax(0, True))
            )
        return None
