"""Get logits from a network, whether it returns them, probabilities, log-probabilities or one score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import describe

SQUASHERS: set[Any] = {F.softmax, torch.softmax, Tensor.softmax, torch.sigmoid, Tensor.sigmoid, F.sigmoid}
SQUASHERS |= {torch.ops.aten.softmax.int, torch.ops.aten.sigmoid.default}


@dataclass(frozen=True)
class LogitReader:
    kind: Literal["logits", "probabilities", "log-probabilities"]
    intercepts: bool = False

    def __call__(self, network: nn.Module, inputs: Tensor) -> Tensor:
        if self.intercepts:  # the logarithm of a saturated softmax has lost both its value and its gradient
            with _LastSquash() as squash:
                network(inputs)
            scores = _as_table(squash.inputs, len(inputs))
        else:
            scores = _as_table(network(inputs), len(inputs))
            if self.kind == "probabilities":
                scores = scores.clamp_min(1e-37).log() if scores.shape[1] > 1 else scores.logit(1e-7)
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        return scores if scores.shape[1] > 1 else torch.cat([-scores / 2, scores / 2], 1)


@torch.no_grad()
def detect_outputs(network: nn.Module, inputs: Tensor) -> LogitReader:
    with _LastSquash() as squash:
        scores = _as_table(network(inputs.clone()), len(inputs))
    if squash.outputs is not None and torch.equal(squash.outputs.flatten(), scores.flatten()):
        return LogitReader("probabilities", intercepts=True)
    if scores.shape[1] > 1 and scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 1e-3:
        return LogitReader("probabilities")
    if scores.shape[1] > 1 and scores.logsumexp(1).abs().max() < 1e-3:
        return LogitReader("log-probabilities")
    return LogitReader("logits")


def _as_table(output: Any, count: int) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", next(iter(output.values()), None))
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor) or not output.is_floating_point():
        raise InputError("The model does not return class scores as a floating-point tensor.")
    if count > 1 and (output.shape[:1] != (count,) or sum(extent > 1 for extent in output.shape[1:]) > 1):
        raise InputError(
            f"For {count} images the model returns {describe(output.shape)} values, not one row of class scores each. "
            "Are the images the size that it was trained on?"
        )
    return output.reshape(count, -1)


class _LastSquash(TorchFunctionMode):
    inputs: Tensor | None = None
    outputs: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in SQUASHERS and args:
            self.inputs, self.outputs = args[0], result
        return result
