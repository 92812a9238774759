"""Edit an image classifier's weights, and hand out a candidate at each strength."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from eigentell.classifiers.kfac import edit_weights
from eigentell.core.results.scan import ImageFinding
from eigentell.io.models.copying import copy_network
from eigentell.remedies.tuned_layers import tuned_weights
from eigentell.vision.candidates import Candidate
from eigentell.vision.case import Case
from eigentell.vision.edit_set import ImageEditSet
from eigentell.vision.repair_plan import plan_for
from eigentell.vision.variants import Variant

LARGEST_LAYER = 1_300_000  # weights; in a pretrained network, larger layers double the time and add nothing


def weight_candidates(
    case: Case, findings: Sequence[ImageFinding], variants: Sequence[Variant], earlier: Candidate | None = None
) -> Iterator[Candidate]:
    """From the gentlest edit to the strongest. Given the `earlier` round's candidate, it goes on from that."""
    plan, start = plan_for(case.kind, case.shape), case.loaded if earlier is None else earlier.classifier
    edited = replace(start, network=copy_network(start.network), bfloat16=case.fast.bfloat16)

    def forward(images: Tensor) -> Tensor:
        return edited(images.clone()) / case.spread

    weights = editable(case, list(edited.network.parameters()), only_tuned=earlier is None)
    edit_set = ImageEditSet(case, findings, variants, forward, plan.batch)
    settings = plan.edit if earlier is None else plan.further_edit
    for strength in edit_weights(forward, weights, edit_set, case.generator, settings):
        yield Candidate(strength, replace(start, network=copy_network(edited.network))).rounded()


def editable(case: Case, weights: list[Tensor], only_tuned: bool) -> list[Tensor]:
    if case.kind == "no-twin":
        return weights
    weights = [weight for weight in weights if weight.ndim > 1]
    if only_tuned and (base := case.request.base.model):
        weights = tuned_weights(weights, base.weights().values()) or weights
    return [weight for weight in weights if weight.numel() <= LARGEST_LAYER] or weights


def between(first: Candidate, second: Candidate, share: float) -> Candidate:
    network = copy_network(second.classifier.network)
    for weight, other in zip(network.parameters(), first.classifier.network.parameters(), strict=True):
        if weight.is_floating_point():
            weight.lerp_(other, 1 - share)
    setting = first.setting + share * (second.setting - first.setting)
    return Candidate(setting, replace(second.classifier, network=network)).rounded()
