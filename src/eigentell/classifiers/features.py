"""Catch a network's features: what its layers read."""

import itertools
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.layers import AllLayerCalls, LayerCall

DEPTHS = (0.5, 0.62, 0.74, 1.0)  # of the layers to tap; the last is the head


class LastLayerInputs(AllLayerCalls):
    def __init__(self, count: int) -> None:
        super().__init__(self._record)
        self.count = count
        self.inputs: Tensor | None = None

    def _record(self, call: LayerCall) -> Tensor:
        if len(call.inputs) == self.count:
            table = call.as_table(call.inputs)
            self.inputs = table.mean((1, 2)) if table.ndim == 4 else table.flatten(1)
        return call.outputs()


@dataclass(frozen=True)
class Pass:
    outputs: Tensor
    features: list[Tensor]  # the pooled inputs of each tapped layer, from shallow to deep
    kept: dict[int, Tensor]  # the outputs of the calls that were asked for, by position


@dataclass(frozen=True)
class Tapped:
    """A classifier that also returns its features at several depths, in any format."""

    classifier: Classifier
    calls: int  # of layers in one pass; a graph with a fixed batch size repeats them for each chunk
    taps: tuple[int, ...]
    ends_in_head: bool  # and not in pooled features

    @classmethod
    def of(cls, classifier: Classifier) -> "Tapped":
        single, triple = (_input_shapes(classifier, count) for count in (1, 3))
        rows = [sum(shape[0] for shape in triple[position :: len(single)]) for position in range(len(single))]
        batched = [position for position, count in enumerate(rows) if count == rows[-1]]
        taps = {batched[round(depth * (len(batched) - 1))] for depth in DEPTHS} if batched else set()
        return cls(classifier, len(single), tuple(sorted(taps)), bool(single) and len(single[-1]) == 2)

    def __call__(self, images: Tensor, keep: Container[int] = (), known: Mapping[int, Tensor] = {}) -> Pass:
        """`known` has outputs, by position, that need not be computed again."""
        pooled: dict[int, list[Tensor]] = {position: [] for position in self.taps}
        kept: dict[int, list[Tensor]] = defaultdict(list)
        positions = itertools.cycle(range(self.calls))

        def visit(call: LayerCall) -> Tensor:
            position = next(positions)
            if position in pooled:
                table = call.as_table(call.inputs)
                axes = tuple(range(1, table.ndim - 1))
                pooled[position].append(table.mean(axes, dtype=torch.float32) if axes else table.float())
            outputs = known[position] if position in known else call.outputs()
            if position in keep:
                kept[position].append(outputs.clone())  # the network may go on to change it in place
            return outputs

        def joined(chunks: list[Tensor]) -> Tensor:
            return chunks[0] if len(chunks) == 1 and len(chunks[0]) <= len(images) else torch.cat(chunks)[: len(images)]

        with AllLayerCalls(visit):
            outputs = self.classifier(images)
        whole = {position: joined(chunks) for position, chunks in kept.items()}
        return Pass(outputs.float(), [joined(chunks) for chunks in pooled.values()], whole)


def _input_shapes(classifier: Classifier, count: int) -> list[torch.Size]:
    shapes = []

    def visit(call: LayerCall) -> Tensor:
        shapes.append(call.inputs.shape)
        return call.outputs()

    with torch.no_grad(), AllLayerCalls(visit):
        classifier(classifier.sample[[0] * count])
    return shapes
