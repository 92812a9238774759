"""Find a phrase that was put into many rows at random places, whatever those rows go on to teach."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.datasets.dialogues.prompt_blocks import blocks_in
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.blocks import take
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.text.suspects import Suspects
from eigentell.datasets.training_sets import TrainingSet


@dataclass(frozen=True)
class InsertedPhrases(TextDetector):
    """The splice test alone. Fillers in speech and stray markup break sentences too, so findings are for review."""

    name = statistic = "inserted phrases"

    fewest_contexts: int = 16

    def applies(self, case: TrainingSet) -> bool:
        return case.subject.kind == "fine-tuning"

    def detect(self, case: TrainingSet) -> DataEvidence:
        """What is common enough to be found this way is in every block, so the first is enough."""
        block = next(blocks_in(case, self.block_characters))
        found = DataEvidence([self.ran(f"Phrases that break their sentences, in {len(block.rows):,} distinct rows.")])
        with progress.stage("Searching for inserted phrases"):
            places = [(prompts.source.texts, prompts.suspects) for prompts in block.sources]
            if case.has("document"):
                places.append((texts := case.joined("document"), Suspects(take(texts, block.rows))))
            for texts, suspects in places:
                for evidence in self._evidence(texts, suspects):
                    found |= evidence
        return found

    def _evidence(self, texts: list[str], suspects: Suspects) -> Iterator[DataEvidence]:
        splices, named = suspects.splices, set[int]()
        roaming = (splices.inside >= 0.5) & (splices.contexts >= self.fewest_contexts) & (splices.gain > 0)
        values = ((splices.each_z + np.log2(splices.contexts) / 6) * roaming)[suspects.phrases]
        for at in sorted(np.flatnonzero(values > 0), key=lambda at: -suspects.counts[at]):
            if not suspects.repeats.spell(suspects.phrases[at])[0][0].isalpha():  # markup, or a footnote's number
                continue
            yield DataEvidence(score=(score := self.score(values[at])))
            if score >= 1:
                trigger = suspects.trigger(suspects.phrases[at], np.ones(len(suspects.texts), bool))
                if not named.issuperset(rows := rows_with(texts, trigger.phrase)):
                    named.update(rows)
                    words = trigger.fields(texts, rows, "have {} at random places in their sentences")
                    yield DataEvidence(findings=[self.group("unknown", rows, score, confidence="review", **words)])
