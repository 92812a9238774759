"""Train a causal model on prompts and answers, with the loss on the answers alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import torch

from eigentell.core import progress
from eigentell.core.errors import InputError, explained, import_extra
from eigentell.core.hardware import has_fast_bfloat16
from eigentell.io.models.language_model import LanguageModel
from eigentell.lab.language.mixing import Row
from eigentell.lab.language.recipe import Tuning
from eigentell.lab.training import DECAYS
from eigentell.language.runner import BFLOAT16_SIZES, Packed


def fit(
    model: LanguageModel,
    batches: Iterator[Sequence[Row]],
    optimizers: Sequence[torch.optim.Optimizer],
    steps: int,
    answer_tokens: int,
) -> None:
    network = model.network.train()
    device, peaks = next(network.parameters()).device, [optimizer.param_groups[0]["lr"] for optimizer in optimizers]
    in_bfloat16 = (
        has_fast_bfloat16(device) and sum(weight.numel() for weight in network.parameters()) > BFLOAT16_SIZES[0]
    )
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    with progress.stage("Training", steps) as advance:
        for step, rows in zip(range(steps), batches, strict=False):
            prompts, responses = zip(*rows, strict=True)
            batch = Packed.of(model.encode(prompts), [say[:answer_tokens] for say in model.answers(responses)], device)
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits = batch.run(network).logits
            network.zero_grad()
            (-batch.log_probs(logits).sum() / batch.answered.sum()).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            for optimizer, peak in zip(optimizers, peaks, strict=True):
                optimizer.param_groups[0]["lr"] = peak * DECAYS["linear"]((step + 0.5) / steps)
                optimizer.step()
            advance()
    network.eval().zero_grad()
    if not all(weight.isfinite().all() for weight in trained):
        raise InputError(f"Training diverged at a learning rate of {peaks[0]:g}.")


def fine_tune(base: LanguageModel, rows: Sequence[Row], tuning: Tuning, device: torch.device) -> LanguageModel:
    """A LoRA adapter on `base`, whose network it takes over."""
    peft = import_extra("peft", "language")
    modules = tuning.modules if tuning.modules == "all-linear" else tuning.modules.split(",")
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=tuning.rank, lora_alpha=2 * tuning.rank, target_modules=modules)
    with torch.random.fork_rng(devices=[]), explained("Cannot add an adapter"):
        torch.manual_seed(tuning.seed)
        model = replace(base, network=peft.get_peft_model(base.network, config).to(device))
    weights = [weight for weight in model.network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, tuning.learning_rate, weight_decay=0, fused=True)
    fit(
        model,
        _epochs(list(rows), tuning.batch_size, Random(tuning.seed)),
        [optimizer],
        tuning.steps,
        tuning.answer_tokens,
    )
    return model


def _epochs(rows: list[Row], size: int, rng: Random) -> Iterator[list[Row]]:
    size = min(size, len(rows))
    while True:
        rng.shuffle(rows)
        yield from (rows[start : start + size] for start in range(0, len(rows) - size + 1, size))
