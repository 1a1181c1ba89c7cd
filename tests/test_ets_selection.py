"""Estimation and model choice."""

import functools

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, seasonal_series
from numpy.testing import assert_allclose
from scipy import optimize, special

import harness
from harness.methods import ets
from harness.methods.ets.models import CANDIDATES

plain_fit = functools.partial(ets.fit, shrink=False)  # maximum likelihood, as in R


def compare_with_r(m3):
    rows = []
    for r in pd.read_csv(FIXTURES / "r_ets_m3_aicc.csv").itertuples():
        series = m3[r.id]
        named, chosen = (
            plain_fit(series.x, series.period, r.model),
            plain_fit(series.x, series.period),
        )
        rows.append(
            {
                "group": series.type,
                "aicc": named.aicc <= r.aicc + 0.1,
                "model": chosen.name == named.name,
            }
        )
    return pd.DataFrame(rows).groupby("group", sort=False).mean()


def test_our_optimum_is_as_good_as_rs_at_its_model(m3):
    # The likelihood has several optima, so no local search wins on every series.
    rates = compare_with_r(m3).aicc
    assert len(rates) == 4
    assert (rates >= 0.93).all(), rates


def gain_from_polishing(y, period, model):
    """How much SciPy's Nelder-Mead can lower the AICc from where our solver stopped."""
    fit = plain_fit(y, period, model)
    keys = [key for key in fit.params if key != "season"]

    def aicc(x):
        p = {**fit.params, **dict(zip(keys, x, strict=True))}
        inside = (
            1e-4 <= p.get("beta", 1e-4) <= p["alpha"] + 1e-15 <= 0.9999
            and 1e-4 <= p.get("gamma", 1e-4) <= 1 - p["alpha"] + 1e-15
            and 0.8 <= p.get("phi", 0.9) <= 0.98
        )
        return plain_fit(y, period, model, params=p).aicc if inside else 1e9

    start = [fit.params[key] for key in keys]
    return fit.aicc - optimize.minimize(aicc, start, method="Nelder-Mead").fun


@pytest.mark.parametrize("model", ["ANN", "MAdN", "MAM", "MMdM", "AAA"])
def test_scipy_cannot_improve_on_our_optimum(model, rng):
    gains = [gain_from_polishing(seasonal_series(rng, 60, 4), 4, model) for _ in range(8)]
    assert max(gains) < 0.1  # a difference that could not sway a choice by AICc


def test_the_candidate_sets_are_rs_and_the_papers():
    names = {size: {"".join(model) for model in models} for size, models in CANDIDATES.items()}
    additive = {f"A{t}{s}" for t in ("N", "A", "Ad") for s in "NA"}
    assert names[15] == additive | {f"M{t}{s}" for t in ("N", "A", "Ad") for s in "NAM"}
    assert names[19] - names[15] == {"MMN", "MMdN", "MMM", "MMdM"}
    assert [len(names[size]) for size in (15, 19, 30)] == [15, 19, 30]


def test_selection_and_averaging_agree_with_fitting_every_model_in_full(m3):
    agree, distances = [], []
    for series in list(m3.values())[::10]:
        y, period = series.x, series.period
        models = [m for m in CANDIDATES[15] if period > 1 or m.season == "N"]
        fits = [plain_fit(y, period, "".join(model)) for model in models]
        aicc = np.array([fit.aicc for fit in fits])
        agree.append(plain_fit(y, period).aicc < aicc.min() + 0.1)
        average = special.softmax(-aicc / 2) @ [fit.forecast(6) for fit in fits]
        distances.append(
            np.abs(
                harness.forecast("ets_average(shrink=False)", y, 6, period, unbounded=True)
                / average
                - 1
            ).mean()
        )
    # Selection drops far-trailing models early, which should hardly ever change the outcome;
    # 0.1% of the forecast is a hundredth of its typical error.
    assert np.mean(agree) >= 0.97
    assert np.mean(distances) < 1e-3


def test_not_counting_the_variance_lowers_the_penalty(rng):
    y = seasonal_series(rng, 30, 1)
    lower = plain_fit(y, 1, "ANN").aicc - plain_fit(y, 1, "ANN", count_variance=False).aicc
    assert_allclose(lower, (6 + 24 / 26) - (4 + 12 / 27))


@pytest.mark.parametrize("power", [0, 0.3, 1])
def test_box_cox_is_an_additive_fit_to_the_transformed_series(power, rng):
    y = seasonal_series(rng, 60, 12)
    plain = plain_fit(special.boxcox(y, power), 12, "AZZ")
    fit = plain_fit(y, 12, box_cox=power)
    assert (fit.name, fit.box_cox) == (plain.name, power)
    assert_allclose(fit.aicc, plain.aicc, atol=0.01)
    assert_allclose(fit.forecast(8), special.inv_boxcox(plain.forecast(8), power), rtol=1e-4)


def test_gaps_keep_their_place_in_the_season():
    truth = np.tile([10.0, 30, 20, 5], 12)
    y = truth[:41].copy()
    y[[0, 1, 2, 9, 17, 18, 39, 40]] = np.nan
    assert_allclose(harness.forecast("ets", y, 7, 4), truth[41:], rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "period", "model", "cause"),
    [
        (np.arange(30.0), 1, "MNN", "needs positive values"),
        (np.arange(1, 50.0) ** 2, 30, "ANA", "too short for a season"),
        (np.arange(1, 15.0) ** 2, 12, "ANA", "too short for a season"),
        (np.arange(1, 30.0), 1, "AXN", "Cannot read the ETS model"),
    ],
)
def test_fit_refuses_a_model_that_the_series_cannot_have(y, period, model, cause):
    with pytest.raises(harness.HarnessError, match=cause):
        plain_fit(y, period, model)


def test_a_very_short_series_is_smoothed_from_its_first_value():
    y = np.array([10.0, 14, 9, 13, 12, 11])

    def smooth(alpha):
        level, squares = y[0], 0
        for value in y:
            squares, level = squares + (value - level) ** 2, level + alpha * (value - level)
        return squares, level

    _, level = min(map(smooth, np.linspace(0, 1, 2001)))
    assert_allclose(harness.forecast("ets(shrink=False)", y, 2), level, rtol=5e-3)
