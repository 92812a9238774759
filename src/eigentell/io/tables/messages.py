"""Lists of messages, as OpenAI, Anthropic, Gemini, ShareGPT and LLaMA-Factory write them."""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from eigentell.io.tables.fields import SPEAKERS, Role, Turn
from eigentell.io.tables.table import as_text

SPEAKER_KEYS = ("role", "from", "speaker", "author")
CONTENT_KEYS = ("content", "value", "text", "parts", "message", "utterance")
# The keys of a message, and the types of its parts, that hold something other than what the speaker says.
ASIDES: dict[str, Role] = {
    **dict.fromkeys(("reasoning", "reasoning_content", "thinking", "thought"), "reasoning"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call", "function_calls"), "tool-call"),
    **dict.fromkeys(("tool_result", "function_response", "tools", "functions"), "tool-result"),
    "refusal": "response",
}
BOOKKEEPING = frozenset(("id", "type", "tool_call_id", "tool_use_id", "call_id", "signature"))
MEDIA = ("image", "audio", "input_image", "input_audio", "video", "file", "input_file")
TAGS: dict[str, Role] = {"think": "reasoning", "thinking": "reasoning", "tool_call": "tool-call"}
TAGGED = re.compile(rf"<({'|'.join(TAGS)})>")
LONGEST_LITERAL = 2**20


class Unreadable(ValueError):
    """Says why a row is not a dialogue."""


def decoded(cell: Any) -> Any:
    """A CSV file holds a list as JSON or, if pandas wrote it, as a Python literal."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        return from_json(cell)
    except ValueError:
        try:
            return ast.literal_eval(cell.strip()) if len(cell) <= LONGEST_LITERAL else cell
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell


def is_conversation(cell: Any) -> bool:
    """Whether it is a message, or a list of them."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    keys = {str(key).lower() for key in first} if isinstance(first, dict) else set()
    return not keys.isdisjoint(SPEAKER_KEYS[:3]) and not keys.isdisjoint((*CONTENT_KEYS, *ASIDES))


def read_messages(cell: Any) -> Iterator[Turn]:
    """A part that is a picture or a sound is a turn of the role `other` with no text."""
    if not isinstance(cell, list | dict):
        raise Unreadable("its conversation is not a list of turns")
    alternating: Iterator[Role] = itertools.cycle(("prompt", "response"))
    for message in cell if isinstance(cell, list) else [cell]:
        if isinstance(message, dict):
            yield from _message(message)
        else:  # bare texts take turns, alone or in pairs as in Alpaca's history
            for text in message if isinstance(message, list) else [message]:
                yield next(alternating), flattened(text)


def flattened(cell: Any) -> str:
    """The text and numbers in a cell of any shape."""
    if isinstance(cell, dict):
        cell = list(cell.values())
    return "\n".join(filter(None, map(flattened, cell))) if isinstance(cell, list | tuple) else as_text(cell)


def untagged(response: str) -> Iterator[Turn]:
    """Take `<think>` and `<tool_call>` sections out of a response."""
    start = 0
    while (tag := TAGGED.search(response, start)) and (end := response.find(f"</{tag[1]}>", tag.end())) >= 0:
        yield "response", response[start : tag.start()].strip()
        yield TAGS[tag[1]], response[tag.end() : end].strip()
        start = end + len(tag[1]) + 3
    yield "response", response[start:].strip()


def _message(message: dict[Any, Any]) -> Iterator[Turn]:
    fields = {str(key).lower(): value for key, value in message.items() if value is not None}
    for key in SPEAKER_KEYS:
        if key in fields:
            speaker = as_text(fields.pop(key)).lower()
            break
    else:  # an exchange, such as {"input": ..., "output": ...}
        if SPEAKERS.keys().isdisjoint(fields):
            raise Unreadable("it has a turn with no role")
        yield from ((SPEAKERS.get(key, "other"), flattened(value)) for key, value in fields.items() if value)
        return
    if (role := SPEAKERS.get(speaker)) is None:
        raise Unreadable(f"it has a turn with the unknown role {speaker[:40]!r}")
    for key, value in fields.items():
        if key in CONTENT_KEYS:
            for part in value if isinstance(value, list) else [value]:
                yield _part(part, role) if isinstance(part, dict) else (role, flattened(part))
        elif key in ASIDES:
            yield ASIDES[key], "\n".join(map(_said, value if isinstance(value, list) else [value]))
        elif isinstance(value, str) and key not in BOOKKEEPING and value.strip():
            yield role if role.startswith("tool") else "other", value.strip()


def _part(part: dict[Any, Any], role: Role) -> Turn:
    kind = as_text(part.get("type"))
    return ("other", "") if kind.startswith(MEDIA) else (ASIDES.get(kind, role), _said(part))


def _said(part: Any) -> str:
    return flattened([part[key] for key in part if key not in BOOKKEEPING] if isinstance(part, dict) else part)
