"""Fine-tuning rows, as the text that each role has in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from eigentell.core.errors import InputError
from eigentell.core.results.data import Malformed
from eigentell.io.tables.fields import Role, TextField, Turn
from eigentell.io.tables.messages import Unreadable, decoded, flattened, is_conversation, read_messages, untagged
from eigentell.io.tables.table import Doubt, Table
from eigentell.io.tables.transcripts import split_transcript

ANSWERING: frozenset[Role] = frozenset(("response", "rejected", "reasoning", "tool-call"))


@dataclass(frozen=True)
class DialogueColumn:
    name: str
    role: Role  # of a cell that does not name its own speakers
    messages: bool = False  # whether its cells are lists of messages
    templates: Sequence[re.Pattern[str]] = ()  # the chat templates of its texts

    def turns(self, cell: Any) -> Iterable[Turn]:
        if self.messages:
            cell = decoded(cell)
        if isinstance(cell, str):
            if self.templates and (turns := split_transcript(cell, self.templates)):
                return turns
            if not (self.messages and cell.lstrip().startswith("[{")):
                return [(self.role, cell.strip())]
        if is_conversation(cell) or (self.messages and isinstance(cell, list | str)):
            return read_messages(cell)
        return [(self.role, text)] if (text := flattened(cell)) else []


@dataclass(frozen=True)
class Dialogues:
    positions: np.ndarray
    fields: list[TextField]
    roles: dict[str, list[Role]]  # what each column turned out to hold
    malformed: list[Malformed]
    doubts: list[Doubt]

    def texts(self, role: Role) -> list[str]:
        return next((field.texts for field in self.fields if field.role == role), [""] * len(self.positions))


def read_dialogues(table: Table, columns: Sequence[DialogueColumn], first_exchange: bool = False) -> Dialogues:
    """A row's turns of one role are joined. With `first_exchange`, a row ends at its first response, if it has one."""
    unread = {fault.row for fault in table.malformed}
    texts: dict[tuple[Role, str], list[str]] = defaultdict(lambda: [""] * table.count)
    held: set[tuple[str, Role]] = set()
    positions: list[int] = []
    apart: dict[Role, dict[int, list[str]]] = defaultdict(dict)
    malformed, with_media = [], 0
    for row, cells in enumerate(zip(*(table.columns[column.name] for column in columns), strict=True)):
        if row in unread:
            continue
        try:
            turns = list(_turns(columns, cells))
            if first_exchange:
                turns = turns[: next((at + 1 for at, turn in enumerate(turns) if turn[1] == "response"), len(turns))]
            _check({role for _, role, text in turns if text}, first_exchange)
        except Unreadable as error:
            malformed.append(table.fault(row, str(error), harmless=not any(map(flattened, cells))))
            continue
        joined = defaultdict(list)
        for name, role, text in turns:
            if text:
                held.add((name, role))
                joined[role, name if role == "other" else ""].append(text)
        for key, parts in joined.items():
            texts[key][len(positions)] = "\n".join(parts)
        if len(joined.get(("response", ""), ())) > 1:
            apart["prompt"][len(positions)] = joined["prompt", ""]
        with_media += not all(text for _, _, text in turns)
        positions.append(row)
    if not positions:
        raise InputError(f"{table.name} has no rows that can be read. {malformed[0]}")
    roles = {column.name: [role for role in get_args(Role) if (column.name, role) in held] for column in columns}
    fields = [
        TextField(
            name or ", ".join(one for one in roles if role in roles[one]), role, found[: len(positions)], apart[role]
        )
        for (role, name), found in sorted(texts.items(), key=lambda item: get_args(Role).index(item[0][0]))
    ]
    media = Doubt("pictures or sound", f"{with_media:,} rows have pictures or sound, which were not examined.")
    return Dialogues(np.array(positions), fields, roles, malformed, [media] if with_media else [])


def _turns(columns: Sequence[DialogueColumn], cells: Sequence[Any]) -> Iterator[tuple[str, Role, str]]:
    """What a later column repeats is left out, as when `chosen` and `rejected` both hold the whole conversation."""
    seen: dict[Turn, str] = {}
    for column, cell in zip(columns, cells, strict=True):
        for turn in column.turns(cell):
            if turn == ("other", "") and not isinstance(cell, str):
                yield column.name, "other", ""
            for role, text in untagged(turn[1]) if turn[0] == "response" and "</t" in turn[1] else (turn,):
                if text and seen.setdefault((role, text), column.name) == column.name:
                    yield column.name, "rejected" if column.role == "rejected" and role in ANSWERING else role, text


def _check(roles: set[Role], first_exchange: bool) -> None:
    """An empty response is a response, unless the row has other text that may be the real one."""
    if "prompt" not in roles and (first_exchange or roles <= {"system", "other"}):
        raise Unreadable("it has no prompt")
    if "other" in roles and roles.isdisjoint(ANSWERING) and "document" not in roles and not first_exchange:
        raise Unreadable("it has no response")
