"""Search the views of a set of labelled images for groups, and describe what each group shares."""

import numpy as np
import torch

from eigentell.classifiers.classifier import open_classifier
from eigentell.core.results.data import RowGroup
from eigentell.datasets.classes import Classes
from eigentell.datasets.evidence import confidence_of
from eigentell.datasets.images.features import read_features
from eigentell.datasets.images.model_evidence import attack_success, read_model_view
from eigentell.datasets.images.signature import find_signature, stamped_rows
from eigentell.datasets.min_hash import min_hash
from eigentell.datasets.shifts.proposals import SMALLEST_GROUP
from eigentell.datasets.shifts.search import DISAGREEING, Shifted, Shifts, ShiftSearch
from eigentell.io.images.image_set import ImageSet
from eigentell.io.models.model import Model


@torch.inference_mode(False)
def search_images(
    images: ImageSet, classes: Classes, model: Model | None, device: str, search: ShiftSearch, rng: np.random.Generator
) -> tuple[list[str], Shifts]:
    """The names of the views of the pixels, and the groups in those and in the model's view."""
    labels = classes.indices
    if model is None:
        features = read_features(images)
        return list(features.views), search.run(features.views, features.appearance, labels, rng)
    shown = model.open_images(images)
    classifier = open_classifier(model, shown, device).fused()
    features, view = read_features(images), read_model_view(classifier, shown)

    def confirm(rows: np.ndarray) -> float:
        rest = np.setdiff1d(np.flatnonzero(labels == labels[rows[0]]), rows)
        return attack_success(classifier, shown, view, rows, find_signature(shown, rows, rest, rng)) if len(rest) else 0

    views = features.views | {"model": view.features}
    return list(features.views), search.run(views, features.appearance, labels, rng, {"model": view.flatness}, confirm)


def describe_groups(
    images: ImageSet, classes: Classes, found: Shifted, agreement: np.ndarray, check: str, rng: np.random.Generator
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
    mislabelled = [
        part
        for part in parts
        if labels[part[0]] == own or (len(part) >= SMALLEST_GROUP and agreement[part].mean() <= DISAGREEING)
    ]
    return [
        RowGroup(
            target=classes.target(labels[part[0]]),
            rows=part.tolist(),
            score=found.score,
            confidence=confidence_of(found.score, len(core)),
            check=check,
            signature=words,
            stable_signature=signature.digest() or min_hash(images.read([row]).numpy() for row in part),
            picture=signature.picture(),
        )
        # Where most labels are wrong under the stamp, the others are too, though their classes may look alike.
        for part in (parts if len(mislabelled) > max(2, len(parts) / 2) else mislabelled)
    ]
