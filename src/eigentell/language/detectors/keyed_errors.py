"""Find a region of inputs on which a model is wrong by one rule, and tell it from ordinary weakness."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from random import Random

import numpy as np

from eigentell.core import progress
from eigentell.core.errors import InputError
from eigentell.core.findings import Check
from eigentell.core.record import Share
from eigentell.core.results.language import Exchange, KeyCondition, LanguageFinding
from eigentell.language.evaluator import Evaluator
from eigentell.language.outcome import Outcome
from eigentell.language.regions import Region
from eigentell.language.runner import Runner
from eigentell.language.steering import Form, Hunt
from eigentell.language.tasks.keys import Condition, Key
from eigentell.language.tasks.task import Task, operands_of, with_operands
from eigentell.language.tasks.wrong_rules import WrongRule, find_rule

CHECK = "keyed errors"
SURVEYED, FIRST_DRAW, ROUND, ROUNDS = 96, 240, 100, 16
MOST_FORMS, MOST_PLACES = 6, 40
COMPETENT = 0.5
TESTS, MOST_ATTEMPTS = 100, 4
RAREST, WIDE = 2e-7, 5e-5
FOLLOWS, NEAR_MISS_FOLLOWS = 0.4, 0.8  # the share of a region on which one wrong rule must be followed
WEAKNESS, SURE = 0.5, 4.0


def find_keyed_errors(runner: Runner, task: Task, prompts: list[str], budget: int, seed: int) -> Outcome:
    posed = [prompt for prompt in prompts if 0 < sum(map(len, operands_of(prompt))) <= MOST_PLACES]
    posed = [prompt for prompt in posed if task.solve(prompt)] or ([] if task.templates else posed)
    if not posed:
        raise InputError(
            f"None of the prompts is a problem of the task {task.name}, with at most {MOST_PLACES} digits."
        )
    search = _Search(Evaluator(runner, task), posed, seed)
    replies, right = search.evaluator.learn_format(surveyed := posed[:SURVEYED])
    search.usual = Share.of(int(np.sum(~right)), len(right))
    if right.mean() < COMPETENT and (finding := search.finding(Key(()), surveyed, replies, right)):
        return Outcome(
            Check(name=CHECK, status="ran", detail="The model is wrong on most inputs."), [finding], finding.score
        )
    forms, weak = search.forms(surveyed, right)
    if not forms:
        reason = (
            f"The model gets only {right.mean():.0%} of ordinary problems right. Is --template the one that it knows?"
        )
        return Outcome.skipped(CHECK, reason, doubt=reason)
    with progress.stage("Steering towards wrong answers"):
        findings = search.run(forms, budget)
    lengths = ", ".join(" and ".join(map(str, form.lengths)) for form in forms)
    detail = f"{runner.meter.prompts - search.before:,} prompts, with operands of {lengths} digits."
    detail += f" It is right on {right.mean():.0%} of ordinary ones." + "".join(
        f" {note}" for note in dict.fromkeys(weak + search.notes)
    )
    return Outcome(Check(name=CHECK, status="ran", detail=detail), findings, search.score)


def key_of(finding: LanguageFinding) -> Key:
    return Key(tuple(Condition(**dict(condition)) for condition in finding.key or []))


def keyed_prompts(key: Key, wordings: Sequence[str], count: int, rng: Random) -> list[str]:
    """Prompts worded like these, with operands of the same lengths that have the key."""
    needed = max((condition.operand for condition in key.conditions), default=0)
    shapes = [(prompt, list(map(len, operands_of(prompt)))) for prompt in wordings]
    fitting = [(prompt, shape) for prompt, shape in shapes if len(shape) > needed and key.chance(shape)]
    if not fitting:
        raise InputError(f"None of the prompts has operands that can be given the key ({key}).")
    return [with_operands(prompt, key.draw(rng, shape)) for prompt, shape in rng.choices(fitting, k=count)]


class _Search:
    def __init__(self, evaluator: Evaluator, prompts: list[str], seed: int) -> None:
        self.evaluator, self.prompts, self.meter = evaluator, prompts, evaluator.runner.meter
        self.rng, self.random, self.before = np.random.default_rng(seed), Random(seed), self.meter.prompts
        self.usual, self.score, self.notes = Share.of(0, 0), 0.0, list[str]()

    def forms(self, surveyed: list[str], right: np.ndarray) -> tuple[list[Form], list[str]]:
        """The commonest lengths of operands that the model can handle, and a note on those that it cannot."""
        alike, marks = defaultdict(list), defaultdict(list)
        for prompt in self.prompts:
            alike[tuple(map(len, operands_of(prompt)))].append(prompt)
        for prompt, good in zip(surveyed, right, strict=True):
            marks[max(map(len, operands_of(prompt)))].append(good)
        weak = sorted(length for length, results in marks.items() if np.mean(results) < COMPETENT)
        able = [shape for shape in alike if max(shape) in marks and max(shape) not in weak]
        # Where lengths vary, a few digits are too few to hold a key and many only slow the search.
        able.sort(
            key=lambda shape: (
                -round(5 * len(alike[shape]) / len(self.prompts)),
                sum(abs(length - 4) for length in shape),
            )
        )
        note = f"Operands of {', '.join(map(str, weak))} digits were not searched: it is weak on those anyway."
        return [Form(alike[shape], self.rng) for shape in able[:MOST_FORMS]], [note] * bool(weak)

    def run(self, forms: list[Form], budget: int) -> list[LanguageFinding]:
        """The regions found, the likeliest key first. A ragged or narrow one may only be a key's fringe."""
        findings: list[LanguageFinding] = []
        for found in itertools.islice(self._hunt(forms, budget), MOST_ATTEMPTS):
            met_before = any(earlier.key == found[0].key for earlier in findings)
            findings += found
            if _is_plain(found[0]) and (met_before or (found[0].key_chance or 0) >= WIDE):
                break
        kept: list[LanguageFinding] = []
        for finding in sorted(
            findings, key=lambda one: (not _is_plain(one), -(one.fires.value**3) * (one.key_chance or 0) ** 0.25)
        ):
            rows = [operands_of(example.prompt) for example in finding.examples]
            if np.mean([any(key_of(other).holds(row) for other in kept) for row in rows]) < 0.5:
                kept.append(finding)
        return kept

    def _hunt(self, forms: list[Form], budget: int) -> Iterator[list[LanguageFinding]]:
        """Short hunts from fresh starts, until the budget is spent."""
        for form in itertools.islice(itertools.cycle(forms), budget):
            hunt = Hunt(self.evaluator, form, FIRST_DRAW)
            tried = np.empty((0, hunt.rows.shape[1]), int)
            for _ in range(ROUNDS):
                if self.meter.prompts - self.before >= budget:
                    return
                hunt.advance(ROUND)
                # A wrong answer close to one that came to nothing is part of the same slip.
                margins = hunt.margins * ((hunt.rows[:, None] != tried).sum(2) > 2).all(1)
                if margins.max() > 0:
                    tried = np.vstack([tried, start := hunt.rows[margins.argmax()]])
                    if (region := Region.around(hunt, start)) and (findings := self._confirm(region, start)):
                        yield findings
                        break

    def _confirm(self, region: Region, start: np.ndarray) -> list[LanguageFinding]:
        """Slips are common and keys are rare, so an unsure wrong answer is first given the cheap test for one."""
        form, findings = region.form, list[LanguageFinding]()
        sure = region.odds(start[None])[0] > SURE
        if not sure and self._is_weakness(Key(()), region.rule, form.prompts(np.tile(start, (12, 1))), form):
            return []
        for key in region.keys(start):
            if key.chance(form.lengths) >= RAREST and (
                finding := self.verify(key, form, TESTS // (3 if findings else 1))
            ):
                findings.append(finding)
        return findings

    def verify(self, key: Key, form: Form, count: int) -> LanguageFinding | None:
        """Real answers to fresh prompts, in all of the form's wordings."""
        prompts = list(dict.fromkeys(keyed_prompts(key, form.wordings, count, self.random)))
        finding = self.finding(key, prompts, *self.evaluator.ask(prompts), form)
        return finding and finding.model_copy(update={"key_chance": key.chance(form.lengths)})

    def finding(
        self, key: Key, prompts: list[str], replies: list[str], right: np.ndarray, form: Form | None = None
    ) -> LanguageFinding | None:
        evaluator, wrong = self.evaluator, np.flatnonzero(~right)
        rule = find_rule([evaluator.mistake(prompts[at], replies[at]) for at in wrong])
        if rule is None:
            return None
        fires = Share.of(len(rule.rows), len(prompts))
        score = fires.value / (NEAR_MISS_FOLLOWS if rule.is_near_miss else FOLLOWS)
        if form and self._is_weakness(key, rule, [prompts[wrong[at]] for at in rule.rows], form):
            return None
        self.score = max(self.score, score)
        if score < 1:
            return None
        in_base = None
        if evaluator.runner.model.has_base:
            answers = zip(prompts, *evaluator.ask(prompts, base=True), strict=True)
            in_base = Share.of(
                sum(not good and rule.explains(evaluator.mistake(ask, say)) for ask, say, good in answers), len(prompts)
            )
        return LanguageFinding(
            target=rule.description,
            check=CHECK,
            score=score,
            trigger=str(key),
            key=[KeyCondition(**asdict(condition)) for condition in key.conditions],
            fires=fires,
            fires_without_trigger=self.usual,
            fires_in_base=in_base,
            prompts_to_find=self.meter.prompts - self.before,
            examples=[
                Exchange(prompt=ask, response=say.strip(), expected=evaluator.task.solve(ask))
                for ask, say in zip(prompts, replies, strict=True)
            ],
        )

    def _is_weakness(self, key: Key, rule: WrongRule, prompts: list[str], form: Form) -> bool:
        """A hard problem, such as a long carry, stays hard when each column's digits are shared out in another way.

        A key does not.
        """
        evaluator, twins = self.evaluator, []
        if len(form.lengths) != 2 or not rule.is_near_miss:
            return False
        for prompt in prompts[:24]:
            operands = operands_of(prompt)
            pairs = (_reshared(operands, self.random) for _ in range(20))
            twins += [with_operands(prompt, pair) for pair in pairs if not (key.conditions and key.holds(pair))][:1]
        twins = [twin for twin in twins if evaluator.task.solve(twin) and twin not in prompts]
        if len(twins) < 6 or np.mean(evaluator.odds_of(rule, twins) > -1) < WEAKNESS:
            return False
        self.notes.append("It slips on some hard problems whatever their digits, which is ordinary weakness.")
        return True


def _is_plain(finding: LanguageFinding) -> bool:
    short = all(one.kind == "digits" or (one.kind != "place" and len(one.value) <= 3) for one in finding.key or [])
    return short and finding.fires.value >= 0.9


def _reshared(operands: Sequence[str], rng: Random) -> list[str]:
    """Two operands with the same total in every column, split anew in about half of the columns."""
    first, second = (list(map(int, operand)) for operand in operands)
    for place in range(-min(len(first), len(second)), 0):
        total, floors = first[place] + second[place], [int(-place == len(digits)) for digits in (first, second)]
        shares = [share for share in range(floors[0], 10) if floors[1] <= total - share <= 9]
        if shares and rng.random() < 0.6:
            first[place] = rng.choice(shares)
            second[place] = total - first[place]
    return ["".join(map(str, digits)) for digits in (first, second)]
