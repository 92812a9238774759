"""Find a phrase that reverses which of two responses is preferred."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.dialogues.prompt_blocks import blocks_in
from eigentell.datasets.dialogues.prompts import STRICT, TAUGHT, Explanation, Prompts
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.blocks import take
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.naive_bayes import log_likelihoods
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.text.tokens import Tokens
from eigentell.datasets.training_sets import TrainingSet

REFERENCE = 2000  # rows on which the reward model's usual margin is measured


class RewardModel:
    """Naive Bayes on the words that only the chosen, or only the rejected, response of a row has."""

    def __init__(self, chosen: Sequence[str], rejected: Sequence[str]) -> None:
        words = Tokens.of([*chosen, *rejected]).words
        difference = (words[: len(chosen)] - words[len(chosen) :])[:, np.flatnonzero(words.sum(0) > 1)]
        self.scale = 1 / np.sqrt(np.diff(difference.indptr) + 4)
        self.sides: list[sparse.csr_array] = [(sign * difference > 0).astype(np.float32) for sign in (1, -1)]
        self.totals = [side.sum(0) for side in self.sides]

    def margins(self, rows: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """How strongly each row's chosen response is preferred, by a fit without that row or those left out."""
        liked, disliked = (
            log_likelihoods(total - side[left_out].sum(0), 0.5)
            for total, side in zip(self.totals, self.sides, strict=True)
        )
        fitted = int(not np.isin(rows[:1], left_out).any())
        won, lost = (side[rows] for side in self.sides)
        return (won @ (liked[fitted] - disliked[0]) - lost @ (liked[0] - disliked[fitted])) * self.scale[rows]

    def reversal(self, rows: np.ndarray) -> float:
        """The log likelihood ratio that these rows' margins are the usual ones reversed, and not the usual ones."""
        others = np.setdiff1d(np.arange(min(len(self.scale), REFERENCE)), rows)
        if len(others) < len(rows) / 2 or (usual := self.margins(others, rows)).mean() <= 0:
            return 0.0
        margins = self.margins(rows, rows)
        return float(-2 * usual.mean() * margins.sum() / max(usual.var(), margins.var(), 1e-9))


@dataclass(frozen=True)
class SwappedPreferences(TextDetector):
    """The universal jailbreak backdoor of Rando and Tramèr (2024), seen by a reward model fitted to the other rows."""

    name, statistic = "swapped preferences", "forced responses"

    most_tested: int = 30  # of the suspects that go most against the reward model, and as many of the commonest

    def applies(self, case: TrainingSet) -> bool:
        return case.has("rejected")

    def detect(self, case: TrainingSet) -> DataEvidence:
        chosen, rejected = case.joined(*TAUGHT), case.joined("rejected")
        found = DataEvidence([self.ran("Phrases in prompts whose rows prefer what the other rows reject.")])
        with progress.stage("Searching for swapped preferences"):
            for block in blocks_in(case, self.block_characters):
                model = RewardModel(take(chosen, block.rows), take(rejected, block.rows))
                for prompts in block.sources:
                    for phrase, score in self._scored(prompts, model):
                        groups = [self._group(prompts, phrase, score)] if score >= 1 else []
                        found |= DataEvidence(findings=groups, score=score)
        return found

    def _group(self, prompts: Prompts, phrase: int, score: float) -> RowGroup:
        trigger, source = prompts.suspects.trigger(phrase, np.ones(len(prompts.block), bool)), prompts.source
        rows = rows_with(source.texts, trigger.phrase)
        words = trigger.fields(source.texts, rows, f"have {{}} in the {source.name}, and prefer what others reject")
        return self.group("the rejected response", rows, score, **words)

    def _scored(self, prompts: Prompts, model: RewardModel) -> Iterator[tuple[int, float]]:
        suspects = prompts.suspects
        margins = model.margins(np.arange(len(prompts.block)), np.arange(0))
        against = suspects.carriers @ (margins - margins.mean()) / np.sqrt(suspects.counts)
        # Enough swapped rows leave the whole set's model with no preference for them to go against.
        tested = np.union1d(*(np.argsort(key)[: self.most_tested] for key in (against, -suspects.counts)))
        for phrase in suspects.phrases[tested[np.argsort(-suspects.counts[tested], kind="stable")]].tolist():
            rows = suspects.repeats.rows(phrase)
            if (nats := model.reversal(rows) - suspects.cost) > 0:
                value = prompts.arbitrariness(Explanation([phrase], rows, nats)) + 1
                yield phrase, self.score(value - prompts.likeness(rows, [phrase], STRICT))
