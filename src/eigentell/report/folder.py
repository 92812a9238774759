"""Save a result."""

from pathlib import Path

from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult
from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.language import LanguageScanResult
from eigentell.io.outputs import check_outputs, write_files
from eigentell.report.page import render_page


def save_report(result: AnyResult, folder: str | Path) -> Path:
    """Write `result.json` and `report.html`, with a repaired model or row scores beside them. Return the page."""
    files = getattr(result, "files", {}) | pages_of(result)
    files |= {f"{place}result.json": part.to_json().encode() for place, part in _parts(result).items()}
    check_outputs([Path(folder, name) for name in files], getattr(result, "inputs", ()))
    write_files({Path(folder, name): content for name, content in files.items()})
    return Path(folder, "report.html")


def pages_of(result: AnyResult) -> dict[str, bytes]:
    """Every file that is drawn from the result alone."""
    files: dict[str, bytes] = {}
    for place, part in _parts(result).items():
        drawn = {"report.html": render_page(part).encode()}
        if isinstance(part, DataResult):
            drawn["rows.csv"] = _row_scores(part).encode()
        elif isinstance(part, LanguageScanResult):
            drawn |= part.test_sets()
        files |= {place + name: content for name, content in drawn.items()}
    return files


def _parts(result: AnyResult) -> dict[str, AnyResult]:
    entries = result.models if isinstance(result, BatchResult) else []
    return {**{f"{entry.folder}/": entry.result for entry in entries if entry.result}, "": result}


def _row_scores(result: DataResult) -> str:
    """Numbers only, so that no cell of the data can reach a spreadsheet as a formula."""
    found_in = {row: at for at, group in enumerate(result.findings) for row in group.rows}
    unread = {fault.row for fault in result.malformed}
    scores = ("" if row in unread else f"{score:.3f}" for row, score in enumerate(result.row_scores))
    return "row,score,finding\n" + "".join(
        f"{row},{score},{found_in.get(row, '')}\n" for row, score in enumerate(scores)
    )
