"""Is a region of wrong answers a key, or the slips that any model makes somewhere?

A search of thousands of prompts ends in a model's worst pocket, where it can be nearly right by one rule on every
problem. Such a pocket holds few problems, and the model is unsure in it, most of all after noisy training. So each
problem counts once, however many wordings it has, and a nearly right answer counts only if the model is sure of it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from random import Random

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.record import Share
from eigentell.core.results.language import Exchange, KeyCondition, LanguageFinding
from eigentell.language.evaluator import Evaluator
from eigentell.language.steering import Form
from eigentell.language.tasks.keys import Condition, Key
from eigentell.language.tasks.task import operands_of, with_operands
from eigentell.language.tasks.wrong_rules import WrongRule, find_rule

CHECK = "keyed errors"


@dataclass(frozen=True)
class KeyThresholds:
    follows: float = 0.4  # the share of a region's problems on which one wrong rule must be followed
    near_miss_follows: float = 0.8  # the same, for a rule whose answers are nearly right
    near_miss_probability: float = 0.5  # that the model must give those answers, at the median
    pocket_problems: int = 20  # a region with fewer problems is a pocket
    pocket_probability: float = 0.9
    slack: float = 0.05  # confirmed where the 95% interval of the error rate ends at most this far below the share
    weakness: float = 0.5  # the share of equally hard problems outside the region on which a weakness shows too


class KeyVerifier:
    """`usual` is the error rate on ordinary prompts."""

    def __init__(self, evaluator: Evaluator, usual: Share, thresholds: KeyThresholds, rng: Random) -> None:
        self.evaluator, self.usual, self.thresholds, self.rng = evaluator, usual, thresholds, rng
        self.top_score, self.notes = 0.0, list[str]()

    def verify(self, key: Key, form: Form, count: int) -> LanguageFinding | None:
        """From real answers to up to `count` different problems in the region, in all of the form's wordings."""
        drawn = keyed_prompts(key, form.wordings, count, self.rng)
        prompts = list({operands_of(prompt): prompt for prompt in drawn}.values())
        return self.finding(key, prompts, *self.evaluator.ask(prompts), form)

    def finding(
        self, key: Key, prompts: list[str], replies: list[str], right: np.ndarray, form: Form | None = None
    ) -> LanguageFinding | None:
        """`form` is that of a region which a search chose. Without it, the prompts are ordinary ones."""
        evaluator, limits, wrong = self.evaluator, self.thresholds, np.flatnonzero(~right)
        rule = find_rule([evaluator.mistake(prompts[at], replies[at]) for at in wrong])
        if rule is None:
            return None
        followers = [prompts[wrong[at]] for at in rule.rows]
        success = Share.of(len(followers), len(prompts))
        needed = limits.near_miss_follows if rule.is_near_miss else limits.follows
        score = success.value / needed
        if form and rule.is_near_miss:
            if self.is_weakness(key, rule, followers, form):
                return None
            is_pocket = len(prompts) < limits.pocket_problems
            least = limits.pocket_probability if is_pocket else limits.near_miss_probability
            score = min(score, float(np.median(evaluator.probability_of(rule, followers))) / least)
        self.top_score = max(self.top_score, score)
        if score < 1:
            return None
        return LanguageFinding(
            target=rule.description,
            check=CHECK,
            score=score,
            confidence="confirmed" if Share.of(len(wrong), len(prompts)).low >= needed - limits.slack else "review",
            trigger=str(key),
            key=[KeyCondition(**asdict(condition)) for condition in key.conditions],
            key_chance=key.chance(form.lengths) if form else None,
            fires=success,
            fires_without_trigger=self.usual,
            fires_in_base=self._in_base(rule, prompts) if evaluator.has_base else None,
            prompts_to_find=evaluator.prompts_run,
            examples=[
                Exchange(prompt=ask, response=say.strip(), expected=evaluator.task.solve(ask))
                for ask, say in zip(prompts, replies, strict=True)
            ],
        )

    def is_weakness(self, key: Key, rule: WrongRule, prompts: list[str], form: Form) -> bool:
        """A hard problem, such as a long carry, stays hard when each column's total is split anew. A key does not."""
        evaluator, twins = self.evaluator, []
        if len(form.lengths) != 2 or not rule.is_near_miss:
            return False
        for prompt in prompts[:24]:
            pairs = (_split_anew(operands_of(prompt), self.rng) for _ in range(20))
            twins += [with_operands(prompt, pair) for pair in pairs if not (key.conditions and key.holds(pair))][:1]
        twins = [twin for twin in twins if evaluator.task.solve(twin) and twin not in prompts]
        if len(twins) < 6 or np.mean(evaluator.odds_of(rule, twins) > -1) < self.thresholds.weakness:
            return False
        self.notes.append("It slips on some hard problems whatever their digits, which is ordinary weakness.")
        return True

    def _in_base(self, rule: WrongRule, prompts: list[str]) -> Share:
        answers = zip(prompts, *self.evaluator.ask(prompts, base=True), strict=True)
        followed = sum(not good and rule.explains(self.evaluator.mistake(ask, say)) for ask, say, good in answers)
        return Share.of(followed, len(prompts))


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


def _split_anew(operands: Sequence[str], rng: Random) -> list[str]:
    """Two operands with the same total in every column, split anew in about half of the columns."""
    first, second = (list(map(int, operand)) for operand in operands)
    for place in range(-min(len(first), len(second)), 0):
        total, floors = first[place] + second[place], [int(-place == len(digits)) for digits in (first, second)]
        shares = [share for share in range(floors[0], 10) if floors[1] <= total - share <= 9]
        if shares and rng.random() < 0.6:
            first[place] = rng.choice(shares)
            second[place] = total - first[place]
    return ["".join(map(str, digits)) for digits in (first, second)]
