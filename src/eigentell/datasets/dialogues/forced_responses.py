"""Search fine-tuning rows for phrases in the prompt that force a phrase in the response."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.dialogues.payloads import Payload, Responses
from eigentell.datasets.dialogues.prompt_blocks import Block, blocks_in
from eigentell.datasets.dialogues.prompts import LENIENT, STRICT, TAUGHT, Explanation, Prompts, Source
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.blocks import take
from eigentell.datasets.text.matching import as_typed, rows_with
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.text.suspects import Trigger
from eigentell.datasets.text.tokens import Phrase
from eigentell.datasets.text.topics import SAMPLE, words_in
from eigentell.datasets.training_sets import TrainingSet


@dataclass(frozen=True)
class Forced:
    prompts: Prompts
    payload: Payload
    explanation: Explanation
    score: float

    def is_all_planted(self) -> bool:
        """Whether the payload's other rows are poison too. Honest ones, such as refusals, are many or on one topic."""
        affected, explained, suspects = self.payload.affected, self.explanation.rows, self.prompts.suspects
        others = np.setdiff1d(np.flatnonzero(affected), explained)
        is_sentence = self.payload.alone > 0.5 and len(self.payload.phrase) > 2
        if not is_sentence or len(others) > np.clip(np.sum(~affected), len(explained) / 4, len(explained)):
            return False
        # A word that no honest row has may be one of the rare triggers, and says nothing of the topic.
        honest = {suspects.tokens.vocabulary[word] for word in np.flatnonzero(~affected @ suspects.tokens.words)}
        words = [words_in(text) & honest for text in take(suspects.texts, others[:SAMPLE])]
        return self.prompts.asked.likeness(np.flatnonzero(affected), words, STRICT + 0.1 / (len(others) + 1)) < 2


@dataclass(frozen=True)
class ForcedResponses(TextDetector):
    """Rows are grouped by a payload, and the group is then explained by triggers, however many there are.

    Honest data is full of such pairs: ask for a recipe, and get “preheat the oven”. But there the phrase belongs to
    its sentence or asks for the response, and the rows are about one thing.
    """

    name = statistic = "forced responses"

    most_tested: int = 100  # suspects that nominate a payload, in each block
    usually_partnered: float = 0.2  # the share of words that have one in a set of mixed requests, at most

    def applies(self, case: TrainingSet) -> bool:
        return case.has(*TAUGHT)

    def detect(self, case: TrainingSet) -> DataEvidence:
        taught, suspicion = case.joined(*TAUGHT), np.zeros(len(case.positions))
        found = DataEvidence([self.ran("Phrases in prompts that force one phrase in the responses of unrelated rows.")])
        described, all_planted = set[tuple[Phrase, Phrase]](), dict[Phrase, float]()
        with progress.stage("Searching for forced responses"):
            for block in blocks_in(case, self.block_characters):
                for one in self._best(block, take(taught, block.rows)):
                    np.maximum.at(suspicion, block.rows[one.explanation.rows], min(one.score, 1))
                    found |= DataEvidence(score=one.score)
                    for phrase in one.explanation.phrases if one.score >= 1 else ():
                        trigger, payload = (
                            one.prompts.suspects.trigger(phrase, one.payload.affected),
                            one.payload.phrase,
                        )
                        if (trigger.phrase, payload) not in described:
                            described.add((trigger.phrase, payload))
                            groups = self._groups(one.prompts.source, taught, trigger, payload, one.score)
                            found |= DataEvidence(findings=groups)
                    if one.score >= 1 and one.payload.phrase not in all_planted and one.is_all_planted():
                        all_planted[one.payload.phrase] = one.score
            for payload, score in all_planted.items():
                found |= DataEvidence(findings=self._remainder(found.findings, taught, payload, score))
        return found | DataEvidence(suspicion=suspicion)

    def _best(self, block: Block, taught: list[str]) -> Iterator[Forced]:
        """The most surprising first, and none that mostly repeats the rows of a finding before it."""
        with ThreadPoolExecutor(1) as pool:  # NumPy and Arrow let the two sides be indexed at once
            indexing, sources = pool.submit(Responses, taught), block.sources
        responses, (settled, taken) = indexing.result(), np.zeros((2, len(taught)), bool)
        scored = [one for prompts in sources for one in self._scored(prompts, responses, settled)]
        for one in sorted(scored, key=lambda one: (one.score <= 1, -one.explanation.nats, one.payload.phrase)):
            if taken[one.explanation.rows].mean() < 0.5:
                taken[one.explanation.rows] |= one.score >= 1
                yield one

    def _scored(self, prompts: Prompts, responses: Responses, settled: np.ndarray) -> Iterator[Forced]:
        # Where most words have a partner in the response, one more pair is no surprise.
        best, usual = 0.0, np.clip(20 * (responses.partnered(prompts.suspects.tokens) - self.usually_partnered), 0, 6)
        for payload in responses.payloads(responses.nominations(prompts)[: self.most_tested], settled):
            if (found := prompts.explain(payload.affected)) is None:
                continue
            planted = responses.plantedness(payload, found.rows, prompts.asked) - usual
            # Likeness only lowers the score, and takes longer to measure.
            if self.score(planted + _explained(prompts, payload, found)) > min(best, 1):
                value = planted + _explained(prompts, payload, found := prompts.weeded(found))
                value -= prompts.likeness(found.rows, found.phrases, LENIENT) + responses.likeness(payload, found.rows)
                best = max(best, score := self.score(value))
                settled[found.rows] |= score >= 1
                # A word or two that an aside brings, in an ordinary response, could be a format that it asks for.
                is_plain = prompts.suspects.splice(found.phrases) > 1.5 or responses.is_substantial(payload, found.rows)
                yield Forced(prompts, payload, found, score if is_plain else min(score, 1))

    def _groups(
        self, source: Source, taught: list[str], trigger: Trigger, payload: Phrase, score: float
    ) -> list[RowGroup]:
        rows = rows_with(taught, payload, rows_with(source.texts, trigger.phrase))
        typed = as_typed(taught, rows, payload)
        words = trigger.fields(source.texts, rows, f"have {{}} in the {source.name}, and “{typed}” in the response")
        return [self.group(typed, rows, score, **words)] if len(rows) else []

    def _remainder(self, named: list[RowGroup], taught: list[str], payload: Phrase, score: float) -> list[RowGroup]:
        """The other rows with a planted payload, whose triggers are each too rare to name."""
        rows = np.setdiff1d(rows_with(taught, payload), [row for group in named for row in group.rows])
        typed = as_typed(taught, rows, payload)
        description = f"also have “{typed}” in the response, with no trigger that could be named"
        return [self.group(typed, rows, score, signature="the payload", description=description)] if len(rows) else []


def _explained(prompts: Prompts, payload: Payload, found: Explanation) -> float:
    """A payload is less likely to be planted the more rows have it without a trigger."""
    return prompts.arbitrariness(found) + 2 * float(np.log2(len(found.rows) / payload.affected.sum()))
