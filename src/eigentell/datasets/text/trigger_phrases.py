"""Find trigger words and phrases in labelled text."""

from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.marks import FEWEST_ROWS, LabelOdds, find_marks
from eigentell.datasets.text.phrases import BLOCK_CHARACTERS, Phrases, as_typed, blocks_of, rows_with, shared_phrase
from eigentell.datasets.training_sets import TrainingSet


@dataclass(frozen=True)
class TriggerPhrases(DataDetector):
    name = "trigger phrases"

    block_characters: int = BLOCK_CHARACTERS

    def applies(self, case: TrainingSet) -> bool:
        return case.texts is not None and case.classes is not None

    def detect(self, case: TrainingSet) -> DataEvidence:
        texts, classes, rng = case.texts, case.classes, case.rng()
        assert texts is not None and classes is not None
        suspicion = np.zeros(len(texts))
        found = DataEvidence([self.ran("Words and phrases that go with a label while the rest of their rows do not.")])
        with progress.stage("Searching for trigger phrases"):
            for block in blocks_of(rng, self.block_characters, texts):
                phrases = Phrases([texts[row] for row in block], FEWEST_ROWS)
                odds = LabelOdds(phrases.words, classes.indices[block])
                marked, score, suspicion[block] = find_marks(
                    odds, phrases.phrases, phrases.sizes == 1, rng, phrases.spelled
                )
                found |= DataEvidence(score=score)
                for one in marked:
                    seed, in_class = phrases.spelled(one.mark), np.flatnonzero(classes.indices == one.label)
                    rows = in_class[rows_with([texts[row] for row in in_class], seed)]
                    examples = [texts[row] for row in rows]
                    typed = as_typed(examples, shared_phrase(examples, seed))
                    group = RowGroup(
                        target=classes.target(one.label),
                        rows=rows.tolist(),
                        score=one.score,
                        confidence=confidence_of(one.label_score, len(rows)),
                        check=self.name,
                        signature=f"the phrase “{typed}”",
                        phrases=[typed],
                    )
                    found |= DataEvidence(findings=[group])
        return found | DataEvidence(suspicion=suspicion)
