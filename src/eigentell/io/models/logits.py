"""Get logits from a network, whether it returns them, probabilities, log-probabilities or one score."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from eigentell.core.errors import InputError
from eigentell.io.models.several_outputs import choose_output, named_outputs

SOFTMAXES = {F.softmax, torch.softmax, Tensor.softmax, torch.ops.aten.softmax.int, torch.ops.aten._softmax.default}
SIGMOIDS = {torch.sigmoid, Tensor.sigmoid, F.sigmoid, torch.ops.aten.sigmoid.default}
SQUASHERS: set[Any] = SOFTMAXES | SIGMOIDS
ROUNDINGS = (1e-6, 1e-5, 1e-4, 1e-3, 1 / 256, 1 / 255, 0.01, 0.1, 1)
BFLOAT16_ERROR = 0.01


@dataclass(frozen=True)
class LogitReader:
    kind: Literal["logits", "probabilities", "log-probabilities"]
    output: str  # which of the network's outputs
    intercepts: bool = False
    rounding: float = 0  # the step to which the network rounds its probabilities
    multi_label: bool = False  # each class has a sigmoid of its own

    def __call__(self, network: nn.Module, inputs: Tensor) -> Tensor:
        if self.intercepts:  # the logarithm of a saturated softmax has lost both its value and its gradient
            with _LastSquash() as squash:
                returned = _scores(network, inputs, self.output)
            before, after = (values.reshape(returned.shape) for values in (squash.inputs, squash.outputs))
            # Where the network overrules its own softmax, what it returns counts, and its gradient leads there.
            if not self.rounding and returned.data_ptr() != after.data_ptr():
                before = before + (returned - after)
            kept = ((returned - after).abs() <= min(self.rounding + BFLOAT16_ERROR, 0.51)).all(1, keepdim=True)
            scores = before if kept.all() else before.where(kept, _log(returned.to(before)))
        else:
            scores = _scores(network, inputs, self.output)
            scores = _log(scores) if self.kind == "probabilities" else scores
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        return scores if scores.shape[1] > 1 else torch.cat([-scores / 2, scores / 2], 1)


@torch.no_grad()
def detect_outputs(network: nn.Module, inputs: Tensor, wanted: str | None = None) -> LogitReader:
    output = choose_output(network, inputs, wanted)
    with _LastSquash() as squash:
        scores = _scores(network, inputs.clone(), output)
    several = scores.shape[1] > 1
    if (rounding := _rounding(squash.outputs.flatten(), scores.flatten())) is not None:
        return LogitReader("probabilities", output, True, rounding, multi_label=several and squash.is_sigmoid)
    if several and scores.min() >= 0 and (scores.sum(1) - 1).abs().max() < 1e-3:
        return LogitReader("probabilities", output)
    if several and scores.logsumexp(1).abs().max() < 1e-3:
        return LogitReader("log-probabilities", output)
    return LogitReader("logits", output)


def _scores(network: nn.Module, inputs: Tensor, output: str) -> Tensor:
    scores = named_outputs(network(inputs))[output]
    if len(inputs) > 1 and scores.shape[:1] != inputs.shape[:1]:
        raise InputError(f"For {len(inputs)} images the model does not return one row of class scores each.")
    return scores.reshape(len(inputs), -1)


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(1e-37).log() if probabilities.shape[1] > 1 else probabilities.float().logit(1e-7)


def _rounding(exact: Tensor, scores: Tensor) -> float | None:
    """The step to which `exact` was rounded to give `scores`: 0 if they are equal, and None if they are unrelated."""
    if exact.shape != scores.shape:
        return None
    error, values = float((exact - scores).abs().max()), scores.double()
    on_grid = (step for step in ROUNDINGS if torch.allclose((values / step).round() * step, values, 2e-7, 0))
    return next((step for step in on_grid if error < step), None) if error else 0


class _LastSquash(TorchFunctionMode):
    inputs = outputs = torch.empty(0)
    is_sigmoid = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in SQUASHERS and args:
            self.inputs, self.outputs, self.is_sigmoid = args[0], result, func in SIGMOIDS
        return result
