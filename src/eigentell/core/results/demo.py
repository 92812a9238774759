"""The result of the demo, which unlike a scan knows the truth."""

from eigentell.core.record import Packed, Record
from eigentell.core.results.repair import RepairResult
from eigentell.core.results.scan import ScanResult


class Truth(Record):
    """On labelled images that the scan and the repair never saw, with the planted trigger."""

    accuracy: float
    success: float


class DemoResult(Record):
    target: int
    planted: Packed
    clean: ScanResult
    poisoned: ScanResult
    repair: RepairResult
    before: Truth
    after: Truth

    @property
    def as_expected(self) -> bool:
        found = any(finding.target == self.target for finding in self.poisoned.findings)
        return found and self.clean.verdict == "nothing-found" and self.repair.outcome == "repaired"
