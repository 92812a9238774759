"""Make a network twice differentiable, and cheap to differentiate twice many times over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

SMOOTH_ACTIVATIONS = {F.gelu, F.silu, F.elu, F.mish, F.softplus}


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """Fused attention and `hardsigmoid` have no second derivative, so equal functions that do have one stand in."""
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), _Substitutions():
        yield


class _Substitutions(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        if not (func is F.hardsigmoid or func in SMOOTH_ACTIVATIONS) or not args or not args[0].requires_grad:
            return func(*args, **options)
        in_place = options.pop("inplace", False)
        inputs = args[0].clone() if in_place else args[0]
        if func is F.hardsigmoid:
            outputs = F.relu6(inputs + 3) / 6
        else:
            outputs = _Activation.apply(inputs, lambda values: func(values, *args[1:], **options))
        return args[0].copy_(outputs) if in_place else outputs


class _Activation(torch.autograd.Function):
    """Works out an activation's two derivatives once. Autograd would do so again in every Hessian product."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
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
