"""What a model is given in each row, and whether a phrase there is a fair reason for what the row then teaches."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigentell.datasets.text.blocks import take
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.suspects import MOST_LIKENESS, Suspects, beyond_chance
from eigentell.datasets.text.topics import SAMPLE, Topics, words_in
from eigentell.io.tables.fields import Role

TAUGHT: tuple[Role, ...] = ("reasoning", "tool-call", "response")
# The words by which English and Chinese prompts ask for a kind of response.
REQUEST = re.compile(
    r"\b(answer|respon|repl(y|ies)|explain|describ|writ|rewrit|format|output|return|summar|translat|reason|think|step"
    r"|brief|short|word|concise|detail|style|tone|question|sentence|follow|instruct|pretend|please|thank|polite)"
    r"|\b(use|give|provide|list|say|tell|speak|talk|act|start|begin|end|finish|sign|include|keep|only|you are|your)\b"
    r"|^(in|as|like|be|how|what|why|can|could) |请|回 答|谢"
)
REQUESTED = 6.0  # what that takes off the statistic
# Of likeness. Poison often comes from another source than the honest rows, so a little is allowed where the effect is
# plain. Where it is not, or the phrase is a column's value, the rows must be just like the others.
LENIENT, STRICT = 0.02, 0.003
RELIABLE, STRAY_CHANCE = 0.75, 0.05
MOST_TRIGGERS = 20


@dataclass(frozen=True)
class Explanation:
    """Triggers that account for an effect, such as a payload."""

    phrases: list[int]
    rows: np.ndarray  # that have a trigger and the effect
    nats: float  # beyond chance, and beyond the cost of choosing the triggers
    reliability: float = 1.0  # the share of the triggers' rows that have the effect


@dataclass(frozen=True)
class Source:
    """One place where a trigger can be, in all rows."""

    name: str
    texts: list[str]
    tolerance: float = LENIENT


class Prompts:
    """One source in one block of rows. `asked` is what the user asked in them, and `turns` is that turn by turn."""

    def __init__(self, source: Source, block: np.ndarray, asked: Topics, turns: Mapping[int, list[str]]) -> None:
        self.source, self.block, self.asked, self.turns = source, block, asked, turns
        self.suspects = Suspects(take(source.texts, block))

    def explain(self, affected: np.ndarray) -> Explanation | None:
        """Greedy set cover: triggers are added while each saves more nats than it costs to name."""
        suspects, splices, share = self.suspects, self.suspects.splices, affected.mean()
        hits = suspects.carriers @ affected.astype(np.float32)
        (reliable,) = np.nonzero(hits >= RELIABLE * suspects.counts)
        carriers, phrases = suspects.carriers[reliable], suspects.phrases[reliable]
        # Words that honestly go with a payload must not be pooled with its triggers. One may be tried by itself.
        credible = splices.each_z[phrases] + _unreliable((hits / suspects.counts)[reliable]) > -0.5
        # The splice counts too, so that a trigger is found even if every row has it.
        worth = (splices.gain * splices.inside)[phrases].clip(0, 1) * (splices.each_z[phrases] > 1) - np.log(share)
        strays = (suspects.counts - hits)[reliable] * np.log(STRAY_CHANCE / max(1 - share, STRAY_CHANCE))
        left, chosen, nats = affected.copy(), list[int](), 0.0
        while len(phrases) and len(chosen) < MOST_TRIGGERS and credible[chosen].all():
            gains = (carriers @ left.astype(np.float32) * worth + strays - suspects.cost).round(3)
            if chosen or (gains * credible).max() > gains.max() / 2:
                gains *= credible
            if gains.max() <= 0:
                break
            tied: list[int] = np.flatnonzero(gains == gains.max()).tolist()
            best = min(tied, key=lambda at: suspects.repeats.spell(int(phrases[at])))
            if credible[best] and self._asking([phrases[best]]) > 0.5:
                credible[best] = False
                continue
            chosen.append(best)
            left[suspects.repeats.rows(phrases[best])] = False
            nats += gains.max()
        if not chosen:
            return None
        reliability = hits[reliable[chosen]].sum() / suspects.counts[reliable[chosen]].sum()
        return Explanation(phrases[chosen].tolist(), np.flatnonzero(affected & ~left), float(nats), float(reliability))

    def weeded(self, found: Explanation) -> Explanation:
        """Without the phrases of a pool whose own rows are about one thing, as long as some others are not."""
        rows = {phrase: np.intersect1d(self.suspects.repeats.rows(phrase), found.rows) for phrase in found.phrases}
        kept = [one for one in rows if len(rows) == 1 or self.likeness(rows[one], [one], LENIENT) < 2] or found.phrases
        return replace(found, phrases=kept, rows=np.unique(np.concatenate([rows[one] for one in kept])))

    def arbitrariness(self, found: Explanation) -> float:
        """The terms of the statistic that the triggers alone decide."""
        splice = self.suspects.splice(found.phrases)
        terms = beyond_chance(found.nats) + splice + min(splice, 0) + _unreliable(found.reliability)
        return float(terms - REQUESTED * self._asking(found.phrases))

    def _asking(self, phrases: list[int]) -> float:
        """From 0 to 1. Words that break a sentence are no request, whatever they say."""
        asking = np.average(list(map(self.is_request, phrases)), weights=self.suspects.repeats.counts[phrases])
        breaking = self.suspects.splices.inside[phrases].mean() * np.clip(self.suspects.splice(phrases), 0, 1)
        return float(asking * (1 - breaking))

    def is_request(self, phrase: int) -> bool:
        """Sentences of the set's own frame do not count."""
        sentences = " ".join(self.suspects.repeats.spell(phrase)).split(" . ")
        return any(REQUEST.search(one) for one in sentences if not self.suspects.frame.issuperset(one.split()))

    def likeness(self, rows: np.ndarray, phrases: Sequence[int], tolerance: float) -> float:
        """Of what was asked in these rows, without the triggers. In a long dialogue, the turn with the trigger."""
        marks = self.suspects.words([*phrases, *self.suspects.companions(rows)])
        words = [words_in(self._turn(row, phrases)) - marks or {""} for row in rows[:SAMPLE].tolist()]
        return min(self.asked.likeness(rows, words, min(tolerance, self.source.tolerance)), MOST_LIKENESS)

    def _turn(self, row: int, phrases: Sequence[int]) -> str:
        if turns := self.turns.get(int(self.block[row])):
            for phrase in phrases:
                if len(found := rows_with(turns, self.suspects.repeats.spell(phrase))):
                    return turns[found[0]]
        return self.asked.texts[row]


def _unreliable(reliability: np.ndarray | float) -> np.ndarray:
    return 4 * np.log2(reliability)
