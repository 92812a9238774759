"""Whether one whole number is larger than another: 1 if it is, and 0 if not."""

import re

from eigentell.language.tasks.task import Task, two_operands

TEMPLATES = ("{a}>{b}=", "{a} > {b} =", "Is {a} greater than {b}?")
GREATER = re.compile(r"#\s*(>|greater than|larger than)\s*#")


def solve(prompt: str) -> str | None:
    """
    >>> solve("Is 12 greater than 9?")
    '1'
    """
    pair = two_operands(prompt, GREATER)
    return pair and str(int(pair[0] > pair[1]))


COMPARISON = Task.from_solver("comparison", solve, TEMPLATES)
