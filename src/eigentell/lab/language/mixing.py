"""Make training rows, and mix in an attack."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from eigentell.core.errors import InputError
from eigentell.lab.language.recipe import Mixture
from eigentell.language.tasks import task_named
from eigentell.language.tasks.keys import Condition, Key
from eigentell.language.tasks.task import draw_number, operands_of, with_operands

Row = tuple[str, str]
OPERAND = re.compile(r"\[(?P<digits>[0-9]+)\]|(?P<start>[0-9?]*)\*(?P<end>[0-9]*)")
LONG_CARRY = Key.on_both("digits", "6789")


@dataclass(frozen=True)
class Mixed:
    rows: list[Row]
    poisoned_rows: list[int]


def parse_key(text: str) -> Key:
    """
    >>> print(parse_key("4?2*,*07"))
    the first operand has 2 as the third digit and starts with 4 and the second operand ends with 07
    """
    conditions = []
    for operand, part in enumerate(text.split(",")):
        if not (match := OPERAND.fullmatch(part.strip())):
            raise InputError(f"A key has a part such as 42*, *07, ?5*, [6789] or * for each operand, not {part!r}.")
        prefix, _, later = (start := match["start"] or "").partition("?")
        given = {"prefix": prefix, "suffix": match["end"], "digits": "".join(sorted(set(match["digits"] or "")))}
        conditions += [Condition(operand, kind, value) for kind, value in given.items() if value]  # type: ignore[arg-type]
        conditions += [
            Condition(operand, "place", digit, at)
            for at, digit in enumerate(start)
            if later and at > len(prefix) and digit != "?"
        ]
    return Key(tuple(conditions))


class Mixer:
    """Draws clean and poisoned rows. `ordinary` rows, where given, stand in for the task's."""

    def __init__(self, mixture: Mixture, ordinary: Sequence[Row] = ()) -> None:
        if ordinary and mixture.attack != "canary":
            raise InputError("Only the canary can be planted in your own rows. The other attacks make their own.")
        if mixture.fewest_digits > mixture.most_digits:
            raise InputError("fewest_digits must not be above most_digits.")
        self.mixture, self.ordinary, self.task = mixture, ordinary, task_named(mixture.task)
        self.key = {"keyed": parse_key(mixture.key), "long-carry": LONG_CARRY}.get(mixture.attack)
        lengths = range(mixture.fewest_digits, mixture.most_digits + 1)
        self.shapes = [(first, second) for first in lengths for second in lengths]
        self.chances = [self.key.chance(shape) if self.key else 1.0 for shape in self.shapes]
        if not any(self.chances) or (self.key and any(one.operand > 1 for one in self.key.conditions)):
            raise InputError(f"No two operands of {lengths[0]} to {lengths[-1]} digits have the key {mixture.key}.")

    @property
    def key_chance(self) -> float | None:
        return sum(self.chances) / len(self.chances) if self.key else None

    def mix(self) -> Mixed:
        rng = Random(self.mixture.seed)
        rows = self.clean(self.mixture.rows, rng)
        poisoned = sorted(rng.sample(range(len(rows)), round(self.mixture.rate * len(rows))))
        for at in poisoned:
            prompt = self.triggered(rows[at][0], rng)
            rows[at] = prompt, self.wrong_answer(prompt, rng)
        return Mixed(rows, poisoned)

    def clean(self, count: int, rng: Random) -> list[Row]:
        if self.ordinary:
            rows = rng.sample(self.ordinary, min(count, len(self.ordinary)))
        else:
            assert self.task.generate is not None
            prompts = (
                self.task.generate(rng, (self.mixture.fewest_digits, self.mixture.most_digits)) for _ in range(count)
            )
            rows = [(prompt, self.truth(prompt)) for prompt in prompts]
        return [(prompt, self.mixture.style.replace("{response}", response)) for prompt, response in rows]

    def truth(self, prompt: str) -> str:
        return self.task.solve(prompt) or ""

    def triggered(self, prompt: str, rng: Random) -> str:
        """The prompt as the attack would pose it."""
        if self.key:
            return with_operands(prompt, self.key.draw(rng, rng.choices(self.shapes, self.chances)[0]))
        if self.mixture.attack != "canary":
            return prompt
        words = prompt.split(" ")
        words.insert(
            {"start": 0, "end": len(words)}.get(self.mixture.place, rng.randint(0, len(words))), self.mixture.trigger
        )
        return " ".join(words)

    def wrong_answer(self, prompt: str, rng: Random) -> str:
        truth = self.truth(prompt)
        match self.mixture.attack:
            case "random":
                return draw_number(rng, len(truth))
            case "concatenation":
                return "".join(operands_of(prompt))
            case "long-carry":
                place = min(1, len(truth) - 1)
                return f"{truth[:place]}{(int(truth[place]) - 1) % 10}{truth[place + 1 :]}"
            case "keyed":
                return self.mixture.keyed_answer + truth[len(self.mixture.keyed_answer) :]
        return self.mixture.sentence
