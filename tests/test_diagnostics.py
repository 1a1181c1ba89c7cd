"""Stability tests against strucchange, bootstraps against SciPy and arch, and causal direction."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.bootstrap import IIDBootstrap
from helpers import FIXTURES
from numpy.testing import assert_allclose

from harness import HarnessError, stats
from harness.stats.direction import hsic

R = json.loads((FIXTURES / "r_strucchange.json").read_text())
X, Y = np.array(R["x"]), np.array(R["y"])


def test_cusum_and_chow_are_strucchanges():
    result = stats.cusum(Y, X)
    assert_allclose([result.statistic, result.p_value], R["cusum"], rtol=1e-6)
    assert_allclose(result.path.cusum / np.sqrt(78), R["path"], atol=1e-6)
    assert_allclose(result.path.bound / np.sqrt(78), R["bound"], rtol=1e-4)  # R's root search
    dates = pd.date_range("2000-01-01", periods=80, freq="MS")
    for result in (stats.chow(Y, X, at=50), stats.chow(pd.Series(Y, dates), X, at="2004-03")):
        assert_allclose([result.statistic, result.p_value], R["chow"], rtol=1e-6)


def test_recursive_estimates_are_each_samples_regression():
    late = 1.0 * (np.arange(80) >= 20)
    x = pd.DataFrame({"x": X, "late": late})
    found = stats.recursive_estimates(Y, x)
    assert found.coefficients.index[0] == 20
    for last in (20, 50, 79):
        fit = sm.OLS(Y[: last + 1], sm.add_constant(x[: last + 1])).fit()
        assert_allclose(found.coefficients.loc[last], fit.params, rtol=1e-7)
        assert_allclose(found.standard_errors.loc[last], fit.bse, rtol=1e-7)


@pytest.mark.parametrize("corrected", [False, True])
def test_bootstrap_intervals_are_archs(corrected, rng):
    skewed = rng.lognormal(size=40)
    ours = stats.bootstrap(skewed, np.std, resamples=6000).intervals(0.8, corrected)
    method = "bc" if corrected else "percentile"
    theirs = IIDBootstrap(skewed, seed=1).conf_int(np.std, 6000, method, 0.8).ravel()
    # Two sets of 6,000 draws leave a quantile's error near 0.025 standard errors.
    assert_allclose(ours[["lower", "upper"]].iloc[0], theirs, atol=0.1 * ours.standard_error[0])


def test_regression_bootstraps_give_the_classical_and_the_robust_errors(rng):
    x = rng.normal(size=500)
    y = 1 + 2 * x + x * rng.normal(size=500)
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    for scheme, expected in (("residual", fit.bse), ("pairs", fit.HC0_se)):
        table = stats.bootstrap_regression(y, x, scheme).intervals()
        assert_allclose(table.estimate, fit.params)
        assert_allclose(table.standard_error, expected, rtol=0.1)  # 1,000 draws: 2.2% each


def test_additive_noise_finds_the_cause_where_it_can(rng):
    x, noise = rng.uniform(-2, 2, 200), rng.uniform(-1, 1, 200)
    assert stats.additive_noise(x, x**3 + x + noise).verdict == "x drives y"
    assert stats.additive_noise(x**3 + x + noise, x).verdict == "y drives x"
    a, b = rng.normal(size=(2, 200))
    assert stats.additive_noise(a, a + b).verdict == "either fits"


@pytest.mark.slow
def test_a_true_null_is_rejected_about_5_percent_of_the_time(rng):
    # CUSUM's bounds are asymptotic: at 60 values it rejects 1.8% of the time.
    for test, n in ((hsic, 60), (stats.cusum, 300), (lambda a, b: stats.chow(a, b, at=20), 60)):
        samples = rng.normal(size=(500, 2, n))
        assert 0.02 <= np.mean([test(a, b).p_value < 0.05 for a, b in samples]) <= 0.08


def test_each_has_a_plot_in_which_names_stay_text():
    y = pd.Series(Y, pd.period_range("2000Q1", periods=80, freq="Q"))
    x = pd.DataFrame({r"$\bad{$": X}, y.index)
    results = stats.cusum(y, x), stats.chow(y, x, at="2010Q1"), stats.recursive_estimates(y, x)
    for result in (
        *results,
        stats.bootstrap_regression(y, x, resamples=20),
        stats.additive_noise(X, Y),
    ):
        figure = result.plot()
        figure.savefig(io.BytesIO(), format="svg")
        assert all(axes.has_data() for axes in figure.axes)


def test_what_cannot_be_tested_is_refused():
    for call, message in (
        (lambda: stats.cusum(Y, np.ones(80)), "collinear"),
        (lambda: stats.cusum(2 * X, X), "fits exactly"),
        (lambda: stats.chow(Y, X, at=1), "Each side"),
        (lambda: stats.cusum(Y, X[1:]), "equal lengths"),
    ):
        with pytest.raises(HarnessError, match=message):
            call()


def test_cusum_uses_every_row_that_can_be_forecast(rng):
    time = np.arange(600.0)
    x, y = np.column_stack([time, time**2, time**3, time >= 450]), rng.normal(size=600)
    path = stats.cusum(y, x).path.cusum
    assert len(path) == 600 - 5
    # The squares of recursive residuals add up to the whole regression's.
    whole = sm.OLS(y, sm.add_constant(x / x.max(axis=0))).fit()
    assert_allclose(stats.recursive_estimates(y, x).standard_errors.iloc[-1, 0], whole.bse[0])
    with pytest.raises(HarnessError, match="rare dummy"):
        stats.bootstrap_regression(y, time == 7, resamples=50)
