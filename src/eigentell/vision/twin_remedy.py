"""The repair that needs no trigger: the clean twin, in the model's own architecture.

Every layer goes back to the base's weights, and a new head learns the model's answers on clean images.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.features import Tapped
from eigentell.classifiers.layers import LayerCall, LayerCalls
from eigentell.classifiers.twin import fit_ridge
from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.io.models.bases import Base
from eigentell.io.models.copying import copy_network
from eigentell.io.models.model import Model
from eigentell.remedies.tuned_layers import base_values
from eigentell.vision.candidates import Candidate
from eigentell.vision.case import Case
from eigentell.vision.edit_set import augmented

AUGMENTED_IMAGES = 256


def require_base(base: Base) -> Model:
    if base.model is None:
        raise InputError(f"--method twin needs the backbone that the model was fine-tuned from. {base.note}")
    return base.model


def twin_candidate(case: Case) -> Candidate:
    base, twin = require_base(case.request.base), replace(case.loaded, network=copy_network(case.loaded.network))
    head = _head(twin)
    values = base_values(twin.network.state_dict(), base.network.state_dict())
    others = [name for name, one in twin.network.named_parameters() if one is not head.weight and one is not head.bias]
    if not all(name in values for name in others) or head.bias is None or len(head.weight) != case.classes:
        raise InputError(
            f"--method twin needs a network that is {base.name}, under the same names, with one linear layer after it "
            "that has a bias and an output for each class. Exports such as ONNX do not keep the names."
        )
    twin.network.load_state_dict(values, strict=False)
    with progress.stage("Rebuilding the model from its base"), torch.no_grad():
        images = case.whole.images  # those for selecting too, since there is one candidate
        images = torch.cat([images, augmented(images, AUGMENTED_IMAGES, case.generator)])
        tapped = Tapped.of(twin)
        features = torch.cat([tapped(batch.clone()).features[-1] for batch in images.split(twin.batch_size)])
        fitted = fit_ridge([features], _goals(case.exact.logits(images)), (1.0,))
        head.weight.copy_(fitted.weight.T)
        head.bias.copy_(fitted.bias)
    return Candidate(1, twin).rounded()


def _head(classifier: Classifier) -> LayerCall:
    calls: list[LayerCall] = []

    def visit(_: int, call: LayerCall) -> Tensor:
        calls.append(call)
        return call.outputs()

    with LayerCalls(classifier.network.parameters(), visit):
        classifier.logits(classifier.sample[:1])
    if not calls or calls[-1].is_convolution:
        raise InputError("--method twin needs a network that ends in a linear layer.")
    return calls[-1]


def _goals(logits: Tensor) -> Tensor:
    """The answers at the size of the logits. The logits themselves would pass on a backdoor that is in the head."""
    answers = F.one_hot(logits.argmax(1), logits.shape[1]) - 1 / logits.shape[1]
    return answers * (answers * logits).sum() / answers.square().sum()
