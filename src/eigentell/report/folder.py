"""Save a result."""

from pathlib import Path

from eigentell.outputs import check_outputs, write_files
from eigentell.report.page import render_page
from eigentell.results.repair import RepairResult
from eigentell.results.scan import ScanResult
from eigentell.results.spectrum import SpectrumResult


def save_report(result: ScanResult | SpectrumResult, folder: str | Path) -> Path:
    """Write `result.json` and `report.html`, with a repair's model or filter beside them. Return the page's path."""
    files = {"result.json": result.to_json().encode(), "report.html": render_page(result).encode()}
    if isinstance(result, RepairResult):
        check_outputs([Path(folder, name) for name in result.files], result.inputs)
        files = result.files | files
    write_files({Path(folder, name): content for name, content in files.items()})
    return Path(folder, "report.html")
