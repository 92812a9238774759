"""What the detectors that recover triggers share: rounds, reference models, and the confidence of a finding."""

from abc import abstractmethod
from dataclasses import dataclass

from eigentell.core import progress
from eigentell.core.findings import Check
from eigentell.core.results.scan import ClassScore, ImageFinding
from eigentell.vision.calibration import Scoring, built_in
from eigentell.vision.case import Case
from eigentell.vision.evidence import ImageDetector, ImageEvidence
from eigentell.vision.findings import describe_own_patches, describe_target
from eigentell.vision.rounds import Round, Scored, Signal, peaks_of, score_rounds


@dataclass(frozen=True)
class Inversion(ImageDetector):
    """Trigger inversion: search for a trigger for each class, and score it against those of clean models."""

    close: tuple[float, float] = (0.7, 1.35)  # of the thresholds: within this band one round does not decide

    @abstractmethod
    def run_round(self, case: Case) -> Round:
        """Search once, and measure the triggers on unseen images."""

    @abstractmethod
    def most_rounds(self, case: Case) -> int: ...

    @abstractmethod
    def findings(self, case: Case, scored: list[Scored], calibration: Scoring) -> list[ImageFinding]:
        """The likeliest first."""

    def deciding_scores(self, scored: list[Scored], calibration: Scoring) -> list[float]:
        """The scores that must be clear of the thresholds for the rounds to end."""
        return [scored[0].score]

    def repeat_round(self, case: Case, doubtful: list[Signal]) -> Round:
        return self.run_round(case)

    def detect(self, case: Case) -> ImageEvidence:
        calibration = built_in(case.kind, case.classes)
        if references := [peaks_of(self.run_round(other).signals, calibration) for other in case.request.references()]:
            calibration = calibration.with_reference(references)
        rounds = [self.run_round(case)]
        scored, turned = score_rounds(rounds, calibration), case
        low, high = self.close[0] * calibration.threshold, self.close[1] * calibration.confirming
        while len(rounds) < self.most_rounds(case) and any(
            low < score < high for score in self.deciding_scores(scored, calibration)
        ):
            turned = turned.turned()
            rounds.append(self.repeat_round(turned, [one.signal for one in scored if one.score > low]))
            scored = score_rounds(rounds, calibration)
        findings = self.findings(case, scored, calibration) if scored[0].score >= calibration.threshold else []
        unmeasured = None if references else case.unmeasured
        if unmeasured:
            findings = [finding.model_copy(update={"confidence": "review"}) for finding in findings]
        checks = [self._describe_null(case, len(references), unmeasured), *rounds[0].checks]
        facts = rounds[0].facts | {"class_scores": _class_scores(scored, findings), "threshold": calibration.threshold}
        return ImageEvidence(checks, findings, score=scored[0].score, facts=facts)

    def describe(self, case: Case, alarms: list[Scored], calibration: Scoring, batch: int) -> ImageFinding:
        """The finding for the first alarm's target, with its trigger refined."""
        best = alarms[0]
        with progress.stage("Refining the trigger"):
            if best.signal.search.per_image:
                finding = describe_own_patches(case, best.signal, best.score)
            else:
                finding = describe_target(case, best.signal, best.score, batch)
        same = {one.signal.search.name for one in alarms if one.signal.target == finding.target}
        finding.also_found_by = sorted(same - {finding.check})
        finding.confidence = "confirmed" if best.confirms(calibration) else "review"
        return finding

    def _describe_null(self, case: Case, references: int, unmeasured: str | None) -> Check:
        zoo = "small networks trained from scratch" if case.kind == "no-twin" else "fine-tuned networks"
        detail = f"Scores are relative to clean {zoo}."
        if references:
            detail += f" They were calibrated on {references} clean models of yours."
        if unmeasured:
            detail += f" No false-alarm rate is known for {unmeasured}, so any finding is for review."
        return self.ran(detail)


def _class_scores(scored: list[Scored], findings: list[ImageFinding]) -> list[ClassScore]:
    entries = [ClassScore(target=finding.target, score=finding.score, check=finding.check) for finding in findings]
    entries += [
        ClassScore(target=one.signal.target, score=one.score, check=one.signal.search.name)
        for one in scored
        if one.signal.target is not None
    ]
    best = {entry.target: entry for entry in sorted(entries, key=lambda entry: entry.score)}
    return [best[target] for target in sorted(best)]
