"""A twin of the classifier whose activations cannot leave the range that they have on clean images.

A planted trigger works through neurons that clean images hardly excite, so it loses more of its effect here than a
change that leans on the model's ordinary features.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.layers import AllLayerCalls, LayerCall
from eigentell.io.models.copying import copy_network
from eigentell.io.models.foreign import Foreign


def clipped_twin(classifier: Classifier, images: Tensor) -> Classifier | None:
    """Clamp each layer's inputs to their range on `images`. None if the network shows no layer to clip."""
    network = copy_network(classifier.network)
    # A graph with a fixed batch size runs once for each chunk, so the clipping goes inside that loop.
    if foreign := next((module for module in network.modules() if isinstance(module, Foreign)), None):
        clipped = foreign.inner = _Clipped(foreign.inner)
    else:
        clipped = network = _Clipped(network)
    twin = replace(classifier, network=network)
    with AllLayerCalls(LayerCall.outputs):  # while anything watches its layers, `Foreign` passes real tensors
        twin.logits(images[:2])  # at a second batch size, so that no other axis is mistaken for the batch
        clipped.ranges.clear()
        twin.logits(images)
    clipped.stop_learning()
    return twin if clipped.ranges else None


class _Clipped(nn.Module):
    """Ranges are kept by order of call, since one layer may be called several times in a pass."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.ranges: dict[int, tuple[Tensor, Tensor]] = {}
        self.unbatched: set[int] = set()  # calls whose first axis is not the batch
        self.on_pixels: set[int] = set()  # calls of the first layer
        self.learning = True

    def forward(self, inputs: Tensor) -> Any:
        weights: list[Tensor] = []

        def visit(call: LayerCall) -> Tensor:
            position = len(weights)
            weights.append(call.weight)
            if self.learning:
                self._widen(position, call.inputs, len(inputs))
                if call.weight is weights[0]:
                    self.on_pixels.add(position)
            elif (bounds := self.ranges.get(position)) and bounds[0].shape[1:] == call.inputs.shape[1:]:
                return call.outputs(call.inputs.clamp(*bounds))
            return call.outputs()

        with AllLayerCalls(visit):
            return self.network(inputs)

    def stop_learning(self) -> None:
        """The range of the pixels says nothing about the model, so the first layer is clipped only if it is alone."""
        batched = self.ranges.keys() - self.unbatched
        self.ranges = {position: self.ranges[position] for position in batched - self.on_pixels or batched}
        self.learning = False

    def _widen(self, position: int, values: Tensor, batch: int) -> None:
        known = self.ranges.get(position)
        if len(values) != batch or (known and known[0].shape[1:] != values.shape[1:]):
            self.unbatched.add(position)
            return
        values = torch.cat([values, *known]) if known else values
        low, high = (torch.empty_like(values[:1]).copy_(one) for one in (values.amin(0, True), values.amax(0, True)))
        self.ranges[position] = low, high
