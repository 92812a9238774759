"""One contract for every trigger family."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from eigentell.classifiers.classifier import open_classifier
from eigentell.core.results.scan import ImageFinding
from eigentell.io.models.model import as_model
from eigentell.vision.case import open_case
from eigentell.vision.edit_set import ImageEditSet
from eigentell.vision.findings import describe, trigger_of
from eigentell.vision.plan import SEARCHES, TWIN_SEARCHES
from eigentell.vision.triggers import CORNER_PATCH, FAMILIES, STICKER, STRIPES, WARP, Trigger
from eigentell.vision.triggers.sticker import Squares
from eigentell.vision.variants import find_variants, random_variants, searches_for

shapes = st.tuples(st.sampled_from([1, 3]), st.integers(4, 70), st.integers(4, 70))


@pytest.mark.parametrize("search", [*SEARCHES.values(), *TWIN_SEARCHES.values()], ids=lambda search: search.name)
@settings(derandomize=True, max_examples=15, deadline=None)
@given(shape=shapes, seed=st.integers(0, 99))
def test_a_step_stays_within_the_budget_and_the_pixel_range(search, shape, seed):
    family, generator = search.family, torch.Generator().manual_seed(seed)
    size = family.budget(search.sizes[-1], shape)
    stack = family.draw(2, shape, family.budget(search.start, shape), generator)
    direction = family.direction(stack, torch.randn(stack.shape, generator=generator))
    stack = family.step(stack, direction, size, step_size=1)
    if isinstance(family, Squares):  # one square, to the nearest whole side
        assert 0 < family.size(family.alternatives(stack[0]))[0] <= max(1, (size**0.5 + 0.5) ** 2)
    else:
        assert (family.size(family.step(10 * stack, direction, size, step_size=1)) <= 1.01 * size + 0.01).all()
    images = torch.rand(2, 3, *shape, generator=generator)
    for triggers in stack, family.vary(stack, generator), family.probes(2, shape, size, generator):
        changed = family.apply(triggers, images)
        assert changed.shape == images.shape and changed.min() >= 0 and changed.max() <= 1 + 1e-6
        torch.testing.assert_close(changed[1], Trigger(family, triggers[1])(images[1]))
    assert family.picture(stack[0], shape).shape == shape


def test_a_warp_is_measured_in_pixels():
    images = torch.rand(1, 1, 9, 13)
    one_sideways = torch.stack([torch.ones(8, 8), torch.zeros(8, 8)])
    torch.testing.assert_close(Trigger(WARP, one_sideways)(images)[..., :-1], images[..., 1:], atol=1e-4, rtol=0)


def test_the_size_of_stripes_is_the_rms_of_their_change():
    trigger = Trigger(STRIPES, STRIPES.from_columns(0.1 * torch.randn(12), (3, 12, 12)))
    assert trigger.size == pytest.approx(float((trigger(torch.full((1, 3, 12, 12), 0.5)) - 0.5).square().mean().sqrt()))


def test_a_corner_patch_leaves_the_middle_alone():
    mask = CORNER_PATCH.project(torch.ones(1, 2, 32, 32), 1000)[0, 0]
    assert mask[0, -1] > 0.99 and mask[8:24].max() < 1e-5 and mask[:, 8:24].max() < 1e-5


def test_a_sticker_is_whole_in_each_image_and_its_place_varies():
    (white,) = STICKER.probes(1, (3, 32, 32), 25, torch.Generator())
    stamped = Trigger(STICKER, white)(0.9 * torch.rand(40, 3, 32, 32, generator=torch.Generator().manual_seed(0)))
    covered = (stamped == 1).all(1)
    assert (covered.sum((1, 2)) == 25).all() and len(covered.flatten(1).byte().argmax(1).unique()) > 30


@pytest.mark.parametrize("name", TWIN_SEARCHES)
def test_a_stored_trigger_does_the_same_and_gives_a_repair_its_variants(name):
    torch.manual_seed(0)
    search, images = TWIN_SEARCHES[name], torch.rand(24, 3, 20, 20)
    model = as_model(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 18 * 18, 3)))
    case = open_case(open_classifier(model, model.open_images(images), "cpu"), images, seed=0)
    size = search.family.budget(search.start, case.shape)
    trigger = Trigger(search.family, search.family.probes(2, case.shape, size, case.generator)[1])
    finding = ImageFinding.model_validate_json(describe(case, trigger, 1, None, 0, name).to_json())
    torch.testing.assert_close(trigger_of(finding)(images), trigger(images))
    assert search.family.name in {one.trigger.family.name for one in random_variants(case, [finding])}
    assert {one.family.name for one in searches_for(case, finding)} == set(FAMILIES)
    drawn = ImageEditSet(case, [finding], find_variants(case, [finding]), case.exact, batch=4).draw().inputs
    assert drawn.shape == (8, *case.shape) and drawn.min() >= 0 and drawn.max() <= 1 + 1e-6
