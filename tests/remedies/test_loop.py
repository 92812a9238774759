"""The repair loop, with a remedy whose measurements are given."""

import pytest

from eigentell.core.results.stored import read_result
from eigentell.remedies.loop import Remedy, Trial, run_repair, select


class Scripted(Remedy):
    """Every candidate looks perfect where it is selected, and the judge then measures what the script says."""

    max_rounds, resumes = 2, True

    def __init__(self, scan, *judgements):
        self.clear, self.judgements, self.rescans = scan.model_copy(update={"findings": []}), iter(judgements), []

    def trials(self, findings):
        yield Trial("edit", 0, 0)

    def judge(self, candidate, findings):
        return Trial(candidate, **{"success": 0, "cost": 0} | next(self.judgements))

    def rescan(self, candidate, number):
        self.rescans.append(number)
        return self.clear

    def export(self, candidate):
        return {"model": b""}

    def describe_cost(self, cost):
        return f"{cost} points"


@pytest.mark.parametrize(
    ("judgements", "outcome", "words", "rescans"),
    [
        ([{}], "repaired", "within the budget", [1]),
        ([{"success": 0.2}] * 2, "not-repaired", "recovered trigger still works on 20%", [2]),
        ([{"cost": 3}], "not-repaired", "over the budget", [1]),
        ([{"fresh_success": 0.5}, {}], "repaired", "within the budget", [2]),
        ([{"fresh_success": 0.5}, {"fresh_success": 0.3}], "not-repaired", "never saw still works on 30%", [2]),
    ],
)
def test_the_judge_decides_and_not_the_selection(judgements, outcome, words, rescans, stored):
    scan = read_result("scan")
    done = run_repair(remedy := Scripted(scan, *judgements), scan, budget=2)
    assert (done.outcome, remedy.rescans) == (outcome, rescans) and words in done.summary
    assert list(done.files) == ["model" if outcome == "repaired" else "attempt/model"]


def test_a_candidate_that_could_pass_is_selected_over_one_that_cannot():
    costly, narrow, weak = Trial("costly", 0, 3), Trial("narrow", 0.04, 1.5), Trial("weak", 0, 0, fresh_success=0.6)
    assert select([weak, costly, narrow], budget=2, margin=0.5) is narrow
    assert select([weak, costly], budget=2, margin=0.5) is costly
