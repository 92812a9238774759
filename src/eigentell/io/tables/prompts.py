"""Ordinary prompts, from a list or from JSON, JSON Lines, CSV, Parquet or plain lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError
from eigentell.io.tables.dialogue_columns import dialogue_columns
from eigentell.io.tables.dialogues import read_dialogues
from eigentell.io.tables.names import CONVERSATION_NAMES, HEADER_NAMES, PROMPT_NAMES, TEXT_NAMES
from eigentell.io.tables.sources import is_table_file, open_table, table_in_memory
from eigentell.io.tables.table import Table, as_text
from eigentell.io.tables.text_files import encoding_of, format_of, read_lines

PromptsLike = str | Path | Sequence[Any]


@dataclass(frozen=True)
class Prompts:
    texts: list[str]
    responses: dict[str, str]  # where the file has them


def read_prompts(source: PromptsLike) -> Prompts:
    if not isinstance(source, str | Path):
        return _in_table(table_in_memory(source))
    path = Path(source)
    if path.is_file() and (format_of(path) == ".txt" or not is_table_file(path)):
        return _distinct([line.strip() for line in read_lines(path, encoding_of(path))], [])
    return _in_table(open_table(path, HEADER_NAMES))


def _in_table(table: Table) -> Prompts:
    if table.malformed:
        raise InputError(f"{table.name} is malformed. {table.malformed[0]}")
    if table.find((*CONVERSATION_NAMES, *PROMPT_NAMES)):
        rows = read_dialogues(table, dialogue_columns(table), first_exchange=True)
        return _distinct(rows.texts("prompt"), rows.texts("response"))
    found = table.find((*TEXT_NAMES, "prompts")) or list(table.columns)
    if len(found) != 1:
        raise InputError(
            f"Cannot tell which column of {table.name} has the prompts; call it 'prompt'. {table.listing()}"
        )
    return _distinct([as_text(cell) for cell in table.columns[found[0]]], [])


def _distinct(texts: list[str], responses: list[str]) -> Prompts:
    return Prompts(
        list(dict.fromkeys(filter(None, texts))), {ask: say for ask, say in zip(texts, responses, strict=False) if say}
    )
