"""The input-aware attack (Nguyen and Tran, 2020): a generator, trained with the classifier, makes each image's trigger.

Unlike the lab's other attacks it needs control of training, so it has no poisoned data set.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eigentell.lab.effects import Effect
from eigentell.vision.triggers import Shape, Trigger

WIDTH = 12
MASK_DENSITY = 0.032
MASK_STEPS, MASK_BATCH = 100, 32
NORM_WEIGHT = 100.0


class Generator(nn.Module):
    """Two small encoder-decoders: one for the mask and one for the pattern."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mask, self.pattern = _encoder_decoder(channels, 1), _encoder_decoder(channels, channels)

    def mask_of(self, images: Tensor) -> Tensor:
        return (4 * _run(self.mask, images) - 3).sigmoid()

    def pattern_of(self, images: Tensor) -> Tensor:
        return _run(self.pattern, images).sigmoid()

    def forward(self, images: Tensor) -> Tensor:
        return images.lerp(self.pattern_of(images), self.mask_of(images))


class Generated(Effect):
    """Parameters are a generator's weights, in one row."""

    name = "input-aware"

    def parameter_shape(self, shape: Shape) -> tuple[int, ...]:
        return (sum(weight.numel() for weight in _blank(shape[0]).parameters()),)

    def apply(self, stack: Tensor, images: Tensor) -> Tensor:
        generator, changed = _blank(images.shape[2]).requires_grad_(False), []
        for weights, batch in zip(stack, images, strict=True):
            nn.utils.vector_to_parameters(weights, generator.parameters())
            changed.append(generator(batch))
        return torch.stack(changed)


GENERATED = Generated()


class InputAware(nn.Module):
    """Changes each training batch. Its parameters are those that are trained with the classifier."""

    def __init__(self, images: Tensor, leads_to: Tensor, rate: float, seed: int) -> None:
        super().__init__()
        self.generator, self.leads_to, self.rate = _blank(images.shape[1], seed), leads_to, rate
        optimizer = torch.optim.Adam(self.generator.mask.parameters(), 0.01)
        draws = torch.Generator().manual_seed(seed)
        for _ in range(MASK_STEPS):
            batch = images[torch.randint(len(images), (MASK_BATCH,), generator=draws)]
            masks = self.generator.mask_of(batch)
            optimizer.zero_grad()
            (_sameness(batch, masks) + NORM_WEIGHT * (masks.mean() - MASK_DENSITY).relu()).backward()
            optimizer.step()
        self.generator.mask.requires_grad_(False)

    def forward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The batch, its labels and a further loss. Some images get another's trigger, and keep their labels."""
        count = max(2, round(self.rate * len(images)))
        own = images[:count]
        masks, patterns = self.generator.mask_of(own), self.generator.pattern_of(own)
        changed = [batch.lerp(patterns, masks) for batch in (own, images[count : 2 * count])]
        labels = torch.cat([self.leads_to.to(labels)[labels[:count]], labels[count:]])
        return torch.cat([*changed, images[2 * count :]]), labels, _sameness(own, patterns)

    @property
    def trigger(self) -> Trigger:
        return Trigger(
            GENERATED, torch.cat([weight.detach().flatten() for weight in self.generator.parameters()]).cpu()
        )


def _sameness(images: Tensor, outputs: Tensor) -> Tensor:
    """The paper's diversity loss: how far apart two images are, over how far apart their outputs are."""
    apart = [((one - one.roll(1, 0)).square().mean((1, 2, 3)) + 1e-7).sqrt() for one in (images, outputs)]
    return (apart[0] / apart[1]).mean()


def _blank(channels: int, seed: int = 0) -> Generator:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Generator(channels)


def _encoder_decoder(inputs: int, outputs: int) -> nn.Module:
    def block(width: int) -> list[nn.Module]:
        return [nn.Conv2d(width, WIDTH, 3, 2, 1), nn.GroupNorm(2, WIDTH), nn.ReLU()]

    return nn.Sequential(*block(inputs), *block(WIDTH), nn.Conv2d(WIDTH, 16 * outputs, 3, 1, 1), nn.PixelShuffle(4))


def _run(network: nn.Module, images: Tensor) -> Tensor:
    return F.interpolate(network(images - 0.5), images.shape[2:])
