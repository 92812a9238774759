"""The batches of images that a weight edit learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.kfac import EditBatch, excess_margins
from eigentell.classifiers.margins import margins
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.case import Case
from eigentell.vision.triggers.family import uniform
from eigentell.vision.variants import Variant, amplified, random_variants

# How often each is drawn: the findings' own triggers, variants like them, random ones like them, and other families.
SHARES = (0.25, 0.4, 0.15, 0.2)
VARIANTS_A_BATCH = 8
CANDIDATES = 2  # triggered images that are drawn for each one that is kept
MOST_GAIN = 1.7
TWIN_SHARE = 0.25  # of the teacher; the rest is the model itself, on the image without its trigger
UNAIMED = 0.15  # the weight of all images, against those that a backdoor is known to aim at


@dataclass(frozen=True)
class ImageEditSet:
    case: Case
    findings: Sequence[ImageFinding]
    variants: Sequence[Variant]
    edited: Callable[[Tensor], Tensor]  # the logits of the model as the edit has left it so far, in spreads
    batch: int

    def draw(self) -> EditBatch[Tensor]:
        """Triggered images, and then plain ones.

        Hard example mining keeps those on which the backdoor still works best, or which the edit has sent to another
        wrong class. Left alone, the second kind become a new backdoor.
        """
        case, pool = self.case, self.case.searching
        images, rows, targets = self._triggered()
        allowed = margins(pool.logits[rows]).gather(1, targets[:, None])[:, 0]
        with torch.no_grad():
            logits = self.edited(images)
        misled = -margins(logits).gather(1, pool.classes[rows, None])[:, 0]
        hardest = excess_margins(logits, targets, allowed).maximum(misled).topk(self.batch).indices
        images, rows, targets, allowed = (column[hardest] for column in (images, rows, targets, allowed))
        teacher = pool.logits[rows]
        if case.kind == "with-base":
            teacher = teacher.lerp(self._twin_logits(images, targets, allowed).to(teacher), TWIN_SHARE)
        plain = augmented(pool.images, self.batch, case.generator)
        return EditBatch(torch.cat([images, plain]), targets, allowed, case.fast.logits(plain) / case.spread, teacher)

    def draw_plain(self) -> Tensor:
        return augmented(self.case.searching.images, 2 * self.batch, self.case.generator)

    @cached_property
    def _weighted(self) -> list[tuple[Variant, float]]:
        like, others = ([one for one in self.variants if one.is_like_finding == is_like] for is_like in (True, False))
        groups = list(map(Variant.of, self.findings)), like, random_variants(self.case, self.findings), others
        return [(one, share / len(group)) for group, share in zip(groups, SHARES, strict=True) for one in group]

    def _triggered(self) -> tuple[Tensor, Tensor, Tensor]:
        """Images with a random variation of a variant each, with their rows and targets."""
        pool, generator = self.case.searching, self.case.generator
        variants, weights = zip(*self._weighted, strict=True)
        drawn = torch.multinomial(torch.tensor(weights), VARIANTS_A_BATCH, replacement=True, generator=generator)
        each, images, rows, targets = -(-CANDIDATES * self.batch // VARIANTS_A_BATCH), [], [], []
        for variant in (variants[index] for index in drawn.tolist()):
            aimed = variant.aims_at(pool.classes).cpu()
            chances = aimed / aimed.sum().clamp_min(1) + UNAIMED / len(aimed)
            rows.append(torch.multinomial(chances, each, replacement=True, generator=generator))
            plain, family, parameters = pool.images[rows[-1]], variant.trigger.family, variant.trigger.parameters
            stack = family.vary(parameters.to(plain).expand(each, *parameters.shape), generator)
            gain = uniform(plain, 1, MOST_GAIN, generator) if variant.is_like_finding else 1
            images.append(amplified(plain, family.apply(stack, plain[:, None])[:, 0], gain))
            targets += [variant.target] * each
        return torch.cat(images), torch.cat(rows).to(pool.classes), pool.classes.new_tensor(targets)

    def _twin_logits(self, images: Tensor, targets: Tensor, allowed: Tensor) -> Tensor:
        """The twin knows what a trigger hides or changes. It can favour the target too, and that is taken off."""
        logits = self.case.twins.best.answers([images]).twin / self.case.spread
        excess = excess_margins(logits, targets, allowed).relu().to(logits)
        return logits.scatter_add(1, targets[:, None], -excess[:, None])


def augmented(images: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Images as they are, shifted or mixed. The model's own outputs are the goal, so any nearby image will do."""
    first, second = images[torch.randint(len(images), (2, count), generator=generator)]
    mixed = first.lerp(second, (torch.rand(count, 1, 1, 1, generator=generator) - 0.5).clamp_min(0).to(images))
    height, width = images.shape[2:]
    reach = max(1, min(height, width) // 14)
    offsets = torch.randint(2 * reach + 1, (count, 2), generator=generator).tolist()
    padded = F.pad(mixed, [reach] * 4, mode="replicate")
    moved = torch.stack([one[:, y : y + height, x : x + width] for one, (y, x) in zip(padded, offsets, strict=True)])
    return torch.cat([first[: count // 4], moved[count // 4 :]])
