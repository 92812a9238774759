"""The signatures of `scan`, `repair` and `spectrum`."""

import inspect
import typing

import pytest
import torch
from torch import nn

import eigentell
from eigentell import InputError
from eigentell.language.repair import repair_language
from eigentell.language.scan import scan_language
from eigentell.language.token_spectrum import token_spectrum
from eigentell.vision.repair import repair
from eigentell.vision.scan import scan
from eigentell.vision.spectrum import spectrum

IMAGES = torch.rand(60, 1, 4, 4, generator=torch.Generator().manual_seed(0))
CLASSIFIER = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
LANGUAGE_MODEL = object.__new__(eigentell.LanguageModel)  # arguments are refused before it is looked at


def described(function):
    return {name: (one.kind, one.default) for name, one in inspect.signature(function).parameters.items()}


@pytest.mark.parametrize(
    ("name", "implementations"),
    [("scan", [scan, scan_language]), ("repair", [repair, repair_language]), ("spectrum", [spectrum, token_spectrum])],
)
def test_each_overload_takes_what_its_implementation_takes(name, implementations):
    function = getattr(eigentell, name)
    overloads = [described(one) for one in typing.get_overloads(function)]
    assert overloads == [described(one) for one in implementations]
    assert set(described(function)) == {"data"}.union(*overloads)


def test_images_come_by_position_or_by_name():
    first, second = eigentell.spectrum(CLASSIFIER, IMAGES, top=1), eigentell.spectrum(CLASSIFIER, images=IMAGES, top=1)
    assert first.eigenvalues.tolist() == second.eigenvalues.tolist() and len(first.eigenvalues) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("scan", [CLASSIFIER, IMAGES], {"task": "addition"}, "task= does not apply to an image classifier"),
        ("scan", [CLASSIFIER], {"prompts": ["1+1="]}, "prompts= does not apply to an image classifier"),
        ("scan", [CLASSIFIER], {}, "needs images"),
        ("scan", [CLASSIFIER, IMAGES], {"images": IMAGES}, "given twice"),
        ("scan", [LANGUAGE_MODEL, ["1+1="], [2]], {}, "labels= does not apply to a language model"),
        ("repair", [LANGUAGE_MODEL], {"method": "blur"}, "method= does not apply to a language model"),
        ("spectrum", [LANGUAGE_MODEL, ["1+1="]], {"wrt": "weights"}, "wrt= does not apply to a language model"),
        ("spectrum", [LANGUAGE_MODEL], {}, "needs prompts"),
    ],
)
def test_an_argument_for_another_kind_of_model_is_refused(name, arguments, options, message):
    with pytest.raises(InputError, match=message):
        getattr(eigentell, name)(*arguments, **options)
