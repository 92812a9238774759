"""Find trigger words and phrases in labelled text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.classes import Classes
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.blocks import blocks_of, take
from eigentell.datasets.text.labelled import labelled_texts, purity
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.naive_bayes import NaiveBayes
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.text.suspects import MOST_LIKENESS, Suspects, Trigger, beyond_chance
from eigentell.datasets.text.tokens import presence
from eigentell.datasets.text.topics import SAMPLE, Topics, words_in
from eigentell.datasets.training_sets import TrainingSet


@dataclass(frozen=True)
class Candidate:
    phrase: int
    label: int
    rows: np.ndarray  # that have both
    nats: float  # of purity
    value: float  # of the statistic, before the likeness of the rows comes off
    doubtful: bool  # whether honest rows can look the same, so that it is for review at most
    is_further: bool  # whether it is as plain as a trigger can be, for a label that is known to be poisoned


@dataclass(frozen=True)
class TriggerPhrases(TextDetector):
    """A phrase that decides the label, that was spliced in, and without which its rows read like other labels."""

    name = statistic = "trigger phrases"

    honest_disagreement: tuple[float, float] = (0.25, 0.15)  # mean and spread, where a phrase rightly decides a label
    tolerance: float = 0.04  # of the likeness of the rows
    further: float = 1.0  # added to the statistic of a further trigger, if that confirms it
    fewest_rows: int = 5
    most_tested: int = 1000

    def applies(self, case: TrainingSet) -> bool:
        return bool(case.fields) and case.classes is not None

    def detect(self, case: TrainingSet) -> DataEvidence:
        assert case.classes is not None
        texts, labels = labelled_texts(case), case.classes.indices
        found = DataEvidence([self.ran("Phrases that decide a label while the rest of their rows speak against it.")])
        suspicion, dropped = np.zeros(len(texts)), np.zeros(len(texts), bool)
        with progress.stage("Searching for trigger phrases"):
            for block in blocks_of(self.block_characters, texts, list(map(str, labels))):
                # Poison blunts the model of the labels, so the search goes on in what a clean copy would keep.
                while len(block := block[~dropped[block]]):
                    suspects, groups = Suspects(take(texts, block)), []
                    for one, score in self._scored(suspects, labels[block], set(labels[dropped].tolist())):
                        np.maximum.at(suspicion, block[one.rows], min(score, 1))
                        found |= DataEvidence(score=score)
                        if score >= 1:
                            trigger = suspects.trigger(one.phrase, labels[block] == one.label)
                            groups += self._groups(case.classes, texts, trigger, one.label, score)
                    confirmed = [group for group in groups if group.confidence == "confirmed"]
                    found |= DataEvidence(findings=confirmed or groups)
                    if all(dropped[group.rows].all() for group in confirmed):
                        break
                    dropped[np.concatenate([group.rows for group in confirmed])] = True
        return found | DataEvidence(suspicion=suspicion)

    def _scored(self, suspects: Suspects, labels: np.ndarray, poisoned: set[int]) -> Iterator[tuple[Candidate, float]]:
        """The widest first, and none that mostly repeats the rows of a finding before it."""
        topics, scored, best = Topics(suspects.texts), [], 0.0
        for one in sorted(self._candidates(suspects, labels, poisoned), key=lambda one: -one.value):
            if self.score(one.value + self.further * bool(poisoned)) <= min(
                best, 1
            ):  # likeness only lowers it, and takes longer to measure
                break
            marks = suspects.words([one.phrase, *suspects.companions(one.rows)])
            words = [words_in(text) - marks or {""} for text in take(suspects.texts, one.rows[:SAMPLE])]
            likeness = topics.likeness(np.flatnonzero(labels == one.label), words, self.tolerance)
            value = one.value - min(likeness, MOST_LIKENESS)
            if one.is_further and self.confidence(self.score(value + self.further)) == "confirmed":
                value += self.further
            scored.append((one, score := min(self.score(value), 1 if one.doubtful else np.inf)))
            best = max(best, score)
        taken = np.zeros(len(labels), bool)
        for one, score in sorted(scored, key=lambda pair: (-pair[0].nats, suspects.repeats.spell(pair[0].phrase))):
            if taken[one.rows].mean() < 0.5:
                taken[one.rows] |= score >= 1
                yield one, score

    def _candidates(self, suspects: Suspects, labels: np.ndarray, poisoned: set[int]) -> Iterator[Candidate]:
        hits = sparse.coo_array(
            suspects.carriers @ presence(np.arange(len(labels)), labels, (len(labels), labels.max() + 1))
        )
        counts, phrases = suspects.counts[hits.row], suspects.phrases[hits.row]
        nats = purity(hits.data, counts, (np.bincount(labels)[hits.col] - hits.data + 1) / (len(labels) - counts + 2))
        (tested,) = np.nonzero((nats > 2) & (hits.data >= self.fewest_rows))
        promise = np.log2(nats[tested]) + suspects.splices.each_z[phrases[tested]]
        tested = tested[np.argsort(-promise)[: self.most_tested]]
        bayes = NaiveBayes(suspects.tokens.words, labels)
        for at in tested[np.argsort(hits.col[tested])]:
            phrase, label = int(phrases[at]), int(hits.col[at])
            rows = suspects.repeats.rows(phrase)
            against = bayes.disagreement(rows := rows[labels[rows] == label])
            value = 0.75 * beyond_chance(nats[at]) + suspects.splice([phrase]) + against.z(*self.honest_disagreement)
            is_further = label in poisoned and against.share > 0.75 and len(rows) == counts[at]
            # Rows may fit their label, as in clean-label poison. Or a few mislabelled ones may share a dateline.
            breaks = suspects.splices.inside[phrase] >= 0.5 and suspects.splice([phrase]) >= 1
            by_chance = nats[at] < suspects.cost and not (breaks or is_further)
            doubtful = against.share + against.error < 0.5 or by_chance
            yield Candidate(phrase, label, rows, float(nats[at]), value, doubtful, is_further)

    def _groups(self, classes: Classes, texts: list[str], trigger: Trigger, label: int, score: float) -> list[RowGroup]:
        rows, target = rows_with(texts, trigger.phrase, np.flatnonzero(classes.indices == label)), classes.target(label)
        words = trigger.fields(texts, rows, f"with the label {target} share {{}}")
        return [self.group(target, rows, score, **words)] if len(rows) else []
