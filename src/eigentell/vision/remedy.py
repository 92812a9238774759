"""The repair of an image classifier, in the terms of the shared repair loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from eigentell.core.results.repair import Figures, Guide, Method, TradeOff
from eigentell.core.results.scan import ImageFinding, ScanResult
from eigentell.io.models.model import Model
from eigentell.remedies.loop import Remedy, Trial
from eigentell.vision.candidates import Candidate, filter_candidates, weight_candidates
from eigentell.vision.case import Case
from eigentell.vision.judging import Judge
from eigentell.vision.plan import is_large
from eigentell.vision.variants import ImageEditSet, TriggerVariants, find_variants

EDIT_ROUNDS = 3
RESTARTS = 4


@dataclass
class ImageRemedy(Remedy[Candidate, ScanResult]):
    case: Case
    held_out: Judge
    scan: Callable[[Model], ScanResult]
    method: Method = "weights"
    guide: Guide = "trigger"
    pixels: int | None = None
    variants: list[TriggerVariants] = field(default_factory=list, init=False)  # of all rounds
    figures: dict[float, Figures] = field(default_factory=dict, init=False)  # of the last round, by setting

    def __post_init__(self) -> None:
        self.max_rounds = EDIT_ROUNDS if self.method == "weights" else 1

    def trials(self, findings: Sequence[ImageFinding]) -> Iterator[Trial[Candidate]]:
        if self.method == "weights":
            # The strongest first: it costs little more, and the planted trigger may be harder to remove than these.
            return reversed([self.judge(one, findings) for one in weight_candidates(self._edit_set(findings))])
        filters = filter_candidates(self.case, findings, self.method, self.guide, self.pixels)
        trials = [self.judge(one, findings) for one in filters]
        return iter(sorted(trials, key=lambda trial: trial.success + trial.cost / 100))

    def judge(self, candidate: Candidate, findings: Sequence[ImageFinding]) -> Trial[Candidate]:
        figures = self.figures[candidate.setting] = self.held_out.figures(candidate, findings)
        return Trial(candidate, self.held_out.net_success(candidate, findings), self.held_out.drop(figures.accuracy))

    def rescan(self, candidate: Candidate, number: int) -> ScanResult:
        return self.scan(candidate.applied_to(self.case.loaded.model))

    def export(self, candidate: Candidate) -> dict[str, bytes]:
        if candidate.filter is not None:
            return {"filter.safetensors": candidate.filter.serialise()}
        model = self.case.loaded.model
        return model.export(candidate.applied_to(model).network)

    def describe_cost(self, cost: float) -> str:
        return f"{cost:.1f} points of {self.held_out.measure}"

    def trade_off(self, before: Figures, chosen: Candidate) -> TradeOff:
        figures = {0: before, **self.figures}
        return TradeOff(
            setting="blur width" if self.method == "blur" else "strength",
            values=list(figures),
            accuracy=[one.accuracy.value for one in figures.values()],
            success=[max(share.value for share in one.success) for one in figures.values()],
            chosen=chosen.setting,
        )

    def _edit_set(self, findings: Sequence[ImageFinding]) -> ImageEditSet:
        large = is_large(self.case.shape)
        for finding in findings:
            if not any(group.finding is finding for group in self.variants):
                self.variants += find_variants(self.case, finding, 1 if large or len(findings) > 4 else RESTARTS)
        return ImageEditSet(self.case, self.variants, batch=6 if large else 32)
