"""Read back a result that was saved earlier."""

from pathlib import Path

from eigentell.errors import InputError, explained
from eigentell.results.record import Subject
from eigentell.results.scan import ScanResult
from eigentell.triggers import FAMILIES

MAX_BYTES = 2**30
MUST_MATCH = {"weights_sha256": "weights", "shape": "image shape", "mean": "mean", "std": "standard deviation"}


def read_scan(source: ScanResult | str | Path, subject: Subject) -> ScanResult:
    """A scan of this very model: one of another model could call a poisoned one clean."""
    if isinstance(source, ScanResult):
        scan = source
    else:
        path = Path(source, "result.json") if Path(source).is_dir() else Path(source)
        with explained(f"{path} is not the result of a scan"):
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is over the limit of 1 GiB.")
            scan = ScanResult.model_validate_json(path.read_bytes())
    for field, name in MUST_MATCH.items():
        if getattr(scan.subject, field) != getattr(subject, field):
            raise InputError(f"That scan does not match this model in its {name}. Scan again.")
    for finding in scan.findings:
        family = FAMILIES.get(finding.trigger.family)
        fits = family is not None and finding.trigger.parameters.shape == family.parameter_shape(subject.shape)
        if not fits or not 0 <= finding.target < subject.classes:
            raise InputError(f"That scan's finding for class {finding.target} does not fit this model.")
    return scan
