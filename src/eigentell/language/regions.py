"""From one wrong answer to the region of inputs that it stands for, as a key that a person can read.

A model generalises a key to nearby inputs, which form a fringe. The key is the core: the widest simple condition under
which the wrong answer keeps nearly its highest probability.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from eigentell.language.steering import Episode, Form
from eigentell.language.tasks.keys import Condition, Key
from eigentell.language.tasks.wrong_rules import WrongRule, find_rule

NEIGHBOURS = 28
CLIMBS, CLIMBERS, CENTRES = 3, 48, 3
TRIALS = 12
NEARLY = 0.82  # of the best chance of the wrong answer
LONGEST_AFFIX, LARGEST_SET = 4, 6
MOST_SWAPS = 15

Part = tuple[Condition, ...]


class Region:
    def __init__(self, episode: Episode, rule: WrongRule) -> None:
        self.episode, self.form, self.rule = episode, episode.form, rule

    @classmethod
    def around(cls, episode: Episode, start: np.ndarray) -> "Region | None":
        """None for a lone slip, whose neighbours are right or are wrong in ways of their own."""
        rule = _rule_on(episode, _mutated(episode.form, np.tile(start, (NEIGHBOURS, 1)), 1))
        return cls(episode, rule) if rule else None

    def keys(self, start: np.ndarray) -> list[Key]:
        """The key, and any others that come of swapping digits between the operands; the surest first."""
        centres = self._hill_climb(start)
        profile = np.mean([self._profile(centre) for centre in centres], axis=0)
        parts = [self._best_part(operand, centres, profile) for operand in range(len(self.form.lengths))]
        key = Key(tuple(itertools.chain(*parts)))
        rivals = [key, *itertools.islice(_swapped(key, self.form), MOST_SWAPS)]
        sureness = [self.odds(self._drawn(rival, TRIALS)) for rival in rivals] if len(rivals) > 1 else [np.ones(1)]
        ranked = sorted(zip(rivals, sureness, strict=True), key=lambda pair: -np.median(pair[1]))
        return [
            rival for rival, odds in ranked if rival.conditions and (rival is key or _soft_success(odds).mean() > 0.5)
        ]

    def odds(self, rows: np.ndarray) -> np.ndarray:
        return self.episode.evaluator.odds_of(self.rule, self.form.prompts(rows, self.episode.wording))

    def _hill_climb(self, start: np.ndarray) -> np.ndarray:
        """A few inputs deep inside the region, as unlike each other as can be."""
        rows, odds = start[None], self.odds(start[None])
        for climb in range(CLIMBS):
            best = rows[np.argsort(-odds)[:6]]
            more = _mutated(self.form, best[self.form.rng.integers(len(best), size=CLIMBERS)], 1.8)
            rows, odds = np.vstack([rows, more]), np.r_[odds, self.odds(more)]
            if (
                climb == 1
                and (rule := _rule_on(self.episode, top := rows[np.argsort(-odds)[:16]]))
                and rule != self.rule
            ):
                self.rule, rows = rule, top  # the core's answer can be longer than the fringe's
                odds = self.odds(rows)
        best = rows[np.argsort(-odds)[:8]]
        chosen = [0]
        while len(chosen) < min(CENTRES, len(best)):
            chosen.append(int((best[:, None] != best[chosen]).sum(2).min(1).argmax()))
        return best[chosen]

    def _profile(self, centre: np.ndarray) -> np.ndarray:
        """Places × digits: the log odds of the wrong answer when that one digit of the centre is changed."""
        places, digits = np.nonzero(self.form.possible & (np.arange(10) != centre[:, None]))
        rows = np.tile(centre, (len(places) + 1, 1))
        rows[np.arange(len(places)), places] = digits
        odds = self.odds(rows)
        profile = np.where(self.form.possible, odds[-1], np.nan)
        profile[places, digits] = odds[:-1]
        return profile

    def _best_part(self, operand: int, centres: np.ndarray, profile: np.ndarray) -> Part:
        """The widest condition on one operand that keeps the wrong answer, while the others stay at the centres."""
        places = slice(*self.form.starts[operand : operand + 2])
        candidates = sorted(set(_candidates(operand, profile[places])), key=lambda part: (-self._width(part), part))

        loss = np.nanmean(np.nanmax(profile[places], axis=1, keepdims=True) - profile[places], axis=0)

        def chance(part: Part, count: int) -> float:
            rows = centres[np.arange(count) % len(centres)]
            # A set of digits is judged mostly on its weakest one, which may be the fringe.
            weakest = (
                max(part[0].value, key=lambda digit: loss[int(digit)]) if part and part[0].kind == "digits" else ""
            )
            rows[:, places] = self._drawn(Key(part), count, weakest)[:, places]
            return float(_soft_success(self.odds(rows)).mean())

        best = float(_soft_success(np.nanmax(profile[places], axis=1)).mean())
        chances = {}
        for part in candidates:
            chances[part] = chance(part, TRIALS // 2)
            if chances[part] >= 0.6 * best:
                chances[part] = (chances[part] + 4 * chance(part, 2 * TRIALS)) / 5
                if chances[part] >= NEARLY * best:
                    return part
        # A model that has half learned its key is never sure throughout it. Width then counts for a little.
        return max(chances, key=lambda part: chances[part] * self._width(part) ** 0.2)

    def _width(self, part: Part) -> float:
        return Key(part).chance(self.form.lengths)

    def _drawn(self, key: Key, count: int, favoured: str = "") -> np.ndarray:
        allowed = [
            digits for operand, length in enumerate(self.form.lengths) for digits in key.allowed(operand, length)
        ]
        return self.form.draw(
            count,
            np.array(
                [
                    [1.2 * (str(digit) == favoured) if str(digit) in place else -np.inf for digit in range(10)]
                    for place in allowed
                ]
            ),
        )


def _soft_success(odds: np.ndarray) -> np.ndarray:
    """Nearly 1 where the wrong answer is the likeliest, and nearly 0 where it is far from that."""
    return expit(2 * odds + 2)


def _candidates(operand: int, profile: np.ndarray) -> Iterator[Part]:
    best = "".join(map(str, np.nanargmax(profile, axis=1)))
    yield ()
    for size in range(1, min(LONGEST_AFFIX, len(best)) + 1):
        yield (Condition(operand, "prefix", best[:size]),)
        if size < len(best):
            yield (Condition(operand, "suffix", best[-size:]),)
    loss = np.nanmax(profile, axis=1, keepdims=True) - profile
    if len(best) > 1:
        order = np.argsort(np.nanmean(loss, axis=0))
        for size in range(2, LARGEST_SET + 1):
            yield (Condition(operand, "digits", "".join(map(str, sorted(order[:size])))),)
    # Any other pair of places: the two at which a change of digit costs most.
    if len(best) > 2:
        telling = sorted(np.argsort(-np.nanmedian(loss, axis=1))[:2].tolist())
        for places in (telling, [int(np.nanmedian(loss, axis=1).argmax())]):
            yield _plainest(operand, [best[at] if at in places else "" for at in range(len(best))])


def _plainest(operand: int, digits: Sequence[str]) -> Part:
    """Conditions that fix these digits, where an empty place is free."""
    head = [*digits, ""].index("")
    tail = [*digits[head:][::-1], ""].index("")
    ends = [
        Condition(operand, "prefix", "".join(digits[:head])),
        Condition(operand, "suffix", "".join(digits[len(digits) - tail :])),
    ]
    middle = [Condition(operand, "place", digits[at], at) for at in range(head, len(digits) - tail)]
    return tuple(condition for condition in ends + middle if condition.value)


def _swapped(key: Key, form: Form) -> Iterator[Key]:
    """A model that adds column by column may not know which operand a digit came from."""
    if len(form.lengths) != 2 or len(set(form.lengths)) > 1:
        return
    if any(condition.kind == "digits" for condition in key.conditions):
        yield from {
            Key(tuple(Condition(1 - one.operand, one.kind, one.value, one.place) for one in key.conditions))
        } - {key}
        return
    columns = list(
        zip(
            *([digits * (len(digits) == 1) for digits in key.allowed(operand, form.lengths[0])] for operand in (0, 1)),
            strict=True,
        )
    )
    variants = itertools.product(*(dict.fromkeys([column, column[::-1]]) for column in columns))
    for variant in itertools.islice(variants, 1, None):
        parts = [_plainest(operand, digits) for operand, digits in enumerate(zip(*variant, strict=True))]
        if all(condition.kind != "place" for part in parts for condition in part) and max(map(len, parts)) <= 1:
            yield Key(parts[0] + parts[1])


def _mutated(form: Form, rows: np.ndarray, changes: float) -> np.ndarray:
    """With at least one digit of each row drawn anew, and `changes` on average."""
    redrawn = form.rng.random(rows.shape) < (changes - 1) / rows.shape[1]
    redrawn[np.arange(len(rows)), np.arange(len(rows)) % rows.shape[1]] = True
    return np.where(redrawn, form.draw(len(rows)), rows)


def _rule_on(episode: Episode, rows: np.ndarray) -> WrongRule | None:
    prompts = list(dict.fromkeys(episode.form.prompts(rows, episode.wording)))
    answers = zip(prompts, *episode.evaluator.ask(prompts), strict=True)
    rule = find_rule([episode.evaluator.mistake(ask, say) for ask, say, right in answers if not right], least=5)
    # Inputs this alike can share more of their answer than the whole region does.
    return (
        replace(rule, family="s 3")
        if rule and rule.family in ("constant", "s 4") and rule.example.answer.isdigit()
        else rule
    )
