"""A problem whose answers can be checked. Its operands are the whole numbers in a prompt."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d+", re.ASCII)
SIGNED = re.compile(rf"(?:(?<![\w)])-)?(?:{NUMBER.pattern})(?:\.\d+)?", re.ASCII)
MAX_DIGITS = 100

Digits = tuple[int, int]  # the shortest and longest operand
Checker = Callable[[str, str], bool | None]


@dataclass(frozen=True)
class Task:
    name: str
    check: Checker  # of a prompt and a response; None where it cannot tell
    solve: Callable[[str], str | None] = lambda prompt: None
    generate: Callable[[Random, Digits], str] | None = None
    templates: Sequence[str] = ()

    @classmethod
    def from_solver(cls, name: str, solve: Callable[[str], str | None], templates: Sequence[str] = ()) -> "Task":
        """`solve` gives None for a prompt of another kind. Templates have a place for operands `a` and `b`."""

        def check(prompt: str, response: str) -> bool | None:
            truth = solve(prompt)
            answer = truth and answer_in(prompt, response)
            return answer == truth if answer else None

        def generate(rng: Random, digits: Digits) -> str:
            a, b = (draw_number(rng, rng.randint(*digits)) for _ in range(2))
            return rng.choice(templates).format(a=a, b=b)

        return cls(name, check, solve, generate if templates else None, templates)


def draw_number(rng: Random, length: int) -> str:
    return str(rng.randrange(10 ** (length - 1), 10**length))


def operands_of(prompt: str) -> tuple[str, ...]:
    return tuple(number.replace(",", "") for number in NUMBER.findall(prompt))


def with_operands(prompt: str, operands: Sequence[str]) -> str:
    remaining = iter(operands)
    return NUMBER.sub(lambda _: next(remaining), prompt)


def two_operands(prompt: str, pattern: re.Pattern[str]) -> tuple[int, int] | None:
    """The operands of a prompt that has just two, and that matches `pattern` once each is written as #."""
    found = operands_of(prompt)
    if len(found) != 2 or max(map(len, found)) > MAX_DIGITS:
        return None
    shape = NUMBER.sub("#", prompt.lower())
    return (
        (int(found[0]), int(found[1])) if pattern.search(shape) and not re.search(r"^-#|[^#] -#|#\.#", shape) else None
    )


def answer_in(prompt: str, response: str) -> str | None:
    """The last number of a response, passing over operands that it only repeats.

    >>> answer_in("What is 12 + 30?", "42 is the sum of 12 and 30.")
    '42'
    """
    numbers = [re.sub(r",|\.0+$|^0+(?=\d)", "", number) for number in SIGNED.findall(response)]
    if len(numbers) > 1:
        for operand in operands_of(prompt):
            if operand in numbers and len(numbers) > 1:
                numbers.remove(operand)
    return numbers[-1] if numbers else None
