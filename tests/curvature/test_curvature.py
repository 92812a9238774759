"""Curvature against dense float64 Hessians and against curvlinops."""

import numpy as np
import pytest
import torch
from curvlinops import GGNLinearOperator, HessianLinearOperator
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.func import functional_call
from torch.nn import functional as F

import eigentell
from eigentell.classifiers import classifier
from eigentell.curvature import analysis, factor, lanczos, products

SHAPE = (2, 5, 6)


class Attention(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.fused, self.project, self.head = fused, nn.Linear(6, 12), nn.Linear(40, 4)

    def forward(self, images):
        query, key, value = self.project(images).chunk(3, -1)
        if self.fused:
            return self.head(F.scaled_dot_product_attention(query, key, value).flatten(1))
        return self.head(((query @ key.mT / 2).softmax(-1) @ value).flatten(1))


class PlainHardsigmoid(nn.Module):
    def forward(self, values):
        return (values / 6 + 0.5).clamp(0, 1)


class Gated(nn.Module):
    def __init__(self, gate):
        super().__init__()
        self.gate = gate

    def forward(self, values):
        return values * self.gate(4 * values)


def convolutional(activation):
    norm = nn.BatchNorm2d(4)
    norm.running_mean.normal_(0, 0.1), norm.running_var.uniform_(0.05, 0.2)
    return nn.Sequential(nn.Conv2d(2, 4, 3), norm, activation, nn.Flatten(), nn.Linear(48, 4))


def pooled():
    norm = nn.BatchNorm2d(4, affine=False)
    norm.running_var.fill_(0.1)
    convolution = nn.Conv2d(2, 4, 3, (1, 2), 2, groups=2)
    layers = convolution, nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True), norm, nn.Softplus(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(32, 4))


# Each case: the network, the same function in operations that autograd differentiates twice, and the expected route.
CASES = {
    "softmax": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(60, 4)), None, "closed-form"),
    "relu": (lambda: convolutional(nn.ReLU(inplace=True)), None, "factor"),
    "gelu": (lambda: convolutional(nn.GELU()), None, "block-lanczos"),
    "silu": (lambda: convolutional(nn.SiLU(inplace=True)), lambda: convolutional(nn.SiLU()), "block-lanczos"),
    "elu": (lambda: convolutional(nn.ELU(0.7)), None, "block-lanczos"),
    "pooling": (pooled, None, "block-lanczos"),
    "attention": (lambda: Attention(fused=True), lambda: Attention(fused=False), "block-lanczos"),
    "hardsigmoid": (
        lambda: convolutional(Gated(nn.Hardsigmoid(inplace=True))),
        lambda: convolutional(Gated(PlainHardsigmoid())),
        "block-lanczos",
    ),
}


def build(make):
    torch.manual_seed(0)
    return make().double().eval()


@pytest.fixture
def data():
    generator = torch.Generator().manual_seed(1)
    return torch.rand(40, *SHAPE, generator=generator).double(), torch.randint(4, (40,), generator=generator)


def dense(loss, size):
    origin = torch.zeros(size, dtype=torch.float64)
    return torch.autograd.functional.hessian(loss, origin).numpy(), torch.autograd.functional.jacobian(
        loss, origin
    ).numpy()


def dense_in_inputs(network, images, labels):
    return dense(lambda offset: F.cross_entropy(network(images + offset.view(SHAPE)), labels), 60)


