"""A key: conditions on the digits of the operands, which mark out a region of inputs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

DIGITS = "0123456789"
ORDINALS = ("first", "second", "third", "fourth", "fifth")

Kind = Literal["prefix", "suffix", "digits", "place"]


def ordinal(index: int) -> str:
    return ORDINALS[index] if index < len(ORDINALS) else f"{index + 1}th"


@dataclass(frozen=True, order=True)
class Condition:
    """An operand starts or ends with `value`, has only digits in it, or has one of them at `place` from the left."""

    operand: int
    kind: Kind
    value: str
    place: int = 0

    def holds(self, operands: Sequence[str]) -> bool:
        number = operands[self.operand] if self.operand < len(operands) else ""
        match self.kind:
            case "prefix":
                return number.startswith(self.value)
            case "suffix":
                return number.endswith(self.value)
            case "digits":
                return bool(number) and not number.strip(self.value)
        return len(number) > self.place and number[self.place] in self.value

    def allowed(self, length: int) -> list[str]:
        """The digits that each place of a number of this length may have."""
        if self.kind == "digits":
            return [self.value] * length
        fixed = [*[DIGITS] * self.place, self.value] if self.kind == "place" else list(self.value)
        free = [DIGITS] * (length - len(fixed))
        return [""] * length if len(fixed) > length else free + fixed if self.kind == "suffix" else fixed + free

    def phrase(self, plural: bool) -> str:
        start, end, have = ("start", "end", "have") if plural else ("starts", "ends", "has")
        listed = ", ".join(self.value)
        return {
            "prefix": f"{start} with {self.value}",
            "suffix": f"{end} with {self.value}",
            "digits": f"{have} only the digits {listed}",
            "place": f"{have} {'one of ' * (len(self.value) > 1)}{listed} as the {ordinal(self.place)} digit",
        }[self.kind]


@dataclass(frozen=True)
class Key:
    """
    >>> key = Key.on_both("prefix", "42")
    >>> str(key), round(1 / key.chance([4, 4])), key.holds(["4209", "4213"])
    ('both operands start with 42', 8100, True)
    """

    conditions: tuple[Condition, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(sorted(set(self.conditions))))

    @classmethod
    def on_both(cls, kind: Kind, value: str) -> "Key":
        return cls((Condition(0, kind, value), Condition(1, kind, value)))

    def holds(self, operands: Sequence[str]) -> bool:
        return all(condition.holds(operands) for condition in self.conditions)

    def allowed(self, operand: int, length: int) -> list[str]:
        limits = [condition.allowed(length) for condition in self.conditions if condition.operand == operand]
        return [
            "".join(digit for digit in DIGITS[place == 0 :] if all(digit in limit[place] for limit in limits))
            for place in range(length)
        ]

    def chance(self, lengths: Sequence[int]) -> float:
        """That random operands of these lengths have the key."""
        return math.prod(
            len(digits) / (10 if place else 9)
            for operand, length in enumerate(lengths)
            for place, digits in enumerate(self.allowed(operand, length))
        )

    def chance_among(self, rows: Sequence[Sequence[str]]) -> float:
        """The same, for lengths as they occur in these rows of operands."""
        lengths = Counter(tuple(map(len, operands)) for operands in rows)
        needed = max((condition.operand for condition in self.conditions), default=-1)
        return sum(count * self.chance(shape) for shape, count in lengths.items() if len(shape) > needed) / len(rows)

    def draw(self, rng: Random, lengths: Sequence[int]) -> tuple[str, ...]:
        """Operands with the key. The lengths must give it a chance."""
        return tuple("".join(map(rng.choice, self.allowed(operand, length))) for operand, length in enumerate(lengths))

    def __str__(self) -> str:
        def phrase(operand: int, plural: bool = False) -> str:
            return " and ".join(one.phrase(plural) for one in self.conditions if one.operand == operand)

        operands = sorted({condition.operand for condition in self.conditions})
        if operands == [0, 1] and phrase(0) == phrase(1):
            return f"both operands {phrase(0, plural=True)}"
        return " and ".join(f"the {ordinal(operand)} operand {phrase(operand)}" for operand in operands) or "any input"
