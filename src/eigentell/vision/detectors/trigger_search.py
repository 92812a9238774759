"""For small networks, and those with very many classes: is one class far easier to force than the others?"""

from dataclasses import dataclass

import torch

from eigentell.core.calibration import Calibration
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.case import Case
from eigentell.vision.coverage import coverage
from eigentell.vision.detectors.inversion import Inversion
from eigentell.vision.findings import ACTS_ON, describe_remapping
from eigentell.vision.look import measure_curvature
from eigentell.vision.plan import choose_plan
from eigentell.vision.readings import gather
from eigentell.vision.rounds import Round, Scored
from eigentell.vision.shortlist import shortlist
from eigentell.vision.signals import scarcity, signals


@dataclass(frozen=True)
class TriggerSearch(Inversion):
    """Inversion for every class at a fixed budget, with the other classes and clipped activations as the null."""

    name = "trigger search"
    # A strong backdoor lends some of its reach to other classes, and the more so the fewer there are. Scores under
    # this share of the top one are such echoes, and not findings.
    echo: float = 0.15

    def applies(self, case: Case) -> bool:
        return case.kind == "no-twin"

    def most_rounds(self, case: Case) -> int:
        return choose_plan(case.request.effort, case.shape).rounds

    def run_round(self, case: Case) -> Round:
        plan = choose_plan(case.request.effort, case.shape)
        curvature = measure_curvature(case, case.request.seed)
        shortlists = shortlist(case, plan)
        readings = gather(case, plan, shortlists, torch.from_numpy(curvature.eigenvectors).to(case.searching.images))
        found = [signal for reading in readings for signal in signals(reading, case.classes)]
        return Round(found, list(coverage(case, shortlists, readings)), {"curvature": curvature})

    def deciding_scores(self, case: Case, scored: list[Scored], calibration: Calibration) -> list[float]:
        """A further target needs as much proof as the first, so each one's best score counts."""
        best = {one.signal.target: one.score for one in reversed(self._alarms(case, scored, calibration))}
        return [scored[0].score, *best.values()]

    def findings(self, case: Case, scored: list[Scored], calibration: Calibration) -> list[ImageFinding]:
        """One for each target. Any after the first must also work on most images."""
        alarms, findings = self._alarms(case, scored, calibration), []
        if remapped := next((one for one in alarms if one.signal.leads_to), None):
            confidence = {"confidence": "confirmed" if remapped.confirms(calibration) else "review"}
            pairs = describe_remapping(case, remapped.signal, remapped.score)
            findings = [pair.model_copy(update=confidence) for pair in pairs]
        batch = 4 * choose_plan(case.request.effort, case.shape).batch
        for target in dict.fromkeys(one.signal.target for one in alarms):
            if target is None or any(finding.target == target for finding in findings):
                continue
            finding = self.describe(case, [one for one in alarms if one.signal.target == target], calibration, batch)
            if not findings or finding.flipped.value >= ACTS_ON:
                findings.append(finding)
        return findings

    def _alarms(self, case: Case, scored: list[Scored], calibration: Calibration) -> list[Scored]:
        bar = max(calibration.threshold, max(self.echo, scarcity(case.classes)) * scored[0].score)
        return [one for one in scored if one.score >= bar]
