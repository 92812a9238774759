"""For pretrained networks: is there a trigger that works in the model, and not in a clean twin?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eigentell.core.calibration import Calibration
from eigentell.core.findings import Check
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.calibration import twin_scores
from eigentell.vision.case import Case
from eigentell.vision.contrast import ONE_SOURCE, Candidate, find_again, find_candidates, tested_sources
from eigentell.vision.detectors.inversion import Inversion
from eigentell.vision.findings import ACTS_ON
from eigentell.vision.plan import TWIN_PLANS, TWIN_SEARCHES, is_large
from eigentell.vision.rounds import Round, Scored, Signal, score_rounds
from eigentell.vision.search import ANY
from eigentell.vision.signals import MIN_SOURCE_IMAGES
from eigentell.vision.verifying import verify


@dataclass(frozen=True)
class TwinSearch(Inversion):
    """Inversion against a clean twin, scored by a logistic regression that was fitted on the fine-tuned zoo."""

    name = "twin search"
    refining_batch: int = 4

    def applies(self, case: Case) -> bool:
        return case.kind != "no-twin"

    def most_rounds(self, case: Case) -> int:
        return TWIN_PLANS[case.request.effort].rounds

    def run_round(self, case: Case, excluded: Sequence[int] = ()) -> Round:
        candidates = find_candidates(case, TWIN_PLANS[case.request.effort], excluded)
        return Round(list(_signals(case, candidates, excluded)), list(_coverage(case)))

    def repeat_round(self, case: Case, doubtful: list[Signal]) -> Round:
        """Only for the doubtful triggers. A whole new round would give a clean model more chances to look poisoned."""
        aims = dict.fromkeys(
            (one.search, one.target or 0, ANY if one.source is None else one.source) for one in doubtful
        )
        return Round(list(_signals(case, find_again(case, TWIN_PLANS[case.request.effort], aims))), [])

    def findings(self, case: Case, scored: list[Scored], calibration: Calibration) -> list[ImageFinding]:
        """A backdoor makes other classes look easy to force too, so a further target must stand with it left out."""
        alarms = [one for one in scored if one.score >= calibration.threshold]
        findings = [self.describe(case, alarms, calibration, self.refining_batch)]
        while len(findings) + 2 <= case.classes and _goes_on(case, findings):
            scored = score_rounds([self.run_round(case, [finding.target for finding in findings])], calibration)
            if not (alarms := [one for one in scored if one.score >= calibration.confirming]):
                break
            finding = self.describe(case, alarms, calibration, self.refining_batch)
            if finding.flipped.value < ACTS_ON:
                break
            findings.append(finding)
        return findings


def _goes_on(case: Case, findings: list[ImageFinding]) -> bool:
    """On large images a further search takes minutes, so it runs only where it could change the verdict."""
    if case.request.effort == "thorough" or all(map(case.request.is_accepted, findings)):
        return True
    return case.request.effort == "standard" and not is_large(case.shape)


def _signals(case: Case, candidates: list[Candidate], excluded: Sequence[int] = ()) -> Iterator[Signal]:
    for one in candidates:
        measured, source = verify(case, case.twins.best, one, excluded), None if one.source == ANY else one.source
        for route, weights in twin_scores()[case.kind].routes.items():
            value = sum(weight * measured[name] for name, weight in weights.items())
            yield Signal(f"{route}: {one.name}", value, one.search, one.search.start, one.trigger, one.target, source)


def _coverage(case: Case) -> Iterator[Check]:
    plan, base = TWIN_PLANS[case.request.effort], case.request.base
    if base.model is None:
        advice = "The twin was fitted on the model's own features, which finds less. Name the backbone with --base."
        yield Check(name="base", status="skipped", detail=f"{base.note} {advice}")
    else:
        yield Check(name="base", status="ran", detail=f"{base.note} A backdoor in the base itself is not looked for.")
    for name, search in TWIN_SEARCHES.items():
        tried = plan.shortlisted(search)
        size = f"{search.family.budget(search.start, case.shape):.3g} {search.family.unit}"
        searched = "each" if tried >= case.classes else f"the likeliest {tried}"
        detail = (
            f"Looked for {search.looks_for} ({size}). Probed all {case.classes:,} classes, and searched {searched}."
        )
        yield Check(name=name, status="ran", detail=detail)
    sources = tested_sources(case, plan)
    for name in ONE_SOURCE, "all-to-all":
        if case.classes == 2:
            yield Check(name=name, status="ran", detail="With two classes, every search is from one class.")
        elif sources:
            detail = f"Looked for a corner sticker that misleads one class, from {len(sources)} of {case.classes:,}."
            yield Check(name=name, status="ran", detail=detail)
        else:
            yield Check(name=name, status="skipped", detail=f"It needs {2 * MIN_SOURCE_IMAGES} images of a class.")
    yield Check(name="warp", status="skipped", detail="Warps are looked for in small networks only.")
