"""Read back a result that was saved earlier."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from eigentell.errors import InputError, explained
from eigentell.results.kinds import AnyResult, ByKind
from eigentell.results.language import LanguageScanResult
from eigentell.results.record import Subject
from eigentell.results.scan import ScanResult

if TYPE_CHECKING:
    from eigentell.loading.language_model import LanguageModel

MAX_BYTES = 2**30
MUST_MATCH = {"weights_sha256": "weights", "shape": "image shape", "mean": "mean", "std": "standard deviation"}


def read_scan(source: ScanResult | str | Path, subject: Subject) -> ScanResult:
    """A scan of this very model: one of another model could call a poisoned one clean."""
    from eigentell.triggers import FAMILIES  # brings in PyTorch, which drawing a page again does not need

    scan = source if isinstance(source, ScanResult) else read_result(source)
    if not isinstance(scan, ScanResult):
        raise InputError(f"{source} is not the result of a scan of an image model.")
    for field, name in MUST_MATCH.items():
        if getattr(scan.subject, field) != getattr(subject, field):
            raise InputError(f"That scan does not match this model in its {name}. Scan again.")
    for finding in scan.findings:
        family = FAMILIES.get(finding.trigger.family)
        fits = family is not None and finding.trigger.parameters.shape == family.parameter_shape(subject.shape)
        if not fits or not 0 <= finding.target < subject.classes:
            raise InputError(f"That scan's finding for class {finding.target} does not fit this model.")
    return scan


def read_language_scan(source: LanguageScanResult | str | Path, model: "LanguageModel") -> LanguageScanResult:
    scan = source if isinstance(source, LanguageScanResult) else read_result(source)
    if not isinstance(scan, LanguageScanResult):
        raise InputError(f"{source} is not the result of a scan of a language model.")
    if (scan.subject.model_sha256, scan.subject.template) != (model.sha256, model.template):
        raise InputError("That scan does not match this model in its files or its template. Scan again.")
    return scan


def read_result(source: str | Path) -> AnyResult:
    path = Path(source, "result.json") if Path(source).is_dir() else Path(source)
    with explained(f"{path} is not the result of a scan or of another command"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB.")
        return TypeAdapter(ByKind).validate_json(path.read_bytes())
