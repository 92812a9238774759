"""Intercept a network's linear maps and convolutions.

Functions are caught and not modules, so that a layer is seen whichever format it was loaded from.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten

# Each function that can be a layer, with the names of its arguments.
SIGNATURES: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys(
        (torch.conv2d, aten.conv2d.default, aten.conv2d.padding),
        ("input", "weight", "bias", "stride", "padding", "dilation", "groups"),
    ),
    **dict.fromkeys(
        (aten.convolution.default, aten._convolution.default),
        ("input", "weight", "bias", "stride", "padding", "dilation", "transposed", "output_padding", "groups"),
    ),
    **dict.fromkeys((F.linear, aten.linear.default), ("input", "weight", "bias")),
    **dict.fromkeys((torch.matmul, Tensor.matmul, Tensor.__matmul__, aten.matmul.default), ("input", "other")),
    **dict.fromkeys((torch.mm, Tensor.mm, aten.mm.default), ("input", "other")),
    **dict.fromkeys((torch.addmm, Tensor.addmm, aten.addmm.default), ("bias", "input", "other")),
}
DEFAULTS = {"bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1, "transposed": False}


class LayerCall:
    """One call of a linear map or a 2-D convolution. `weight` has its outputs first, as in `nn.Linear`."""

    def __init__(self, function: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.given: dict[str, Any] = DEFAULTS | dict(zip(SIGNATURES[function], args, strict=False)) | kwargs
        self.is_convolution = "stride" in SIGNATURES[function]
        self.inputs: Any = self.given.get("input")
        self.weight: Any = self.given.get("weight")
        self.bias, self.groups = self.given["bias"], self.given["groups"]
        # A product of two activations, as in attention, has a batch axis on both sides.
        if self.weight is None and isinstance(other := self.given.get("other"), Tensor) and other.ndim == 2:
            self.weight = other.T

    @property
    def is_layer(self) -> bool:
        axes = 4 if self.is_convolution else 2
        return (
            self.inputs is not None
            and self.weight is not None
            and self.weight.ndim == axes
            and not self.given["transposed"]
        )

    def outputs(self, inputs: Tensor | None = None) -> Tensor:
        """Run the layer, on other inputs if they are given."""
        if inputs is None:
            return self.function(*self.args, **self.kwargs)
        if (at := SIGNATURES[self.function].index("input")) >= len(self.args):
            return self.function(*self.args, **self.kwargs | {"input": inputs})
        return self.function(*self.args[:at], inputs, *self.args[at + 1 :], **self.kwargs)

    def as_table(self, outputs: Tensor) -> Tensor:
        return outputs.movedim(1, -1) if self.is_convolution else outputs

    def design(self, positions: Tensor) -> Tensor:
        """What the layer reads at these positions: groups × positions × inputs a group."""
        if not self.is_convolution:
            return take(self.inputs, positions)[None]
        stride, dilation = (_pair(self.given[name]) for name in ("stride", "dilation"))
        spans = [step * (side - 1) + 1 for step, side in zip(dilation, self.weight.shape[2:], strict=True)]
        if (padding := self.given["padding"]) == "same":
            borders = [extent for span in reversed(spans) for extent in ((span - 1) // 2, span // 2)]
        else:
            borders = [extent for extent in reversed(_pair(0 if padding == "valid" else padding)) for _ in range(2)]
        windows = F.pad(self.inputs, borders).unfold(2, spans[0], stride[0]).unfold(3, spans[1], stride[1])
        windows = windows[..., :: dilation[0], :: dilation[1]].movedim(1, 3)
        chosen = windows[torch.unravel_index(positions, windows.shape[:3])]
        return chosen.reshape(len(positions), self.groups, -1).transpose(0, 1)


class AllLayerCalls(TorchFunctionMode):
    """Hands each layer's call to `handle`, which returns the layer's outputs."""

    def __init__(self, handle: Callable[[LayerCall], Tensor]) -> None:
        super().__init__()
        self.handle = handle

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in SIGNATURES and (call := LayerCall(func, args, kwargs or {})).is_layer:
            return self.handle(call)
        return func(*args, **(kwargs or {}))


class LayerCalls(AllLayerCalls):
    """Hands `handle` only the calls whose weight is one of `weights`, with its position among them."""

    def __init__(self, weights: Iterable[Tensor], handle: Callable[[int, LayerCall], Tensor]) -> None:
        known = {id(weight): (index, weight) for index, weight in enumerate(weights)}

        def match(call: LayerCall) -> Tensor:
            # A matrix product takes a transposed view of the stored weight.
            index, weight = known.get(id(call.weight)) or known.get(id(call.weight._base)) or (0, None)
            if weight is None or not call.weight.is_set_to(weight):
                return call.outputs()
            call.weight = weight
            return handle(index, call)

        super().__init__(match)


def take(table: Tensor, positions: Tensor) -> Tensor:
    table = torch.atleast_2d(table)
    return table[torch.unravel_index(positions, table.shape[:-1])]


def _pair(value: Any) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])
