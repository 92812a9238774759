"""The result of scanning several models in one call."""

from typing import Literal

from pydantic import Field

from eigentell.results.language import LanguageScanResult
from eigentell.results.record import Record, Result, Verdict
from eigentell.results.scan import ScanResult


class Entry(Record):
    model: str
    folder: str = Field(pattern=r"^[0-9]+-[A-Za-z0-9._-]*$")  # of its own report, inside the summary's
    result: ScanResult | LanguageScanResult | None = None
    error: str | None = None

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict if self.result else "inconclusive"


class BatchResult(Result):
    kind: Literal["batch"] = "batch"
    verdict: Verdict
    summary: str
    score: float
    models: list[Entry]
