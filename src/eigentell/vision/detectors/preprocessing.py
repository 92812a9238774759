"""Was the model given the wrong normalisation? That can hide a backdoor, and make a clean model look poisoned."""

from dataclasses import dataclass

from eigentell.vision.case import Case
from eigentell.vision.detectors.predictions import check_predictions
from eigentell.vision.evidence import ImageDetector, ImageEvidence
from eigentell.vision.normalisations import better_normalisation


@dataclass(frozen=True)
class Preprocessing(ImageDetector):
    name = "preprocessing"

    def applies(self, case: Case) -> bool:
        """A model that does not work at all has its gap from `Predictions`."""
        return check_predictions(case.whole.classes.cpu(), case.labels, case.classes)[1] is None

    def detect(self, case: Case) -> ImageEvidence:
        if (better := better_normalisation(case, case.labels)) is None:
            return ImageEvidence(
                [self.ran("Nothing suggests that a standard normalisation would suit the model better.")]
            )
        gap = self.gap("wrong normalisation", f"The model works poorly on these images. {better.describe()}")
        return ImageEvidence([self.ran("Another normalisation suits the model better than the given one.")], gaps=[gap])
