"""Catch a network's features: what its last linear map reads."""

from torch import Tensor

from eigentell.classifiers.layers import AllLayerCalls, LayerCall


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
