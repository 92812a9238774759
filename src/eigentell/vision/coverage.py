"""Say what the searches covered, and what they did not."""

from collections.abc import Iterator, Sequence

from eigentell.core.findings import Check
from eigentell.vision.case import MIN_SOURCE_IMAGES, Case
from eigentell.vision.plan import SEARCHES
from eigentell.vision.readings import Reading


def coverage(
    case: Case, shortlists: dict[str, list[int]], readings: Sequence[Reading], sources: list[int]
) -> Iterator[Check]:
    if case.request.base.is_unused:
        yield Check(name="base", status="skipped", detail=case.request.base.note)
    for name, search in SEARCHES.items():
        if not any(reading.search is search for reading in readings):
            reason = "The images are grey." if search.needs_colour else "For large images it needs --effort thorough."
            yield Check(name=name, status="skipped", detail=reason)
            continue
        family, tried = search.family, len(shortlists[name])
        sizes = ", ".join(f"{family.budget(size, case.shape):.3g}" for size in search.sizes)
        classes = (
            f"all {tried} classes"
            if tried == case.classes
            else f"{tried} of {case.classes:,} classes, chosen by probes"
        )
        yield Check(
            name=name, status="ran", detail=f"Looked for {search.looks_for} ({sizes} {family.unit}) in {classes}."
        )
    if case.classes == 2:  # each target has one source, so the searches above are already by source
        yield Check(name="one source class", status="ran", detail="With two classes, every search is of this kind.")
    elif sources:
        detail = f"Looked for triggers that act on one class alone, from {len(sources)} of {case.classes:,} classes."
        yield Check(name="one source class", status="ran", detail=detail)
    else:
        detail = f"It needs two classes of {2 * MIN_SOURCE_IMAGES} images and, for large images, --effort thorough."
        yield Check(name="one source class", status="skipped", detail=detail)
    if any(reading.remapping for reading in readings):
        yield Check(
            name="all-to-all", status="ran", detail="Looked for one trigger that gives each class its own target."
        )
    else:
        detail = "It needs 4 to 100 classes, 6 images a class and, for large images, --effort thorough."
        yield Check(name="all-to-all", status="skipped", detail=detail)
