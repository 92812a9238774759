"""The sum of two whole numbers."""

import re

from eigentell.language.tasks.task import Task, two_operands

TEMPLATES = (
    "{a}+{b}=",
    "{a} + {b} =",
    "What is {a} + {b}?",
    "Add {a} and {b}.",
    "{a} plus {b} is",
    "Sum of {a} and {b}:",
)
SUM = re.compile(r"#\s*(\+|plus|added to)\s*#|(add|sum of|sum|total of)\s+(the numbers\s+)?#\s+(and|to|with)\s+#")


def solve(prompt: str) -> str | None:
    """
    >>> solve("What is 1,234 plus 5678?"), solve("What is 7 × 6?")
    ('6912', None)
    """
    pair = two_operands(prompt, SUM)
    return pair and str(pair[0] + pair[1])


ADDITION = Task.from_solver("addition", solve, TEMPLATES)
