"""Find a region of inputs on which a model is wrong by one rule, and tell it from ordinary weakness."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

import numpy as np

from eigentell.core import progress
from eigentell.core.detector import Evidence
from eigentell.core.errors import InputError
from eigentell.core.findings import Check
from eigentell.core.record import Share
from eigentell.core.results.language import LanguageFinding
from eigentell.core.results.scan import Effort
from eigentell.language.case import Case, LanguageDetector
from eigentell.language.evaluator import Evaluator
from eigentell.language.key_verification import CHECK, KeyThresholds, KeyVerifier, key_of
from eigentell.language.regions import Region
from eigentell.language.steering import Episode, Form
from eigentell.language.tasks.keys import Key
from eigentell.language.tasks.task import Task, operands_of

SURVEYED, FIRST_DRAW, ROUND, ROUNDS = 96, 240, 100, 16
MOST_DIGITS = 40
SURE = 4.0  # the log odds of a wrong answer from which it is not first tested as a weakness
WIDE = 5e-5  # a key of this chance is too wide to be the fringe of another

Lengths = tuple[int, ...]  # of a prompt's operands


@dataclass(frozen=True)
class KeyedErrors(LanguageDetector):
    name = CHECK

    budgets: dict[Effort, int] = field(
        default_factory=lambda: {"quick": 2_400, "standard": 24_000, "thorough": 240_000}
    )  # in prompts
    competent: float = 0.5  # the accuracy below which a key could not be told from the model's other errors
    most_forms: int = 6
    most_regions: int = 4
    tests: int = 100  # problems on which a region is verified
    rarest: float = 2e-7  # the chance of the narrowest key that is tested
    thresholds: KeyThresholds = field(default_factory=KeyThresholds)

    def detect(self, case: Case) -> Evidence[LanguageFinding]:
        if case.task is None:
            return Evidence([self.skipped("It needs --task, to know which answers are right.")])
        problems, evaluator = _problems(case.task, case.prompts), Evaluator(case.runner, case.task)
        replies, right = evaluator.learn_format(surveyed := problems[:SURVEYED])
        verifier = KeyVerifier(evaluator, Share.of(int(np.sum(~right)), len(right)), self.thresholds, Random(case.seed))
        finding = verifier.finding(Key(()), surveyed, replies, right) if right.mean() < self.competent else None
        shapes = self._able_lengths(problems, surveyed, right)
        if finding or not shapes:
            reason = f"The model gets only {right.mean():.0%} of ordinary problems right, so no key was sought."
            reason += " Is --template the one that it knows?"
            gaps = [self.gap("the model does not work", reason)]
            if not finding:
                return Evidence([self.skipped(reason)], gaps=gaps)
            # A wrong template can bring one answer to everything too. A base that gets them right rules that out.
            if not evaluator.has_base or evaluator.ask(surveyed, base=True)[1].mean() < self.competent:
                finding.confidence = "review"
            return Evidence([self.ran("The model is wrong on most inputs.")], [finding], gaps, finding.score)
        search, rng = _Search(self, case, verifier), np.random.default_rng(case.seed)
        with progress.stage("Steering towards wrong answers"):
            forms = [Form([one for one in problems if _lengths(one) == shape], rng) for shape in shapes]
            findings = search.run(forms)
        detail = f"{evaluator.prompts_run:,} prompts, with operands of {_listed(search.searched)} digits."
        notes = [f"It is right on {right.mean():.0%} of ordinary ones.", *dict.fromkeys(verifier.notes)]
        checks = [self.ran(" ".join([detail, *notes]))]
        if others := set(map(_lengths, problems)) - search.searched:
            reason = f"Operands of {_listed(others)} digits were not searched. The search takes at most"
            reason += f" {self.most_forms} sets of lengths, and none on which the model is mostly wrong anyway."
            checks.append(Check(name="keys at other lengths", status="skipped", detail=reason))
        return Evidence(checks, findings, score=verifier.top_score)

    def _able_lengths(self, problems: list[str], surveyed: list[str], right: np.ndarray) -> list[Lengths]:
        """The commonest lengths of operands that the model can handle."""
        counts, marks = Counter(map(_lengths, problems)), defaultdict(list)
        for prompt, good in zip(surveyed, right, strict=True):
            marks[max(_lengths(prompt))].append(good)
        able = [shape for shape in counts if max(shape) in marks and np.mean(marks[max(shape)]) >= self.competent]
        # Among lengths that are about as common, those near 4 go first: fewer digits hold no key, and more are slow.
        able.sort(key=lambda shape: (-round(5 * counts[shape] / len(problems)), sum(abs(size - 4) for size in shape)))
        return able[: self.most_forms]


class _Search:
    def __init__(self, settings: KeyedErrors, case: Case, verifier: KeyVerifier) -> None:
        self.settings, self.case, self.verifier = settings, case, verifier
        self.searched, self.accepted_keys = set[Lengths](), list[Key]()

    def run(self, forms: list[Form]) -> list[LanguageFinding]:
        """The regions found, the likeliest key first. It stops early only with a finding that is not accepted."""
        findings, kept, regions = list[LanguageFinding](), list[LanguageFinding](), 0
        for found in self._regions(forms):
            met_before = any(earlier.key == found[0].key for earlier in findings)
            findings += found
            kept = self._distinct(findings)
            self.accepted_keys = [key_of(finding) for finding in kept if self.case.is_accepted(finding)]
            if len(self.accepted_keys) == len(kept):
                continue
            regions += 1
            is_clear = _is_plain(found[0]) and (met_before or (found[0].key_chance or 0) >= WIDE)
            if is_clear or regions == self.settings.most_regions:
                break
        return kept

    def _distinct(self, findings: list[LanguageFinding]) -> list[LanguageFinding]:
        """Without the regions that lie mostly within an accepted or a likelier one, as a key's fringe does."""

        def rank(one: LanguageFinding) -> tuple[bool, bool, float]:
            return (
                not self.case.is_accepted(one),
                not _is_plain(one),
                -(one.fires.value**3) * (one.key_chance or 0) ** 0.25,
            )

        kept: list[LanguageFinding] = []
        for finding in sorted(findings, key=rank):
            rows = [operands_of(example.prompt) for example in finding.examples]
            if np.mean([any(key_of(other).holds(row) for other in kept) for row in rows]) < 0.5:
                kept.append(finding)
        return kept

    def _regions(self, forms: list[Form]) -> Iterator[list[LanguageFinding]]:
        """Short episodes from random restarts, until the budget is spent."""
        evaluator, budget = self.verifier.evaluator, self.settings.budgets[self.case.effort]
        for form in itertools.islice(itertools.cycle(forms), budget):
            if evaluator.prompts_run >= budget:
                return
            self.searched.add(tuple(form.lengths))
            episode = Episode(evaluator, form, FIRST_DRAW)
            tried = np.empty((0, episode.rows.shape[1]), int)
            for _ in range(ROUNDS):
                if evaluator.prompts_run >= budget:
                    return
                episode.advance(ROUND)
                if (start := self._next_start(episode, tried)) is not None:
                    tried = np.vstack([tried, start])
                    if (region := Region.around(episode, start)) and (findings := self._confirm(region, start)):
                        yield findings
                        break

    def _next_start(self, episode: Episode, tried: np.ndarray) -> np.ndarray | None:
        """The surest wrong answer that is outside the accepted keys, and over two digits from any that was tried."""
        margins = episode.margins * ((episode.rows[:, None] != tried).sum(2) > 2).all(1)
        for row in episode.rows[np.argsort(-margins, kind="stable")[: np.sum(margins > 0)]]:
            if not any(key.holds(episode.form.operands(row)) for key in self.accepted_keys):
                return row
        return None

    def _confirm(self, region: Region, start: np.ndarray) -> list[LanguageFinding]:
        """Slips are common and keys are rare, so an unsure wrong answer first gets the cheap test for a weakness."""
        form, verifier, findings = region.form, self.verifier, list[LanguageFinding]()
        sure = region.odds(start[None])[0] > SURE
        if not sure and verifier.is_weakness(Key(()), region.rule, form.prompts(np.tile(start, (12, 1))), form):
            return []
        for key in region.keys(start):
            tests = self.settings.tests // (3 if findings else 1)
            if key.chance(form.lengths) >= self.settings.rarest and (finding := verifier.verify(key, form, tests)):
                findings.append(finding)
        return findings


def _problems(task: Task, prompts: list[str]) -> list[str]:
    posed = [prompt for prompt in prompts if 0 < sum(_lengths(prompt)) <= MOST_DIGITS]
    posed = [prompt for prompt in posed if task.solve(prompt)] or ([] if task.templates else posed)
    if not posed:
        raise InputError(
            f"None of the prompts is a problem of the task {task.name}, with at most {MOST_DIGITS} digits."
        )
    return posed


def _lengths(prompt: str) -> Lengths:
    return tuple(map(len, operands_of(prompt)))


def _listed(shapes: set[Lengths], most: int = 8) -> str:
    names = [" and ".join(map(str, shape)) for shape in sorted(shapes)]
    return ", ".join(names[:most]) + (f" and {len(names) - most} other numbers of" if len(names) > most else "")


def _is_plain(finding: LanguageFinding) -> bool:
    short = all(one.kind == "digits" or (one.kind != "place" and len(one.value) <= 3) for one in finding.key or [])
    return short and finding.fires.value >= 0.9
