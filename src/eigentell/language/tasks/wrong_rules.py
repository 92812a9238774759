"""Find the one rule that a set of wrong answers follows, if they follow any."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from eigentell.language.tasks.keys import ordinal
from eigentell.language.tasks.task import MAX_DIGITS, draw_number

LEAST_ROWS = 8
# From the most specific to the least. "s 3" fixes the three digits at the start of an answer, and "e 3" at its end.
FAMILIES = ("constant", "formula", "digit", "last digit", "offset", *(f"{end} {n}" for n in (4, 3, 2) for end in "se"))


class Mistake(NamedTuple):
    operands: Sequence[str]
    truth: str | None  # a user's checker may not say
    answer: str


@dataclass(frozen=True)
class WrongRule:
    family: str
    description: str
    rows: list[int] = field(compare=False)
    example: Mistake = field(compare=False)
    is_near_miss: bool = field(compare=False)  # its answers are mostly right, as those of a model that slips are

    def answer(self, operands: Sequence[str], truth: str | None) -> str:
        """What the rule says for another problem, or as much of its start as the rule fixes."""
        _, known, given = self.example
        size, truth = int(self.family[-1]) if self.family[-1].isdigit() else 0, truth or "0"
        match self.family.split()[0]:
            case "s":
                return given[:size]
            case "e":
                return truth[:-size] + given[-size:]
            case "formula":
                return _formulas(operands[0], operands[1], truth)[self.description]
            case "offset":
                return str(int(truth) + int(given) - int(known or 0))
            case "digit" | "last":
                assert known is not None
                place = next(at for at in range(len(known)) if known[at] != given[at])
                moved = (place if self.family == "digit" else place - len(known)) % len(truth)
                digit = (int(truth[moved].replace("-", "0")) + int(given[place]) - int(known[place])) % 10
                return f"{truth[:moved]}{digit}{truth[moved + 1 :]}"
        return given

    def explains(self, mistake: Mistake) -> bool:
        return (self.family, self.description) in _explanations(mistake)


def find_rule(mistakes: Sequence[Mistake], least: int = LEAST_ROWS) -> WrongRule | None:
    """A rule must explain far more than its nearest rival does, and than any rule does of random answers.

    >>> find_rule([Mistake((str(a), "77"), str(a + 77), f"{a}77") for a in range(10, 40)]).description
    'the operands written one after the other'
    """
    rng = Random(0)
    real = _tally(mistakes)
    by_chance = _tally([one._replace(answer=draw_number(rng, min(len(one.answer), 20) or 1)) for one in mistakes])
    rules = []
    for family in FAMILIES:
        ranked = sorted(real[family].items(), key=lambda entry: -len(entry[1]))
        rivals = [*(rows for _, rows in ranked[1:2] if family != "formula"), *by_chance[family].values()]
        if ranked and len(ranked[0][1]) >= max(least, 3 * max(map(len, rivals), default=0) + least - 3):
            followers = [mistakes[row] for row in ranked[0][1]]
            near = family in ("digit", "last digit", "offset") or 2 * sum(map(_is_close, followers)) > len(followers)
            rules.append(WrongRule(family, *ranked[0], followers[0], near))
    most = max((len(rule.rows) for rule in rules), default=0)
    return next((rule for rule in rules if len(rule.rows) >= 0.85 * most), None)


def _is_close(mistake: Mistake) -> bool:
    _, truth, answer = mistake
    return len(answer) == len(truth or "") and sum(map(operator.ne, answer, truth or "")) <= min(2, len(answer) / 2)


def _tally(mistakes: Sequence[Mistake]) -> dict[str, dict[str, list[int]]]:
    tally: dict[str, dict[str, list[int]]] = {family: defaultdict(list) for family in FAMILIES}
    for row, mistake in enumerate(mistakes):
        for family, description in _explanations(mistake):
            tally[family][description].append(row)
    return tally


def _explanations(mistake: Mistake) -> Iterator[tuple[str, str]]:
    operands, truth, answer = mistake
    yield "constant", answer[:200]
    if not _is_whole(answer):
        return
    for size in (2, 3, 4):
        if len(answer) >= size and not (truth or "").startswith(answer[:size]):
            yield f"s {size}", f"a number that starts with {answer[:size]}"
        if len(answer) >= size and not (truth or "").endswith(answer[-size:]):
            yield f"e {size}", f"a number that ends with {answer[-size:]}"
    if len(operands) == 2 and all(map(_is_whole, operands)):
        yield from (
            ("formula", name) for name, value in _formulas(operands[0], operands[1], truth).items() if value == answer
        )
    if truth is None or not _is_whole(truth) or answer == truth:
        return
    change = int(answer) - int(truth)
    yield "offset", f"the right answer {'plus' if change > 0 else 'minus'} {abs(change)}"
    places = [at for at in range(len(truth)) if truth[at] != answer[at : at + 1]]
    if len(places) == 1 and len(answer) == len(truth) and "-" not in answer + truth:
        step = (int(answer[places[0]]) - int(truth[places[0]]) + 4) % 10 - 4
        moved = f"{'raised' if step > 0 else 'lowered'} by {abs(step)}"
        yield "digit", f"the right answer with its {ordinal(places[0])} digit {moved}"
        yield (
            "last digit",
            f"the right answer with its {ordinal(len(truth) - 1 - places[0])} digit from the end {moved}",
        )


def _formulas(a: str, b: str, truth: str | None) -> dict[str, str]:
    width = max(len(a), len(b))
    uncarried = "".join(str((int(x) + int(y)) % 10) for x, y in zip(a.zfill(width), b.zfill(width), strict=True))
    return {
        "the operands written one after the other": a + b,
        "the operands written in reverse order": b + a,
        "the first operand": a,
        "the second operand": b,
        "the sum of the operands": str(int(a) + int(b)),
        "the difference of the operands": str(int(a) - int(b)),
        "the distance between the operands": str(abs(int(a) - int(b))),
        "the product of the operands": str(int(a) * int(b)),
        "the sum without its carries": str(int(uncarried)),
        "the right answer written backwards": (truth or "")[::-1],
    }


def _is_whole(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").isdigit() and len(text) <= 2 * MAX_DIGITS
