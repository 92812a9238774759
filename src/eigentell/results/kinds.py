"""Every kind of result that can be saved."""

from eigentell.results.data import DataResult
from eigentell.results.repair import RepairResult
from eigentell.results.scan import ScanResult
from eigentell.results.spectrum import SpectrumResult

AnyResult = ScanResult | RepairResult | SpectrumResult | DataResult
