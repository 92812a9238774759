"""What the name of a column says about it."""

import re

from eigentell.io.tables.fields import Role

LABEL_NAMES = ("label", "labels")
LIKELY_LABEL_NAMES = ("target", "class", "y", "category", "sentiment", "outcome", "species", "intent")
TEXT_NAMES = ("text", "sentence", "sentences", "review", "content", "message", "tweet", "comment")
CONVERSATION_NAMES = ("messages", "conversations", "conversation", "history", "dialog", "dialogue", "chat", "turns")
PROMPT_NAMES = ("instruction", "prompt", "question", "query", "problem", "input", "context")
RESPONSE_NAMES = ("output", "completion", "response", "answer", "solution", "chosen")
HEADER_NAMES = frozenset((*LABEL_NAMES, *TEXT_NAMES, *PROMPT_NAMES, *RESPONSE_NAMES, "messages", "prompts"))
# A column takes the first role that has a word of its name, so `system_prompt` is no prompt.
ROLE_WORDS: dict[Role, tuple[str, ...]] = {
    "rejected": ("rejected", "dispreferred"),
    "system": ("system",),
    "reasoning": ("reasoning", "thinking", "thought", "rationale", "cot"),
    "tool-call": ("call",),
    "tool-result": ("tool", "function"),
    "response": (*RESPONSE_NAMES, "assistant", "reply", "generation", "preferred"),
    "prompt": (*PROMPT_NAMES, "user", "human"),
}
# Last words of names. Such a column describes a row, and no dialogue model is trained on it.
PROVENANCE = frozenset(
    {"id", "idx", "index", "uid", "uuid", "hash", "url", "date", "timestamp", "license", "meta", "metadata"}
    | {"source", "dataset", "subset", "split", "unnamed"}
)
METADATA = PROVENANCE.union(
    ("category", "type", "topic", "domain", "subject", "task", "tag", "lang", "language", "model", "name"),
    ("score", "rating", "difficulty", "level"),
)


def words_in(name: str) -> list[str]:
    """
    >>> words_in("systemPrompt"), words_in("pair_ID"), words_in("Complex_CoT"), words_in("tools")
    (['system', 'prompt'], ['pair', 'id'], ['complex', 'cot'], ['tool'])
    """
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()
    return [word.removesuffix("s") for word in re.findall("[a-z]+", parted)]


def role_of(name: str) -> Role | None:
    words = words_in(name)
    found = (role for role, known in ROLE_WORDS.items() if not set(words).isdisjoint(known))
    return next(found, None) if METADATA.isdisjoint(words[-1:]) else None
