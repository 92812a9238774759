"""Search a set of labelled images."""

import numpy as np
import torch

from eigentell.classifiers.classifier import Classifier, open_classifier
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import Classes, Evidence, ran
from eigentell.datasets.images.features import read_features
from eigentell.datasets.images.model_evidence import obedience, read_model_view
from eigentell.datasets.images.signature import find_signature, stamped_rows
from eigentell.datasets.proposals import SMALLEST_GROUP
from eigentell.datasets.shifts import DISSENTING, Shifted, find_shifts
from eigentell.io.images.image_set import ImageSet
from eigentell.io.models.model import Model

PIXEL_CHECK, MODEL_CHECK = "shared patterns", "warps and clean-label poison"


@torch.inference_mode(False)
def search_images(images: ImageSet, classes: Classes, model: Model | None, device: str, seed: int) -> Evidence:
    rng, labels = np.random.default_rng(seed), classes.indices
    classifier: Classifier | None = None
    if model is not None:
        shown = model.open_images(images)
        classifier = open_classifier(model, shown, device).fused()
    features = read_features(images)
    checks = ran(PIXEL_CHECK, f"Groups within each class, in these views of the pixels: {', '.join(features.views)}.")
    if classifier is None:
        checks += Evidence.skipped(MODEL_CHECK, "These need --model, a model that was trained on the images.").checks
        search = find_shifts(features.views, features.appearance, labels, rng)
    else:
        view = read_model_view(classifier, shown)

        def confirm(rows: np.ndarray) -> float:
            rest = np.setdiff1d(np.flatnonzero(labels == labels[rows[0]]), rows)
            return obedience(classifier, shown, view, rows, find_signature(shown, rows, rest, rng)) if len(rest) else 0

        checks += ran(MODEL_CHECK, "Groups in the model's features and curvature, and patterns that the model obeys.")
        views = features.views | {"model": view.features}
        search = find_shifts(views, features.appearance, labels, rng, {"model": view.flatness}, confirm)
    evidence = Evidence(checks, [], search.score, search.doubt)
    for found in search.groups:
        evidence |= Evidence([], _describe(images, classes, found, search.agreement, rng))
    return evidence


def _describe(
    images: ImageSet, classes: Classes, found: Shifted, agreement: np.ndarray, rng: np.random.Generator
) -> list[RowGroup]:
    """The group, and one for each further label to which the same stamp leads."""
    core, labels = found.members.rows, classes.indices
    signature = find_signature(images, core, np.flatnonzero(found.members.scores < 0.5), rng)
    words, rows = str(signature), core
    if signature.mask is not None:
        rows = stamped_rows(images, signature, labels == labels[core[0]], core)
    elif found.view == "model":
        words = "a change that the model's features show, such as a warp or a pattern"
    parts = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    own = labels[core[0]]
    foreign = [
        part
        for part in parts
        if labels[part[0]] == own or (len(part) >= SMALLEST_GROUP and agreement[part].mean() <= DISSENTING)
    ]
    return [
        RowGroup(
            target=classes.target(labels[part[0]]),
            rows=part.tolist(),
            score=found.score,
            check=PIXEL_CHECK if found.foreign and found.view != "model" else MODEL_CHECK,
            signature=words,
            picture=signature.picture(),
        )
        # Where most labels are wrong under the stamp, the others are too, though their classes may look alike.
        for part in (parts if len(foreign) > max(2, len(parts) / 2) else foreign)
    ]
