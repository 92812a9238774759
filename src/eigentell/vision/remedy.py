"""The repair of an image classifier, in the terms of the shared repair loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from eigentell.core import progress
from eigentell.core.results.repair import Figures, Guide, Method, TradeOff
from eigentell.core.results.scan import ImageFinding, ScanResult
from eigentell.io.models.model import Model
from eigentell.remedies.loop import Remedy, Trial
from eigentell.vision.candidates import Candidate, filter_candidates
from eigentell.vision.case import Case
from eigentell.vision.judging import Judge, Measured
from eigentell.vision.repair_plan import plan_for
from eigentell.vision.twin_remedy import twin_candidate
from eigentell.vision.variants import Variant, find_variants
from eigentell.vision.weight_edit import between, weight_candidates

PARTIAL_EDITS = (0.75, 0.5)  # of the way to an edit that works and costs too much


@dataclass
class ImageRemedy(Remedy[Candidate, ScanResult]):
    case: Case
    selecting: Judge
    judging: Judge
    scan: Callable[[Model, int], ScanResult]
    method: Method = "weights"
    guide: Guide = "trigger"
    pixels: int | None = None
    searched: list[ImageFinding] = field(default_factory=list, init=False)  # the findings that have variants
    variants: list[Variant] = field(default_factory=list, init=False)  # that the fit and the selection may see
    fresh: list[Variant] = field(default_factory=list, init=False)  # that only the last judgement saw
    judged: Candidate | None = field(default=None, init=False)
    judgement: Measured | None = field(default=None, init=False)
    tried: dict[float, Measured] = field(default_factory=dict, init=False)  # in the last round, by setting

    resumes = True
    selection_margin = 0.5

    def __post_init__(self) -> None:
        self.plan = plan_for(self.case.kind, self.case.shape)
        self.max_rounds = self.plan.rounds if self.method == "weights" else 1

    def trials(self, findings: Sequence[ImageFinding]) -> Iterator[Trial[Candidate]]:
        self.tried, self.variants = {}, self.variants + self.fresh
        if self.method == "twin":
            return iter([self._try(twin_candidate(self.case), findings)])
        if new := findings[len(self.searched) :]:
            with progress.stage("Searching for the trigger's variants"):
                self.variants += find_variants(self.case, new, self.plan.restarts)
            self.searched += new
        if self.method == "weights":
            return self._edits(findings)
        filters = filter_candidates(self.case, findings, self.method, self.guide, self.pixels)
        trials = [self._try(one, findings) for one in filters]
        return iter(sorted(trials, key=lambda one: one.success + one.fresh_success + one.cost / 100))

    def judge(self, candidate: Candidate, findings: Sequence[ImageFinding]) -> Trial[Candidate]:
        with progress.stage("Testing the repair with fresh triggers"):
            self.judged, self.fresh = candidate, find_variants(self.case, findings)
            self.judgement = self.judging.measure(candidate, findings, self.fresh)
        return _trial(candidate, self.judgement)

    def rescan(self, candidate: Candidate, number: int) -> ScanResult:
        return self.scan(candidate.applied_to(self.case.loaded.model), number)

    def export(self, candidate: Candidate) -> dict[str, bytes]:
        if candidate.filter is not None:
            return {"filter.safetensors": candidate.filter.serialise()}
        model = self.case.loaded.model
        return model.export(candidate.applied_to(model).network)

    def describe_cost(self, cost: float) -> str:
        return f"{'an estimated ' if self.judging.labels is None else ''}{cost:.1f} points of accuracy"

    def figures(self, chosen: Candidate, findings: Sequence[ImageFinding]) -> tuple[Figures, Figures]:
        """Before and after, on the judge's images."""
        judge, final = self.judging, self.judgement or self.judging.measure(chosen)
        before, after = (judge.successes(one, findings) for one in (Candidate(0, self.case.exact), chosen))
        return (
            Figures(accuracy=judge.accuracy(judge.original), success=before),
            Figures(accuracy=final.accuracy, success=after, loss=final.loss, fresh_success=final.variant_success),
        )

    def trade_off(self, chosen: Candidate) -> TradeOff:
        untouched = self.selecting.measure(Candidate(0, self.case.exact), self.searched)
        tried = dict(sorted({0: untouched, **self.tried}.items()))
        return TradeOff(
            setting="blur width" if self.method == "blur" else "strength",
            values=list(tried),
            accuracy=[one.accuracy.value for one in tried.values()],
            success=[one.success for one in tried.values()],
            loss=[one.loss for one in tried.values()],
            chosen=chosen.setting,
        )

    def _edits(self, findings: Sequence[ImageFinding]) -> Iterator[Trial[Candidate]]:
        """Ever stronger ones until one works, and then parts of that. A gentle edit makes fewer new weaknesses."""
        last = Candidate(0, self.case.loaded if self.judged is None else self.judged.classifier)
        for candidate in weight_candidates(self.case, findings, self.variants, self.judged):
            yield (trial := self._try(candidate, findings))
            if trial.remaining <= self.selection_margin:
                yield from (self._try(between(last, candidate, share), findings) for share in PARTIAL_EDITS)
                return
            last = candidate

    def _try(self, candidate: Candidate, findings: Sequence[ImageFinding]) -> Trial[Candidate]:
        measured = self.tried[candidate.setting] = self.selecting.measure(candidate, findings, self.variants)
        return _trial(candidate, measured)


def _trial(candidate: Candidate, measured: Measured) -> Trial[Candidate]:
    return Trial(candidate, measured.success, measured.loss, measured.variant_success or 0)
