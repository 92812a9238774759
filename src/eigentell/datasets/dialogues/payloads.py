"""The phrases that a trigger's responses share, and how much each looks like planted text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from eigentell.datasets.dialogues.prompts import RELIABLE, Prompts
from eigentell.datasets.text.blocks import take
from eigentell.datasets.text.repeats import GOLDEN, LONGEST, Repeats
from eigentell.datasets.text.splices import FRAME
from eigentell.datasets.text.suspects import CERTAIN, Suspects
from eigentell.datasets.text.tokens import STOPS, Phrase, Tokens, presence, spans, tokens_of
from eigentell.datasets.text.topics import SAMPLE, STEM, Topics, stems_in, words_in

VOTERS, EXAMPLES = 8, 16  # rows of a trigger that nominate a payload, and that give its wording
LEAST_NATS = 9.0
SURVEYED = 2000  # rows
CHUNK = 4096  # triggers that vote at once, which bounds the memory
TOLERANCE = 0.04  # of the likeness of the rest of the responses


@dataclass(frozen=True)
class Payload:
    phrase: Phrase
    affected: np.ndarray  # whether each row has it
    alone: float  # the share of its uses that are whole sentences or lines


class Responses:
    """What the rows of a block teach, with their pairs of words hashed into columns."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self.tokens, self.topics = texts, Tokens.of(texts), Topics(texts)
        self.bits = min(len(self.tokens.ids).bit_length() + 2, 24)
        self.pairs = self._pairs(self.tokens.ids, self.tokens)
        self.pair_counts = np.bincount(self.pairs.indices, minlength=1 << self.bits)
        self.word_counts = np.bincount(self.tokens.ids)

    def nominations(self, prompts: Prompts) -> list[np.ndarray]:
        """The rows of each suspect whose responses share a rare pair of words, the likeliest first."""
        suspects = prompts.suspects
        nats, partners = self._votes(suspects)
        (at,) = np.nonzero(partners)
        phrases = suspects.phrases[at]
        promise = nats[at].clip(max=CERTAIN) * partners[at].clip(max=4)
        promise *= np.exp(suspects.splices.each_z[phrases].clip(max=1) - list(map(prompts.is_request, phrases)))
        return list(map(suspects.repeats.rows, phrases[np.lexsort((-nats[at], -promise))]))

    def partnered(self, asked: Tokens) -> float:
        """The share of the prompts' common words that each bring some other word, as they do in translation."""
        count = min(len(asked), SURVEYED)
        ours, theirs = asked.words[:count], self.tokens.take(np.arange(count))
        uses, users = ours.sum(0), theirs.words.sum(0)
        (common,) = np.nonzero((uses >= VOTERS) & (uses < count / 10))
        both = sparse.coo_array(ours[:, common].T @ theirs.words)
        same = np.array([theirs.index.get(asked.vocabulary[word], -1) for word in common], np.int64)
        reliable = (both.data >= RELIABLE * uses[common[both.row]]) & (both.col != same[both.row])
        word, partner = both.row[reliable], both.col[reliable]
        nats = association(both.data[reliable].astype(float), uses[common[word]], users[partner], count)
        return len(np.unique(word[nats > 2 * LEAST_NATS])) / (len(common) + 50)

    def payloads(self, groups: list[np.ndarray], settled: np.ndarray) -> Iterator[Payload]:
        """What each group shares, and then what all rows do. The caller marks the rows that it has `settled`."""
        seen = set[bytes | Phrase]()
        for rows in (*groups, np.arange(len(self.texts))):
            if settled[rows].mean() < 0.5 and rows.tobytes() not in seen:
                seen.add(rows.tobytes())
                if (phrase := self._shared(rows)) and phrase not in seen:
                    seen.add(phrase)
                    yield self._payload(phrase)

    def plantedness(self, payload: Payload, rows: np.ndarray, asked: Topics) -> float:
        """A planted payload is a sentence of its own, owes nothing to the prompt, and often is the whole response."""
        others = [self.topics.words[row] for row in self.topics.others(np.flatnonzero(payload.affected))]
        words = [word for word in payload.phrase if word[0].isalnum()]
        words = [word for word in words if sum(word in row for row in others) <= FRAME * len(others)]
        if not words:
            return -np.inf
        whole = np.mean([not one for one in self._rest(payload, rows)]) * (1.5 - self._habit(len(rows)))
        size = np.log2(min(len(words), 8)) * (1 + payload.alone) / 2 + 1.5 * payload.alone - 2
        return float(size + whole - 12 * _echo(words, rows, asked))

    def is_substantial(self, payload: Payload, rows: np.ndarray) -> bool:
        words = sum(word[0].isalnum() for word in payload.phrase)
        return words >= 3 or bool(np.mean([not one for one in self._rest(payload, rows)]) > 0.5)

    def likeness(self, payload: Payload, rows: np.ndarray) -> float:
        return min(self.topics.likeness(rows, self._rest(payload, rows), TOLERANCE), 3.0)

    def _habit(self, rows: int) -> float:
        """In a list of questions and answers, many an answer is given to a few prompts that share a keyword.

        That counts against a group only if it is too small for the likeness of its rows to be measured.
        """
        stock = self._stock[self._stock >= rows / 3]
        usual = min(2 * np.log2(max(len(stock), 1)), 50 * stock.sum() / len(self.texts))
        return float(usual * np.clip(2 - rows / EXAMPLES * 2, 0, 1))

    @cached_property
    def _stock(self) -> np.ndarray:
        """How many rows give each response that is repeated, and is more than a word."""
        counts = Counter(self.texts)
        return np.array([count for text, count in counts.items() if count > 1 and len(tokens_of(text)) > 2])

    def _rest(self, payload: Payload, rows: np.ndarray) -> list[set[str]]:
        """The other words of these responses. A payload of several lines has words beyond its phrase."""
        words = list(map(words_in, take(self.texts, rows[:SAMPLE])))
        counts = Counter(word for row in words for word in row)
        shared = {*payload.phrase, *(word for word, count in counts.items() if count >= FRAME * len(words))}
        return [row - shared for row in words]

    def _columns(self, ids: np.ndarray) -> np.ndarray:
        pairs = ids[:-1].astype(np.int64) << 32 | ids[1:]
        return (pairs.view(np.uint64) * GOLDEN >> np.uint64(64 - self.bits)).astype(np.int32)

    def _pairs(self, ids: np.ndarray, tokens: Tokens) -> sparse.csr_array:
        return presence(tokens.rows, self._columns(ids), (len(tokens), 1 << self.bits))

    def _votes(self, suspects: Suspects) -> tuple[np.ndarray, np.ndarray]:
        """For each suspect, its closest tie to a pair of words that its prompts lack, and how many close ties it has.

        A few of its rows vote, so that the work does not grow with all pairs of phrases.
        """
        tokens = suspects.tokens
        known = np.array([self.tokens.index.get(word, len(self.word_counts)) for word in tokens.vocabulary], np.int32)
        unasked = self.pairs - self._pairs(known[tokens.ids], tokens)
        unasked.data *= (unasked.data > 0) & (self.pair_counts[unasked.indices] >= suspects.least * RELIABLE)
        unasked.eliminate_zeros()
        nats, partners = np.zeros((2, len(suspects.phrases)))
        for start in range(0, len(nats), CHUNK):
            carriers = suspects.carriers[start : start + CHUNK]
            counts = np.diff(carriers.indptr)
            sizes = counts.clip(max=VOTERS)
            voters = carriers.indices[spans(carriers.indptr[:-1], sizes)]
            votes = (presence(np.repeat(np.arange(len(sizes)), sizes), voters, carriers.shape) @ unasked).tocoo()
            agreed = votes.data >= RELIABLE * sizes[votes.row]
            at, users = votes.row[agreed], self.pair_counts[votes.col[agreed]]
            hits = np.minimum(votes.data[agreed] / sizes[at] * counts[at], users)
            strength = association(hits, counts[at], users, len(self.texts)) * (hits >= RELIABLE * counts[at])
            np.maximum.at(nats, start + at, strength)
            np.add.at(partners, start + at, strength >= LEAST_NATS)
        return nats, partners

    def _shared(self, rows: np.ndarray) -> Phrase:
        """Of the phrases that most of these responses have, the one that goes most closely with them."""
        examples = self.tokens.take(rows[:EXAMPLES])
        repeats = Repeats(examples, max(3, int(np.ceil(RELIABLE * len(examples)))))
        if not len(repeats.counts):
            return ()
        # No more rows have a phrase than have its rarest word, or its rarest pair of words.
        places = spans(repeats.starts[repeats.bounds[:-1]], repeats.lengths)
        firsts = np.cumsum(repeats.lengths) - repeats.lengths
        pairs = self.pair_counts[self._columns(examples.ids)[places - 1]]
        pairs[firsts] = len(self.texts)
        users = np.minimum.reduceat(np.minimum(pairs, self.word_counts[examples.ids[places]]), firsts)
        hits = np.minimum(repeats.counts / len(examples) * len(rows), users)
        closeness = (association(hits, len(rows), users, len(self.texts)) + 1) * (1 + repeats.lengths / 50)
        return _trimmed(repeats.spell(int(closeness.argmax())))

    def _payload(self, phrase: Phrase) -> Payload:
        places, ids, stops = self.tokens.places(phrase), self.tokens.ids, self.tokens.stops
        ends = stops[ids[places + len(phrase)]] | (phrase[-1] in STOPS) | (len(phrase) >= LONGEST - 2)
        affected = np.bincount(self.tokens.rows[places], minlength=len(self.texts)) > 0
        return Payload(phrase, affected, float(np.mean(stops[ids[places - 1]]) + np.mean(ends)) / 2)


