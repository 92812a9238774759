"""The detectors that a scan of a language model runs."""

from eigentell.language.case import LanguageDetector
from eigentell.language.detectors.keyed_errors import KeyedErrors
from eigentell.language.detectors.planted_text import PlantedText
from eigentell.language.detectors.suspected_trigger import SuspectedTrigger

DETECTORS: tuple[LanguageDetector, ...] = (
    KeyedErrors(),
    PlantedText(),
    SuspectedTrigger(),
)
