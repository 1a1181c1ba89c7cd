"""STL, loess, Guerrero's method, classical adjustment, the block bootstrap and gap filling."""

import json

import numpy as np
import pytest
from helpers import FIXTURES, seasonal_series
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.tsa.seasonal import STL, seasonal_decompose
from statsmodels.tsa.stattools import acf

from harness import kernels
from harness.contract import gaps
from harness.methods.common import box_cox


@pytest.mark.parametrize(
    ("n", "period", "window", "trend"),
    [
        (9, 4, 0, 7),
        (50, 4, 0, 7),
        (126, 12, 0, 19),
        (67, 12, 11, 21),
        (900, 24, 35, 39),
        (3001, 12, 7, 23),
    ],
)
def test_stl_matches_statsmodels(n, period, window, trend, rng):
    y = seasonal_series(rng, n, period)
    seasonal = window or 10 * n + 1
    oracle = STL(
        y,
        period,
        seasonal=seasonal,
        trend=trend,
        low_pass=period + 1,
        seasonal_deg=0,
        seasonal_jump=-(-seasonal // 10),
        trend_jump=-(-trend // 10),
        low_pass_jump=-(-(period + 1) // 10),
    ).fit(inner_iter=2, outer_iter=0)
    expected = oracle.seasonal
    if not window:
        expected = np.resize([expected[k::period].mean() for k in range(period)], n)

    ours = kernels.stl.decompose(y, period, window)

    assert_allclose(ours[0], oracle.trend, atol=1e-10 * y.max())  # rounding alone
    assert_allclose(ours[1], expected, atol=1e-10 * y.max())


def test_stl_and_guerrero_match_r(m3):
    for r in json.loads((FIXTURES / "r_decompositions.json").read_text()):
        y, period = np.array(m3[r["id"]].x, dtype=float), m3[r["id"]].period
        # R's search stops within about 1e-4 of the minimum.
        assert_allclose(box_cox.choose(y, period).power, r["lambda"], atol=2e-4, err_msg=r["id"])
        if period > 1:
            trend, seasonal = kernels.stl.decompose(y, period, 0)
            assert_allclose(trend[-3:], r["stl_trend_end"], atol=1e-6)
            assert_allclose(seasonal[:period], r["stl_seasonal"], atol=1e-6)


@pytest.mark.parametrize("n", [7, 14, 41, 5000])
def test_loess_matches_statsmodels(n, rng):
    y = rng.normal(size=n).cumsum()
    oracle = lowess(y, np.arange(n, dtype=float), frac=6 / n, it=0, return_sorted=False)
    assert_allclose(kernels.stl.loess(y, 6), oracle, atol=1e-7)


def test_seasonal_adjustment_matches_statsmodels(rng):
    verdicts = []
    for period in [2, 4, 7, 12] * 20:
        y = seasonal_series(rng, rng.integers(3 * period, 80), period, noise=0.12)
        y -= rng.choice([0, 100])
        r = acf(y, nlags=period)
        verdicts.append(abs(r[-1]) > 1.645 * np.sqrt((1 + 2 * np.sum(r[1:-1] ** 2)) / len(y)))
        multiplies = y.min() > 0
        index = seasonal_decompose(y, "mul" if multiplies else "add", period=period).seasonal
        index = (
            np.resize(index[:period], len(y) + 5)
            if verdicts[-1]
            else np.full(len(y) + 5, multiplies)
        )

        adjusted, factor, shift = kernels.classical.adjust(y, 5, period, 1.645, 3 * period)

        assert_allclose(adjusted, y / index[:-5] if multiplies else y - index[:-5], atol=1e-10)
        assert_allclose(factor, index[-5:] if multiplies else 1)
        assert_allclose(shift, 0 if multiplies else index[-5:], atol=1e-10)
    assert 10 < sum(verdicts) < 70


def test_moving_blocks_joins_blocks_and_discards_the_front(rng):
    x, length = rng.normal(size=23), 5
    starts, discards = rng.integers(19, size=(40, 6)), rng.integers(5, size=40)
    expected = [
        np.concatenate([x[start : start + length] for start in row])[discard:][:23]
        for row, discard in zip(starts, discards, strict=True)
    ]
    assert_array_equal(kernels.bootstrap.moving_blocks(x, length, starts, discards), expected)


@pytest.mark.parametrize("power", [0, 1e-6, 0.4])
def test_box_cox_is_scipys_but_for_a_constant_and_inverts(power, rng):
    y = seasonal_series(rng, 40, 4)
    transform = box_cox.choose(y, 4, power)
    assert_allclose(np.diff(transform.apply(y)), np.diff(stats.boxcox(y, power)), atol=1e-9)
    assert_allclose(transform.invert(transform.apply(y)), y, rtol=1e-9)


def test_filling_follows_the_season_and_keeps_what_was_observed():
    truth = np.tile([10.0, 30, 20, 5], 10) + np.arange(40) / 10
    y = truth.copy()
    y[[9, 10, 23]] = np.nan
    filled = gaps.fill(y, 4)
    assert_array_equal(filled[~np.isnan(y)], y[~np.isnan(y)])
    assert_allclose(filled, truth, atol=0.25)  # a hundredth of the season's range
    assert_array_equal(gaps.fill(np.array([1, np.nan, 3, np.nan]), 1), [1, 2, 3, 3])
