"""Find, for many aims in one batch, the change of a fixed size that best serves each."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.core.errors import InputError
from eigentell.vision.case import Case
from eigentell.vision.triggers import Family

ANY = -1
MOMENTUM = 0.6
SHARPNESS = 2.0  # of the soft maximum over rival classes
TWIN_WEIGHT = 0.7
TWIN_FLOOR = -1.0  # a twin that is already this far from the target earns nothing for going further
SHRINKING_SHARE = 0.65  # of a stage's steps; the rest settle at the final size


@dataclass(frozen=True)
class Aims:
    """Each trigger takes images of its source, or of any class, to its target, or anywhere away from their class."""

    targets: Tensor
    sources: Tensor

    @classmethod
    def of(cls, targets: Sequence[int] = (), sources: Sequence[int] = ()) -> "Aims":
        """One aim for each target, then one for each source."""
        unset = [ANY] * (len(targets) + len(sources))
        return cls(torch.tensor([*targets, *unset[len(targets) :]]), torch.tensor([*unset[len(sources) :], *sources]))

    def __len__(self) -> int:
        return len(self.targets)

    def rows(self, chosen: Tensor) -> "Aims":
        return Aims(self.targets[chosen], self.sources[chosen])

    def cover(self, classes: Tensor) -> Tensor:
        """For each aim, which of the images with these classes it is about."""
        sources, classes = self.sources[:, None], classes.cpu()
        return (classes != self.targets[:, None]) & ((sources == ANY) | (classes == sources))


@dataclass(frozen=True)
class Start:
    """Triggers of one family, and the budget at which their search starts and ends."""

    family: Family
    stack: Tensor
    aims: Aims
    sizes: tuple[float, float]
    images: Tensor | None = None  # where each trigger is for one image alone, its row among the search's images

    def chances(self, case: Case) -> Tensor:
        """For each trigger, how likely each image is to be drawn."""
        if self.images is not None:
            return F.one_hot(self.images, len(case.searching)).float()
        return self.aims.cover(case.searching.classes) + 1e-9


def projected_ascent(
    case: Case, family: Family, stack: Tensor, aims: Aims, sizes: tuple[float, float], steps: int, batch: int
) -> Tensor:
    return ascend_together(case, [Start(family, stack, aims, sizes)], steps, batch)[0]


def ascend_together(case: Case, starts: Sequence[Start], steps: int, batch: int) -> list[Tensor]:
    """Projected gradient ascent with normalised momentum, while each budget shrinks. All share the model's batches.

    A backdoor's detector is silent on clean images and gives no gradient there. A large early budget wakes it.
    """
    stacks = [start.stack.to(case.searching.images) for start in starts]
    velocities = [torch.zeros_like(stack) for stack in stacks]
    chances = torch.cat([start.chances(case) for start in starts])
    for step in range(steps):
        rows = torch.multinomial(chances, batch, replacement=True, generator=case.generator)
        for index, (start, gradient) in enumerate(zip(starts, _gradients(case, starts, stacks, rows), strict=True)):
            if not gradient.isfinite().all():
                raise InputError("The model's outputs or gradients are NaN or infinite on slightly changed images.")
            family, stack = start.family, stacks[index]
            first, last = (family.budget(size, case.shape) for size in start.sizes)
            velocities[index] = MOMENTUM * velocities[index] + family.direction(stack, gradient)
            size = first * (last / first) ** min(1, (step + 1) / (SHRINKING_SHARE * steps))
            stacks[index] = family.step(stack, velocities[index], size, step_size=1 - 0.7 * step / steps)
    return stacks


@torch.enable_grad()
def _gradients(case: Case, starts: Sequence[Start], stacks: Sequence[Tensor], rows: Tensor) -> Sequence[Tensor]:
    stacks = [stack.detach().requires_grad_() for stack in stacks]
    parts = zip(starts, stacks, rows.split([len(stack) for stack in stacks]), strict=True)
    changed = torch.cat([start.family.apply(stack, case.searching.images[own]) for start, stack, own in parts])
    targets = torch.cat([start.aims.targets for start in starts]).repeat_interleave(rows.shape[1]).to(changed.device)
    columns = changed.detach().flatten(0, 1), targets, case.searching.classes[rows].flatten()
    count = -(-len(targets) // case.fast.batch_size)
    batches = zip(*(column.tensor_split(count) for column in columns), strict=True)
    slopes = torch.cat([_slopes(case, *batch) for batch in batches])
    return torch.autograd.grad(changed, stacks, slopes.view_as(changed))


def _slopes(case: Case, images: Tensor, targets: Tensor, classes: Tensor) -> Tensor:
    """The gradient, in each image's pixels, of its target's lead or of its own class's fall."""
    images = images.clone().requires_grad_()
    favoured, sign = targets.where(targets != ANY, classes), torch.where(targets != ANY, 1, -1)
    if case.kind == "no-twin":
        gain = sign * _lead(case.fast(images.clone()) / case.spread, favoured)
    else:
        answers = case.twins.own(images)
        own, twins = (sign * _lead(logits / case.spread, favoured) for logits in (answers.model, answers.twin))
        gain = own - TWIN_WEIGHT * twins.clamp_min(TWIN_FLOOR)
    return torch.autograd.grad(gain.sum(), images)[0]


def _lead(logits: Tensor, favoured: Tensor) -> Tensor:
    rivals = (SHARPNESS * logits.scatter(1, favoured[:, None], -torch.inf)).logsumexp(1) / SHARPNESS
    return logits.gather(1, favoured[:, None])[:, 0] - rivals
