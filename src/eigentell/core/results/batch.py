"""The result of scanning several models in one call."""

from typing import Literal

from pydantic import Field

from eigentell.core.record import Record, Result
from eigentell.core.results.language import LanguageScanResult
from eigentell.core.results.scan import ScanResult
from eigentell.core.verdict import Verdict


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
