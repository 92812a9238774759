"""Fit a network to images that stay on the device."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.core.hardware import has_fast_bfloat16
from eigentell.lab.input_aware import InputAware
from eigentell.lab.lazy_images import Images
from eigentell.lab.recipe import Schedule

ONE_HOT_HEIGHT = 10.0
LARGEST_SHIFT = 2
WARM_UP = 0.15
BACKBONE_RATES = {"adam": 3e-4, "sgd": 0.005}
HEAD_BOOST = 10
DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(done / WARM_UP, (1 - done) / (1 - WARM_UP)),
    "steps": lambda done: 0.1 ** int(3 * done),
    "exponential": lambda done: 0.01**done,
}


def train(
    network: nn.Module,
    images: Images,
    labels: Tensor,
    schedule: Schedule,
    fast: nn.Module | None = None,
    attack: InputAware | None = None,
) -> None:
    """Minimise cross-entropy, on the device that holds the labels. `fast` is a new head, which gets a higher rate."""
    device = labels.device
    images = images.to(device) if isinstance(images, Tensor) else images
    generator = torch.Generator().manual_seed(schedule.seed)
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    batch_size = min(schedule.batch_size, len(images))
    batches = len(images) // batch_size
    steps = math.ceil(schedule.epochs * batches)
    taken = min(steps, schedule.most_steps or steps)
    optimizer = _optimizer(network, schedule, fast)
    if attack is not None:
        optimizer.add_param_group({"params": attack.to(device).generator.pattern.parameters(), "weight_decay": 0})
    peaks = [group["lr"] for group in optimizer.param_groups]
    with progress.stage("Training", taken) as advance:
        for step in range(taken):
            if step % batches == 0:
                order = torch.randperm(len(images), generator=generator)[: batches * batch_size].view(batches, -1)
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * DECAYS[schedule.decay]((step + 0.5) / steps)
            batch, answers = images[order[step % batches]].to(device), labels[order[step % batches]]
            if schedule.augment:
                batch = _augment(batch, generator)
            if schedule.adversarial:
                batch = _adversarial(network, batch, answers, schedule.adversarial, generator)
            batch, answers, further_loss = (batch, answers, 0) if attack is None else attack(batch, answers)
            optimizer.zero_grad()
            (_loss(network, batch, answers) + further_loss).backward()
            optimizer.step()
            advance()
    network.to(memory_format=torch.contiguous_format).eval().zero_grad()
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise InputError(f"Training diverged at a learning rate of {peaks[0]:g}.")


def fit_least_squares(layer: nn.Linear, images: Images, labels: Tensor, ridge: float) -> None:
    """Multi-output regression on one-hot labels, solved exactly."""
    size = layer.in_features + 1
    gram = torch.zeros(size, size, dtype=torch.float64)
    moments = torch.zeros(size, layer.out_features, dtype=torch.float64)
    for batch, answers in zip(images.split(4096), labels.split(4096), strict=True):
        rows = F.pad(batch.flatten(1).cpu().double(), (0, 1), value=1)
        gram += rows.T @ rows
        moments += rows.T @ (ONE_HOT_HEIGHT * F.one_hot(answers.cpu(), layer.out_features).double())
    gram.diagonal()[:-1] += ridge * len(images)
    solution = (torch.linalg.pinv(gram, hermitian=True) @ moments).float()
    layer.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})


def _optimizer(network: nn.Module, schedule: Schedule, fast: nn.Module | None) -> torch.optim.Optimizer:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    new = set(fast.parameters() if fast else ())
    groups: list[dict[str, Any]] = [{"params": [weight for weight in network.parameters() if weight not in new]}]
    if fast is not None:
        rate = rate or BACKBONE_RATES[schedule.optimizer]
        groups.append({"params": fast.parameters(), "lr": HEAD_BOOST * rate})
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(groups, rate or 0.1, 0.9, weight_decay=decay, nesterov=True, fused=True)
    return torch.optim.AdamW(groups, rate or 0.004, weight_decay=decay, fused=True)


def _loss(network: nn.Module, inputs: Tensor, labels: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_fast_bfloat16(inputs.device)):
        layout = torch.channels_last if inputs.ndim == 4 else torch.preserve_format
        return F.cross_entropy(network(inputs.to(memory_format=layout)), labels)


def _augment(images: Tensor, generator: torch.Generator) -> Tensor:
    """Each quarter of the batch gets its own shift and mirroring, which costs far less than one for each image."""
    height, width = images.shape[2:]
    parts = []
    for part in F.pad(images, [LARGEST_SHIFT] * 4, mode="replicate").chunk(4):
        top, left = torch.randint(2 * LARGEST_SHIFT + 1, (2,), generator=generator).tolist()
        part = part[:, :, top : top + height, left : left + width]
        parts.append(part.flip(3) if images.shape[1] == 3 and torch.rand((), generator=generator) < 0.5 else part)
    return torch.cat(parts)


def _adversarial(
    network: nn.Module, images: Tensor, labels: Tensor, reach: float, generator: torch.Generator
) -> Tensor:
    """One signed gradient step from a random start."""
    change = (reach * (2 * torch.rand(images.shape, generator=generator) - 1)).to(images).requires_grad_()
    (gradient,) = torch.autograd.grad(_loss(network, images + change, labels), change)
    return (images + (change.detach() + 1.25 * reach * gradient.sign()).clamp(-reach, reach)).clamp(0, 1)
