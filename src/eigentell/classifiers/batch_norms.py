"""How far the inputs of a network's batch norms are from the running statistics that they kept from training."""

from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten

ATEN_ARGUMENTS = ("input", "weight", "bias", "running_mean", "running_var")
SIGNATURES: dict[Any, tuple[str, ...]] = {
    F.batch_norm: ("input", "running_mean", "running_var"),
    torch.batch_norm: ATEN_ARGUMENTS,
    aten.batch_norm.default: ATEN_ARGUMENTS,
    aten.native_batch_norm.default: ATEN_ARGUMENTS,
    aten._native_batch_norm_legit_no_training.default: ATEN_ARGUMENTS,
}


class BatchNormDrift(TorchFunctionMode):
    """Watches forward passes. Functions are caught and not modules, so that every format is seen."""

    def __init__(self) -> None:
        super().__init__()
        self.moments: dict[int, list[Tensor]] = {}  # by layer: images × channels × (mean, mean square)
        self.centred: tuple[Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = dict(zip(SIGNATURES.get(func, ()), args, strict=False)) | (kwargs or {})
        if (mean := given.get("running_mean")) is not None:
            self._record(mean, F.batch_norm(given["input"], mean, given["running_var"]))
        elif func is Tensor.subtract and isinstance(args[-1], Tensor):
            self.centred = args[-1], result
        elif func is Tensor.rsqrt_ and self.centred:  # Keras spells it out: x.subtract(mean) * variance.rsqrt_()
            mean, centred = self.centred
            if mean.shape == result.shape and mean.numel() in mean.shape:
                self._record(mean, (centred * result).movedim(mean.shape.index(mean.numel()), 1))
        return result

    def _record(self, running_mean: Tensor, standardised: Tensor) -> None:
        values = standardised.reshape(*standardised.shape[:2], -1)
        moments = torch.stack([values.mean(2), values.square().mean(2)], 2)
        self.moments.setdefault(running_mean.data_ptr(), []).append(moments)

    def drift(self) -> float | None:
        """The 2-Wasserstein distance of a layer's standardised inputs from a standard normal, or None with no layer.

        It is that of the median channel, since some channels are dead, and it is averaged over the layers.
        """
        distances = []
        for batches in self.moments.values():
            mean, square = torch.cat(batches).mean(0).T
            deviation = (square - mean.square()).clamp_min(0).sqrt()
            distances.append(float(torch.hypot(mean, deviation - 1).median()))
        return fmean(distances) if distances else None
