"""Detectors for image classifiers."""

from eigentell.vision.detectors.predictions import Predictions
from eigentell.vision.evidence import ImageDetector

# A gap from one of these means that a search would say nothing about the model. None runs until the gap is accepted.
PRECONDITIONS: tuple[ImageDetector, ...] = (Predictions(),)
