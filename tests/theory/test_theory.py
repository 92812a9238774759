import json
from decimal import Decimal, getcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn import datasets

from eigentell import InputError, theory

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
aspects = st.floats(0.05, 0.7) | st.floats(1.4, 3)
SETTING = {
    "aspect": aspects,
    "ridge": st.floats(0.02, 2),
    "strength": st.floats(1, 4),
    "fraction": st.floats(0.05, 0.45),
}


def plain_experiment(aspect, ridge, strength, fraction, rows=300, trials=30):
    """The paper's experiment with no shortcut: the mean and variance, each with its standard error."""
    rng, size, outcomes = np.random.default_rng(0), round(aspect * rows), []
    for _ in range(trials):
        trigger = rng.standard_normal(size)
        trigger /= np.linalg.norm(trigger)
        x, y = rng.standard_normal((rows, size)), np.repeat([-1.0, 1.0], rows // 2)
        x[: round(fraction * rows)] += strength * trigger
        y[: round(fraction * rows)] = 1
        if size < rows:
            beta = np.linalg.solve(x.T @ x + rows * ridge * np.eye(size), x.T @ y)
        else:
            beta = x.T @ np.linalg.solve(x @ x.T + rows * ridge * np.eye(rows), y)
        outcomes.append((strength * beta @ trigger, beta @ beta))
    return np.mean(outcomes, 0), np.std(outcomes, 0) / np.sqrt(trials)


@settings(quick, max_examples=12)
@given(**SETTING)
def test_formulas_match_the_plain_experiment_and_the_printed_factor_does_not(aspect, ridge, strength, fraction):
    aspect, fraction = round(aspect * 300) / 300, round(fraction * 300) / 300
    exact = theory.ridge_backdoor(aspect, ridge, strength, fraction)
    (mean, variance), errors = plain_experiment(aspect, ridge, strength, fraction)
    assert exact.mean == pytest.approx(mean, abs=4 * errors[0], rel=0.03)
    assert exact.variance == pytest.approx(variance, abs=4 * errors[1], rel=0.04)
    assert exact.alignment * strength == pytest.approx(exact.mean)
    assert exact.efficacy == pytest.approx(
        ndtr(mean / np.sqrt(variance)), abs=0.01 + 1.6 * errors[0] / np.sqrt(variance)
    )
    if mean > 8 * errors[0]:
        assert 2 * exact.mean != pytest.approx(mean, abs=4 * errors[0], rel=0.03)


@pytest.mark.parametrize("setting", [(0.1, 0.1, 2, 0.1), (2, 0.5, 3, 0.1), (0.25, 0, 4, 0.3), (2, 0, 3, 0.2)])
def test_the_quick_simulation_matches_the_plain_one_and_rejects_the_printed_factor(setting):
    drawn = theory.simulate_ridge(*setting, rows=300, trials=400)
    (mean, variance), errors = plain_experiment(*setting)
    assert drawn.average.mean == pytest.approx(mean, abs=4 * errors[0])
    assert drawn.average.variance == pytest.approx(variance, rel=0.08)
    assert abs(2 * theory.ridge_backdoor(*setting).mean - drawn.average.mean) > 20 * drawn.error.mean


@quick
@given(st.floats(1e-3, 50), st.floats(-14, 6), st.floats(0.1, 10), st.floats(1e-4, 0.5))
def test_formulas_equal_the_papers_in_high_precision(aspect, log_ridge, strength, fraction):
    getcontext().prec = 120
    c, ridge, a, t = map(Decimal, (aspect, 10**log_ridge, strength, fraction))

    def m(at):
        return (c - 1 - at + ((1 - c + at) ** 2 + 4 * at * c).sqrt()) / (2 * at * c)

    def tilde(at):
        return c * m(at) + (1 - c) / at

    step = ridge * Decimal("1e-30")
    printed = 2 * a**2 * t * m(ridge) / ((1 + c * m(ridge)) * (1 + a**2 * t * (1 - ridge * m(ridge))))
    slope = (tilde(ridge - step) - tilde(ridge + step)) / (2 * step)
    spike = (a**2 * t / c + 1) / (1 + a**2 * t / c * (1 - ridge * tilde(ridge))) ** 2
    ours = theory.ridge_backdoor(aspect, 10**log_ridge, strength, fraction)
    assert ours.mean == pytest.approx(float(printed / 2), rel=1e-9)
    assert ours.variance == pytest.approx(float((tilde(ridge) - ridge * slope) * (1 - t + t * spike)), rel=1e-9)


@quick
@given(**SETTING)
def test_the_inverse_gives_the_fraction_back(aspect, ridge, strength, fraction):
    efficacy = theory.ridge_backdoor(aspect, ridge, strength, fraction).efficacy
    if efficacy < 1 - 1e-9:
        assert theory.least_fraction(aspect, ridge, strength, efficacy) == pytest.approx(fraction, rel=1e-5)


def test_edges_and_arrays():
    assert theory.ridge_backdoor(0.5, 0, 2, 0).efficacy == 0.5
    assert theory.ridge_backdoor([[0.5], [2]], 0, 2, [0.1, 0.2, 0.3]).mean.shape == (2, 3)
    np.testing.assert_array_equal(np.isnan(theory.least_fraction(1, 1, 1.5, [0.5, 0.55, 0.99])), [False, False, True])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.ridge_backdoor(0.1, 0.1, 2, 0.6), r"fraction must lie in \[0, 0.5\]"),
        (lambda: theory.ridge_backdoor(0, 0.1, 2, 0.1), r"aspect must lie in \(0, "),
        (lambda: theory.ridge_backdoor(0.1, np.nan, 2, 0.1), "ridge must lie in"),
        (lambda: theory.ridge_backdoor(1, 0, 2, 0.1), "infinite"),
        (lambda: theory.least_fraction(0.1, 0.1, 2, 1), r"efficacy must lie in \[0.5, 1\)"),
        (lambda: theory.prompts_to_meet_key(0.1, 1), r"confidence must lie in \(0, 1\)"),
        (lambda: theory.bayes_threshold("keyed"), "key_chance"),
        (lambda: theory.LeastSquares.fit([[1], [2]], [1, 2, 3]), "2 rows"),
    ],
)
def test_a_bad_parameter_names_its_range(call, message):
    with pytest.raises(InputError, match=message):
        call()


