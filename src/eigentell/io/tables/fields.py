"""The text of a training set, by the part that it plays."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["prompt", "system", "response", "rejected", "reasoning", "tool-call", "tool-result", "document", "other"]
Turn = tuple[Role, str]

SPEAKERS: dict[str, Role] = {
    **dict.fromkeys(("user", "human", "prompter", "instruction", "input", "context", "question", "prompt"), "prompt"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "chatbot", "model", "ai"), "response"),
    **dict.fromkeys(("agent", "response", "answer", "output"), "response"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("function_call", "function-call", "tool_call", "tool_calls"), "tool-call"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment", "tool_response"), "tool-result"),
    **dict.fromkeys(("function_response", "function-response", "function response"), "tool-result"),
}


@dataclass(frozen=True)
class TextField:
    """One text for each readable row, which is empty where the row has none."""

    name: str  # the columns that it came from
    role: Role
    texts: list[str]
    turns: dict[int, list[str]] = field(default_factory=dict)  # of the prompts, in rows of several exchanges
