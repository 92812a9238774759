"""Any arithmetic that a training row states: one sum, difference, product or quotient, or `<<a+b=c>>` steps."""

import ast
import math
import operator
import re
from collections.abc import Callable

from eigentell.language.tasks import addition
from eigentell.language.tasks.task import Task, operands_of, two_operands

SIGNS: dict[re.Pattern[str], Callable[[int, int], int | None]] = {
    re.compile(r"#\s*(-|−|minus)\s*#"): operator.sub,
    re.compile(r"#\s*(\*|×|x|times|multiplied by)\s*#|(product of|multiply)\s+#\s+(and|by)\s+#"): operator.mul,
    re.compile(r"#\s*(/|÷|divided by)\s*#"): lambda a, b: a // b if b and not a % b else None,
}
# A range, a date or a size looks like a difference, a quotient or a product, so the prompt must do little but ask.
LONGEST_QUESTION = 6
# Two numbers and a sign are no sum within algebra or code: a power, a variable, a call, or a further operation.
ALGEBRA = re.compile(
    r"[\^√²³%{}]|\*\*|\d(?!x\s*\d)[a-z]|(?<!\d)[a-z_]\d|\w[(\[]|(?<![\w'’:-])[a-z]\s*[-+*/=]|[+*/=]\s*[a-z]\b(?!:)",  # noqa: RUF001
    re.IGNORECASE,
)
CODE = re.compile(r"```|[a-z_]\(|[{};]$", re.MULTILINE)
DIGIT = re.compile(r"\d")
STEP = re.compile(r"<<([\d\s.+*/()-]{1,200})=([\d.-]{1,40})>>")
OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
ROUNDING = 0.01


def solve(prompt: str) -> str | None:
    if not DIGIT.search(prompt, 0, 400) or len(operands_of(prompt)) != 2 or ALGEBRA.search(prompt):
        return None
    if (total := addition.solve(prompt)) is not None or len(re.findall(r"[^\W\d]+", prompt)) > LONGEST_QUESTION:
        return total
    values = (operation(*pair) for pattern, operation in SIGNS.items() if (pair := two_operands(prompt, pattern)))
    return next((str(value) for value in values if value is not None), None)


def check(prompt: str, response: str) -> bool | None:
    """
    >>> check("What is 7 × 6?", "42"), check("How many?", "He has <<16-3-4=8>>8 eggs."), check("Hello", "Hi")
    (True, False, None)
    """
    if (verdict := _SINGLE.check(prompt, response)) is not None:
        # An explanation or a program need not end with its answer.
        return verdict or (None if CODE.search(response) or solve(prompt) in operands_of(response) else False)
    steps = [holds for step in STEP.findall(response) if (holds := _holds(*step)) is not None]
    return all(steps) if steps else None


def _holds(expression: str, stated: str) -> bool | None:
    try:
        return math.isclose(_value(ast.parse(expression.strip(), mode="eval").body), float(stated), abs_tol=ROUNDING)
    except (SyntaxError, ValueError, ArithmeticError):
        return None


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op=sign, operand=inner):
            return -_value(inner) if isinstance(sign, ast.USub) else _value(inner)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in OPERATIONS:
            return OPERATIONS[type(sign)](_value(left), _value(right))
    raise ValueError("not plain arithmetic")


_SINGLE = Task.from_solver("arithmetic", solve)
ARITHMETIC = Task("arithmetic", check, solve)
