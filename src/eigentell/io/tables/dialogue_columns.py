"""Tell which columns of a table hold a dialogue, and what part each plays."""

import re
from collections.abc import Collection, Sequence

from eigentell.io.tables.dialogues import DialogueColumn
from eigentell.io.tables.fields import Role
from eigentell.io.tables.messages import decoded, flattened, is_conversation
from eigentell.io.tables.table import Table, plain_name
from eigentell.io.tables.transcripts import templates_in

CONVERSATION_NAMES = ("messages", "conversations", "conversation", "history", "dialog", "dialogue", "chat", "turns")
PROMPT_NAMES = ("instruction", "prompt", "question", "query", "problem", "input", "context")
RESPONSE_NAMES = ("output", "completion", "response", "answer", "solution", "chosen")
# A column takes the first role that has a word of its name, so `system_prompt` is no prompt.
WORDS: dict[Role, tuple[str, ...]] = {
    "rejected": ("rejected", "dispreferred"),
    "system": ("system",),
    "reasoning": ("reasoning", "thinking", "thought", "rationale", "cot"),
    "tool-call": ("call",),
    "tool-result": ("tool", "function"),
    "response": (*RESPONSE_NAMES, "assistant", "reply", "generation", "preferred"),
    "prompt": (*PROMPT_NAMES, "user", "human"),
}
# A name that ends in one of these says where a row came from. No model is trained on such a column.
METADATA = frozenset(
    "id idx index uid uuid hash source dataset subset split category type topic domain lang language model name "  # noqa: SIM905
    "license url date timestamp score rating difficulty level tag meta metadata".split()
)
ORDER: tuple[Role, ...] = ("system", "document", "prompt", "reasoning", "tool-call", "tool-result", "response")
TRANSCRIPTS = 0.8  # of a column's texts; fewer are texts that quote a dialogue
SOME_TRANSCRIPTS = 0.2  # of a column that is all there is


def dialogue_columns(
    table: Table, ignored: Collection[str] = (), prompts: Sequence[str] = (), responses: Sequence[str] = ()
) -> list[DialogueColumn]:
    """The columns that hold text, in the order in which a dialogue runs. The user names `prompts` and `responses`."""
    chosen: dict[str, Role] = {**dict.fromkeys(prompts, "prompt"), **dict.fromkeys(responses, "response")}
    columns = []
    for name in table.columns:
        cells = [] if name in ignored else table.survey(name)
        named = role_of(name)
        role = chosen.get(name) or (None if named in chosen.values() else named)
        lists = [cell for cell in map(decoded, cells[:100]) if isinstance(cell, list | dict)]
        if any(map(is_conversation, lists)) or (lists and plain_name(name) in CONVERSATION_NAMES):
            columns.append(DialogueColumn(name, role or "document", messages=True))
        elif cells and (role or not _is_metadata(table, name)):
            texts = [cell for cell in cells[:100] if isinstance(cell, str)]
            alone = len(table.columns) == 1
            templates = templates_in(texts, SOME_TRANSCRIPTS if alone else TRANSCRIPTS)
            columns.append(DialogueColumn(name, role or "other", templates=templates))
    return sorted(columns, key=lambda column: (*ORDER, "rejected", "other").index(column.role))


def role_of(name: str) -> Role | None:
    words = _words(name)
    found = (role for role, known in WORDS.items() if not set(words).isdisjoint(known))
    return None if not words or words[-1] in METADATA else next(found, None)


def _is_metadata(table: Table, name: str) -> bool:
    cells = [flattened(cell) for cell in table.survey(name)]
    tagged = METADATA.intersection(_words(name)[-1:]) and not table.is_prose(name)
    return bool(tagged) or not any(re.search(r"[^\d\s.,+-]", cell) for cell in cells if cell not in ("True", "False"))


def _words(name: str) -> list[str]:
    """In the singular, from snake case or camel case."""
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
