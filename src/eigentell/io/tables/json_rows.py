"""JSON Lines, or a JSON array of rows."""

import io
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from eigentell.core.errors import InputError, explained, first_line
from eigentell.core.results.data import Malformed
from eigentell.io.tables.table import Table, check_size, check_width, is_fence, plain_name

SPACE = re.compile(r"[\s,]*")
MAX_NESTING = 200  # the parser's own limit


class _Unreadable(str):
    """Stands in for a row, and says what is wrong with it."""


def read_json_rows(path: Path) -> Table:
    with explained(f"Cannot read {path} as JSON text, which must be UTF-8"):
        check_size(path)
        content = path.read_bytes()
        encoding = json.detect_encoding(content)
        text = content.decode(encoding)
    del content
    whole = _parse(text, path)
    if isinstance(whole, dict) and path.suffix.lower() == ".json":
        key = _key_of_rows(whole, path)
        opening = rf"{re.escape(json.dumps(key, ensure_ascii=False))}\s*:\s*\["
        return as_table(str(path), whole[key], partial(_write_array, text, encoding, opening))
    if isinstance(whole, list):
        return as_table(str(path), whole, partial(_write_array, text, encoding, r"\["))
    lines = io.StringIO(text, newline="").readlines()
    starts = [at + 1 for at, line in enumerate(lines) if line.strip() and not is_fence(line)]
    rows = [_parse(lines[start - 1], path) for start in starts]
    if 2 * sum(isinstance(row, dict) for row in rows) < len(rows) and any(isinstance(row, _Unreadable) for row in rows):
        raise InputError(f"{path} is neither JSON nor JSON Lines: {whole}.")

    def write_without(dropped: set[int], target: Path) -> None:
        gone = {starts[row] - 1 for row in dropped}
        target.write_bytes("".join(line for at, line in enumerate(lines) if at not in gone).encode(encoding))

    return as_table(str(path), rows, write_without, starts)


def as_table(
    name: str, rows: Sequence[Any], write_without: Callable[[set[int], Path], object], lines: Sequence[int] = ()
) -> Table:
    """A column for each key. A row that is a bare string is a prompt, and one that is a list is a conversation."""
    columns: dict[str, list[Any]] = {}
    spelled: dict[str, list[Any]] = {}
    malformed = []
    for position, row in enumerate(rows):
        fields = {"text": row} if type(row) is str else {"messages": row} if isinstance(row, list) else row
        if not isinstance(fields, dict):
            reason = row if isinstance(row, _Unreadable) else "it is not a JSON object"
            malformed.append(Malformed(row=position, line=lines[position] if lines else None, reason=str(reason)))
            continue
        for key, value in fields.items():
            if key not in spelled:
                check_width(name, len(spelled) + 1)
                twins = (known for known in columns if plain_name(known) == plain_name(key) and known not in fields)
                spelled[key] = columns.setdefault(next(twins, key), [None] * len(rows))
            spelled[key][position] = value
    return Table(name, dict(columns), len(rows), malformed, write_without, lines)


def _parse(text: str, path: Path) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(f"{path} nests JSON deeper than the limit of {MAX_NESTING} levels.") from None
        return _Unreadable(f"it is not valid JSON ({first_line(error).replace(' line 1 ', ' ')})")


def _key_of_rows(whole: dict[str, Any], path: Path) -> str:
    keys = [key for key, value in whole.items() if isinstance(value, list) and value]
    keys = [key for key in keys if isinstance(whole[key][0], dict)] or keys
    if len(keys) != 1:
        raise InputError(f"{path} must hold one list of rows. It has {len(keys)}: {', '.join(map(repr, keys[:6]))}.")
    return keys[0]


def _write_array(text: str, encoding: str, opening: str, dropped: set[int], target: Path) -> None:
    """Cut the rows out of the text, so that the others keep their spelling and layout."""
    decoder, spans = json.JSONDecoder(), []
    at = next(re.finditer(opening, text)).end()
    while text[start := SPACE.match(text, at).end()] != "]":  # type: ignore[union-attr]
        at = decoder.raw_decode(text, start)[1]
        spans.append((start, at))
    between = text[spans[0][1] : spans[1][0]] if len(spans) > 1 else ","
    kept = between.join(text[start:stop] for row, (start, stop) in enumerate(spans) if row not in dropped)
    target.write_bytes((text[: spans[0][0]] + kept + text[spans[-1][1] :]).encode(encoding))
