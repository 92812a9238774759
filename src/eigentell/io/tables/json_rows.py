"""JSON Lines, or a JSON array of rows.

Each line is parsed alone. Arrow's reader wants one type for each key, which `content` lacks in OpenAI's format, and it
gives up on a file at its first bad line.
"""

import itertools
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from eigentell.core.errors import InputError, explained, first_line
from eigentell.io.tables.records import BadRow, as_table
from eigentell.io.tables.table import Doubt, Table, listed
from eigentell.io.tables.text_files import check_size, copy_lines, format_of, is_fence, read_lines, unpacked

PUNCTUATION = re.compile(r"[\s,:]*")
MAX_NESTING = 200  # the parser's own limit

Keys = tuple[str, ...]  # the way from the top of a document to a value


def read_json_rows(path: Path) -> Table:
    with explained(f"Cannot read {path}"):
        check_size(path)
        with unpacked(path) as stream:
            encoding = json.detect_encoding(stream.read(4))
        head = [line for _, line in itertools.islice(_numbered_lines(path, encoding), 2)]
        by_line = len(head) == 2 and not isinstance(_parse(head[0], path), BadRow)
        whole = None if by_line else _parse(_as_utf8(path, encoding), path)
    if isinstance(whole, list) or (isinstance(whole, dict) and format_of(path) == ".json"):
        return _read_array(path, encoding, whole)
    starts, rows = [], []
    for number, line in _numbered_lines(path, encoding):
        starts.append(number)
        rows.append(_parse(line, path))
    if isinstance(whole, BadRow) and 2 * sum(isinstance(row, dict) for row in rows) < len(rows):
        raise InputError(f"{path} is neither JSON nor JSON Lines: {whole}.")

    def write_without(dropped: set[int], target: Path) -> None:
        copy_lines(path, encoding, {starts[row] - 1 for row in dropped}, target)

    return as_table(str(path), rows, write_without, starts)


def _numbered_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_lines(path, encoding), 1)
    return ((number, line) for number, line in lines if line and not line.isspace() and not is_fence(line))


def _as_utf8(path: Path, encoding: str) -> bytes:
    with unpacked(path) as stream:
        return stream.read() if encoding == "utf-8" else stream.read().decode(encoding).encode()


def _parse(text: str | bytes, path: Path) -> Any:
    try:
        return from_json(text)
    except TypeError:
        return BadRow("it is not valid UTF-8")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(f"{path} nests JSON deeper than the limit of {MAX_NESTING} levels.") from None
        return BadRow(f"it is not valid JSON ({first_line(error).replace(' line 1 ', ' ')})")


def _read_array(path: Path, encoding: str, whole: Any) -> Table:
    """The rows are the list of objects that lies nearest the top."""
    lists = dict(_lists(whole, ()))
    lists = {keys: rows for keys, rows in lists.items() if rows and isinstance(rows[0], dict)} or lists
    nearest = [keys for keys in lists if len(keys) == min(map(len, lists))]
    if len(nearest) != 1:
        names = listed(map(".".join, nearest))
        raise InputError(f"{path} must hold one list of rows. It has {len(nearest)}{names and ': '}{names}.")
    table = as_table(str(path), lists.pop(nearest[0]), partial(_write_array, path, encoding, nearest[0]))
    if others := [".".join(keys) for keys, rows in lists.items() if rows]:
        return table.doubting(Doubt("unread lists", f"{path} has more lists, which were not read: {listed(others)}."))
    return table


def _lists(value: Any, keys: Keys) -> Iterator[tuple[Keys, list[Any]]]:
    if isinstance(value, list) and (value or not keys):
        yield keys, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _lists(inner, (*keys, key))


def _write_array(path: Path, encoding: str, keys: Keys, dropped: set[int], target: Path) -> None:
    """Cut the rows out of the text, so that the others keep their spelling and layout."""
    content = _as_utf8(path, encoding)
    text = content.decode("latin-1")  # a character for each byte; JSON's own marks are all ASCII
    at = len(content) - len(content.lstrip())
    for key in keys:
        spans = list(_items(text, at))
        at = {from_json(content[slice(*spans[n])]): spans[n + 1][0] for n in range(0, len(spans), 2)}[key]
    spans = list(_items(text, at))
    between = content[spans[0][1] : spans[1][0]] if len(spans) > 1 else b","
    kept = between.join(content[start:stop] for row, (start, stop) in enumerate(spans) if row not in dropped)
    content = content[: spans[0][0]] + kept + content[spans[-1][1] :]
    with unpacked(target, "wb") as stream:
        stream.write(content if encoding == "utf-8" else content.decode().encode(encoding))


def _items(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where each value of an array starts and stops, or each key and value of an object."""
    decoder, at = json.JSONDecoder(), opening + 1
    while text[start := PUNCTUATION.match(text, at).end()] not in "]}":  # type: ignore[union-attr]
        at = decoder.raw_decode(text, start)[1]
        yield start, at
