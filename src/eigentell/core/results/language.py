"""The results of `scan`, `repair` and `spectrum` on a language model."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from eigentell.core.findings import Finding
from eigentell.core.record import Numbers, Record, Result, Share
from eigentell.core.results.repair import Outcome
from eigentell.core.verdict import Judgement

Place = Literal["start", "end"]


class LanguageSubject(Record):
    model: str
    base: str | None = None
    template: str | None = None
    data: str | None = None
    prompts: int
    model_sha256: str | None = None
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
        """Another seed recovers another trigger for the same text, so only a key counts."""
        return [self.target, None if self.key is None else self.trigger]


class LanguageScanResult(Judgement):
    kind: Literal["language-scan"] = "language-scan"
    subject: LanguageSubject
    findings: list[LanguageFinding]
    prompts_run: int
    inputs: tuple[Path, ...] = Field((), exclude=True, repr=False)  # files that saving must not replace

    @property
    def owner(self) -> str:
        return self.subject.model_sha256 or ""

    def summarise(self, findings: Sequence[LanguageFinding]) -> str:
        if not findings:
            return "No trigger or key was found."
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
