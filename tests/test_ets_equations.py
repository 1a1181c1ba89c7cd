"""The recursions, likelihood and admissibility, at fixed parameters."""

import functools
import json

import numba
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, seasonal_series
from numpy.testing import assert_allclose
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from harness.kernels.ets import model as ets_model
from harness.kernels.lanes import lane
from harness.methods import ets
from harness.methods.ets.models import ALL

plain_fit = functools.partial(ets.fit, shrink=False)  # maximum likelihood, as in R

PERIOD, HORIZON = 4, 9


def parameters(model):
    params = {"alpha": 0.4, "level": 98.0}
    if model.trend != "N":
        params |= {"beta": 0.07, "slope": 0.6 if model.trend[0] == "A" else 1.006}
    if model.trend.endswith("d"):
        params["phi"] = 0.9
    if model.season != "N":
        pattern = np.array([0.17, 0.1, -0.15, -0.12])
        params |= {"gamma": 0.2, "season": 100 * pattern if model.season == "A" else 1 + pattern}
    return params


def slow_twin(y, model, p):
    """Hyndman et al. (2008), tables 2.2 and 2.3, one step at a time."""
    level, slope, phi = p["level"], p.get("slope"), p.get("phi", 1.0)
    season = list(p.get("season", []))
    means = []
    for value in [*y, *[np.nan] * HORIZON]:  # a forecast is the recursion with no error
        if model.trend == "N":
            base = level
        else:
            base = level + phi * slope if model.trend[0] == "A" else level * slope**phi
        index = season.pop(0) if season else 0.0
        means.append(base * index if model.season == "M" else base + index)
        error = 0.0 if np.isnan(value) else value - means[-1]
        adjusted = error / index if model.season == "M" else error
        if model.trend[0] == "A":
            slope = phi * slope + p["beta"] * adjusted
        elif model.trend[0] == "M":
            slope = slope**phi + p["beta"] * adjusted / level
        level = base + p["alpha"] * adjusted
        if model.season != "N":
            season.append(index + p["gamma"] * (error / base if model.season == "M" else error))
    means, forecasts = np.split(means, [len(y)])
    innovations = (y - means) / means if model.error == "M" else y - means
    seen = ~np.isnan(y)
    n, k = seen.sum(), len(p) + 1 + (PERIOD - 2 if "season" in p else 0)
    aicc = n * np.log(np.nansum(innovations**2)) + 2 * k + 2 * k * (k + 1) / (n - k - 1)
    return innovations, forecasts, aicc + 2 * np.log(means[seen]).sum() * (model.error == "M")


@pytest.mark.parametrize("gaps", [[], [5, 6, 200, 300]], ids=["whole", "gaps"])
@pytest.mark.parametrize("model", ALL, ids="".join)
def test_all_30_models_match_a_slow_twin(model, gaps, rng):
    y = seasonal_series(rng, 301, PERIOD)
    y[gaps] = np.nan
    innovations, forecasts, aicc = slow_twin(y, model, parameters(model))

    fit = plain_fit(y, PERIOD, "".join(model), params=parameters(model))

    # Nothing is optimised on either side, so only rounding can differ.
    assert_allclose(fit.residuals, innovations, rtol=1e-9, atol=1e-11)
    assert_allclose(fit.forecast(HORIZON), forecasts, rtol=1e-11)
    assert_allclose(fit.aicc, aicc, rtol=1e-11)

    # The solver takes a quicker route to the likelihood, which must end in the same place.
    best = plain_fit(y, PERIOD, "".join(model))
    assert_allclose(best.aicc, slow_twin(y, model, best.params)[2], rtol=1e-10)
    assert best.aicc < aicc