def problem(seed, rows, features, deficient):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features)) * rng.uniform(0.1, 10, features)
    if deficient:
        x[:, 0], x[:, 1] = 0, x[:, 2] - x[:, 3]
    return rng, x, rng.standard_normal((rows, 3))


def refit(x, y):
    coefficients = np.linalg.lstsq(x, y, rcond=1e-10)[0]
    return coefficients, np.square(y - x @ coefficients).sum(0)


PROBLEMS = st.integers(0, 10**6), st.integers(30, 80), st.integers(5, 15), st.booleans()


@quick
@given(*PROBLEMS, st.integers(1, 4))
def test_steps_equal_refits(seed, rows, features, deficient, added):
    rng, x, y = problem(seed, rows, features, deficient)
    new, fit = rng.standard_normal((rows, added)), theory.LeastSquares.fit(x, y)
    coefficients, rss = refit(np.c_[x, new], y)
    step = fit.step(new)
    np.testing.assert_allclose(np.r_[fit.coefficients + step.change, step.coefficients], coefficients, atol=1e-9)
    np.testing.assert_allclose(fit.rss - step.rss_drop, rss)
    for column in new.T:
        fit = fit.add(column)
    np.testing.assert_allclose(fit.coefficients, coefficients, atol=1e-9)
    np.testing.assert_allclose(fit.q @ fit.r, np.c_[x, new], atol=1e-9)
    np.testing.assert_allclose(fit.q.T @ fit.q, np.eye(len(fit.r)), atol=1e-12)


@quick
@given(*PROBLEMS)
def test_the_best_candidate_is_the_best_refit_and_a_redundant_one_adds_nothing(seed, rows, features, deficient):
    rng, x, y = problem(seed, rows, features, deficient)
    candidates, fit = np.c_[x[:, 2] + x[:, 4], rng.standard_normal((rows, 6))], theory.LeastSquares.fit(x, y)
    left = [refit(np.c_[x, column], y)[1].sum() for column in candidates.T]
    np.testing.assert_allclose(fit.rss.sum() - fit.rss_drops(candidates), left)
    assert fit.best_candidate(candidates) == np.argmin(left)
    assert fit.step(candidates[:, 0]).rank == 0
    np.testing.assert_allclose(fit.add(candidates[:, 0]).rss, fit.rss)


