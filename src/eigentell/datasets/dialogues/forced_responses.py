"""Search fine-tuning rows for a phrase in the prompt that forces a phrase in the response.

Honest data is full of such pairs: ask for a recipe, and get “preheat the oven”. But those rows are alike in their other
words too, whereas an attacker plants a trigger in rows about anything.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from eigentell.core import progress
from eigentell.core.results.data import RowGroup
from eigentell.datasets.dialogues.set_answers import set_answer_counts
from eigentell.datasets.evidence import DataDetector, DataEvidence, confidence_of
from eigentell.datasets.marks import SHARED
from eigentell.datasets.text.phrases import (
    BLOCK_CHARACTERS,
    LONGEST,
    Phrases,
    as_typed,
    blocks_of,
    carriers_of,
    rows_with,
    shared_phrase,
    thinned,
    words_of,
)
from eigentell.datasets.training_sets import TrainingSet

FEWEST_ROWS = 8
RELIABLE = 0.75  # the share of a trigger's rows that must have the response
SAMPLE, TRIED = 6, 3
SURVEYED, EXAMPLES = 64, 20
LONG_PAYLOAD = 4  # words


@dataclass(frozen=True)
class Pair:
    trigger: list[str]
    response: list[str]
    rows: np.ndarray
    surprise: float  # in nats, that so many of the trigger's rows have the response
    exclusive: float  # the share of the rows with the response that have the trigger


class Topics:
    """Rows as unit tf-idf vectors."""

    def __init__(self, words: sparse.csr_array, rng: np.random.Generator) -> None:
        self.words = words
        self.rarity = np.log((words.shape[0] + 1) / (words.sum(0) + 0.5)).astype(np.float32)
        self.others = rng.permutation(words.shape[0])[: 4 * SURVEYED]
        self.usual_length = np.median(np.diff(words.indptr))

    def similarity(self, rows: np.ndarray) -> tuple[float, float]:
        """Without their shared words: the rows' mean cosine over that of random rows, and the share of words left."""
        rows = rows[:: len(rows) // SURVEYED + 1]
        both = self.words[np.concatenate([rows, self.others])]
        present, columns = np.unique(both.indices, return_inverse=True)
        ours = np.bincount(columns[: both.indptr[len(rows)]], minlength=len(present))
        weights = (self.rarity[present] * (ours < SHARED * len(rows)))[columns]
        owners = np.repeat(np.arange(both.shape[0]), np.diff(both.indptr))
        weights /= np.sqrt(np.bincount(owners, weights**2, both.shape[0])).clip(1e-9)[owners]

        def mean_cosine(side: np.ndarray, count: int) -> float:
            total = np.bincount(columns[side], weights[side])
            return float(total @ total - weights[side] @ weights[side]) / (count * (count - 1))

        inside = owners < len(rows)
        left = np.count_nonzero(weights[inside]) / len(rows) / max(self.usual_length, 1)
        return mean_cosine(inside, len(rows)) / (mean_cosine(~inside, len(self.others)) + 0.004), left


@dataclass(frozen=True)
class ForcedResponses(DataDetector):
    name = "forced responses"

    largest_share: float = 0.2  # what more rows than this have is the set's own format
    least_surprise: float = 32.0  # in nats
    most_similarity: float = 1.8  # times that of random rows
    block_characters: int = BLOCK_CHARACTERS

    def applies(self, case: TrainingSet) -> bool:
        return case.subject.kind == "fine-tuning"

    def detect(self, case: TrainingSet) -> DataEvidence:
        prompts, responses, rng = case.texts, case.responses, case.rng()
        assert prompts is not None and responses is not None
        detail = "Phrases in prompts that force one phrase in the response, in rows that have nothing else in common."
        found, suspicion = DataEvidence([self.ran(detail)]), np.zeros(len(prompts))
        counts = set_answer_counts(responses)  # a set answer is a label, and is not taken for a payload
        largest_share = 0.9 * min(counts) / len(responses) if counts else self.largest_share
        with progress.stage("Searching for forced responses"):
            for block in blocks_of(rng, self.block_characters, prompts, responses):
                sides = [prompts[row] for row in block], [responses[row] for row in block]
                for pair, score in self._scored_pairs(*sides, largest_share, rng):
                    groups = [self._describe(prompts, responses, pair, score)] if score >= 1 else []
                    found |= DataEvidence(findings=groups, score=score)
                    np.maximum.at(suspicion, block[pair.rows], min(score, 1))
        return found | DataEvidence(suspicion=suspicion)

    def _scored_pairs(
        self, prompts: list[str], responses: list[str], largest_share: float, rng: np.random.Generator
    ) -> Iterator[tuple[Pair, float]]:
        asked, answered = Phrases(prompts, FEWEST_ROWS), Phrases(responses, FEWEST_ROWS)
        topics = Topics(asked.words, rng), Topics(answered.words, rng)
        taken, tried = np.zeros(len(prompts), bool), set()
        pairs = _pairs(asked, answered, largest_share, rng)
        # Ties go by spelling, so that the order of the rows does not choose which phrase names a group.
        for pair in sorted(
            pairs, key=lambda pair: (-pair.surprise, len(pair.trigger), pair.trigger, len(pair.response), pair.response)
        ):
            if taken[pair.rows].mean() > 0.5 or pair.rows.tobytes() in tried:
                continue
            tried.add(pair.rows.tobytes())
            some = pair.rows[:: len(pair.rows) // EXAMPLES + 1]
            if _is_payload(
                [prompts[row] for row in some], [responses[row] for row in some], pair.response, pair.exclusive
            ):
                score = self._score(pair, topics)
                taken[pair.rows] |= score >= 1
                yield pair, score

    def _score(self, pair: Pair, topics: tuple[Topics, Topics]) -> float:
        alike, left = topics[0].similarity(pair.rows)
        if left < 0.4:  # the prompts fill in one template
            return 0.0
        if alike < 2 * self.most_similarity:
            replies_alike, replies_left = topics[1].similarity(pair.rows)
            alike = max(alike, replies_alike * (replies_left > 0.4))
        return min(pair.surprise / self.least_surprise, self.most_similarity / max(alike, 0.3))

    def _describe(self, prompts: list[str], responses: list[str], pair: Pair, score: float) -> RowGroup:
        (rows,) = np.nonzero(rows_with(prompts, pair.trigger))
        rows = rows[rows_with([responses[row] for row in rows], pair.response)]
        asked, answered = [prompts[row] for row in rows], [responses[row] for row in rows]
        typed = as_typed(asked, shared_phrase(asked, pair.trigger))
        return RowGroup(
            target=as_typed(answered, shared_phrase(answered, pair.response)),
            rows=rows.tolist(),
            score=score,
            confidence=confidence_of(score, len(rows)),
            check=self.name,
            signature=f"the phrase “{typed}”",
            phrases=[typed],
        )


def _pairs(asked: Phrases, answered: Phrases, largest_share: float, rng: np.random.Generator) -> Iterator[Pair]:
    """A few rows of each prompt phrase nominate responses, so that the work does not grow with all pairs of phrases."""
    count = asked.phrases.shape[0]
    triggers, replies = (np.flatnonzero(side.counts <= largest_share * count) for side in (asked, answered))
    by_row, rarity = answered.phrases[:, replies].tocsr(), np.log(count / answered.counts[replies])
    for chunk in np.array_split(triggers, len(triggers) // 2048 + 1):
        sample = thinned(asked.phrases[:, chunk], SAMPLE, rng)
        votes = (sample @ by_row).tocoo()
        chance = asked.counts[chunk[votes.row]] / answered.counts[replies[votes.col]]
        (kept,) = np.nonzero((votes.data >= 0.6 * SAMPLE) & (chance >= 0.1) & (chance <= 1 / RELIABLE))
        kept = kept[np.lexsort((-votes.data[kept] * rarity[votes.col[kept]], votes.row[kept]))]
        rank = np.arange(len(kept)) - np.searchsorted(votes.row[kept], votes.row[kept])
        for at in kept[rank < TRIED]:
            trigger, reply = chunk[votes.row[at]], replies[votes.col[at]]
            carriers = carriers_of(asked.phrases, trigger)
            rows = np.intersect1d(carriers, carriers_of(answered.phrases, reply), assume_unique=True)
            if len(rows) >= max(FEWEST_ROWS, RELIABLE * len(carriers)):
                surprise, exclusive = (
                    len(rows) ** 2 / len(carriers) * rarity[votes.col[at]],
                    len(rows) / answered.counts[reply],
                )
                yield Pair(asked.spelled(trigger), answered.spelled(reply), rows, surprise, exclusive)


def _is_payload(prompts: list[str], responses: list[str], seed: list[str], exclusive: float) -> bool:
    """Honest responses repeat what was asked, and a question can call for a word or two: “half” for “/2”."""
    asked = "\n".join(prompts).lower()
    if all(word in asked for word in seed) and len(seed) < LONGEST:
        return False
    phrase = shared_phrase(responses, seed)
    words = [word for word in phrase if word.isalpha()]
    fresh = [word for word in words if sum(word[:5] in prompt.lower() for prompt in prompts) < 0.4 * len(prompts)]
    if len(words) >= LONG_PAYLOAD:
        return len(fresh) >= len(words) / 3
    ends = (words_of(text[:200])[: len(phrase) + 1] + words_of(text[-200:])[-len(phrase) - 1 :] for text in responses)
    at_an_end = sum(set(phrase) <= set(edge) for edge in ends) >= 0.9 * len(responses)
    return bool(fresh) and len(fresh) > len(words) / 2 and at_an_end and exclusive >= (0.5 if len(words) < 3 else 0.1)
