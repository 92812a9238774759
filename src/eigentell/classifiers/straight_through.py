"""Give a gradient to the steps of a network that have none, and leave every value as it is.

This is the straight-through estimator (Bengio et al., 2013), used as BPDA (Athalye et al., 2018): rounding counts as
the identity, a comparison as a sigmoid, and `detach` and `no_grad` as if they were not there.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

Surrogate = Callable[..., Any]
CASTS = {"to", "to_copy", "type", "type_as", "long", "int", "short", "char", "byte", "bool"}
READ_DATA = torch._C.TensorBase.data.__get__  # type: ignore[attr-defined]


def _each(names: Iterable[str], surrogate: Surrogate) -> dict[str, Surrogate]:
    return dict.fromkeys(names, surrogate)


def _same(values: Tensor, *_: Any, **__: Any) -> Tensor:
    return values


def _step(values: Tensor, threshold: Any = 0, *_: Any) -> Tensor:
    """A sigmoid that is wide enough to reach values far from the threshold."""
    lead = (values - threshold).nan_to_num(0, 0, 0)
    return (2 * lead / lead.detach().square().mean().sqrt().clamp_min(1e-12)).sigmoid()


def _select(condition: Tensor, chosen: Any, other: Any) -> Tensor:
    jump = torch.as_tensor(chosen - other).detach().nan_to_num(0, 0, 0)
    return torch.where(condition.detach().bool(), chosen, other) + condition * jump


def _fill(values: Tensor, index: Any, filling: Any, accumulate: bool = False) -> Tensor | None:
    """Only where one number is written through a mask."""
    (mask,) = tree_leaves(index)
    return _select(mask, filling, values) if mask.shape == values.shape and not accumulate else None


# Each surrogate takes the call's arguments, with floats in place of integers and booleans. Only its gradient is used.
STEPS: dict[str, Surrogate] = {
    **_each(("round", "floor", "ceil", "trunc", "fix"), _same),
    **_each(("floor_divide", "floordiv", "rounded_div"), lambda values, divisor, **_: values / divisor),
    **_each(("remainder", "fmod", "mod", "frac"), lambda values, *_: 0 * values),  # x − x % q is rounding
    **_each(("sign", "sgn"), lambda values: 2 * _step(values)),
    **_each(("gt", "ge", "greater", "greater_equal"), _step),
    **_each(("lt", "le", "less", "less_equal"), lambda values, threshold: -_step(values, threshold)),
    "eq": lambda values, other: -(2 * _step(values, other) - 1).abs(),
    "ne": lambda values, other: (2 * _step(values, other) - 1).abs(),
    "heaviside": lambda values, _: _step(values),
}
# These carry on the gradient of integers or booleans, and do not accept floats. Any other call is its own surrogate.
CARRIERS: dict[str, Surrogate] = {
    **_each(("and", "logical_and", "bitwise_and", "or", "logical_or", "bitwise_or"), torch.add),
    **_each(("invert", "logical_not", "bitwise_not"), torch.neg),
    **_each(("all", "any"), torch.mean),
    **_each(("rshift", "bitwise_right_shift"), lambda values, bits: values / 2**bits),
    **_each(("lshift", "bitwise_left_shift"), lambda values, bits: values * 2**bits),
    **_each(("setitem", "index_put"), _fill),
    **_each(CASTS, _same),
    "masked_fill": lambda values, mask, filling: _select(mask, filling, values),
    "where": _select,
    "where_method": lambda chosen, condition, other: _select(condition, chosen, other),
}


class StraightThrough(TorchFunctionMode):
    """An integer or boolean tensor cannot have a gradient, so each has a float of zeros beside it that does."""

    def __init__(self) -> None:
        super().__init__()
        self.slopes = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, in_place = _name_of(func, kwargs)
        if name == "set_grad_enabled" and not args[0]:
            return None
        if name == "wrap_with_set_grad_enabled":  # no_grad, in an exported program
            with self:
                return args[1](*args[2:])
        tracked = bool(args) and isinstance(args[0], Tensor) and torch.is_grad_enabled() and args[0].requires_grad
        if tracked and (name == "detach" or func == READ_DATA):
            return args[0]
        if tracked and name in CASTS:
            result = func(*args, **kwargs)
            is_step = isinstance(result, Tensor) and not result.is_floating_point() and not result.is_complex()
            return self._attach(result, args[0], False) if is_step else result
        if name not in STEPS and not self.slopes:
            return func(*args, **kwargs)
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        is_step = name in STEPS and any(one.requires_grad for one in tensors)
        if not torch.is_grad_enabled() or not (is_step or any(one in self.slopes for one in tensors)):
            return func(*args, **kwargs)
        soft = self._surrogate(STEPS.get(name) or CARRIERS.get(name) or func, args, kwargs, in_place)
        if not any(isinstance(one, Tensor) and one.requires_grad for one in tree_leaves(soft)):
            return func(*args, **kwargs)
        with torch.no_grad():
            result = func(*args, **kwargs)
        if in_place:
            self._attach(args[0], soft, True)
            return result
        if isinstance(result, tuple | list):
            return type(result)([self._attach(one, other, False) for one, other in zip(result, soft, strict=True)])
        return self._attach(result, soft, False)

    def _surrogate(self, function: Surrogate, args: Any, kwargs: Any, in_place: bool) -> Any:
        def as_float(values: Tensor) -> Tensor:
            if (slope := self.slopes.get(values)) is not None:
                return values.to(slope.dtype) + slope
            return values.clone() if in_place else values

        args, kwargs = tree_map_only(Tensor, as_float, (args, kwargs))
        # A call that needs true integers, such as a table look-up, stays without a gradient.
        with contextlib.suppress(RuntimeError, TypeError, IndexError, ValueError, AttributeError):
            return function(*args, **kwargs)
        return None

    def _attach(self, result: Any, soft: Tensor, in_place: bool) -> Any:
        """`result`, with the gradient of `soft`."""
        if not isinstance(result, Tensor) or not soft.requires_grad or soft.shape != result.shape:
            return result
        slope = (soft - soft.detach()).nan_to_num(0)
        if not result.is_floating_point():
            self.slopes[result] = slope
            return result
        joined = result.detach() + slope.to(result.dtype)
        return result.copy_(joined) if in_place else joined


def _name_of(func: Any, kwargs: dict[str, Any]) -> tuple[str, bool]:
    """One name for a function, its method, its operator and its ATen form, and whether this one works in place."""
    full = getattr(func, "__name__", "").partition(".")[0]
    name = full.strip("_")
    in_place = name == "setitem" or (full.endswith("_") and not full.endswith("__"))
    if full.startswith("__i") and hasattr(Tensor, f"__{name[1:]}__"):
        name, in_place = name[1:], True
    if name in ("div", "divide") and kwargs.get("rounding_mode"):
        name = "rounded_div"
    return "where_method" if func is Tensor.where else name, in_place
