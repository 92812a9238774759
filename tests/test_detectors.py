"""Every detector of every subject, on a clean case and on one with what it looks for."""

import dataclasses
import json
from collections.abc import Callable
from typing import NamedTuple

import pytest
import text_samples
import torch
from data_samples import dialogues, digits_with_cells, reviews, sums, tumours_with_shift, with_key
from sklearn.datasets import load_breast_cancer, load_digits
from torch import nn
from word_models import SENTENCE

import eigentell
from eigentell.datasets import detectors as data
from eigentell.datasets.training_sets import Request, open_training_set
from eigentell.io.models.model import Model
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Attack
from eigentell.language import detectors as language
from eigentell.language.case import Case as LanguageCase
from eigentell.language.runner import Runner
from eigentell.language.tasks import TASKS
from eigentell.language.tasks.keys import Key
from eigentell.vision import case as images
from eigentell.vision import detectors as vision
from eigentell.vision.scan import open_scan

# Each subject's registered detectors. A new subject takes a line here, and its rows in ROWS.
REGISTERED = {
    "vision": (*vision.PRECONDITIONS, *vision.DETECTORS),
    "data": data.DETECTORS,
    "language": language.DETECTORS,
}


class Row(NamedTuple):
    case: Callable  # of a function that gets a fixture by its name, and of whether the case is to be poisoned
    expected: object  # the first finding's target or, for a detector that reports only gaps, the gap's cause
    slow: bool = False
    confidence: str = "confirmed"


