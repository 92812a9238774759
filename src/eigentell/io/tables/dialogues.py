"""Fine-tuning rows as what was asked and what was answered: Alpaca, OpenAI messages, ShareGPT and plain pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed
from eigentell.io.tables.table import Table, as_text

CONVERSATION_NAMES = ("messages", "conversations", "conversation", "history")
PROMPT_NAMES = ("instruction", "prompt", "question", "query", "problem", "input", "context")
RESPONSE_NAMES = ("output", "completion", "response", "answer", "solution", "chosen")
ASKING = {"user", "human"}
ANSWERING = {"assistant", "gpt", "chatgpt", "bot", "model"}
# System prompts and tool traffic repeat by design, so they are no evidence.
IGNORED = {"system", "developer", "tool", "function", "function_call", "tool_call", "observation", "ipython"}


@dataclass(frozen=True)
class Dialogues:
    positions: np.ndarray
    prompts: list[str]  # all that the user says in a row, joined
    responses: list[str]
    malformed: list[Malformed]


def has_dialogues(table: Table) -> bool:
    return bool(table.find(CONVERSATION_NAMES[:3]) or (table.find(PROMPT_NAMES) and table.find(RESPONSE_NAMES)))


def read_dialogues(table: Table, first_exchange: bool = False) -> Dialogues:
    """With `first_exchange`, a row is its opening prompt, and the answer to that if it has one."""
    sources = [
        (side, table.columns[name])
        for side, names in (("", CONVERSATION_NAMES), ("user", PROMPT_NAMES), ("assistant", RESPONSE_NAMES))
        for name in table.find(names)
    ]
    unread = {fault.row for fault in table.malformed}
    positions, prompts, responses, malformed = [], [], [], []
    for row in range(table.count):
        if row in unread:
            continue
        try:
            turns = [turn for side, cells in sources for turn in _turns(cells[row], side)]
        except ValueError as error:
            malformed.append(table.fault(row, str(error)))
            continue
        if first_exchange:
            turns = turns[: next((at + 1 for at, (role, _) in enumerate(turns) if role in ANSWERING), len(turns))]
        asked = [text for role, text in turns if role in ASKING and text]
        if not asked or (not first_exchange and all(role in ASKING or role == "system" for role, _ in turns)):
            malformed.append(table.fault(row, f"it has no {'response' if asked else 'prompt'}"))
            continue
        positions.append(row)
        prompts.append("\n".join(asked))
        responses.append("\n".join(text for role, text in turns if role in ANSWERING))
    if not positions:
        raise InputError(f"{table.name} has no rows that can be read. {malformed[0]}")
    return Dialogues(np.array(positions), prompts, responses, malformed)


def _turns(cell: Any, side: str) -> Iterator[tuple[str, str]]:
    if cell is None or (not side and cell == ""):
        return
    if not side and isinstance(cell, str):  # a CSV file holds a conversation as JSON
        try:
            cell = from_json(cell)
        except ValueError:
            raise ValueError("its conversation is not a JSON list") from None
    if side and not (isinstance(cell, list) and cell and isinstance(cell[0], dict)):
        yield side, as_text(cell)
        return
    if not isinstance(cell, list):
        raise ValueError("its conversation is not a list of turns")
    for turn in cell:
        if isinstance(turn, list) and len(turn) == 2:  # Alpaca's history
            yield from zip(("user", "assistant"), map(as_text, turn), strict=True)
            continue
        fields = {str(key).lower(): value for key, value in turn.items()} if isinstance(turn, dict) else {}
        role = as_text(fields.get("role") or fields.get("from")).lower()
        if role not in ASKING | ANSWERING | IGNORED:
            raise ValueError(f"it has a turn with the unknown role {role[:40]!r}")
        content = fields.get("content") or fields.get("value") or fields.get("text")
        parts = content if isinstance(content, list) else [content]
        yield role, "\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)
