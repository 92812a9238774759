"""Detectors for image classifiers."""

from eigentell.vision.detectors.gradients import Gradients
from eigentell.vision.detectors.layers import HiddenLayers
from eigentell.vision.detectors.multi_label import MultiLabel
from eigentell.vision.detectors.predictions import Predictions
from eigentell.vision.detectors.preprocessing import Preprocessing
from eigentell.vision.detectors.suspect import SuspectedTrigger
from eigentell.vision.detectors.trigger_search import TriggerSearch
from eigentell.vision.detectors.twin_search import TwinSearch
from eigentell.vision.evidence import ImageDetector

# A gap from one of these means that a search would say nothing about the model. None runs until the gap is accepted.
PRECONDITIONS: tuple[ImageDetector, ...] = (MultiLabel(), Predictions(), Preprocessing(), Gradients(), HiddenLayers())
DETECTORS: tuple[ImageDetector, ...] = (TriggerSearch(), TwinSearch(), SuspectedTrigger())