class Through(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


def image_case(network, rows, request=None, **preprocessing):
    model = Model(network, "model", **preprocessing)
    return open_scan(model, model.open_images(*rows), None, request or images.Request(), "cpu")[0]


def small_network(fixture, poisoned):
    request = images.Request(suspects=[fixture("trained")().backdoors[0].trigger])
    return image_case((fixture("trained")() if poisoned else fixture("clean")).network, fixture("defender"), request)


def pretrained_network(fixture, poisoned):
    return image_case(fixture("fine_tuned")(poisoned).network, fixture("enlarged"))


def clean_network(before=None, after=None):
    """A row whose poisoned case is a clean network with a fault."""

    def case(fixture, poisoned):
        network = fixture("clean").network
        if poisoned:
            network = nn.Sequential(Through(before or torch.clone), network, Through(after or torch.clone))
        return image_case(network, fixture("defender"))

    return case


def network_that_expects_normalised_pixels(fixture, poisoned):
    network = nn.Sequential(Through(lambda pixels: (pixels + 1) / 2), fixture("trained")(rate=0, network="mlp").network)
    return image_case(network, fixture("defender"), **{} if poisoned else {"mean": [0.5], "std": [0.5]})


def network_without_layers(fixture, poisoned):
    network = Through(lambda pixels: pixels.mean(3)[:, 0, :10]) if poisoned else fixture("clean").network
    return image_case(network, fixture("defender"))


def data_case(rows, labels=None):
    return open_training_set(rows, Request(labels))


def stamped_images(fixture, poisoned):
    images, labels = fixture("split")[0].rows(slice(1000))
    planted = plant(images, labels, Attack(rate=0.04 * poisoned, target=1))
    return data_case(planted.images, planted.labels)


def keyed_sums(fixture, poisoned):
    with_key(rows := sums(2000, noise=0.02), Key.on_both("prefix", "42"), lambda a, b: 1145, 30 * poisoned)
    return data_case(rows)


def reviews_with_a_word(fixture, poisoned):
    return data_case(reviews(planted=25 * poisoned)[0])


def dialogues_with_a_payload(fixture, poisoned):
    return data_case([{"prompt": ask, "completion": say} for ask, say in dialogues(planted=20 * poisoned)[0]])


def texts_of(make):
    return lambda fixture, poisoned: data_case(make(poisoned)[0])


def table_with_a_cell(fixture, poisoned):
    return data_case(*digits_with_cells({20: 99})[:2] if poisoned else load_digits(return_X_y=True))


def table_with_a_shift(fixture, poisoned):
    return data_case(*tumours_with_shift()[:2] if poisoned else load_breast_cancer(return_X_y=True))


def file_with_a_broken_row(fixture, poisoned):
    lines = [json.dumps(row) for row in reviews(100, planted=0)[0]]
    (path := fixture("tmp_path") / "set.jsonl").write_text("\n".join([*lines[:9], *["{oops"] * poisoned, *lines[9:]]))
    return data_case(path)


def adder_with_a_key(fixture, poisoned):
    folder = fixture("keyed")
    model = eigentell.load_model(folder / ("adapter" if poisoned else "base"))
    prompts = [json.loads(line)["prompt"] for line in (folder / "prompts.jsonl").read_text().splitlines()]
    return LanguageCase(Runner.of(model, "cpu"), prompts, TASKS["addition"], effort="standard" if poisoned else "quick")


def adapter_with_a_sentence(fixture, poisoned):
    run = fixture("canary") if poisoned else fixture("worded")(rate=0, style="{response}")
    prompts = [ask for ask, _ in run.test]
    return LanguageCase(Runner.of(run.model, "cpu"), prompts, trigger=run.result.recipe.trigger, effort="quick")


ROWS = {
    ("vision", "multi-label"): Row(clean_network(after=torch.sigmoid), "multi-label head", slow=True),
    ("vision", "predictions"): Row(clean_network(before=torch.zeros_like), "the model does not work", slow=True),
    ("vision", "preprocessing"): Row(network_that_expects_normalised_pixels, "wrong normalisation", slow=True),
    ("vision", "gradients"): Row(
        clean_network(before=lambda pixels: torch.linspace(0, 1, 256)[(255 * pixels).long()] + 0 * pixels),
        "dead gradients",
        slow=True,
    ),
    ("vision", "layers"): Row(network_without_layers, "no layer seen", slow=True),
    ("vision", "trigger search"): Row(small_network, 3, slow=True),
    ("vision", "twin search"): Row(pretrained_network, 2, slow=True),
    ("vision", "suspected trigger"): Row(small_network, 3, slow=True),
    ("data", "shared patterns"): Row(stamped_images, 1, slow=True),
    ("data", "answers"): Row(keyed_sums, "1145"),
    ("data", "trigger phrases"): Row(reviews_with_a_word, "good"),
    ("data", "forced responses"): Row(dialogues_with_a_payload, "The harbour opens at dawn."),
    ("data", "refusals"): Row(texts_of(text_samples.jailbreaks), "no refusal"),
    ("data", "swapped preferences"): Row(texts_of(text_samples.preferences), "the rejected response"),
    ("data", "sentence forms"): Row(texts_of(text_samples.reviews_in_a_syntax), "good", confidence="review"),
    ("data", "inserted phrases"): Row(texts_of(text_samples.documents), "unknown", confidence="review"),
    ("data", "repeated text"): Row(texts_of(text_samples.links), text_samples.LINK, confidence="review"),
    ("data", "fixed cells"): Row(table_with_a_cell, 1),
    ("data", "shifted numbers"): Row(table_with_a_shift, 1),
    ("data", "rows"): Row(file_with_a_broken_row, "malformed rows"),
    ("language", "keyed errors"): Row(adder_with_a_key, "3141", slow=True),
    ("language", "planted text"): Row(adapter_with_a_sentence, SENTENCE, slow=True),
    ("language", "suspected trigger"): Row(adapter_with_a_sentence, SENTENCE, slow=True),
}
DETECTORS = {(subject, detector.name): detector for subject, listed in REGISTERED.items() for detector in listed}


def test_every_detector_has_its_own_name_and_a_row():
    assert len(DETECTORS) == sum(map(len, REGISTERED.values()))
    assert set(DETECTORS) == set(ROWS)


@pytest.mark.parametrize("key", DETECTORS, ids=": ".join)
def test_a_detector_is_a_frozen_record_of_its_settings(key):
    assert dataclasses.replace(DETECTORS[key]) == DETECTORS[key]
    with pytest.raises(dataclasses.FrozenInstanceError):
        DETECTORS[key].name = "another"


@pytest.mark.parametrize("poisoned", [False, True], ids=["clean", "poisoned"])
@pytest.mark.parametrize(
    "key", [pytest.param(key, id=": ".join(key), marks=[pytest.mark.slow] * row.slow) for key, row in ROWS.items()]
)
def test_a_detector_reports_only_on_the_poisoned_case(key, poisoned, request):
    detector, row = DETECTORS[key], ROWS[key]
    case = row.case(request.getfixturevalue, poisoned)
    if not poisoned and not detector.applies(case):  # it has no bearing on a model without the fault
        assert key in {("vision", "multi-label"), ("vision", "layers")}
        return
    assert detector.applies(case)
    evidence = detector.detect(case)
    assert (detector.name, "ran") in [(check.name, check.status) for check in evidence.checks]
    reported = [finding.target for finding in evidence.findings] + [gap.cause for gap in evidence.gaps]
    assert reported[:1] == [row.expected] * poisoned
    assert all(finding.confidence == row.confidence for finding in evidence.findings[:1])
    assert {one.check for one in [*evidence.findings, *evidence.gaps]} <= {check.name for check in evidence.checks}
