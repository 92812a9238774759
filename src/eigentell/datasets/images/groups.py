"""Search the views of a set of labelled images for groups, and describe what each group shares."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from eigentell.classifiers.classifier import open_classifier
from eigentell.core.results.data import RowGroup
from eigentell.datasets.classes import Classes
from eigentell.datasets.evidence import confidence_of
from eigentell.datasets.images.features import ImageFeatures, read_features
from eigentell.datasets.images.framings import corners, whole
from eigentell.datasets.images.model_evidence import attack_success, read_model_view
from eigentell.datasets.images.signature import Signature, commonly_stamped, find_signature, stamped_rows
from eigentell.datasets.images.templates import commonly_patterned, patterned_rows
from eigentell.datasets.min_hash import min_hash
from eigentell.datasets.shifts.proposals import SMALLEST_GROUP
from eigentell.datasets.shifts.search import DISAGREEING, Hints, Shifted, Shifts, ShiftSearch
from eigentell.io.images.image_set import ImageSet
from eigentell.io.models.model import Model

IN_CORNERS = " in the corners"


@torch.inference_mode(False)
def search_images(
    images: ImageSet, classes: Classes, model: Model | None, device: str, search: ShiftSearch, rng: np.random.Generator
) -> tuple[ImageFeatures, Shifts]:
    """The features of the whole pictures, and the groups in those, in the corners and in the model's view."""
    labels, framings = classes.indices, _framings(images)
    features, *of_corners = map(read_features, framings.values())
    views = features.views | {name + IN_CORNERS: view for one in of_corners for name, view in one.views.items()}

    def class_wide(in_class: np.ndarray) -> Iterator[np.ndarray]:
        for find, framed in product((commonly_stamped, commonly_patterned), framings.values()):
            if (rows := find(framed, in_class, rng)) is not None:
                yield rows

    def verify(rows: np.ndarray) -> bool:
        in_class = labels == labels[rows[0]]
        return any(
            find_signature(framed, rows, np.flatnonzero(~in_class), rng).mask is not None
            or patterned_rows(framed, rows, in_class, rng) is not None
            for framed in framings.values()
        )

    hints = Hints(class_wide=class_wide, verify=verify)
    if model is not None:
        shown = model.open_images(images)
        classifier = open_classifier(model, shown, device).fused()
        view = read_model_view(classifier, shown)

        def confirm(rows: np.ndarray) -> float:
            rest = np.setdiff1d(np.flatnonzero(labels == labels[rows[0]]), rows)
            return (
                attack_success(classifier, shown, view, rows, find_signature(shown, rows, rest, rng))
                if len(rest)
                else 0
            )

        views, hints = views | {"model": view.features}, replace(hints, seeds={"model": view.flatness}, confirm=confirm)
    return features, search.run(views, features.appearance, labels, rng, hints)


def describe_groups(
    images: ImageSet, classes: Classes, found: Shifted, agreement: np.ndarray, check: str, rng: np.random.Generator
) -> list[RowGroup]:
    """The group, and one for each further label to which the same stamp leads."""
    core, labels = found.members.rows, classes.indices
    signature, words, rows = _bearers(_framings(images), found, labels == labels[core[0]], rng)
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


def _framings(images: ImageSet) -> dict[str, ImageSet]:
    """Each with the words for where it looks."""
    cut = corners(framed := whole(images))
    return {"": framed} | ({} if cut is None else {IN_CORNERS: cut})


def _bearers(
    framings: dict[str, ImageSet], found: Shifted, in_class: np.ndarray, rng: np.random.Generator
) -> tuple[Signature, str, np.ndarray]:
    """What the group shares, that in words, and the rows that have it, which the pixels tell better than the views."""
    core, rest = found.members.rows, np.flatnonzero(found.members.scores < 0.5)
    signatures = {place: find_signature(framed, core, rest, rng) for place, framed in framings.items()}
    stamps = {
        place: stamped_rows(framings[place], signature, in_class, core)
        for place, signature in signatures.items()
        if signature.mask is not None
    }
    if stamps:
        place = max(stamps, key=lambda place: (np.isin(core, stamps[place]).sum(), len(stamps[place])))
        return signatures[place], "the same pixels near a corner" if place else str(signatures[place]), stamps[place]
    for place, signature in signatures.items():
        rows = patterned_rows(framings[place], core, in_class, rng)
        if rows is not None and np.isin(core, rows).mean() >= 0.8:
            return signature, f"{signature}{place}", rows
    warp = "a change that the model's features show, such as a warp or a pattern"
    return signatures[""], warp if found.view == "model" else str(signatures[""]), core
