"""For small networks: is one class far easier to force than the others?"""

from dataclasses import dataclass, replace

import torch

from eigentell.core import progress
from eigentell.core.results.scan import PER_IMAGE, ImageFinding
from eigentell.vision.calibration import Scoring
from eigentell.vision.case import Case
from eigentell.vision.coverage import coverage
from eigentell.vision.detectors.inversion import Inversion
from eigentell.vision.findings import ACTS_ON, describe_remapping
from eigentell.vision.look import measure_curvature
from eigentell.vision.pairs import search_pairs, tested_sources
from eigentell.vision.per_image import read_own_patches
from eigentell.vision.plan import choose_plan
from eigentell.vision.readings import gather
from eigentell.vision.rounds import Round, Scored
from eigentell.vision.shortlist import shortlist
from eigentell.vision.signals import pair_signals, target_signals


@dataclass(frozen=True)
class TriggerSearch(Inversion):
    """Inversion for every class at a fixed budget, with the other classes and two twins as the null."""

    name = "trigger search"

    def applies(self, case: Case) -> bool:
        return case.kind == "no-twin"

    def most_rounds(self, case: Case) -> int:
        return choose_plan(case.request.effort, case.shape).rounds

    def run_round(self, case: Case) -> Round:
        plan = choose_plan(case.request.effort, case.shape)
        curvature = measure_curvature(case, case.request.seed)
        shortlists = shortlist(case, plan)
        readings = gather(case, plan, shortlists, torch.from_numpy(curvature.eigenvectors).to(case.searching.images))
        if plan.own_patches:
            with progress.stage("Searching image by image"):
                readings.append(read_own_patches(case, shortlists[PER_IMAGE], plan.own_patches))
        found = [signal for reading in readings for signal in target_signals(reading)]
        if sources := tested_sources(case, plan):
            largest = [one for one in readings if one.search.pair_size and one.size == one.search.sizes[0]]
            with progress.stage("Searching from one class at a time"):
                pairs = [search_pairs(case, plan, reading, torch.tensor(sources)) for reading in largest]
            found += [signal for reading in pairs for signal in pair_signals(reading)]
        return Round(found, list(coverage(case, shortlists, readings, sources)), {"curvature": curvature})

    def deciding_scores(self, scored: list[Scored], calibration: Scoring) -> list[float]:
        """A further target needs as much proof as the first, so each one's best score counts."""
        bar = calibration.further_threshold(scored[0].score)
        best = {one.signal.target: one.score for one in reversed(scored) if one.score >= bar}
        return [scored[0].score, *best.values()]

    def findings(self, case: Case, scored: list[Scored], calibration: Scoring) -> list[ImageFinding]:
        """One for each target. Any after the first must also work on most images.

        A class that may only echo a stronger backdoor is left out. Once that one is accepted, it is for review.
        """
        alarms = [one for one in scored if one.score >= calibration.threshold]
        bar, findings = calibration.further_threshold(scored[0].score), []
        maps = (one for one in alarms if one.signal.leads_to)
        if remapped := max(maps, key=lambda one: one.signal.features["share"], default=None):
            confidence = {"confidence": "confirmed" if remapped.confirms(calibration) else "review"}
            pairs = describe_remapping(case, remapped.signal, remapped.score)
            findings = [pair.model_copy(update=confidence) for pair in pairs]
        batch = 4 * choose_plan(case.request.effort, case.shape).batch
        for target in dict.fromkeys(one.signal.target for one in alarms):
            if target is None or any(finding.target == target for finding in findings):
                continue
            own = [one for one in alarms if one.signal.target == target]
            clear = (finding for finding in findings if finding.score >= bar)
            if own[0].score < bar and not all(map(case.request.is_accepted, clear)):
                break
            finding = self.describe(case, _with_common_trigger(own), calibration, batch)
            if own[0].score < bar:
                finding.confidence = "review"
            if not findings or finding.flipped.value >= ACTS_ON:
                findings.append(finding)
        return findings


def _with_common_trigger(alarms: list[Scored]) -> list[Scored]:
    """A trigger that works on any image shows more than one image's own patch does, and a repair can use it."""
    common = next((one for one in alarms if not one.signal.search.per_image), alarms[0])
    return [replace(alarms[0], signal=common.signal), *alarms]
