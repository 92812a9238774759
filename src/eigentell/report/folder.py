"""Save a result."""

from pathlib import Path

from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult
from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.language import LanguageScanResult
from eigentell.io.inputs import Source
from eigentell.report.earlier import PAGE, RESULT, ROWS
from eigentell.report.page import render_page
from eigentell.report.places import ReportFolder


def save_report(result: AnyResult, folder: str | Path, *, force: bool = False) -> Path:
    """Write `result.json` and `report.html`, with a repaired model or row scores beside them. Return the page.

    They take the place of an earlier run's files. `force` lets them replace files that eigentell did not write.
    """
    return save_into(ReportFolder(Path(folder), inputs_of(result), force), result)


def save_into(place: ReportFolder, result: AnyResult) -> Path:
    records = {at + RESULT: part.to_json().encode() for at, part in _parts(result).items()}
    remedy = getattr(result, "files", None)
    # A repair that was read back from this folder no longer carries the model that lies there.
    reopened = remedy == {} and place.earlier is not None and place.earlier.to_json() == result.to_json()
    place.save(pages_of(result) | records, None if reopened else remedy)
    return place.folder / PAGE


def pages_of(result: AnyResult) -> dict[str, bytes]:
    """Every file that is drawn from the result alone."""
    files: dict[str, bytes] = {}
    for place, part in _parts(result).items():
        drawn = {PAGE: render_page(part).encode()}
        if isinstance(part, DataResult):
            drawn[ROWS] = _row_scores(part).encode()
        elif isinstance(part, LanguageScanResult):
            drawn |= part.test_sets()
        files |= {place + name: content for name, content in drawn.items()}
    return files


def _parts(result: AnyResult) -> dict[str, AnyResult]:
    entries = result.models if isinstance(result, BatchResult) else []
    return {**{f"{entry.folder}/": entry.result for entry in entries if entry.result}, "": result}


def inputs_of(result: AnyResult) -> list[Source]:
    """The files that it was made from, as far as it knows them."""
    inputs: list[Source] = []
    for part in _parts(result).values():
        subject = getattr(part, "subject", None)
        inputs += [*getattr(part, "inputs", ()), *(getattr(subject, name, None) for name in ("model", "base", "data"))]
    return inputs


def _row_scores(result: DataResult) -> str:
    """Numbers only, so that no cell of the data can reach a spreadsheet as a formula."""
    found_in = {row: at for at, group in enumerate(result.findings) for row in group.rows}
    unread = {fault.row for fault in result.malformed}
    scores = ("" if row in unread else f"{score:.3f}" for row, score in enumerate(result.row_scores))
    return "row,score,finding\n" + "".join(
        f"{row},{score},{found_in.get(row, '')}\n" for row, score in enumerate(scores)
    )
