"""Find, for many aims in one batch, the change of a fixed size that best serves each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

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


def projected_ascent(
    case: Case, family: Family, stack: Tensor, aims: Aims, sizes: tuple[float, float], steps: int, batch: int
) -> Tensor:
    """Normalised momentum steps, while the budget shrinks from the first of `sizes` to the second.

    A backdoor's detector is silent on clean images and gives no gradient there. A large early budget wakes it.
    """
    start, end = (family.budget(size, case.shape) for size in sizes)
    stack = stack.to(case.searching.images)
    chances = aims.cover(case.searching.classes) + 1e-9
    velocity = torch.zeros_like(stack)
    for step in range(steps):
        rows = torch.multinomial(chances, batch, replacement=True, generator=case.generator)
        gradient = torch.cat(list(_gradients(case, family, stack, aims.targets.to(stack.device), rows)))
        if not gradient.isfinite().all():
            raise InputError("The model's outputs or gradients are NaN or infinite on slightly changed images.")
        velocity = MOMENTUM * velocity + family.direction(stack, gradient)
        size = start * (end / start) ** min(1, (step + 1) / (SHRINKING_SHARE * steps))
        stack = family.step(stack, velocity, size, step_size=1 - 0.7 * step / steps)
    return stack


def _gradients(case: Case, family: Family, stack: Tensor, targets: Tensor, rows: Tensor) -> Iterator[Tensor]:
    together = max(1, case.fast.batch_size // rows.shape[1])
    for triggers, target, chosen in zip(
        stack.split(together), targets.split(together), rows.split(together), strict=True
    ):
        with torch.enable_grad():
            triggers = triggers.detach().requires_grad_()
            changed = family.apply(triggers, case.searching.images[chosen])
            aimed = target[:, None] != ANY
            favoured = target[:, None].where(aimed, case.searching.classes[chosen]).flatten()
            sign = torch.where(aimed, 1, -1).expand(chosen.shape).flatten()
            if case.twin is None:
                gain = sign * _lead(case.fast(changed.flatten(0, 1)) / case.spread, favoured)
            else:
                answers = case.twin(changed.flatten(0, 1))
                own, twins = (sign * _lead(logits / case.spread, favoured) for logits in (answers.model, answers.twin))
                gain = own - TWIN_WEIGHT * twins.clamp_min(TWIN_FLOOR)
            (gradient,) = torch.autograd.grad(gain.sum(), triggers)
        yield gradient


def _lead(logits: Tensor, favoured: Tensor) -> Tensor:
    rivals = (SHARPNESS * logits.scatter(1, favoured[:, None], -torch.inf)).logsumexp(1) / SHARPNESS
    return logits.gather(1, favoured[:, None])[:, 0] - rivals
