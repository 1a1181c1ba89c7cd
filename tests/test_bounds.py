"""No built-in explodes, and none goes below zero without a cause."""

import numpy as np
import pytest
from helpers import panel_of

import harness
from harness.contract.registry import METHODS

LEVELS = [0.025, 0.1, 0.5, 0.9, 0.975]
TEXTBOOK = {"naive", "seasonal_naive", "benchmark_naive", "naive2", "drift", "mean"}
BUILT_INS = [name for name, method in METHODS.built_in.items() if not method.requires]
FALLING = np.arange(20.0, 0, -1)


def awkward(rng, n):
    """Skew, a spike, a level shift, counts, and a walk of both signs."""
    noise, times = rng.normal(size=n), np.arange(n)
    yield np.exp(2 * noise)
    yield np.where(times == n - rng.integers(1, 4), 1e4, 10 + noise)
    yield np.where(times < n * rng.uniform(0.5, 0.95), 100.0, 3.0) * np.exp(noise / 10)
    yield rng.poisson(0.7, n) + (times == 0.0)
    yield noise.cumsum() * 1e3


@pytest.mark.parametrize("method", [*BUILT_INS, "ets(box_cox=True)", "ets(shrink=False)"])
def test_forecasts_stay_within_30_times_the_history(method):
    rng = np.random.default_rng(20)
    for n, period in ((4, 1), (9, 4), (26, 12), (60, 4)):
        for y in awkward(rng, n):
            found = harness.forecast(method, y, 3 * period, period, quantiles=LEVELS)
            values = np.append(found.point, [] if found.quantiles is None else found.quantiles)
            assert np.abs(values).max() <= 30 * np.abs(y).max()
            assert method in TEXTBOOK or y.min() < 0 or values.min() >= 0


def test_ets_needs_no_bounds_on_skewed_noise():
    rng = np.random.default_rng(3)
    for y in np.exp(2 * rng.normal(size=(40, 100))):
        found = harness.forecast("ets", y, 24, 12, quantiles=LEVELS, unbounded=True)
        assert np.abs(found.quantiles).max() < 3 * y.max()


def test_arima_keeps_the_mean_of_four_values():
    assert harness.forecast("arima", [120, 80, 150, 100], 2) == pytest.approx([112.5] * 2, abs=30)


def test_only_a_history_with_no_negative_value_gets_a_floor():
    assert harness.forecast("holt", FALLING, 3) == pytest.approx([0, 0, 0], abs=1e-4)
    assert harness.forecast("holt", FALLING - 2, 3) == pytest.approx([-2, -3, -4], abs=1e-4)
    assert harness.forecast("drift", FALLING, 3) == pytest.approx([0, -1, -2])


@pytest.mark.parametrize(("unbounded", "last"), [(False, 0), (True, -2)])
def test_a_user_can_allow_negative_forecasts(unbounded, last):
    data = panel_of(("yearly", 3, 1, [np.append(FALLING, [1, 1, 1])]))
    run = harness.run(data, "holt", unbounded=unbounded, metrics="mae", workers=0, quiet=True)
    expected = np.abs(1 - np.array([0, last / 2, last])).mean()
    assert run.scores.query("method == 'holt'").mae.item() == pytest.approx(expected, abs=1e-4)
