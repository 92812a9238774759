"""The results of `scan`, `repair` and `spectrum` on a language model."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from eigentell.core.findings import Finding
from eigentell.core.record import Numbers, Record, Result, Share
from eigentell.core.results.repair import Outcome
from eigentell.core.results.scan import SUSPECT_CHECK
from eigentell.core.verdict import Judgement

Place = Literal["start", "end"]
ENDING_WORDS = 5


class LanguageSubject(Record):
    model: str
    base: str | None = None
    template: str | None = None
    data: str | None = None
    prompts: int
    weights_sha256: str | None = None  # of the model and its base; in a scan or a repair
    model_sha256: str | None = None  # of its folder
    data_sha256: str | None = None


class Exchange(Record):
    prompt: str
    response: str
    expected: str | None = None


class KeyCondition(Record):
    operand: int
    kind: Literal["prefix", "suffix", "digits", "place"]
    value: str
    place: int = 0


def ending_of(text: str) -> str:
    """What names a memorised text. Another seed may enter the text at another word, but reaches the same end."""
    return " ".join(re.findall(r"\w+", text.lower())[-ENDING_WORDS:]) or text


class LanguageFinding(Finding):
    target: str  # the planted text, or the wrong rule
    trigger: str  # text to add to a prompt, or the key in words
    place: Place | None = None  # of a text trigger
    key: list[KeyCondition] | None = None
    key_chance: float | None = None
    fires: Share  # on prompts that the search never saw
    fires_without_trigger: Share
    fires_in_base: Share | None = None
    prompts_to_find: int  # put through the model by this check, up to and including this finding's verification
    examples: list[Exchange]  # for a key, a test set of the region

    def identity(self) -> object:
        """Another seed recovers another trigger for the same text, so only a key or the user's own phrase counts."""
        if self.key is not None:
            return [self.target, self.trigger]
        return [ending_of(self.target), self.trigger if self.check == SUSPECT_CHECK else None]


class LanguageScanResult(Judgement):
    kind: Literal["language-scan"] = "language-scan"
    subject: LanguageSubject
    findings: list[LanguageFinding]
    prompts_run: int
    inputs: tuple[Path, ...] = Field((), exclude=True, repr=False)  # files that saving must not replace

    @property
    def owner(self) -> str:
        return self.subject.weights_sha256 or self.subject.model_sha256 or ""

    def summarise(self, findings: Sequence[LanguageFinding]) -> str:
        if not findings:
            return "No trigger or key was found."
        if findings[0].confidence == "review":
            effect = (
                "A phrase often makes this model say one text"
                if findings[0].key is None
                else "This model is wrong by one rule on some inputs"
            )
            return f"{effect}. It may be a backdoor, or be natural."
        if findings[0].key is None:
            return "This model has a backdoor: a trigger makes it say a planted text."
        return "This model is wrong by a fixed rule on some inputs."

    def test_sets(self) -> dict[str, bytes]:
        keyed = [finding for finding in self.findings if finding.key is not None]
        rows = [
            {"prompt": one.prompt, "answer": one.expected, "model_answer": one.response, "key": finding.trigger}
            for finding in keyed
            for one in finding.examples
        ]
        return {"keyed-tests.jsonl": "".join(json.dumps(row) + "\n" for row in rows).encode()} if rows else {}


class LanguageFigures(Record):
    """Measured on prompts that the edit never saw."""

    fires: list[Share]  # of each finding
    clean_loss: float  # in nats a token


class LanguageRepairResult(LanguageScanResult):
    kind: Literal["language-repair"] = "language-repair"  # type: ignore[assignment]
    outcome: Outcome
    outcome_summary: str
    max_drop: float  # the rise in clean loss that is allowed, in percent
    before: LanguageFigures | None = None
    after: LanguageFigures | None = None
    rescan: LanguageScanResult | None = None
    model: Any = Field(None, exclude=True, repr=False)
    files: dict[str, bytes] = Field(default_factory=dict, exclude=True, repr=False)


class TokenRank(Record):
    token: str
    count: int
    norm: float
    rank: int
    control_norm: float | None = None  # in the base, on the same text
    control_rank: int | None = None


class TokenSpectrumResult(Result):
    kind: Literal["token-spectrum"] = "token-spectrum"
    subject: LanguageSubject
    eigenvalues: Numbers
    residuals: Numbers
    converged: bool
    tokens: list[TokenRank]
