"""The curvature of an image classifier's loss."""

import time
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from eigentell.classifiers.classifier import Classifier, open_classifier
from eigentell.core.errors import InputError, explained
from eigentell.core.record import run_facts
from eigentell.core.results.spectrum import SpectrumResult
from eigentell.curvature.analysis import analyse
from eigentell.curvature.losses import LOSSES
from eigentell.curvature.objective import Objective
from eigentell.curvature.profile import loss_profile
from eigentell.io.images.image_set import ImageSet
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.model import Model, as_model

PROFILE_IMAGES = 32


@torch.inference_mode(False)
def spectrum(
    model: nn.Module | Model,
    images: ImagesLike,
    labels: Any = None,
    *,
    top: int = 10,
    wrt: Literal["inputs", "weights"] = "inputs",
    loss: Literal["cross-entropy", "squared-error"] = "cross-entropy",
    tolerance: float = 1e-3,
    rank: int | None = None,
    direction: Tensor | np.ndarray | Path | None = None,
    reach: float = 1.0,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> SpectrumResult:
    """The top eigenpairs of the Hessian of the mean loss, with its density, the mean gradient and a loss profile.

    The Hessian is in one offset added to every image, or in the weights. Residuals are at most `tolerance` times the
    largest eigenvalue. The profile runs `reach` either way along `direction` on all the images, or else along the top
    eigenvector on 32 of them. `limit` draws that many images at random. `rank` asks for the quicker Gauss-Newton
    matrix of each image's likeliest rival classes.
    """
    started = time.perf_counter()
    if wrt not in ("inputs", "weights") or loss not in LOSSES:
        raise InputError(f"wrt must be inputs or weights, and loss must be {' or '.join(LOSSES)}.")
    if not 0 < reach < np.inf or (limit is not None and limit < 1):
        raise InputError("The reach and the limit must be above zero.")
    model = as_model(model)
    data = model.open_images(images, labels)
    classifier = open_classifier(model, data, device).with_true_gradients()
    if wrt == "inputs":
        classifier = classifier.fused()
    weights = list(classifier.network.requires_grad_(wrt == "weights").parameters()) if wrt == "weights" else []
    if wrt == "weights" and not weights:
        raise InputError("The model has no weights.")
    order = np.random.default_rng(seed).permutation(len(data))[:limit]
    answers = _answers(classifier, data, order)

    def objective(count: int) -> Objective:
        rows = order[:count]
        batches = partial(classifier.batches, data, rows, answers)
        return Objective(classifier, batches, len(rows), classifier.batch_bytes, LOSSES[loss], weights)

    whole = objective(len(order))
    along = None if direction is None else _unit_like(whole.origin(), direction)
    curvature = analyse(whole, top, tolerance, seed, rank)
    if along is None:
        profile = loss_profile(objective(PROFILE_IMAGES), _unit_like(whole.origin(), curvature.eigenvectors[0]), reach)
    else:
        profile = loss_profile(whole, along, reach)
    return SpectrumResult(
        **dict(curvature),
        wrt=wrt,
        loss=loss,
        labels="predicted" if answers is None else "given",
        profile=profile,
        subject=classifier.subject(data, images),
        **run_facts(started, seed, classifier.device, top=top, tolerance=tolerance, rank=rank, limit=limit),
    )


def _answers(classifier: Classifier, data: ImageSet, rows: np.ndarray) -> Tensor | None:
    def predictions() -> Tensor:
        return torch.cat([classifier.logits(batch).argmax(1) for batch, _ in classifier.batches(data, rows, None)])

    return classifier.class_indices(data, rows, predictions)


def _unit_like(origin: Tensor, direction: Tensor | np.ndarray | Path) -> Tensor:
    with explained("The direction cannot be read"):
        vector = torch.as_tensor(np.load(direction) if isinstance(direction, Path) else direction).detach().to(origin)
    if vector.squeeze().shape != origin.squeeze().shape and vector.shape != (origin.numel(),):
        raise InputError(f"The direction must have shape {list(origin.shape)}, not {list(vector.shape)}.")
    if not 0 < vector.norm() < np.inf:
        raise InputError("The direction must be finite and not zero.")
    return vector.reshape(origin.shape) / vector.norm()
