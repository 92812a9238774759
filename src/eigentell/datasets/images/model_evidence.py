"""What a model that was trained on the images adds: its features, each row's curvature, and attack success rates."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor
from torch.nn import functional as F

from eigentell.classifiers.classifier import Classifier
from eigentell.classifiers.features import LastLayerInputs
from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.datasets.images.signature import Signature
from eigentell.datasets.shifts.ridge import FULL_SCALE, feature_store
from eigentell.io.images.image_set import ImageSet

WIDEST = 1024
TRIED_IMAGES = 200
STRONGEST_PATTERN = 0.06  # past this root mean square, a pattern can be the class's own shape
LEAST_SUCCESS = 0.3


@dataclass(frozen=True)
class ModelView:
    features: np.ndarray
    flatness: np.ndarray  # from 0 to 1: a trigger leaves the model surer, and the loss flatter, than content does
    predictions: np.ndarray


def read_model_view(classifier: Classifier, images: ImageSet) -> ModelView:
    store, scale, bends, predictions, start = None, None, [], [], 0
    with progress.stage("Running the model", -(-len(images) // classifier.batch_size)) as advance:
        for pixels, _ in classifier.batches(images, np.arange(len(images)), None):
            with torch.enable_grad(), LastLayerInputs(len(pixels)) as last:
                logits = classifier(pixels.requires_grad_().clone())
                best, second = logits.topk(2).values.unbind(1)
                (slopes,) = torch.autograd.grad((best - second).sum(), pixels)
            lead, steepness = (best - second).detach(), slopes.flatten(1).norm(dim=1).clamp_min(1e-20).log()
            # The logarithm of the one large eigenvalue of this row's Gauss-Newton matrix, p₁p₂‖∇(l₁ − l₂)‖².
            bends.append(F.logsigmoid(lead) + F.logsigmoid(-lead) + 2 * steepness)
            hidden = _narrowed((logits if last.inputs is None else last.inputs).detach().float())
            scale = scale or 64 / max(float(hidden.std()), 1e-12)
            row = torch.cat([scale * hidden, 16 * bends[-1][:, None], 64 * steepness[:, None]], 1)
            if not row.isfinite().all():
                raise InputError("The model's outputs are NaN or infinite. Its weights may be damaged.")
            store = feature_store(len(images), row.shape[1]) if store is None else store
            store[start : start + len(row)] = row.round().clamp(-FULL_SCALE, FULL_SCALE).cpu().numpy()
            predictions.append(logits.argmax(1))
            start += len(row)
            advance()
    assert store is not None
    flatness = rankdata(-torch.cat(bends).cpu().numpy()) / len(images)
    return ModelView(store, flatness, torch.cat(predictions).cpu().numpy())


def attack_success(
    classifier: Classifier, images: ImageSet, view: ModelView, rows: np.ndarray, signature: Signature
) -> float:
    """The share of other images that a group's signature sends to the group's class, over its threshold."""
    target = np.bincount(view.predictions[rows]).argmax()
    (others,) = np.nonzero(view.predictions != target)
    if not len(others) or (signature.mask is None and signature.strength > STRONGEST_PATTERN):
        return 0.0
    marked = signature.apply(images.read(others[:: len(others) // TRIED_IMAGES + 1]).float())
    return float((classifier.logits(marked).argmax(1) == int(target)).float().mean()) / LEAST_SUCCESS


def _narrowed(hidden: Tensor) -> Tensor:
    return hidden if hidden.shape[1] <= WIDEST else F.adaptive_avg_pool1d(hidden, WIDEST)
