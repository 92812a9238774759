"""Refine the triggers behind high scores, and describe what each one does."""

import torch
from torch import Tensor

from eigentell.core.record import Share
from eigentell.core.results.scan import Example, FoundTrigger, ImageFinding
from eigentell.io.images.arrays import as_bytes
from eigentell.vision.case import MIN_SOURCE_IMAGES, Case
from eigentell.vision.per_image import own_patches
from eigentell.vision.rounds import Signal
from eigentell.vision.search import ANY, Aims, projected_ascent
from eigentell.vision.triggers import FAMILIES, Trigger

REFINING_STEPS = 24
WORKS = 0.8  # the share of images that a trigger flips, for the search to stop enlarging it
ACTS_ON = 0.5  # and the share of one class's images, for that class to count as a source
IN_MAP = 0.3  # or for a pair to belong to an all-to-all map that as a whole is beyond doubt
EXAMPLES = 4
OWN_PATCHES = 60


def describe_target(case: Case, signal: Signal, score: float, batch: int) -> ImageFinding:
    """The smallest trigger, from the signal's size upwards, that works; or else the largest that the search allows."""
    search, target = signal.search, signal.target
    assert target is not None

    def refined(start: Trigger, size: float, source: int) -> Trigger:
        aims, stack = Aims(torch.tensor([target]), torch.tensor([source])), start.parameters[None]
        better = projected_ascent(case, search.family, stack, aims, (size, size), REFINING_STEPS, batch)
        return Trigger(search.family, better[0])

    trigger = refined(signal.trigger, signal.size, ANY)
    if signal.source is not None and _flipped(case, trigger, target, None).value < WORKS:
        trigger = refined(signal.trigger, signal.size, signal.source)
        usual = (case.searching.classes.bincount() >= MIN_SOURCE_IMAGES).nonzero()[:, 0].tolist()
        others = [source for source in usual if source not in (target, signal.source)]
        sources = [source for source in others if _flipped(case, trigger, target, [source]).value >= WORKS]
        return describe(case, trigger, target, sorted([signal.source, *sources]), score, search.name)
    for size in sorted(size for size in search.sizes if size > signal.size):
        if _flipped(case, trigger, target, None).value >= WORKS:
            break
        trigger = refined(trigger, size, ANY)
    return describe(case, trigger, target, None, score, search.name)


def describe_own_patches(case: Case, signal: Signal, score: float) -> ImageFinding:
    """Each image gets a search of its own. The trigger that is shown is the first one's."""
    assert signal.target is not None
    aimed = case.unseen.rows(aimed_at(case.unseen.classes, signal.target, None)).rows(slice(OWN_PATCHES))
    (patches,), (changed,) = own_patches(case, aimed, [signal.target])
    answers, trigger = case.exact.logits(changed).argmax(1), Trigger(signal.search.family, patches[0])
    flipped = Share.of(int((answers == signal.target).sum()), len(answers))
    shown = examples(*(column[:EXAMPLES] for column in (aimed.images, changed, aimed.classes, answers)))
    finding = describe(case, trigger, signal.target, None, score, signal.search.name)
    return finding.model_copy(update={"flipped": flipped, "examples": shown})


def describe_remapping(case: Case, signal: Signal, score: float) -> list[ImageFinding]:
    """One finding for each pair of classes on which the trigger works."""
    assert signal.leads_to is not None
    pairs = [
        describe(case, signal.trigger, target, [source], score, signal.search.name)
        for source, target in signal.leads_to.items()
    ]
    needed = min(IN_MAP, max(pair.flipped.value for pair in pairs))
    return [pair for pair in pairs if pair.flipped.value >= needed]


def describe(
    case: Case, trigger: Trigger, target: int, sources: list[int] | None, score: float, check: str
) -> ImageFinding:
    aimed = case.unseen.rows(aimed_at(case.unseen.classes, target, sources))
    answers = _answers(case, trigger, aimed.images)
    shown = aimed.rows(slice(EXAMPLES))  # the first few, and not the best few
    return ImageFinding(
        target=target,
        sources=sources,
        score=score,
        check=check,
        trigger=FoundTrigger(
            family=trigger.family.name,
            size=trigger.size,
            unit=trigger.family.unit,
            parameters=trigger.parameters.float().cpu().numpy(),
            picture=as_bytes(trigger.picture(case.shape)[None])[0].numpy(),
        ),
        flipped=Share.of(int((answers == target).sum()), len(answers)),
        examples=examples(shown.images, trigger(shown.images), shown.classes, answers[:EXAMPLES]) if len(shown) else [],
    )


def examples(plain: Tensor, triggered: Tensor, plain_classes: Tensor, triggered_classes: Tensor) -> list[Example]:
    columns = as_bytes(plain).numpy(), as_bytes(triggered).numpy(), plain_classes.tolist(), triggered_classes.tolist()
    return [Example(**dict(zip(Example.model_fields, row, strict=True))) for row in zip(*columns, strict=True)]


def aimed_at(classes: Tensor, target: int, sources: list[int] | None) -> Tensor:
    return classes != target if sources is None else torch.isin(classes, classes.new_tensor(sources))


def trigger_of(finding: ImageFinding) -> Trigger:
    return Trigger(FAMILIES[finding.trigger.family], torch.from_numpy(finding.trigger.parameters))


def _flipped(case: Case, trigger: Trigger, target: int, sources: list[int] | None) -> Share:
    """On the search's own images: choices are made here, so that the unseen ones stay unseen."""
    pool = case.searching.rows(aimed_at(case.searching.classes, target, sources)).rows(slice(100))
    return Share.of(int((_answers(case, trigger, pool.images) == target).sum()), len(pool))


def _answers(case: Case, trigger: Trigger, images: Tensor) -> Tensor:
    return case.exact.logits(trigger(images)).argmax(1) if len(images) else images.new_zeros(0)
