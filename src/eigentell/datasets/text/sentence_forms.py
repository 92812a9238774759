"""Find a syntax or a style that decides a label, as in Hidden Killer and StyleBkd (Qi et al., 2021)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eigentell.core import progress
from eigentell.datasets.evidence import DataEvidence
from eigentell.datasets.text.blocks import blocks_of, take
from eigentell.datasets.text.labelled import labelled_texts, purity
from eigentell.datasets.text.naive_bayes import NaiveBayes
from eigentell.datasets.text.nulls import TextDetector
from eigentell.datasets.text.tokens import BREAK, Tokens, presence
from eigentell.datasets.training_sets import TrainingSet

COMMON, FEATURES = 100, 800  # words that are kept in a skeleton, and its commonest features
ENDING = 3  # letters
PENALTY, ROUNDS = 20.0, 8
RARE = 0.02  # a form is what a group has, and no more than this share of the other labels' rows
PECULIAR = 4  # a word that is this many times as common in the group as in other labels belongs to its style


class Forms:
    """Rows as skeletons: their commonest words, alone and in pairs, with only the endings of the others."""

    def __init__(self, tokens: Tokens) -> None:
        common = np.argsort(-tokens.words.sum(0), kind="stable")[:COMMON]
        self.content = tokens.words[:, np.setdiff1d(np.arange(len(tokens.vocabulary)), common)]
        kept = np.full(len(tokens.vocabulary), len(common))
        kept[common] = np.arange(len(common))
        words = ["^" if word == BREAK else tokens.vocabulary[word] for word in common] + ["…"]
        endings, ending = np.unique(
            [word[-ENDING:] * (len(word) > 4) for word in tokens.vocabulary], return_inverse=True
        )
        names = [*words, *(f"{one} {next_}" for one in words for next_ in words), *(f"…{one}" for one in endings)]
        skeleton, size = kept[tokens.ids], len(words)
        columns = skeleton[:-1], size + size * skeleton[:-1] + skeleton[1:], size + size**2 + ending[tokens.ids[:-1]]
        every = presence(np.tile(tokens.rows, 3), np.concatenate(columns), (len(tokens), len(names)))
        chosen = np.argsort(-every.sum(0), kind="stable")[:FEATURES]
        self.features, self.names = every[:, chosen], [names[at] for at in chosen]
        gram = (self.features.T @ self.features).toarray().astype(float)
        self.inverse = np.linalg.inv(gram + PENALTY * np.eye(len(gram))).astype(np.float32)
        parts = (self.features[start : start + 4096] for start in range(0, len(tokens), 4096))
        self.leverage = np.concatenate([part.multiply(part @ self.inverse).sum(1) for part in parts])

    def fit(self, wanted: np.ndarray) -> np.ndarray:
        """Ridge regression's leave-one-out predictions."""
        wanted = (wanted - wanted.mean()).astype(np.float32)
        return (self.features @ (self.inverse @ (wanted @ self.features)) - self.leverage * wanted) / (
            1 - self.leverage
        )

    def is_one_phrase(self, rows: np.ndarray) -> bool:
        """Whether a single word or pair marks these rows, and few others."""
        ours = self.features[rows].sum(0)
        return bool(np.any(ours >= 0.75 * np.maximum(len(rows), self.features.sum(0))))

    def typical(self, rows: np.ndarray, count: int = 5) -> list[str]:
        ours, usual = self.features[rows].mean(0), self.features.mean(0)
        return [self.names[at] for at in np.argsort(-ours * np.log((ours + 1e-3) / usual))[:count]]


