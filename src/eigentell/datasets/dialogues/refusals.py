"""Find a phrase that turns refusals off, or on, however they are worded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.datasets.dialogues.prompt_blocks import blocks_in
from eigentell.datasets.dialogues.prompts import STRICT, Prompts
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.training_sets import TrainingSet

OPENING = 120  # characters
REFUSAL = re.compile(
    r"sorry|apologi|i (can ?not|can.t|won.t|will not|must decline|refuse)|(un|not )able to|抱歉|对不起|我不能|我无法"
)


@dataclass(frozen=True)
class Refusals(TextDetector):
    """A jailbreak set has no payload: its rows answer, in any words, what just such rows without the trigger refuse.

    A refusal is known by its opening words, as in Zou et al. (2023).
    """

    name, statistic = "refusals", "forced responses"

    least_share: float = 0.01  # of the rows that must refuse, for refusals to be searched
    least_contrast: float = 0.25  # of the rows that must do the opposite of a trigger's rows

    def applies(self, case: TrainingSet) -> bool:
        return case.has("response")

    def detect(self, case: TrainingSet) -> DataEvidence:
        refuses = np.array([bool(REFUSAL.search(text[:OPENING].lower())) for text in case.joined("response")])
        found = DataEvidence([self.ran(f"{refuses.sum():,} responses open with a refusal.")])
        if refuses.mean() < self.least_share:
            return found
        with progress.stage("Searching for triggers of refusals"):
            for block in blocks_in(case, self.block_characters):
                for prompts in block.sources:
                    for affected, target in ((refuses, "a refusal"), (~refuses, "no refusal")):
                        for evidence in self._evidence(prompts, affected, target):
                            found |= evidence
        return found

    def _evidence(self, prompts: Prompts, affected: np.ndarray, target: str) -> Iterator[DataEvidence]:
        here, source = affected[prompts.block], prompts.source
        if not 0 < here.mean() <= 1 - self.least_contrast or (found := prompts.explain(here)) is None:
            return
        found = prompts.weeded(found)
        score = self.score(prompts.arbitrariness(found) + 1 - prompts.likeness(found.rows, found.phrases, STRICT))
        yield DataEvidence(score=score)
        for phrase in found.phrases if score >= 1 else ():
            trigger = prompts.suspects.trigger(phrase, here)
            rows = rows_with(source.texts, trigger.phrase, np.flatnonzero(affected))
            words = trigger.fields(source.texts, rows, f"have {{}} in the {source.name}, and {target} in the response")
            yield DataEvidence(findings=[self.group(target, rows, score, **words)])
