"""Wording shared by the terminal and the page."""

import unicodedata

from eigentell.results.scan import Finding, ScanResult
from eigentell.results.spectrum import Curvature

VERDICTS = {"poisoned": "Poisoned", "nothing-found": "Nothing found", "inconclusive": "Inconclusive"}
OUTCOMES = VERDICTS | {"repaired": "Repaired", "not-repaired": "Not repaired"}
METHODS = {
    "closed-form": "in closed form",
    "factor": "from a one-pass factor",
    "truncated-factor": "from a one-pass factor over each image's likeliest classes",
    "block-lanczos": "by block Lanczos",
}


def printable(text: str) -> str:
    """Names come from untrusted files, so control characters are spelled out and never sent to a terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char).startswith("C") else char for char in text)


def describe_finding(finding: Finding, result: ScanResult) -> str:
    sources = ", ".join(map(result.class_label, finding.sources)) if finding.sources else "other classes"
    return f"A trigger sends images of {sources} to {result.class_label(finding.target)}"


def describe_trigger(finding: Finding) -> str:
    return f"{finding.trigger.family}, {finding.trigger.size:.3g} {finding.trigger.unit}"


def describe_matrix(curvature: Curvature) -> str:
    matrix = "Hessian" if curvature.matrix == "hessian" else "Gauss-Newton matrix"
    return f"{matrix} over {curvature.images:,} images, {METHODS[curvature.method]}"