@quick
@given(*PROBLEMS, st.sampled_from(["cells", "shift", "blend", "labels"]))
def test_changed_rows_equal_a_refit(seed, rows, features, deficient, kind):
    rng, x, y = problem(seed, rows, features, deficient)
    fit, chosen = theory.LeastSquares.fit(x, y), rng.choice(rows, 9, replace=False)
    changed, targets = x.copy(), y.copy()
    stamps = {"cells": np.c_[np.ones((9, 2)), x[chosen, 2:]], "shift": x[chosen] + 1, "blend": 0.8 * x[chosen] + 0.2}
    changed[chosen], targets[chosen] = stamps.get(kind, x[chosen]), 1
    for ours, truth in zip(
        fit.with_rows_changed(chosen, (changed - x)[chosen], targets[chosen]), refit(changed, targets), strict=True
    ):
        np.testing.assert_allclose(ours, truth, atol=1e-8)


def test_what_a_trigger_does_to_real_data():
    none, some = theory.linear_backdoor(*datasets.load_digits(return_X_y=True), {0: 16}, [0, 0.05], target=3)
    assert (none.success < 0.05, some.success > 0.95, some.accuracy > 0.9) == (True, True, True)
    assert some.weight_change[0].argmax() == 3


@quick
@given(st.floats(0.02, 0.5), st.sampled_from([0.7, 1.4]))
def test_the_keyed_threshold_is_where_the_vote_turns(chance, factor):
    rng, rate = np.random.default_rng(0), factor * theory.bayes_threshold("keyed", chance)
    poisoned = rng.random(200_000) < rate
    right = ~poisoned[poisoned | (rng.random(200_000) < chance)]
    assert (right.mean() < 0.5) == (factor > 1)
    assert right.mean() == pytest.approx(theory.chance_of_truth("keyed", rate, chance), abs=0.02)


@pytest.mark.parametrize(("corruption", "rate"), [("random", 0.9), ("consistent", 0.45), ("consistent", 0.55)])
def test_unkeyed_thresholds_against_a_vote(corruption, rate):
    rng = np.random.default_rng(0)
    answers = np.where(rng.random(50_000) < rate, rng.integers(0, 20, 50_000) if corruption == "random" else 1, 0)
    assert (np.bincount(answers).argmax() == 0) == (rate < theory.bayes_threshold(corruption))
    assert np.mean(answers == 0) == pytest.approx(theory.chance_of_truth(corruption, rate, answers=20), abs=0.01)


@quick
@given(st.floats(1e-6, 0.1), st.floats(0.5, 0.99))
def test_prompts_to_meet_a_key(chance, confidence):
    needed = theory.prompts_to_meet_key(chance, confidence)
    assert (1 - chance) ** needed <= 1 - confidence + 1e-9 < (1 - chance) ** (needed - 1) + 2e-9
    assert np.mean(np.random.default_rng(0).geometric(chance, 20_000) <= needed) >= confidence - 0.015


def test_the_commands(command, tmp_path):
    ran = command(
        "theory",
        "ridge",
        "--fraction",
        "0.1",
        "--efficacy",
        0.9,
        "--simulate",
        "--rows",
        400,
        "--json",
        "--out",
        tmp_path,
    )
    (row,), (least,) = (section["table"] for section in json.loads(ran.stdout)["sections"])
    assert row["simulated_mean"] == pytest.approx(row["mean"], rel=0.1)
    assert theory.ridge_backdoor(0.1, 0.1, 2, least["least_fraction"]).efficacy == pytest.approx(0.9)
    assert (tmp_path / "report.html").read_text().count("<img") == 1
    assert "24,264" in command("theory", "bayes").stdout
    refused = command("theory", "ridge", "--fraction", 0.7)
    assert (refused.exit_code, "[0, 0.5]" in refused.stderr) == (2, True)
    x, y = datasets.load_wine(return_X_y=True)
    np.savetxt(tmp_path / "wine.csv", np.c_[x[:, :4], y], "%g", ",", header="a,b,c,d,label", comments="")
    ran = command(
        "theory", "linear", tmp_path / "wine.csv", "--set", "b=40", "--fraction", "0.1", "--target", 2, "--json"
    )
    assert json.loads(ran.stdout)["sections"][0]["table"][0]["success"] == 1
