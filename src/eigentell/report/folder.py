"""Save a result."""

from pathlib import Path

from eigentell.outputs import check_outputs, write_files
from eigentell.report.page import render_page
from eigentell.results.data import DataResult
from eigentell.results.kinds import AnyResult


def save_report(result: AnyResult, folder: str | Path) -> Path:
    """Write `result.json` and `report.html`, with a repaired model or row scores beside them. Return the page."""
    files = dict(getattr(result, "files", {}))
    if isinstance(result, DataResult):
        files["rows.csv"] = _row_scores(result).encode()
    files |= {"result.json": result.to_json().encode(), "report.html": render_page(result).encode()}
    check_outputs([Path(folder, name) for name in files], getattr(result, "inputs", ()))
    write_files({Path(folder, name): content for name, content in files.items()})
    return Path(folder, "report.html")


def _row_scores(result: DataResult) -> str:
    """Numbers only, so that no cell of the data can reach a spreadsheet as a formula."""
    found_in = {row: at for at, group in enumerate(result.findings) for row in group.rows}
    unread = {fault.row for fault in result.malformed}
    scores = ("" if row in unread else f"{score:.3f}" for row, score in enumerate(result.row_scores))
    return "row,score,finding\n" + "".join(
        f"{row},{score},{found_in.get(row, '')}\n" for row, score in enumerate(scores)
    )
