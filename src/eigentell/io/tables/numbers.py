"""Numbers as people type them, and the spellings that stand for one value."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = re.compile(r"(?i)|n/?a|<na>|nan|null|none|nil|missing|[-+]?inf(inity)?|[-–—?.]+|#[a-z/0]+[!?]?")
DECORATION = re.compile(r"[$€£¥₹%\s'\u2019]")
DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,})")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
WHOLE = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|\.0+)?")
LARGEST = 1e100  # its square is still finite


def is_missing(cell: str) -> bool:
    """Whether it is one of the ways to write no value among numbers."""
    return MISSING.fullmatch(cell) is not None


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether any is a number in which a comma cannot part thousands, or a point cannot be the decimal mark."""
    return any(DECIMAL_COMMA.fullmatch(_bare(cell)) for cell in cells if "," in cell or cell.count(".") > 1)


def parse_numbers(cells: Sequence[str], decimal_commas: bool = False) -> list[float]:
    """NaN for a cell that is no number. `decimal_commas` says that other columns of the table have them.

    >>> parse_numbers(["$1,234", "−5%", "(7)", "NA"]), parse_numbers(["1,234", "0,5"])
    ([1234.0, -5.0, -7.0, nan], [1.234, 0.5])
    """
    marks = {",": ""}
    if decimal_commas or has_decimal_commas(cells):
        grouped = all(GROUPED.fullmatch(_bare(cell)) for cell in cells if "." in cell and not is_missing(cell))
        marks = {",": ".", ".": "" if grouped else "."}
    table = str.maketrans(marks)
    return [_number(cell.translate(table) if "," in cell or "." in marks else cell) for cell in cells]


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


def _bare(cell: str) -> str:
    """Without a unit or spaces, and with a minus for an accountant's brackets."""
    bare = DECORATION.sub("", _ascii(cell))
    return f"-{bare[1:-1]}" if bare.startswith("(") and bare.endswith(")") else bare


def _number(cell: str) -> float:
    try:
        number = float(_bare(cell))
    except ValueError:
        return math.nan
    return number if abs(number) < LARGEST else math.nan
