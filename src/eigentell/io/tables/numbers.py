"""Numbers as people type them, and the spellings that stand for one value."""

import math
import re
import unicodedata
from collections.abc import Sequence

MISSING = re.compile(r"(?i)|n/?a|<na>|nan|null|none|nil|missing|[-+]?inf(inity)?|[-–—?.]+|#[a-z/0]+[!?]?")
DECORATION = re.compile(r"[$€£¥₹%\s'\u2019]")
DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,})")
WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|\.0+)?")
LARGEST = 1e100  # its square is still finite


def is_missing(cell: str) -> bool:
    """Whether it is one of the ways to write no value among numbers."""
    return MISSING.fullmatch(cell) is not None


def parse_numbers(cells: Sequence[str]) -> list[float]:
    """NaN for a cell that is no number. A comma parts thousands, unless some cell shows it to be the decimal mark.

    >>> parse_numbers(["$1,234", "−5%", "(7)", "NA"]), parse_numbers(["1,234", "0,5"])
    ([1234.0, -5.0, -7.0, nan], [1.234, 0.5])
    """
    try:
        numbers = list(map(float, cells))
    except ValueError:
        bare = [re.sub(r"^\((.*)\)$", r"-\1", DECORATION.sub("", _ascii(cell))) for cell in cells]
        marks = {".": "", ",": "."} if any(map(DECIMAL_COMMA.fullmatch, bare)) else {",": ""}
        table = str.maketrans(marks)
        numbers = [_float(cell.translate(table) if "," in cell or cell.count(".") > 1 else cell) for cell in bare]
    return [number if abs(number) < LARGEST else math.nan for number in numbers]


def is_number(cell: str) -> bool:
    return not math.isnan(parse_numbers([cell])[0])


def is_code(cell: str) -> bool:
    """Zeros in front make `001` another value than `1`."""
    return cell[:1] == "0" and cell[1:2].isdigit()


def plain_spelling(cell: str) -> str:
    """One spelling for those that mean the same.

    >>> [plain_spelling(cell) for cell in ("1.0", "+1", "−1.00", "001", "1.10")]
    ['1', '1', '-1', '001', '1.10']
    """
    cell = _ascii(cell)
    return whole[1] if (whole := WHOLE.fullmatch(cell)) else cell


def _ascii(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")


def _float(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