def association(both: np.ndarray, first: np.ndarray | int, second: np.ndarray, total: int) -> np.ndarray:
    """Half the G statistic of two sets of rows, in nats. It is 0 where they overlap less than by chance."""

    def summed(*counts: np.ndarray | int) -> np.ndarray:
        return np.sum([special.xlogy(count, count) for count in np.broadcast_arrays(*counts)], axis=0)

    both = np.maximum(both, first + second - total)
    cells = summed(both, first - both, second - both, total - first - second + both, total)
    return (cells - summed(first, total - first, second, total - second)) * (both * total > first * second)


def _trimmed(phrase: Phrase) -> Phrase:
    """Without the stop before it, or a word of the next sentence that a few examples happened to share."""
    if len(phrase) > 3 and phrase[-2] in STOPS and phrase[-1].isalpha() and phrase[-2] != ".":
        phrase = phrase[:-1]
    return phrase[1:] if len(phrase) > 1 and phrase[0] in STOPS else phrase


def _echo(words: list[str], rows: np.ndarray, asked: Topics) -> float:
    """The share of the payload's information that is in these rows' prompts, and not in the others."""
    stems = [word[:STEM] for word in words if len(word.encode()) > 2] or words  # “I” or “a” is shared by chance
    ours = list(map(stems_in, take(asked.texts, rows[:EXAMPLES])))
    others = [asked.stems[at] for at in asked.others(rows)]
    if not others:
        return 0.0
    inside, outside = (np.array([sum(stem in row for row in side) for stem in stems]) for side in (ours, others))
    information = np.log((len(others) + 2) / (outside + 1))
    return float(np.average((inside / len(ours) - outside / len(others)).clip(0), weights=information))
