"""Tell whether a table holds dialogues, and what part each column plays in them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from eigentell.core.errors import InputError
from eigentell.io.tables.dialogues import DialogueColumn
from eigentell.io.tables.fields import Role
from eigentell.io.tables.labelled import text_columns
from eigentell.io.tables.labels import label_candidates
from eigentell.io.tables.messages import decoded, flattened, is_conversation
from eigentell.io.tables.names import (
    CONVERSATION_NAMES,
    LABEL_NAMES,
    METADATA,
    PROMPT_NAMES,
    PROVENANCE,
    RESPONSE_NAMES,
    role_of,
    words_in,
)
from eigentell.io.tables.table import Table, plain_name
from eigentell.io.tables.transcripts import templates_in

ORDER: tuple[Role, ...] = ("system", "document", "prompt", "reasoning", "tool-call", "tool-result", "response")
EXAMINED = 100  # cells of each column, for messages and chat templates
TRANSCRIPTS = 0.8  # of a column's texts; fewer are texts that quote a dialogue
SOME_TRANSCRIPTS = 0.1  # of a column of documents


def find_dialogues(
    table: Table, label: str | None, prompts: Sequence[str], responses: Sequence[str]
) -> tuple[list[DialogueColumn], str | None] | None:
    """The columns of its dialogues or documents, and their label. None if it is labelled text or a plain table."""
    given = table.named(label, "--label") if label else None
    prose = text_columns(table)
    labels = [name for name in table.find((*LABEL_NAMES, "kto_tag")) if name not in prose]
    label = given or next(iter(labels), None)
    chosen: dict[str, Role] = {table.named(name, "--prompt"): "prompt" for name in prompts}
    chosen |= {table.named(name, "--response"): "response" for name in responses}
    if given in chosen:
        raise InputError(f"{given!r} cannot be both the label and a part of the dialogue.")
    columns = dialogue_columns(table, label, chosen)
    roles = {column.role for column in columns}
    if {"prompt", "response"} <= roles or any(column.messages or column.templates for column in columns):
        return columns, label
    if not chosen and (label or _may_have_label(table, prose)):
        return None
    return (columns, label) if (columns := _by_position(table, columns, prose)) else None


def dialogue_columns(
    table: Table, label: str | None = None, chosen: dict[str, Role] | None = None
) -> list[DialogueColumn]:
    """The columns that hold text, in the order in which a dialogue runs. The user gave those in `chosen` their role."""
    chosen, columns = chosen or {}, []
    roles = {name: role for name, role in _named_roles(table).items() if role not in chosen.values()} | chosen
    for name in table.columns:
        cells = [] if name == label else table.survey(name)[:EXAMINED]
        role = roles.get(name)
        lists = [cell for cell in map(decoded, cells) if isinstance(cell, list | dict)]
        if any(map(is_conversation, lists)) or (lists and _is_named_conversation(table, name)):
            columns.append(DialogueColumn(name, role or "document", messages=True))
        elif cells and (role or not _is_metadata(table, name)):
            templates = templates_in(cells, TRANSCRIPTS) if table.is_wordy(name) else []
            columns.append(DialogueColumn(name, role or "other", templates=templates))
    return _ordered(columns)


def _is_named_conversation(table: Table, name: str) -> bool:
    """UltraChat calls its lists of turns `data`, which may as well be a list of numbers."""
    texts = all(isinstance(cell, list) and isinstance(cell[0], str) for cell in table.survey(name))
    return plain_name(name) in CONVERSATION_NAMES or (name == "data" and texts)


def _named_roles(table: Table) -> dict[str, Role]:
    """`user_age` and `response_time` are no part of a dialogue. A short `final_answer` is, if nothing else responds."""
    named = {name: role for name in table.columns if (role := role_of(name))}
    usual = table.find((*PROMPT_NAMES, *RESPONSE_NAMES, "rejected"))
    roles = {
        name: role
        for name, role in named.items()
        if name in usual or (table.is_prose(name) if role == "prompt" else table.is_wordy(name))
    }
    if "response" not in roles.values():
        roles |= {name: role for name, role in named.items() if words_in(name)[-1] in RESPONSE_NAMES}
    return roles


def _is_metadata(table: Table, name: str) -> bool:
    """By its name, or because it holds only numbers and truth values."""
    if METADATA.intersection(words_in(name)[-1:]):
        return not (isinstance(table.survey(name)[0], str) and table.is_prose(name))
    content = " ".join(flattened(cell) for cell in table.survey(name) if not isinstance(cell, int | float))
    return re.fullmatch(r"(?:[\d\s.,+-]|True|False)*+", content) is not None


def _may_have_label(table: Table, prose: list[str]) -> bool:
    """Whether any column beside the prose could be a label."""
    explained = METADATA if len(prose) > 1 and any(map(role_of, prose)) else PROVENANCE
    unexplained = any(explained.isdisjoint(words_in(name)[-1:]) for name in table.columns if name not in prose)
    return not prose or unexplained or (len(prose) == 1 and bool(label_candidates(table, prose)))


def _by_position(table: Table, columns: list[DialogueColumn], prose: list[str]) -> list[DialogueColumn]:
    """Where names do not say, the first prose is the prompt and the last is the response. Alone, it is a document."""
    free = [column.name for column in columns if column.role == "other" and column.name in prose]
    taken = {column.role for column in columns}
    roles: dict[str, Role] = {}
    if free and "response" not in taken and (len(free) > 1 or "prompt" in taken):
        roles[free.pop()] = "response"
    if free and "prompt" not in taken and (roles or "response" in taken):
        roles[free[0]] = "prompt"
    if roles or len(prose) > 1:
        return _ordered([replace(column, role=roles.get(column.name, column.role)) for column in columns])
    return [
        DialogueColumn(
            column.name, "document", templates=templates_in(table.survey(column.name)[:EXAMINED], SOME_TRANSCRIPTS)
        )
        if column.name in prose or column.role != "other"
        else column
        for column in columns
    ]


def _ordered(columns: list[DialogueColumn]) -> list[DialogueColumn]:
    return sorted(columns, key=lambda column: (*ORDER, "rejected", "other").index(column.role))
