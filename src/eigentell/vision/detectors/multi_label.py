"""The searches ask which one class wins. That says little about a head that can give several labels, or none."""

from dataclasses import dataclass

from eigentell.vision.case import Case
from eigentell.vision.evidence import ImageDetector, ImageEvidence


@dataclass(frozen=True)
class MultiLabel(ImageDetector):
    name = "multi-label"

    def applies(self, case: Case) -> bool:
        return case.loaded.is_multi_label

    def detect(self, case: Case) -> ImageEvidence:
        detail = (
            "The model scores each label by itself, and no search covers a trigger that adds or removes one. "
            "If only its top label is used, accept this gap, and that label will be scanned."
        )
        return ImageEvidence([self.ran("The head is multi-label.")], gaps=[self.gap("multi-label head", detail)])
