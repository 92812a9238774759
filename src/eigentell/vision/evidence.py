"""What the detectors for image classifiers hand back."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from eigentell.core.detector import Detector, Evidence
from eigentell.core.results.scan import ImageFinding
from eigentell.vision.case import Case

ImageDetector = Detector[Case, ImageFinding]


@dataclass(frozen=True)
class ImageEvidence(Evidence[ImageFinding]):
    facts: dict[str, Any] = field(default_factory=dict)  # further fields of the `ScanResult`

    def __or__(self, other: Evidence[ImageFinding]) -> Self:
        return replace(super().__or__(other), facts=self.facts | getattr(other, "facts", {}))

    def fields(self) -> dict[str, Any]:
        return {"class_scores": []} | super().fields() | self.facts
