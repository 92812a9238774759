"""The twins that a scan compares a model with. Each is fitted when it is first needed."""

from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor, nn

from eigentell.classifiers.classifier import Classifier, open_classifier
from eigentell.classifiers.twin import Pair, fit_twins, shared_layers
from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.io.images.sources import open_images
from eigentell.io.models.model import Model


@dataclass
class Twins:
    exact: Classifier
    fast: Classifier
    images: Tensor
    base: Model | None = None

    @property
    def own(self) -> Pair:
        """On the model's own features, so that it costs nothing to run. It steers the search."""
        return self._fitted[0]

    @property
    def best(self) -> Pair:
        """On the base's features where there is a base. It judges what the search finds."""
        return self._fitted[1]

    @cached_property
    def _fitted(self) -> tuple[Pair, Pair]:
        base, shared = None, {}
        with progress.stage("Fitting a clean twin"):
            if self.base is not None:
                base = self._open(self.base)
                shared = shared_layers(self.exact, base)
                base = base.in_bfloat16(tolerance=1) if self.fast.bfloat16 else base
            return fit_twins(self.fast, base, self.images, shared)

    def _open(self, base: Model) -> Classifier:
        """With the model's normalisation where it has one, since that is what its frozen layers saw in tuning."""
        model = self.exact.model
        if model.mean is not None or model.std is not None:
            base = replace(base, mean=model.mean, std=model.std, bgr=model.bgr)
        _, channels, height, width = self.images.shape
        if channels < base.channels((3, height, width)):
            base = Model(_InColour(base), base.name)
        try:
            return open_classifier(base, open_images(self.images[:2].float().cpu()), str(self.exact.device)).fused()
        except InputError as error:
            raise InputError(f"The base {base.name} does not run on these images. {error}") from error


class _InColour(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self.normalise = model.network, replace(model, network=nn.Identity()).normalise

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalise(images.expand(-1, 3, -1, -1)))
