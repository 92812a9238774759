"""What one check of a language model hands back."""

from dataclasses import dataclass, field

from eigentell.core.findings import Check
from eigentell.core.results.language import LanguageFinding


@dataclass(frozen=True)
class Outcome:
    check: Check
    findings: list[LanguageFinding] = field(default_factory=list)
    score: float = 0.0  # 1 at the threshold
    doubt: str | None = None  # why finding nothing does not clear the model

    @classmethod
    def skipped(cls, name: str, reason: str, doubt: str | None = None) -> "Outcome":
        return cls(Check(name=name, status="skipped", detail=reason), doubt=doubt)