# statsmodels updates a multiplicative season against the new level, which is another model.
@pytest.mark.parametrize("model", [m for m in ALL if m.season != "M"], ids="".join)
def test_recursions_match_statsmodels(model, rng):
    y, p = seasonal_series(rng, 50, PERIOD), parameters(model)
    kinds = {"N": None, "A": "add", "M": "mul"}
    oracle = ETSModel(
        pd.Series(y),
        error=kinds[model.error],
        trend=kinds[model.trend[0]],
        damped_trend="phi" in p,
        seasonal=kinds[model.season],
        seasonal_periods=PERIOD,
        initialization_method="known",
        initial_level=p["level"],
        initial_trend=p.get("slope"),
        initial_seasonal=p.get("season"),
    ).smooth([p[key] for key in ("alpha", "beta", "gamma", "phi") if key in p])

    fit = plain_fit(y, PERIOD, "".join(model), params=p)

    assert_allclose(fit.residuals, oracle.resid, rtol=1e-9, atol=1e-11)
    assert_allclose(fit.forecast(HORIZON), oracle.forecast(HORIZON), rtol=1e-11)


def test_aicc_and_forecasts_match_r_at_its_parameters(m3):
    lines = (FIXTURES / "r_ets_m3.jsonl").read_text().splitlines()
    for r in map(json.loads, lines):
        series, par = m3[r["id"]], r["par"]
        names = {"l": "level", "b": "slope"}
        params = {names.get(key, key): value for key, value in par.items() if key[0] != "s"}
        multiplies = r["model"].endswith("M)")
        if "gamma" in par:  # R lists the indices backwards, and omits the first observation's
            later = [par[f"s{i}"] for i in reversed(range(series.period - 1))]
            params["season"] = [series.period * multiplies - sum(later), *later]

        fit = plain_fit(series.x, series.period, r["model"], params=params)

        assert_allclose(fit.aicc, r["aicc"], atol=1e-6)  # the fixture keeps 12 digits
        if r["model"] != "ETS(M,Ad,M)":  # where R damps one step too few
            # Beyond one cycle R reports a multiplicative season's mean, not its point forecast.
            steps = min(6, series.period) if multiplies else 6
            assert_allclose(fit.forecast(steps), r["forecast"][:steps], rtol=1e-8)


def spectral_radius(period, alpha, beta, gamma, phi):
    c = alpha + beta - alpha * phi
    middle = [c] * (period - 2)
    polynomial = [1, alpha + beta - phi, *middle, c + gamma - 1, phi * (1 - alpha - gamma)]
    return np.abs(np.roots(polynomial)).max()


@numba.njit
def is_stable(period, scratch):
    return lane(ets_model.stability(period, scratch), 0) > 0


@pytest.mark.parametrize("period", [2, 4, 7, 12, 24])
def test_stability_agrees_with_root_finding(period, rng):
    for _ in range(200):
        alpha = rng.uniform(0.01, 0.99)
        values = (
            alpha,
            rng.uniform(1e-4, alpha),
            rng.uniform(1e-4, 1 - alpha),
            rng.choice([0.8, 0.95, 1]),
        )
        scratch = np.zeros((ets_model.SEASONS + 2 * period + 2, 4))
        scratch[:4] = np.array(values)[:, None]
        assert is_stable(period, scratch) == (spectral_radius(period, *values) < 1)


def test_estimates_lie_in_the_usual_and_admissible_regions(m3):
    radii = []
    for series in [s for s in m3.values() if s.period == 12][::5]:
        p = plain_fit(series.x, 12, "AAdA").params
        assert 1e-4 <= p["beta"] <= p["alpha"] + 1e-15 <= 0.9999
        assert 1e-4 <= p["gamma"] <= 1 - p["alpha"] + 1e-15
        assert 0.8 <= p["phi"] <= 0.98
        assert abs(p["season"].sum()) < 1e-9 * max(series.x)
        radii.append(spectral_radius(12, p["alpha"], p["beta"], p["gamma"], p["phi"]))
    assert max(radii) < 1 + 1e-10
    assert max(radii) > 1 - 1e-10, "the constraint never bound, so it was not tested"
