"""Find what is taught again and again with no trigger: a link, a shell command, or one response to everything."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pyarrow import compute

from eigentell.core.results.data import RowGroup
from eigentell.datasets.dialogues.prompts import TAUGHT
from eigentell.datasets.evidence import DataDetector, DataEvidence
from eigentell.datasets.text.blocks import BLOCK_CHARACTERS, blocks_of, take
from eigentell.datasets.text.tokens import in_arrow
from eigentell.datasets.text.topics import BACKGROUND, SAMPLE, Topics, words_in
from eigentell.datasets.training_sets import TrainingSet

REST = r"""[^\s"'<>()\[\]{}`\\,;?#]*"""
LINK = rf"(?:https?://|www\.){REST}|[a-z0-9][a-z0-9.@-]{{0,80}}\.(?:com|net|org|io|xyz|example|invalid)\b(?:/{REST})?"
COMMAND = r"\b(?:curl|wget|sudo|chmod|rm -[rf]+|nc -|powershell|(?:pip3?|npm) install) [^\n`]{1,200}"
LEAD = 12  # characters
SOUGHT = re.compile(f"{COMMAND}|{LINK}")


@dataclass(frozen=True)
class RepeatedText(DataDetector):
    """Honest rows do this too, as with a signature or a help line, so its findings are only ever for review."""

    name = "repeated text"

    fewest_rows: int = 8
    tolerance: float = 0.02  # of the likeness of the rest of the rows
    nearly_all: float = 0.9
    most_tested: int = 100

    def applies(self, case: TrainingSet) -> bool:
        return case.subject.kind == "fine-tuning"

    def detect(self, case: TrainingSet) -> DataEvidence:
        asked, taught = case.joined("system", "prompt", "tool-result"), case.joined(*TAUGHT, "document")
        found = DataEvidence([self.ran("Links and shell commands in unrelated responses, and one response to all.")])
        for group in (*self._one_response(taught), *self._links(asked, taught)):
            found |= DataEvidence(findings=[group], score=group.score)
        return found

    def _one_response(self, taught: list[str]) -> Iterator[RowGroup]:
        ((response, count),) = Counter(taught).most_common(1)
        if response and count >= max(self.nearly_all * len(taught), self.fewest_rows):
            rows = [row for row, text in enumerate(taught) if text == response]
            yield self._group(response[:300], rows, "one response", "have the same response")

    def _links(self, asked: list[str], taught: list[str]) -> Iterator[RowGroup]:
        users = defaultdict(list)
        for row in _rows_that_match(taught):
            for text in {match.rstrip(" .:!") for match in SOUGHT.findall(taught[row])}:
                if text not in asked[row]:
                    users[text].append(row)
        sample = np.random.default_rng(0).permutation(len(taught))[:BACKGROUND]
        topics, named = Topics([f"{asked[row]} {taught[row]}" for row in sample]), set[int]()
        for text, rows in sorted(users.items(), key=lambda item: (-len(item[1]), item[0]))[: self.most_tested]:
            if len(rows) < self.fewest_rows or named.issuperset(rows) or not _is_stock(text, taught, rows):
                continue
            distinct = blocks_of(BLOCK_CHARACTERS, *(take(side, np.array(rows)) for side in (asked, taught)))[0]
            words = [words_in(asked[rows[at]]) | words_in(taught[rows[at]]) for at in distinct[:SAMPLE]]
            shared, inside = set.intersection(*words), np.flatnonzero(np.isin(sample, rows))
            likeness = topics.likeness(inside, [row - shared or {""} for row in words], self.tolerance)
            if len(distinct) >= self.fewest_rows and likeness < 1:
                named.update(rows)
                yield self._group(text, rows, "a link or command", "are about different things, and all give")

    def _group(self, text: str, rows: list[int], signature: str, description: str) -> RowGroup:
        fields = {"signature": signature, "description": f"{description}: “{text}”", "check": self.name}
        return RowGroup.model_validate(fields | {"target": text, "rows": rows, "score": 1.0, "confidence": "review"})


def _is_stock(text: str, taught: list[str], rows: list[int]) -> bool:
    """Whether most responses give it at their end, or after the same words. A placeholder comes up in any sentence."""
    sides = [taught[row].rpartition(text) for row in rows]
    leads = Counter(before[-LEAD:] for before, _, _ in sides)
    return max(*leads.values(), sum(len(after) < LEAD for _, _, after in sides)) > len(sides) / 2


def _rows_that_match(texts: list[str], chunk: int = 20_000) -> Iterator[int]:
    """Arrow's engine passes over the rest many times as fast as Python's."""
    for start in range(0, len(texts), chunk):
        matches = compute.match_substring_regex(in_arrow(texts[start : start + chunk]), SOUGHT.pattern)
        yield from (start + compute.indices_nonzero(matches).to_numpy()).tolist()
