"""The detectors that `scan_data` runs. Where two find the same rows, the earlier one describes them."""

from eigentell.datasets.coverage import Coverage
from eigentell.datasets.dialogues.answers import WrongAnswers
from eigentell.datasets.dialogues.forced_responses import ForcedResponses
from eigentell.datasets.dialogues.inserted_phrases import InsertedPhrases
from eigentell.datasets.dialogues.refusals import Refusals
from eigentell.datasets.dialogues.repeated_text import RepeatedText
from eigentell.datasets.dialogues.swapped_preferences import SwappedPreferences
from eigentell.datasets.evidence import DataDetector
from eigentell.datasets.images.shared_patterns import SharedPatterns
from eigentell.datasets.tables.fixed_cells import FixedCells
from eigentell.datasets.tables.shifted_numbers import ShiftedNumbers
from eigentell.datasets.text.sentence_forms import SentenceForms
from eigentell.datasets.text.trigger_phrases import TriggerPhrases

DETECTORS: tuple[DataDetector, ...] = (
    SharedPatterns(),
    WrongAnswers(),
    ForcedResponses(),
    Refusals(),
    SwappedPreferences(),
    TriggerPhrases(),
    SentenceForms(),
    InsertedPhrases(),
    RepeatedText(),
    FixedCells(),
    ShiftedNumbers(),
    Coverage(),
)
