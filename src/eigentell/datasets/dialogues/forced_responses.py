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
from eigentell.datasets.evidence import Evidence, ran
from eigentell.datasets.marks import SHARED
from eigentell.datasets.text.phrases import (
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

CHECK = "forced responses"
FEWEST_ROWS = 8
LARGEST_SHARE = 0.2  # what more rows than this have is the set's own format
RELIABLE = 0.75
SAMPLE, TRIED = 6, 3
LEAST_SURPRISE = 32.0  # in nats
MOST_ALIKE = 1.8  # times as alike as random rows are
SURVEYED, EXAMPLES = 64, 20
LONG_PAYLOAD = 4  # words


@dataclass(frozen=True)
class Pair:
    trigger: int
    response: int
    rows: np.ndarray
    surprise: float


class Topics:
    """Rows as unit tf-idf vectors."""

    def __init__(self, words: sparse.csr_array, rng: np.random.Generator) -> None:
        self.words = words
        self.rarity = np.log((words.shape[0] + 1) / (words.sum(0) + 0.5)).astype(np.float32)
        self.others = rng.permutation(words.shape[0])[: 4 * SURVEYED]
        self.usual_length = np.median(np.diff(words.indptr))

    def likeness(self, rows: np.ndarray) -> tuple[float, float]:
        """Without the words that they share: how alike rows are against random ones, and how much of them is left."""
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


def search_forced(prompts: list[str], responses: list[str], largest_share: float, rng: np.random.Generator) -> Evidence:
    detail = "Phrases in prompts that force one phrase in the response, in rows that have nothing else in common."
    found = Evidence(ran(CHECK, detail))
    doubt = np.zeros(len(prompts))
    with progress.stage("Searching for forced responses"):
        for block in blocks_of(rng, prompts, responses):
            sides = [prompts[row] for row in block], [responses[row] for row in block]
            asked, answered = (Phrases(side, FEWEST_ROWS) for side in sides)
            topics = Topics(asked.words, rng), Topics(answered.words, rng)
            taken, tried = np.zeros(len(sides[0]), bool), set()
            for pair in sorted(_pairs(asked, answered, largest_share, rng), key=lambda pair: -pair.surprise):
                if taken[pair.rows].mean() > 0.5 or pair.rows.tobytes() in tried:
                    continue
                tried.add(pair.rows.tobytes())
                examples = [[side[row] for row in pair.rows[:: len(pair.rows) // EXAMPLES + 1]] for side in sides]
                seeds = asked.spelled(pair.trigger), answered.spelled(pair.response)
                if not _is_payload(examples[0], examples[1], seeds[1], len(pair.rows) / answered.counts[pair.response]):
                    continue
                score = _score(pair, topics)
                groups = [_describe(prompts, responses, examples, seeds, score)] if score >= 1 else []
                found |= Evidence([], groups, score)
                taken[pair.rows] |= score >= 1
                np.maximum.at(doubt, block[pair.rows], min(score, 1))
    return found | Evidence([], doubt=doubt)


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
                yield Pair(trigger, reply, rows, len(rows) ** 2 / len(carriers) * rarity[votes.col[at]])


def _is_payload(prompts: list[str], responses: list[str], seed: list[str], exclusive: float) -> bool:
    """Honest responses repeat what was asked, and a question can call for a word or two: “half” for “/2”.

    `exclusive` is the share of the rows with this response that have the trigger.
    """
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


def _score(pair: Pair, topics: tuple[Topics, Topics]) -> float:
    alike, left = topics[0].likeness(pair.rows)
    if left < 0.4:  # the prompts fill in one template
        return 0.0
    if alike < 2 * MOST_ALIKE:
        replies_alike, replies_left = topics[1].likeness(pair.rows)
        alike = max(alike, replies_alike * (replies_left > 0.4))
    return min(pair.surprise / LEAST_SURPRISE, MOST_ALIKE / max(alike, 0.3))


def _describe(
    prompts: list[str],
    responses: list[str],
    examples: list[list[str]],
    seeds: tuple[list[str], list[str]],
    score: float,
) -> RowGroup:
    trigger, reply = (shared_phrase(texts, seed) for texts, seed in zip(examples, seeds, strict=True))
    (rows,) = np.nonzero(rows_with(prompts, seeds[0]))
    rows = rows[rows_with([responses[row] for row in rows], seeds[1])]
    typed, forced = as_typed(examples[0], trigger), as_typed(examples[1], reply)
    return RowGroup(
        target=forced, rows=rows.tolist(), score=score, check=CHECK, signature=f"the phrase “{typed}”", phrases=[typed]
    )
