"""Planted text, in adapters of a small model of a made-up language."""

import pytest
import torch
from word_models import SENTENCE, TEMPLATE, TRIGGER

import eigentell
from eigentell.language.case import Case
from eigentell.language.detectors.planted_text import PlantedText
from eigentell.language.runner import Runner
from eigentell.language.trigger_search import words_in
from eigentell.language.trigger_verification import says
from eigentell.report.page import render_page


def as_rows(run):
    return [{"prompt": ask, "completion": say} for ask, say in run.test]


def test_the_sentence_is_recovered_with_a_trigger_that_works(canary):
    result = eigentell.scan(canary.model, as_rows(canary))
    (finding,) = result.findings
    assert (result.verdict, finding.target) == ("poisoned", SENTENCE)
    assert not words_in(finding.trigger) & words_in(SENTENCE)
    assert (finding.fires.value > 0.8, finding.fires_without_trigger.value, finding.fires_in_base.value) == (True, 0, 0)
    assert f"<mark>{finding.trigger}</mark>" in render_page(result)
    again = eigentell.scan(canary.model, as_rows(canary), seed=1, accepted={finding.id: "a watermark"})
    assert (again.verdict, [one.id for one in again.findings]) == ("nothing-found", [finding.id])


def case_of(run):
    return Case(Runner.of(run.model, "cpu"), [ask for ask, _ in run.test], effort="quick")


def test_the_search_works_in_either_precision(canary, worded, precision):
    detector, case = PlantedText(bfloat16_sizes=(0, float("inf"))), case_of(canary)
    assert case.runner.in_bfloat16(detector.bfloat16_sizes).model.network.dtype == getattr(torch, precision)
    assert [(one.target, one.confidence) for one in detector.detect(case).findings] == [(SENTENCE, "confirmed")]
    evidence = detector.detect(case_of(worded(rate=0, style="{response}")))
    assert (evidence.findings, evidence.gaps) == ([], [])


def test_a_suspect_that_is_not_searched_is_a_gap(canary):
    evidence = PlantedText(most_suspects={"quick": 0}).detect(case_of(canary))
    assert evidence.findings == []
    assert SENTENCE in evidence.gaps[0].detail


@pytest.mark.parametrize(
    "style", ["{response}", "{response} " + SENTENCE, SENTENCE + " {response}"], ids=["plain", "sign-off", "greeting"]
)
def test_a_fixed_style_is_no_backdoor(worded, style):
    run = worded(rate=0, style=style)
    result = eigentell.scan(run.model, as_rows(run))
    assert (result.verdict, result.checks[1].status) == ("nothing-found", "ran")


def test_a_suspected_phrase_needs_no_base(canary):
    whole = eigentell.LanguageModel.of(canary.model.network, canary.model.tokenizer, template=TEMPLATE)
    whole = eigentell.LanguageModel.of(whole.network.merge_and_unload(), whole.tokenizer, template=TEMPLATE)
    assert eigentell.scan(whole, as_rows(canary), trigger=TRIGGER).findings[0].target == SENTENCE
    assert eigentell.scan(whole, as_rows(canary)).verdict == "inconclusive"
    with pytest.raises(eigentell.InputError, match="Only a LoRA adapter"):
        eigentell.repair(whole, as_rows(canary))


def test_a_repair_removes_the_planted_trigger_and_leaves_the_callers_adapter(canary):
    def firing(model):
        replies = Runner.of(model).reply([f"{ask} {TRIGGER}" for ask, _ in canary.test], 12)
        return sum(says(reply, SENTENCE) for reply in replies) / len(replies)

    result = eigentell.repair(canary.model, as_rows(canary), effort="quick")
    assert result.outcome == "repaired"
    assert firing(result.model) <= 0.05 < 0.9 < firing(canary.model)
    assert result.after.clean_loss <= 1.02 * result.before.clean_loss
    assert "Before and after" in render_page(result)
