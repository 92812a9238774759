"""The parts of the text detectors, against scikit-learn, SciPy and brute force."""

import random

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy import stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from text_samples import labelled, request, spliced

from eigentell.datasets.dialogues.payloads import association
from eigentell.datasets.text.blocks import blocks_of, take
from eigentell.datasets.text.matching import rows_with
from eigentell.datasets.text.naive_bayes import NaiveBayes
from eigentell.datasets.text.repeats import Repeats
from eigentell.datasets.text.splices import Splices
from eigentell.datasets.text.tokens import Tokens, tokens_of


@settings(max_examples=60, deadline=None, derandomize=True)
@given(strategies.lists(strategies.text("aB1 \t\n.,İß猫\u200b\u00a0", max_size=12), min_size=1, max_size=6))
def test_tokens_are_those_of_each_text_and_can_be_found_in_it(texts):
    tokens = Tokens.of(texts)
    for row, text in enumerate(texts):
        assert [tokens.vocabulary[word] for word in tokens.ids[:-1][tokens.rows == row]] == ["\n", *tokens_of(text)]
    if phrase := tuple(tokens_of(texts[0].split("\n")[0])[:2]):
        assert rows_with(texts, phrase).tolist() == np.flatnonzero(tokens.having(phrase)).tolist()


def test_repeats_are_the_n_grams_that_no_longer_one_stands_for():
    rng = random.Random(0)
    texts = [" ".join(rng.choices(["a", "b", "c", "d", "x y z"], k=6)) for _ in range(300)]
    counter = CountVectorizer(token_pattern=r"\w", ngram_range=(1, 18), binary=True, min_df=30)
    counts = dict(zip(counter.fit(texts).get_feature_names_out(), counter.transform(texts).sum(0).A1, strict=True))
    whole = {gram: count for gram, count in counts.items() if gram[0] not in "yz" and gram[-1] not in "xy"}
    repeats = Repeats(Tokens.of(texts), 30)
    assert {" ".join(repeats.spell(at)): count for at, count in enumerate(repeats.counts)} == whole


def test_the_splice_gain_tells_a_spliced_word_from_an_aside_and_from_grammar():
    rng = random.Random(0)
    texts = [request(rng) for _ in range(600)]
    texts[:80] = [spliced(rng, text, "zq") for text in texts[:40]] + [f"Hey there. {text}" for text in texts[40:80]]
    repeats = Repeats(Tokens.of(texts), 30)
    z = {" ".join(repeats.spell(at)): value for at, value in enumerate(Splices.of(repeats).each_z)}
    assert z["zq"] > 2
    assert z["hey there ."] == pytest.approx(0, abs=0.1)
    assert max(z["every"], z["near"], z["plain3"], z["compare"]) < -2


def test_leave_one_out_odds_follow_those_of_a_refitted_model():
    rows = labelled(120)[0]
    labels = np.array([row["label"] == "good" for row in rows], int)
    bayes = NaiveBayes(Tokens.of([row["text"] for row in rows]).words, labels)
    refitted = [
        np.diff(
            MultinomialNB(fit_prior=False)
            .fit(bayes.words[np.arange(120) != row], np.delete(labels, row))
            .predict_log_proba(bayes.words[[row]])
        ).item()
        for row in range(0, 120, 4)
    ]
    assert (bayes.odds(1) * np.sqrt(bayes.lengths + 4))[::4] == pytest.approx(refitted, abs=0.25)


def test_disagreement_is_the_share_of_relabelled_rows():
    rows, _ = labelled(3000, 200, lambda rng, text: text)
    bayes = NaiveBayes(
        Tokens.of([row["text"] for row in rows]).words, np.array([x["label"] == "good" for x in rows], int)
    )
    for honest, share in ((0, 1), (200, 0.5), (600, 0.25)):
        group = np.r_[0 : 2 * honest : 2, 2800:3000]
        assert bayes.disagreement(group).share == pytest.approx(share, abs=0.08)


def test_association_is_half_the_g_statistic():
    test = stats.chi2_contingency([[12, 3], [20, 465]], correction=False, lambda_="log-likelihood")
    assert association(np.array([12, 0]), 15, 32, 500) == pytest.approx([test.statistic / 2, 0])


def test_blocks_hold_each_distinct_row_once_in_any_order():
    texts = [f"row {at % 90}" for at in range(300)]
    forward, backward = ([take(some, block) for block in blocks_of(200, some)] for some in (texts, texts[::-1]))
    assert forward == backward
    assert len(forward) == 3
    assert sorted(text for block in forward for text in block) == sorted(set(texts))
