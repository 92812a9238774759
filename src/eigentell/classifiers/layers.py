"""See each linear map and convolution of a network, at the moment that it is called, as a least-squares problem."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

CONVOLUTIONS = {torch.conv2d, torch.ops.aten.conv2d.default, torch.ops.aten.conv2d.padding}
LINEAR_MAPS = {F.linear, torch.ops.aten.linear.default}
CONVOLUTION_ARGUMENTS = {
    "input": None,
    "weight": None,
    "bias": None,
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "groups": 1,
}


class LayerCall:
    """One call of a linear map or a convolution."""

    def __init__(self, function: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.outputs = lambda: function(*args, **kwargs)
        self.is_convolution = function in CONVOLUTIONS
        self.given: dict[str, Any] = (
            CONVOLUTION_ARGUMENTS | dict(zip(CONVOLUTION_ARGUMENTS, args, strict=False)) | kwargs
        )
        self.weight, self.bias, self.groups = self.given["weight"], self.given["bias"], self.given["groups"]

    def as_table(self, outputs: Tensor) -> Tensor:
        return outputs.movedim(1, -1) if self.is_convolution else outputs

    def design(self, positions: Tensor) -> Tensor:
        """What the layer reads at these positions: groups × positions × inputs a group."""
        inputs = self.given["input"]
        if not self.is_convolution:
            return take(inputs, positions)[None]
        stride, dilation = (_pair(self.given[name]) for name in ("stride", "dilation"))
        spans = [step * (side - 1) + 1 for step, side in zip(dilation, self.weight.shape[2:], strict=True)]
        if (padding := self.given["padding"]) == "same":
            borders = [extent for span in reversed(spans) for extent in ((span - 1) // 2, span // 2)]
        else:
            borders = [extent for extent in reversed(_pair(0 if padding == "valid" else padding)) for _ in range(2)]
        windows = F.pad(inputs, borders).unfold(2, spans[0], stride[0]).unfold(3, spans[1], stride[1])
        windows = windows[..., :: dilation[0], :: dilation[1]].movedim(1, 3)
        chosen = windows[torch.unravel_index(positions, windows.shape[:3])]
        return chosen.reshape(len(positions), self.groups, -1).transpose(0, 1)


class LayerCalls(TorchFunctionMode):
    """Hands each call to `handle`, with the position of its weight among `weights`.

    It catches the functions and not the modules, so that custom layers are seen with the padding that they use.
    """

    def __init__(self, weights: Iterable[Tensor], handle: Callable[[int, LayerCall], Tensor]) -> None:
        super().__init__()
        self.indices = {id(weight): index for index, weight in enumerate(weights)}
        self.handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in CONVOLUTIONS or func in LINEAR_MAPS:
            call = LayerCall(func, args, kwargs or {})
            if (index := self.indices.get(id(call.weight))) is not None:
                return self.handle(index, call)
        return func(*args, **(kwargs or {}))


def take(table: Tensor, positions: Tensor) -> Tensor:
    table = torch.atleast_2d(table)
    return table[torch.unravel_index(positions, table.shape[:-1])]


def _pair(value: Any) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])
