"""Make a network twice differentiable, and cheap to differentiate twice many times over.

Each substitute computes the same function as the operation that it replaces.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode

Map = Callable[[Tensor], Tensor]


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Fused attention has no second derivative, so the plain kind runs in its place."""
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), _Substitutions():
        yield


class _Substitutions(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if func in SUBSTITUTES and args and args[0].requires_grad:
            in_place = options.pop("inplace", False)
            outputs = SUBSTITUTES[func](args[0].clone() if in_place else args[0], *args[1:], **options)
            if outputs is not None:
                return args[0].copy_(outputs) if in_place else outputs
        return func(*args, **(kwargs or {}))


def _hardsigmoid(inputs: Tensor) -> Tensor:
    """The built-in one has no second derivative."""
    return F.relu6(inputs + 3) / 6


def _activation(function: Callable[..., Tensor], inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _Activation.apply(inputs, lambda values: function(values, *args, **kwargs))


def _convolution(
    inputs: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    """Autograd's second derivative works out a costly term for the weights even when they are frozen."""
    if weight.requires_grad or isinstance(padding, str) or inputs.ndim != 4:
        return None
    geometry = [list(_pair(value)) for value in (stride, padding, dilation)]
    like, wanted = inputs.detach(), [True, False, False]

    def adjoint(vector: Tensor) -> Tensor:
        return torch.ops.aten.convolution_backward(
            vector, like, weight, None, *geometry, False, [0, 0], groups, wanted
        )[0]

    outputs = _Linear.apply(
        inputs, lambda vector: F.conv2d(vector, weight, None, stride, padding, dilation, groups), adjoint
    )
    return outputs if bias is None else outputs + bias[:, None, None]


def _max_pool(inputs: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any) -> Tensor | None:
    """With the winners fixed it is a selection, which needs no copy out of the channels-last layout."""
    if return_indices or inputs.ndim != 4 or not inputs.is_contiguous(memory_format=torch.channels_last):
        return None
    winners = F.max_pool2d_with_indices(inputs.detach(), *args, **kwargs)[1].permute(0, 2, 3, 1)
    count, channels, height, width = inputs.shape
    images = torch.arange(count, device=inputs.device).view(-1, 1, 1, 1) * (height * width)
    positions = ((images + winners) * channels + torch.arange(channels, device=inputs.device)).flatten()

    def select(vector: Tensor) -> Tensor:
        return vector.permute(0, 2, 3, 1).flatten().index_select(0, positions).view(winners.shape).permute(0, 3, 1, 2)

    def adjoint(vector: Tensor) -> Tensor:
        spread = vector.new_zeros(inputs.numel()).index_add_(0, positions, vector.permute(0, 2, 3, 1).flatten())
        return spread.view(count, height, width, channels).permute(0, 3, 1, 2)

    return _Linear.apply(inputs, select, adjoint).clone()  # a view from a custom function cannot be changed in place


def _batch_norm(
    inputs: Tensor,
    mean: Any,
    variance: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    **options: Any,
) -> Tensor | None:
    if training or "eps" not in options:
        return None
    shape = (-1, *[1] * (inputs.ndim - 2))
    scale = (variance + options["eps"]).rsqrt() * (1 if weight is None else weight)
    return inputs * scale.view(shape) + ((0 if bias is None else bias) - mean * scale).view(shape)


SUBSTITUTES: dict[Any, Callable[..., Tensor | None]] = {
    F.hardsigmoid: _hardsigmoid,
    F.conv2d: _convolution,
    F.max_pool2d: _max_pool,
    F.batch_norm: _batch_norm,
    **{function: partial(_activation, function) for function in (F.gelu, F.silu, F.elu, F.mish, F.softplus)},
}


class _Linear(torch.autograd.Function):
    """A linear map, whose derivative is its adjoint, whose derivative is the map again."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, function: Map, adjoint: Map) -> Tensor:
        ctx.maps = adjoint, function
        return function(inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *ctx.maps), None, None


class _Activation(torch.autograd.Function):
    """Works out an activation's two derivatives once. Autograd would do so again in every Hessian product."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, activation: Map) -> Tensor:
        with torch.enable_grad():
            point = inputs.detach().requires_grad_()
            outputs, ones = activation(point), torch.ones_like(point)
            (slope,) = torch.autograd.grad(outputs, point, ones, create_graph=True)
            (bend,) = torch.autograd.grad(slope, point, ones)
        ctx.save_for_backward(inputs, slope.detach(), bend)
        return outputs.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _ActivationGradient.apply(gradient, *ctx.saved_tensors), None


class _ActivationGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, inputs: Tensor, slope: Tensor, bend: Tensor) -> Tensor:
        ctx.save_for_backward(slope, gradient * bend)
        return gradient * slope

    @staticmethod
    def backward(ctx: Any, vector: Tensor) -> tuple[Tensor, Tensor, None, None]:
        slope, weighted_bend = ctx.saved_tensors
        return vector * slope, vector * weighted_bend, None, None