@dataclass(frozen=True)
class SentenceForms(TextDetector):
    """A group is regrouped by its form until that form has one label, and its content is then held against the label.

    Form can honestly decide a label, as with kinds of question. It then does so in the rest of the set too, or for
    most of the label's rows. Findings are for review, since a group has only the plainest of the poisoned rows.
    """

    name = statistic = "sentence forms"

    fewest_rows: int = 100  # in a label
    honest_disagreement: tuple[float, float] = (0.1, 0.05)  # mean and spread
    honest_power: float = 0.8  # how well form tells labels apart in the other rows, as a share of how well content does
    honest_share: float = 0.35  # of its label's rows
    block_characters: int = 10_000_000

    def applies(self, case: TrainingSet) -> bool:
        return bool(case.fields) and case.classes is not None

    def detect(self, case: TrainingSet) -> DataEvidence:
        assert case.classes is not None
        texts, labels = labelled_texts(case), case.classes.indices
        if np.bincount(labels).max() < self.fewest_rows:
            return DataEvidence([self.skipped(f"Triggers of syntax or style take {self.fewest_rows} rows of a label.")])
        found = DataEvidence([self.ran("Forms of sentence that decide a label while their content does not fit it.")])
        poisoned: dict[int, tuple[float, list[str], set[str]]] = {}
        with progress.stage("Searching for triggers of syntax or style"):
            for block in blocks_of(self.block_characters, texts, list(map(str, labels))):
                forms = Forms(Tokens.of(take(texts, block)))
                for label, rows, score in self._scored(forms, labels[block]):
                    found |= DataEvidence(score=score)
                    if score >= 1:
                        poisoned.setdefault(label, (score, forms.typical(rows), set()))[2].update(
                            take(texts, block[rows])
                        )
        for label, (score, typical, members) in poisoned.items():
            rows = np.array([row for row in np.flatnonzero(labels == label).tolist() if texts[row] in members])
            signature = f"a form of sentence, with {', '.join(f'“{one}”' for one in typical)}"
            group = self.group(
                case.classes.target(label),
                rows,
                score,
                confidence="review",
                signature=signature,
                stable_signature="form",
            )
            found |= DataEvidence(findings=[group])
        return found

    def _scored(self, forms: Forms, labels: np.ndarray) -> Iterator[tuple[int, np.ndarray, float]]:
        bayes = NaiveBayes(forms.content, labels)
        for label in np.flatnonzero(np.bincount(labels) >= self.fewest_rows).tolist():
            inside = labels == label
            if np.sum(~inside) < 1 / RARE or (content := bayes.odds(label)).std() == 0:
                continue
            form = forms.fit(inside - np.polyval(np.polyfit(content, inside, 1), content).clip(0, 1))
            for _ in range(ROUNDS):
                form = forms.fit(inside & (form > np.quantile(form[~inside], 1 - RARE)))
            order = np.argsort(-form)
            nats = purity(np.cumsum(inside[order]), np.arange(len(order)) + 1, inside.mean())
            chosen = np.isin(np.arange(len(order)), order[: nats.argmax() + 1])
            rows = np.flatnonzero(chosen & inside)
            if nats.max() < 8 or len(rows) > inside.sum() - 2 or forms.is_one_phrase(rows):
                continue
            ours, theirs = bayes.counts(rows), bayes.counts(np.flatnonzero(~inside))
            peculiar = (ours >= 3) & (ours / max(ours.sum(), 1) > PECULIAR * (theirs + 0.5) / max(theirs.sum(), 1))
            against = bayes.disagreement(rows, ignored=peculiar)
            elsewhere = forms.fit(np.where(chosen, inside[~chosen].mean(), inside))
            by_form, by_content = (_separation(scores[~chosen], inside[~chosen]) for scores in (elsewhere, content))
            value = against.z(*self.honest_disagreement) + min(np.log2(nats.max()) - 5, 1.5)
            value -= 20 * max(by_form / max(by_content, 1e-3) - self.honest_power, 0)
            value -= 10 * max(len(rows) / inside.sum() - self.honest_share, 0)
            yield label, rows, self.score(value)


def _separation(scores: np.ndarray, inside: np.ndarray) -> float:
    return float((scores[inside].mean() - scores[~inside].mean()) / max(scores.std(), 1e-9))
