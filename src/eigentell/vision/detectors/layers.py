"""Can the model's layers be seen? The clipping statistic needs them, and some backdoors show in it alone."""

from dataclasses import dataclass

from eigentell.classifiers.clipping import clipped_twin
from eigentell.vision.case import Case
from eigentell.vision.evidence import ImageDetector, ImageEvidence


@dataclass(frozen=True)
class HiddenLayers(ImageDetector):
    name = "layers"

    def applies(self, case: Case) -> bool:
        return clipped_twin(case.exact, case.searching.images[:3]) is None

    def detect(self, case: Case) -> ImageEvidence:
        detail = (
            "No linear or convolutional layer can be seen in the model, so its activations cannot be clipped. "
            "Give it as a checkpoint with --arch, or accept this gap to scan without that statistic."
        )
        return ImageEvidence([self.ran("No layer was seen.")], gaps=[self.gap("no layer seen", detail)])
