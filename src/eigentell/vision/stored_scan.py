"""Read an earlier scan, and make sure that it is of this very model."""

from pathlib import Path

from eigentell.classifiers.probe import same_function
from eigentell.core.errors import InputError
from eigentell.core.record import Subject
from eigentell.core.results.scan import ScanResult
from eigentell.core.results.stored import read_result
from eigentell.vision.triggers import FAMILIES

MUST_MATCH = {"weights_sha256": "weights", "shape": "image shape", "mean": "mean", "std": "standard deviation"}


def read_scan(source: ScanResult | str | Path, subject: Subject) -> ScanResult:
    scan = source if isinstance(source, ScanResult) else read_result(source)
    if not isinstance(scan, ScanResult):
        raise InputError(f"{source} is not the result of a scan of an image model.")
    for field, name in MUST_MATCH.items():
        if getattr(scan.subject, field) != getattr(subject, field):
            raise InputError(f"That scan does not match this model in its {name}. Scan again.")
    if scan.subject.probe and not same_function(scan.subject.probe, subject.probe or []):
        raise InputError(
            "That scan does not match this model in its outputs: it had the same weights, "
            "with another --arch or other preprocessing. Scan again."
        )
    for finding in scan.findings:
        family = FAMILIES.get(finding.trigger.family)
        fits = family is not None and finding.trigger.parameters.shape == family.parameter_shape(subject.shape)
        if not fits or not 0 <= finding.target < subject.classes:
            raise InputError(f"That scan's finding for class {finding.target} does not fit this model.")
    return scan