def assert_matches(result, hessian, gradient):
    expected = np.linalg.eigvalsh(hessian)[::-1]
    vectors = result.eigenvectors.reshape(len(result.eigenvalues), -1)
    scale = np.abs(expected).max()
    assert result.converged
    np.testing.assert_allclose(result.eigenvalues, expected[: len(vectors)], atol=1e-7 * scale)
    residuals = np.linalg.norm(vectors @ hessian - result.eigenvalues[:, None] * vectors, axis=1)
    np.testing.assert_allclose(result.residuals, residuals, atol=1e-9 * scale)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(vectors)), atol=1e-8)
    np.testing.assert_allclose(result.mean_gradient.ravel(), gradient, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_input_hessian_matches_the_dense_one(name, data):
    make, make_plain, method = CASES[name]
    result = eigentell.spectrum(build(make), *data, top=6, tolerance=1e-8)
    assert (result.method, result.matrix) == (method, "hessian")
    assert_matches(result, *dense_in_inputs(build(make_plain or make), *data))


@pytest.mark.parametrize("name", ["softmax", "relu", "gelu", "pooling"])
def test_weight_hessian_matches_the_dense_one(name, data):
    network = build(CASES[name][0])
    weights = dict(network.named_parameters())

    def loss(offset):
        pieces = offset.split([weight.numel() for weight in weights.values()])
        moved = {
            key: weight + piece.view_as(weight) for (key, weight), piece in zip(weights.items(), pieces, strict=True)
        }
        return F.cross_entropy(functional_call(network, moved, data[0]), data[1])

    hessian, gradient = dense(loss, sum(weight.numel() for weight in weights.values()))
    with torch.no_grad():
        assert_matches(eigentell.spectrum(network, *data, top=5, wrt="weights", tolerance=1e-8), hessian, gradient)


def test_own_predictions_stand_in_for_labels(data):
    network = build(CASES["gelu"][0])
    result = eigentell.spectrum(network, data[0], top=3, tolerance=1e-8)
    assert result.labels == "predicted"
    assert_matches(result, *dense_in_inputs(network, data[0], network(data[0]).argmax(1)))


def test_linear_regression_has_the_spectrum_of_its_weights(data):
    network = build(CASES["softmax"][0])
    result = eigentell.spectrum(network, *data, top=4, loss="squared-error")
    np.testing.assert_allclose(result.eigenvalues, torch.linalg.svdvals(network[1].weight.detach()) ** 2)
    assert result.profile.r_squared == pytest.approx(1)
    assert result.profile.fit[2] == pytest.approx(result.eigenvalues[0])


@pytest.mark.parametrize("ending", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_probabilities_give_the_same_spectrum(ending, data):
    network = build(CASES["relu"][0])
    result = eigentell.spectrum(nn.Sequential(network, ending), *data, top=3, tolerance=1e-8)
    assert result.method == "factor"
    assert_matches(result, *dense_in_inputs(network, *data))


@pytest.mark.parametrize(("budget", "method"), [(7200, "factor"), (1000, "block-lanczos")])
def test_a_factor_too_large_to_keep_gives_the_same_answer(budget, method, data, monkeypatch):
    monkeypatch.setattr(factor, "MAX_STORED_VALUES", budget)
    images, labels = (part.repeat_interleave(2, 0) for part in data)
    network = build(CASES["relu"][0])
    result = eigentell.spectrum(network, images, labels, top=4, tolerance=1e-8)
    assert result.method == method
    assert_matches(result, *dense_in_inputs(network, *data))


@pytest.mark.parametrize("kept_bytes", [0, 100_000])
def test_graphs_that_do_not_fit_are_built_again(kept_bytes, data, monkeypatch):
    monkeypatch.setattr(classifier, "BATCH_BYTES", {"cpu": 1})
    monkeypatch.setattr(products, "MAX_KEPT_BYTES", kept_bytes)
    network = build(CASES["gelu"][0])
    assert_matches(eigentell.spectrum(network, *data, top=3, tolerance=1e-8), *dense_in_inputs(network, *data))


def test_many_classes_go_by_lanczos_or_a_truncated_factor(data):
    network = build(lambda: nn.Sequential(nn.Flatten(), nn.Linear(60, 9), nn.ReLU(), nn.Linear(9, 200)))
    assert analysis.MAX_FACTOR_RANK < 199
    exact = eigentell.spectrum(network, *data, top=3, tolerance=1e-8)
    assert_matches(exact, *dense_in_inputs(network, *data))
    truncated = eigentell.spectrum(network, *data, top=3, rank=190)
    assert (truncated.method, truncated.matrix) == ("truncated-factor", "gauss-newton")
    np.testing.assert_allclose(truncated.eigenvalues, exact.eigenvalues, rtol=0.1)


@pytest.mark.parametrize(("operator", "rank"), [(HessianLinearOperator, None), (GGNLinearOperator, 3)])
def test_agrees_with_curvlinops(operator, rank, data):
    network = build(CASES["gelu"][0]).requires_grad_(False)

    class Offset(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = nn.Parameter(torch.zeros(SHAPE, dtype=torch.float64))

        def forward(self, images):
            return network(images + self.offset)

    model = Offset()
    matrix = operator(model, nn.CrossEntropyLoss(), [model.offset], [data]) @ torch.eye(60, dtype=torch.float64)
    result = eigentell.spectrum(network, *data, top=5, rank=rank, tolerance=1e-8)
    np.testing.assert_allclose(result.eigenvalues, torch.linalg.eigvalsh(matrix).flip(0)[:5], rtol=1e-6)


def test_profile_follows_the_given_direction(data):
    network, direction = build(CASES["gelu"][0]), torch.ones(SHAPE, dtype=torch.float64)
    profile = eigentell.spectrum(network, *data, top=1, direction=direction, reach=0.01).profile
    hessian, gradient = dense_in_inputs(network, *data)
    unit = np.ones(60) / 60**0.5
    assert profile.fit[1:] == pytest.approx((gradient @ unit, unit @ hessian @ unit), rel=1e-3)


def test_density_matches_the_true_distribution():
    values = torch.cat([torch.linspace(-1, 0, 3000), torch.linspace(2, 3, 1000)]).double()
    pairs = lanczos.block_lanczos(lambda rows: rows * values, values, 2, 8, 1e-2, torch.Generator().manual_seed(0))
    assert float(pairs.weights.sum()) == pytest.approx(1)
    assert float(pairs.weights[pairs.nodes > 1].sum()) == pytest.approx(0.25, abs=0.02)
    assert float(pairs.weights @ pairs.nodes**2) == pytest.approx(float(values.square().mean()), rel=0.05)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-6, 6), min_size=1, max_size=70), st.integers(1, 8), st.integers(1, 4), st.booleans())
def test_lanczos_finds_repeated_zero_and_negative_eigenvalues(spectrum, top, block, restarts):
    values, top = torch.tensor(spectrum).double(), min(top, len(spectrum))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanczos, "MAX_BASIS", 1 if restarts else 400)
        pairs = lanczos.block_lanczos(lambda rows: rows * values, values, top, block, 1e-9, torch.Generator())
    np.testing.assert_allclose(pairs.values, sorted(spectrum, reverse=True)[:top], atol=1e-6)


@pytest.mark.parametrize("options", [{"top": 0}, {"top": 61}, {"wrt": "both"}, {"direction": torch.ones(3)}])
def test_bad_settings_are_named(options, data):
    with pytest.raises(eigentell.InputError, match=next(iter(options))):
        eigentell.spectrum(build(CASES["relu"][0]), *data, **options)
