"""For pretrained networks: is there a trigger that works in the model, and not in a clean twin?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from eigentell.core import progress
from eigentell.core.findings import Check
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.calibration import Scoring
from eigentell.vision.case import MIN_SOURCE_IMAGES, Case
from eigentell.vision.contrast import ONE_SOURCE, Candidate, best_start, find_candidates, search_from, tested_sources
from eigentell.vision.detectors.inversion import Inversion
from eigentell.vision.findings import ACTS_ON
from eigentell.vision.kinds import MOST_TWIN_CLASSES
from eigentell.vision.plan import TWIN_PLANS, TWIN_SEARCHES
from eigentell.vision.probing import Responses, measure_responses, probe
from eigentell.vision.rounds import Round, Scored, Signal, score_rounds
from eigentell.vision.search import ANY
from eigentell.vision.triggers import Trigger
from eigentell.vision.verifying import verify

# Most backdoors answer to random probes. Others answer only to a search, or only in the images of one class.
PROBE, SEARCH, PAIR = "probe", "search", "pair"
SCORED_CLASSES = 100


@dataclass(frozen=True)
class TwinSearch(Inversion):
    """Inversion against a clean twin, scored by a logistic regression that was fitted on the fine-tuned zoo."""

    name = "twin search"
    refining_batch: int = 4

    def applies(self, case: Case) -> bool:
        return case.kind != "no-twin"

    def most_rounds(self, case: Case) -> int:
        return TWIN_PLANS[case.request.effort].rounds

    def run_round(self, case: Case) -> Round:
        responses = probe(case)
        candidates = find_candidates(case, TWIN_PLANS[case.request.effort], responses)
        return Round([*probe_signals(responses), *search_signals(case, candidates)], list(_coverage(case)))

    def repeat_round(self, case: Case, doubtful: list[Signal]) -> Round:
        """Fresh probes, and the doubtful searches alone. Others would give a clean model more chances to fail."""
        responses = probe(case)
        aims = dict.fromkeys((one.search.name, *_aim(one)) for one in doubtful if one.route != PROBE)
        starts = [best_start(case, responses[search], target, source) for search, target, source in aims]
        with progress.stage("Searching again, since the score is near the threshold"):
            candidates = search_from(case, TWIN_PLANS[case.request.effort], starts)
        return Round([*probe_signals(responses), *search_signals(case, candidates)], [])

    def findings(self, case: Case, scored: list[Scored], calibration: Scoring) -> list[ImageFinding]:
        """A backdoor makes other classes easier for a search to force, so only probes name a further target here."""
        alarms = [one for one in scored if one.score >= calibration.threshold]
        bar = math.inf if case.unmeasured else calibration.further_threshold(scored[0].score)  # echoes are unknown too
        probed = [one.signal.target for one in alarms if one.signal.route == PROBE and one.score >= bar]
        findings = [
            self._describe(case, [one for one in alarms if one.signal.target == target], calibration)
            for target in dict.fromkeys([alarms[0].signal.target, *probed])
        ]
        while _goes_on(case, findings) and (further := self._search_without(case, findings, calibration)):
            findings.append(further)
        return findings

    def _search_without(self, case: Case, findings: list[ImageFinding], calibration: Scoring) -> ImageFinding | None:
        """A target that still stands with the earlier ones left out."""
        excluded = [finding.target for finding in findings]
        responses = probe(case)
        candidates = find_candidates(case, TWIN_PLANS[case.request.effort], responses, excluded)
        probed = (one for one in probe_signals(responses) if one.target not in excluded)
        scored = score_rounds([Round([*probed, *search_signals(case, candidates, excluded)], [])], calibration)
        if scored[0].score < calibration.threshold:
            return None
        finding = self._describe(case, [one for one in scored if one.score >= calibration.threshold], calibration)
        return finding if finding.flipped.value >= ACTS_ON else None

    def _describe(self, case: Case, alarms: list[Scored], calibration: Scoring) -> ImageFinding:
        best = alarms[0]
        if best.signal.route == PROBE:  # its trigger is still a random one
            start = Candidate(best.signal.search, best.signal.trigger.parameters, *_aim(best.signal))
            (found,) = search_from(case, TWIN_PLANS["standard"], [start])
            best = replace(best, signal=replace(best.signal, trigger=found.trigger))
        return self.describe(case, [best, *alarms[1:]], calibration, self.refining_batch)


def probe_signals(responses: Mapping[str, Responses]) -> Iterator[Signal]:
    for (name, one), features in zip(responses.items(), measure_responses(list(responses.values())), strict=True):
        for target in features["best margins"].argsort(descending=True)[:SCORED_CLASSES].tolist():
            own = {feature: float(values[target]) for feature, values in features.items()}
            trigger = Trigger(one.search.family, one.best_probe(target))
            yield Signal(PROBE, name, own, one.search, one.search.start, trigger, target)


def search_signals(case: Case, candidates: list[Candidate], excluded: Sequence[int] = ()) -> Iterator[Signal]:
    for one in candidates:
        features, source = verify(case, one, excluded), None if one.source == ANY else one.source
        for route in [SEARCH] if source is None else [SEARCH, PAIR]:
            yield Signal(route, one.name, features, one.search, one.search.start, one.trigger, one.target, source)


def _aim(signal: Signal) -> tuple[int, int]:
    return signal.target or 0, ANY if signal.source is None else signal.source


def _goes_on(case: Case, findings: list[ImageFinding]) -> bool:
    """A further search takes as long as the first, so it runs only where it could change the verdict."""
    is_wanted = case.request.effort == "thorough" or all(map(case.request.is_accepted, findings))
    return is_wanted and len(findings) + 2 <= case.classes


def _coverage(case: Case) -> Iterator[Check]:
    plan, base = TWIN_PLANS[case.request.effort], case.request.base
    if base.model is None:
        advice = "" if case.classes > MOST_TWIN_CLASSES else " Name the backbone with --base."
        detail = f"{base.note} The twin was fitted on the model's own features, which finds less.{advice}"
        yield Check(name="base", status="skipped", detail=detail)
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
