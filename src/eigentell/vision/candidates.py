"""Candidate repairs of an image classifier: other weights, or an input filter at a range of settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.classifiers.classifier import Classifier
from eigentell.core.results.repair import Guide, Method
from eigentell.core.results.scan import ImageFinding
from eigentell.curvature.analysis import analyse
from eigentell.io.models.copying import copy_network
from eigentell.io.models.model import Model
from eigentell.vision.case import Case
from eigentell.vision.filters import Blur, Filtered, InputFilter, ProjectOut, Subtract
from eigentell.vision.findings import trigger_of
from eigentell.vision.look import objective_on

FILTER_STRENGTHS = (0.25, 0.5, 0.75, 1, 1.25, 1.5)
BLUR_WIDTHS = (0.5, 1, 1.5, 2, 3, 5)


@dataclass(frozen=True)
class Candidate:
    setting: float
    classifier: Classifier
    filter: InputFilter | None = None

    def passed_on(self, images: Tensor) -> Tensor:
        return images if self.filter is None else self.filter(images)

    def __call__(self, images: Tensor) -> Tensor:
        return self.classifier.logits(self.passed_on(images)).argmax(1)

    def rounded(self) -> "Candidate":
        """With its weights rounded in place as they will be saved, so that what is judged is what is written."""
        saved = self.classifier.model.network.state_dict().values()
        for weight, like in zip(self.classifier.network.state_dict().values(), saved, strict=True):
            if isinstance(like, Tensor) and like.is_floating_point():
                weight.copy_(weight.to(like.dtype))
        return self

    def applied_to(self, model: Model) -> Model:
        """A copy of the user's own module, on its own device and in its own precision, with the repair in it."""
        network = copy_network(getattr(model.network, "_orig_mod", model.network))
        if self.filter is None:
            network.load_state_dict(self.classifier.network.state_dict())
            return replace(model, network=network.eval())
        home = next(network.parameters(), torch.zeros(()))
        filtered = Filtered(copy_network(self.filter).to(home), model.normalise, network)
        return replace(model, network=filtered.eval(), mean=None, std=None, bgr=False)


def filter_candidates(
    case: Case, findings: Sequence[ImageFinding], method: Method, guide: Guide, pixels: int | None
) -> Iterator[Candidate]:
    images = case.searching.images
    changes = torch.stack([(trigger_of(finding)(images) - images).mean(0) for finding in findings])
    changes = changes.unique(dim=0)  # the findings of an all-to-all backdoor share one trigger
    if guide == "eigenvector":
        curvature = analyse(objective_on(case, len(images)), len(changes), tolerance=1e-2, seed=0)
        vectors = torch.from_numpy(curvature.eigenvectors).to(images)
        # An eigenvector has neither sign nor length, so it takes those of the triggers.
        signs = (vectors * changes.sum(0)).sum((1, 2, 3), keepdim=True).sign()
        changes = vectors * signs.where(signs != 0, 1) * changes.flatten(1).norm(dim=1).mean()
    builders: dict[str, Callable[[float], InputFilter]] = {
        "project": lambda strength: ProjectOut(changes, images.mean(0), strength),
        "subtract": lambda strength: Subtract(changes.sum(0), strength),
        "blur": lambda width: Blur.around(changes.sum(0), width, pixels),
    }
    for setting in BLUR_WIDTHS if method == "blur" else FILTER_STRENGTHS:
        yield Candidate(setting, case.exact, builders[method](setting).to(images))
