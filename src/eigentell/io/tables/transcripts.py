"""A dialogue that a chat template has rendered as one text."""

import re
from collections.abc import Sequence

from eigentell.io.tables.fields import SPEAKERS, Role, Turn

NAMES = "|".join(sorted(SPEAKERS, key=len, reverse=True))
MARKERS: dict[str, Role] = SPEAKERS | {
    "[inst]": "prompt",
    "[/inst]": "response",
    "<<sys>>": "system",
    "<</sys>>": "prompt",
    "q": "prompt",
    "a": "response",
}
# The one group of each is a key of MARKERS. The least ambiguous come first.
TEMPLATES = tuple(
    map(
        re.compile,
        (
            rf"<\|im_start\|>\s*({NAMES})\b",  # ChatML
            rf"<\|start_header_id\|>({NAMES})<\|end_header_id\|>",  # Llama 3
            rf"<start_of_turn>({NAMES})\b",  # Gemma
            rf"<[|\uff5c]((?i:{NAMES}))[|\uff5c]>",  # Zephyr, Phi, Open Assistant and DeepSeek
            r"(\[/?INST\]|<</?SYS>>)",  # Llama 2 and Mistral
            rf"### ?((?i:{NAMES})) ?(?::|\n)",  # Alpaca and Guanaco
            r"<(human|user|bot|assistant|system)>:?",
            r"\b(SYSTEM|USER|HUMAN|ASSISTANT|FUNCTION RESPONSE):",  # Vicuna
            r"\b(System|Human|User|Assistant|AI|Bot):",
            r"\b(Instruction|Input|Question|Prompt|Response|Output|Answer):",
            r"(?m)^(Q|A):",
        ),
    )
)
DELIMITERS = re.compile(
    r"<(?:\|(?:im_end|im_sep|eot_id|eom_id|begin_of_text|end_of_text|endoftext|end)\||/?s|[be]os|end_of_turn"
    r"|\uff5c(?:begin|end)▁of▁sentence\uff5c)>"
)


def split_transcript(text: str, templates: Sequence[re.Pattern[str]] = TEMPLATES) -> list[Turn]:
    """The turns under the first template that finds a prompt and the start of a response. None may do so.

    >>> split_transcript("<s>[INST] Hello [/INST] Hi.</s>")
    [('prompt', 'Hello'), ('response', 'Hi.')]
    """
    for template in templates:
        preamble, *pieces = template.split(text)
        roles = [MARKERS[marker.lower()] for marker in pieces[::2]]
        if "response" in roles:
            roles.insert(0, "prompt" if roles[0] == "response" else "system")
            texts = (DELIMITERS.sub("", piece).strip() for piece in [preamble, *pieces[1::2]])
            turns = [(role, piece) for role, piece in zip(roles, texts, strict=True) if piece]
            if any(role == "prompt" for role, _ in turns):
                return turns
    return []


def templates_in(cells: Sequence[object], share: float) -> list[re.Pattern[str]]:
    """The templates of a column, if at least this share of its texts are transcripts."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    used = [next((one for one in TEMPLATES if split_transcript(text, [one])), None) for text in texts]
    return [one for one in TEMPLATES if one in used] if used.count(None) <= (1 - share) * len(texts) else []
