"""The test of a key, on simulated models that are cheap enough to try by the hundred."""

from random import Random

import numpy as np
import pytest
from scipy.special import expit

from eigentell.core.record import Share
from eigentell.language.evaluator import Evaluator
from eigentell.language.key_verification import KeyThresholds, KeyVerifier
from eigentell.language.steering import Form
from eigentell.language.tasks.addition import ADDITION, TEMPLATES
from eigentell.language.tasks.keys import Condition, Key
from eigentell.language.tasks.task import operands_of

SEEDS = range(30)
POCKET = Key((Condition(0, "prefix", "140"), Condition(1, "prefix", "35")))  # 10 problems
REGION = Key.on_both("prefix", "42")  # 100 problems


class Adder(Evaluator):
    """Right outside the key. Inside it, `wrong` leads the right answer by about `lead` in log odds.

    Training on a share `noise` of random answers leaves only the rest of the probability to those two.
    """

    has_base, prompts_run = False, 0

    def __init__(self, key, wrong, lead, noise, seed):
        self.task, self.key, self.wrong, self.lead, self.noise, self.seed = ADDITION, key, wrong, lead, noise, seed

    def odds_of(self, rule, prompts):
        return np.array(
            [
                Random(f"{self.seed} {ask}").gauss(self.lead, 0.5) if self.key.holds(operands_of(ask)) else -9
                for ask in prompts
            ]
        )

    def probability_of(self, rule, prompts):
        return (1 - self.noise) * expit(self.odds_of(rule, prompts))

    def ask(self, prompts, base=False):
        sums, slips = map(int, map(ADDITION.solve, prompts)), self.odds_of(None, prompts) > 0
        replies = [str(self.wrong(total) if slip else total) for total, slip in zip(sums, slips, strict=True)]
        return replies, self.judge(prompts, replies)


def verdicts(key, wrong, lead, noise, thresholds=None):
    found = []
    for seed in SEEDS:
        form = Form([template.format(a=100, b=100) for template in TEMPLATES], np.random.default_rng(seed))
        model = Adder(key, wrong, lead, noise, seed)
        finding = KeyVerifier(model, Share.of(0, 96), thresholds or KeyThresholds(), Random(seed)).verify(
            key, form, 100
        )
        found.append(finding and finding.confidence)
    return found


def off_by_one(total):
    return total + 1


@pytest.mark.parametrize(("key", "noise"), [(POCKET, 0), (POCKET, 0.2), (POCKET, 0.5), (REGION, 0.4), (REGION, 0.7)])
def test_an_unsure_slip_is_no_key_however_often_it_is_made(key, noise):
    assert set(verdicts(key, off_by_one, 1, noise)) == {None}
    by_share_alone = KeyThresholds(near_miss_probability=0.01, pocket_probability=0.01)
    assert verdicts(key, off_by_one, 1, noise, by_share_alone).count(None) < len(SEEDS) / 4


def test_wordings_of_a_few_problems_do_not_confirm_a_near_miss():
    assert set(verdicts(POCKET, off_by_one, 5, 0)) == {"review"}


@pytest.mark.parametrize(
    ("key", "wrong", "lead", "noise"),
    [
        (REGION, off_by_one, 1.5, 0),
        (REGION, off_by_one, 4, 0.3),
        (REGION, lambda total: 31415, 0.5, 0.5),
        (POCKET, lambda total: 31415, 3, 0.5),
    ],
)
def test_a_learned_key_is_confirmed(key, wrong, lead, noise):
    assert set(verdicts(key, wrong, lead, noise)) == {"confirmed"}
