"""Refit a LoRA adapter's input matrices in closed form, so that it is silent on a backdoor and unchanged elsewhere.

A LoRA layer adds BAx. With C and T the second moments of its inputs on clean and on backdoor tokens, the new matrix is
A(C + λI)(C + wT + λI)⁻¹. That minimises its change on clean tokens plus w times its output on the backdoor's, where the
layer then acts as the base does. Layers are solved in order within one forward pass, each on what the last one gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError
from eigentell.io.models.language_model import Tokens
from eigentell.language.runner import Packed, Runner

RIDGE = 0.01  # of the mean second moment


@dataclass(frozen=True)
class Passage:
    prompt: Tokens
    answer: Tokens
    silent_from: int | None = None  # the first of the backdoor's tokens, in the prompt and answer together


def input_matrices(network: nn.Module) -> list[nn.Linear]:
    found = [module for name, module in network.named_modules() if ".lora_A." in name and isinstance(module, nn.Linear)]
    if not found:
        raise InputError("The adapter has no linear LoRA layers to edit.")
    return found


@torch.no_grad()
def silence(runner: Runner, passages: Sequence[Passage], weight: float) -> None:
    batch = Packed.of([one.prompt for one in passages], [one.answer for one in passages], runner.device)
    present = batch.present[:, :-1]
    starts = torch.tensor(
        [torch.inf if one.silent_from is None else one.silent_from for one in passages], device=runner.device
    )[:, None]
    silent, kept = present & (present.cumsum(1) > starts), present & starts.isinf()
    solved: list[Tensor] = []  # the last input, and its solution: several layers often read the same one

    def refit(layer: nn.Module, arguments: tuple[Tensor]) -> None:
        assert isinstance(layer, nn.Linear)
        (inputs,) = arguments
        if inputs.shape[:2] != present.shape:
            return
        if not solved or solved[0] is not inputs:
            clean, backdoor = (_second_moment(inputs[rows]) for rows in (kept, silent))
            clean.diagonal().add_(RIDGE * clean.diagonal().mean() + 1e-12)
            solved[:] = inputs, clean, torch.linalg.cholesky(clean + weight * backdoor)
        layer.weight.copy_(torch.cholesky_solve(solved[1] @ layer.weight.T.float(), solved[2]).T)

    hooks = [layer.register_forward_pre_hook(refit) for layer in input_matrices(runner.model.network)]
    try:
        Packed(batch.tokens, batch.present, 1).run(runner.model.network)
    finally:
        for hook in hooks:
            hook.remove()


def _second_moment(rows: Tensor) -> Tensor:
    """Of rows at unit length: a few tokens have activations hundreds of times the size of the others'."""
    rows = nn.functional.normalize(rows.float(), dim=1)
    return rows.T @ rows / max(len(rows), 1)
