"""Each method on a simulation of its own process, and beside the library that it wraps."""

import re

import arch
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import board, long_frame, panel_of, toy
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn import metrics
from statsmodels.tsa.api import VAR, DynamicFactorMQ, MarkovRegression

import harness
from harness.methods.econometric import factor, regimes, switching, var
from harness.methods.econometric.stationarity import has_unit_root

HERE = {"workers": 0, "overwrite": True}
LEVELS = [0.1, 0.9]
Z = 1.2815515655446004
A = np.array([[0.5, 0.4, 0], [0, 0.6, 0], [0.3, 0, -0.4]])


def ar1(rng, n, phi=0.5):
    return lfilter([1], [1, -phi], rng.normal(size=n + 50))[50:]


def against_naive(method, data, metric="mse", **options):
    run = harness.run(data, [method, "naive"], metrics=metric, **options, **HERE)
    assert run.ok
    return board(run)[metric][method] / board(run)[metric]["naive"], run


def var1(rng, n):
    y = rng.normal(size=(n, 3))
    for t in range(1, n):
        y[t] += A @ y[t - 1]
    return y


def aligned(matrix, horizon):
    return panel_of(("g", horizon, 1, list(matrix.T)))


def trending(rng, n=160):
    t = np.arange(n)
    return 0.1 * t + 3 * (t % 4 == 1) + ar1(rng, n), t


def test_trend_regression_finds_its_form_and_agrees_with_statsmodels(rng):
    y, t = trending(rng)
    driver = rng.normal(size=160)
    frame = long_frame([y + 2 * driver], freq="QS").assign(driver=driver)
    ratio, run = against_naive(
        "trend_regression", frame, horizon=8, known_covariates="driver", quantiles=LEVELS
    )
    assert ratio < 1
    assert run.scores.model.iloc[-1] == "degree 1, seasons, AR(1) errors"
    x = np.column_stack([np.eye(4)[t % 4], t / 100, driver])
    theirs = sm.tsa.ARIMA(frame.y[:-8].to_numpy(), x[:-8], (1, 0, 0), trend="n").fit()
    ours = run.forecasts.query("method == 'trend_regression'")
    assert_allclose(ours.forecast, theirs.forecast(8, exog=x[-8:]), atol=0.01)  # two optimisers


def test_breaks_are_detected_or_given_by_date(rng):
    y, t = trending(rng)
    frame = long_frame([y + 8 * (t >= 60), y + 0.5 * (t - 100).clip(0), y], freq="QS")
    run = harness.run(frame, "trend_regression(detect=True)", horizon=8, **HERE)
    level, slope, none = run.scores.model
    assert level.endswith("errors, level shift at 2015-01-01")
    assert abs(int(re.search(r"errors, slope change at (\d+)[-\d]+$", slope)[1]) - 2025) <= 1
    assert none.endswith("errors")
    given = "trend_regression(level_breaks=['2015-01', '2050'])"
    assert_allclose(
        harness.run(frame, given, horizon=8, **HERE).forecasts.forecast[:8],
        run.forecasts.forecast[:8],
    )
    with pytest.raises(harness.HarnessError, match="must be a number"):
        harness.forecast(given, y, 8)


def test_outliers_are_found_and_help(rng):
    series = [ar1(rng, 150) for _ in range(20)]
    t = np.arange(150)
    spoilt = [y + 10 * (t == 40) - 8 * (t >= 100) + 10 * (t == 143) for y in series]
    ratio, run = against_naive("arima_outliers", panel_of(("g", 4, 1, spoilt)))
    models = run.scores.model.dropna()
    assert models.str.endswith("pulse at 41, level shift at 101, pulse at 144").mean() >= 0.8
    assert ratio < 1
    clean = harness.run(panel_of(("g", 4, 1, series)), "arima_outliers", **HERE).scores.model
    assert clean.str.contains(" at ").mean() <= 0.2


def test_var_is_statsmodels_and_recovers_its_process(rng):
    y = var1(rng, 600) * [1, 1e4, 1] + 50
    ratio, run = against_naive("var", aligned(y, 2), origins=30, quantiles=LEVELS)
    assert ratio < 1
    theirs = VAR(y[:-2]).fit(maxlags=2, ic="aic")
    point, _, upper = theirs.forecast_interval(y[:-2], 2, 0.2)
    ours = run.forecasts.query("method == 'var' and origin == 598")
    assert_allclose(ours[["forecast", "q0.9"]].T, [point.T.ravel(), upper.T.ravel()], rtol=1e-7)

    fit = var.fit(pd.DataFrame(var1(rng, 5000), columns=[*"abc"]), criterion="bic")
    assert fit.lags == 1
    responses = fit.impulse_responses(2)
    assert_allclose(responses.xs(2, level="step"), A @ A, atol=0.05)  # 3.5 standard errors
    shares = np.square(np.eye(3)) + np.square(A)
    assert_allclose(
        fit.variance_decomposition(2).xs(2, level="step"),
        shares / shares.sum(1)[:, None],
        atol=0.03,
    )
    assert ((fit.granger() < 0.001) == ((A != 0) & ~np.eye(3, dtype=bool))).all(axis=None)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_var_chooses_the_order_that_statsmodels_does(criterion, rng):
    chosen = set()
    for _ in range(40):
        y = rng.normal(size=(rng.integers(50, 200), rng.integers(2, 5)))
        y = lfilter([1], np.poly(rng.uniform(0.3, 1, rng.integers(1, 5))), y, axis=0)
        theirs = getattr(VAR(y).select_order(6), criterion)
        assert var.fit(y, max_lags=6, criterion=criterion).lags == max(theirs, 1)
        chosen.add(theirs)
    assert len(chosen) > 2


@pytest.mark.parametrize("shape", [(200, 3), (30, 12)])
def test_the_minnesota_posterior_is_the_textbooks(shape, rng):
    y = np.column_stack([rng.normal(size=shape[0]).cumsum(), *rng.normal(size=shape[::-1])[1:]])
    (n, k), p = shape, 3
    deviations = [sm.OLS(c[1:], sm.add_constant(c[:-1])).fit().resid.std() for c in y.T]
    x = np.hstack([np.ones((n - p, 1)), *(y[p - lag : n - lag] for lag in range(1, p + 1))])
    precision = np.diag([0, *((lag * s / 0.3) ** 2 for lag in range(1, p + 1) for s in deviations)])
    prior = np.zeros((1 + k * p, k))
    prior[1 : k + 1] = np.diag(has_unit_root(y))
    expected = np.linalg.solve(x.T @ x + precision, x.T @ y[p:] + precision @ prior)
    intercepts, weights, *_ = var.minnesota(y, p, 0.3)
    assert_allclose(np.vstack([intercepts, weights]), expected, atol=1e-8)


def test_the_unit_root_test_is_dickey_and_fullers(rng):
    columns = np.column_stack([ar1(rng, 100, phi) for phi in np.linspace(0.7, 1, 40)])
    theirs = [
        sm.tsa.adfuller(c, 0, autolag=None, result_object=False)[0] > -2.86 for c in columns.T
    ]
    assert has_unit_root(columns).tolist() == theirs


def factor_panel(rng, n=200, k=24):
    common = np.column_stack([ar1(rng, n, 0.8), ar1(rng, n, -0.6)])
    return common @ rng.normal(size=(2, k)) + rng.normal(size=(n, k)), common


@pytest.mark.parametrize("method", ["bvar", "factor"])
def test_large_panels_beat_naive_and_cover(method, rng):
    y, _ = factor_panel(rng, 400)
    y[:, :4] = y[:, :4].cumsum(axis=0)
    ratio, run = against_naive(method, aligned(y, 3), "mase", origins=25, quantiles=LEVELS)
    assert ratio < 0.9
    assert 74 < board(run).coverage[method] < 86


def test_factors_are_recovered_and_the_regression_is_plain(rng):
    y, common = factor_panel(rng)
    x = (y - y.mean(0)) / y.std(0)
    found = factor.principal_components(x, None)
    assert found.shape[1] == 2
    assert min(sm.OLS(c, sm.add_constant(found)).fit().rsquared for c in common.T) > 0.9
    rows = sm.add_constant(np.column_stack([sm.PCA(y, 2).factors, y[:, 0]]))
    expected = [sm.OLS(y[step:, 0], rows[:-step]).fit().predict(rows[-1])[0] for step in (1, 2)]
    data = aligned(np.vstack([y, y[:2]]), 2)
    run = harness.run(data, "factor(lags=1, difference=False)", targets="s0", **HERE)
    assert_allclose(run.forecasts.forecast, expected)


def test_the_dynamic_factor_model_is_statsmodels(rng):
    y = factor_panel(rng, 120, 5)[0]
    method = "factor(dynamic=True, factors=1, difference=False)"
    ours = harness.run(aligned(y, 3), method, quantiles=LEVELS, **HERE).forecasts
    centres, units = y[:-3].mean(0), y[:-3].std(0)
    model = DynamicFactorMQ((y[:-3] - centres) / units, standardize=False)
    theirs = model.fit(maxiter=100, tolerance=1e-5).get_forecast(3)
    assert_allclose(ours.forecast, (centres + units * theirs.predicted_mean).T.ravel(), atol=1e-6)
    assert_allclose(
        (ours["q0.9"] - ours.forecast) / Z, (units * theirs.se_mean).T.ravel(), rtol=1e-6
    )


@pytest.mark.parametrize("method", ["var", "bvar", "factor"])
def test_systems_need_aligned_series_but_not_equal_ones(method, rng):
    staggered = long_frame([ar1(rng, 60 + 6 * i) for i in range(4)])
    for data, options in ((toy(), {}), (staggered, {"horizon": 2})):
        run = harness.run(data, method, **options, **HERE)
        assert run.ok
        assert run.forecasts.empty
        assert f"{method} is not entered in" in run.show()
        assert "not aligned" in run.show()

    frame = long_frame([*var1(rng, 80).T, np.ones(80), ar1(rng, 80), ar1(rng, 79)])
    frame = frame[(frame.unique_id != "s4") | (frame.ds > "2006")]
    models = harness.run(frame, method, horizon=2, cutoff="each", **HERE).scores.model
    assert models.str.contains("of 4 series").tolist() == [True] * 3 + [False] * 2 + [True]
    assert models[0].endswith("ends early is held or left out")
    assert models[3].endswith("constant")
    assert models[4].endswith("too short")


def garch_returns(rng, n, premium=0.0):
    y, variance, shock = np.empty(n), 1.0, 0.0
    for t, z in enumerate(rng.normal(size=n)):
        variance = 0.05 + 0.25 * shock**2 + 0.7 * variance
        shock = z * np.sqrt(variance)
        y[t] = premium * variance + shock
    return y


@pytest.mark.parametrize(("p", "q", "errors"), [(1, 1, "normal"), (2, 0, "t")])
def test_garch_is_archs(p, q, errors, rng):
    y = garch_returns(rng, 1500)
    fit = arch.arch_model(y, p=p, q=q, dist=errors).fit(disp="off")
    theirs, shape = fit.forecast(horizon=5), fit.params.get(["nu"])
    ours = harness.forecast(f"garch(p={p}, q={q}, errors={errors!r})", y, 5, quantiles=LEVELS)
    widths = np.sqrt(theirs.variance.iloc[-1]) * fit.model.distribution.ppf(0.9, shape)
    # To its optimiser's tolerance.
    assert_allclose(ours.quantiles[:, 1] - ours.point, widths, rtol=1e-3)
    prices = harness.forecast("garch(p=2, q=0)", np.append(0, y.cumsum()), 5, quantiles=LEVELS)
    assert prices.model == "ARCH(2) of differences"


def test_garch_recovers_the_next_variance_and_its_premium(rng):
    y = garch_returns(rng, 4000, premium=0.3)
    variance = 1.0
    for value in y:
        variance = 0.05 + 0.25 * (value - 0.3 * variance) ** 2 + 0.7 * variance
    ours = harness.forecast("garch(in_mean=True)", y, 1, quantiles=LEVELS)
    assert_allclose((ours.quantiles[0, 1] - ours.point) / Z, np.sqrt(variance), rtol=0.1)
    assert_allclose(ours.point, 0.3 * variance, atol=0.1)
    series = panel_of(("g", 1, 1, [garch_returns(rng, 400) for _ in range(30)]))
    assert against_naive("garch", series, "spl", quantiles=LEVELS)[0] < 1


def test_setar_recovers_its_threshold(rng):
    y = rng.normal(size=2000)
    for t in range(2, len(y)):
        y[t] += 1 - 0.6 * y[t - 1] if y[t - 2] > 0.5 else 0.6 * y[t - 1]
    fit = regimes.fit_threshold(y)
    assert fit.delay == 2
    assert_allclose(fit.threshold, 0.5, atol=0.05)
    assert_allclose(fit.coefficients, [[0, 0.6, 0], [1, -0.6, 0]], atol=0.2)
    assert against_naive("setar", aligned(y[:, None], 2), origins=50)[0] < 0.8


def test_markov_switching_recovers_its_regimes_as_statsmodels_does(rng):
    def simulate(n):
        states = np.cumsum(rng.random(n) < 0.05) % 2
        return 3 * states + (1 + states) * rng.normal(size=n)

    y = simulate(1000)
    fit = switching.fit(y)
    assert_allclose(np.sort([fit.intercepts, fit.variances**0.5]), [[0, 3], [1, 2]], atol=0.3)
    assert_allclose(np.diag(fit.transitions), 0.95, atol=0.03)
    theirs = MarkovRegression(y, 2, switching_variance=True).fit()
    chances = theirs.regime_transition[:, :, 0] @ theirs.filtered_marginal_probabilities[-1]
    ours = harness.forecast("markov_switching", y, 1, quantiles=LEVELS)
    assert_allclose(ours.point, chances @ theirs.params[2:4], atol=1e-3)
    below = norm.cdf(ours.quantiles.T, theirs.params[2:4], np.sqrt(theirs.params[4:])) @ chances
    assert_allclose(below, LEVELS, atol=0.015)  # 3 standard errors of 4,000 paths
    series = panel_of(("g", 2, 1, [simulate(150) for _ in range(20)]))
    assert against_naive("markov_switching", series)[0] < 1


def test_markov_switching_reaches_the_peak_that_statsmodels_finds_with_restarts(mirror):
    data = harness.read(mirror / "fred-md/current.csv").query("unique_id == 'HOUST'")
    x = ((data.y - data.y.mean()) / data.y.std(ddof=0)).to_numpy()
    fit, theirs = switching.fit(x), MarkovRegression(x, 2, switching_variance=True)
    likelihood = theirs.loglike(np.r_[fit.transitions[0], fit.intercepts, fit.variances])
    assert_allclose(fit.log_likelihood(x[:, None]), likelihood)
    assert likelihood > -703.05  # From its usual start, statsmodels stops at -758.8.


def test_logit_boost_finds_the_leading_indicator_and_is_scored_as_sklearn_does(rng):
    predictors = rng.normal(size=(20, 400))
    events = 1.0 * (3 * np.roll(predictors[6], 2) + rng.logistic(size=400) > 1)
    frame, method = long_frame([events, *predictors]), "logit_boost(delay=3)"
    options = {"horizon": 2, "origins": 20, "targets": "s0"}
    ratio, run = against_naive(method, frame, "brier", **options)
    assert ratio < 0.5
    assert run.scores.model.dropna().str.startswith("s7 ").all()
    p = run.forecasts.query("method == @method").forecast
    row = run.table(methods=method, metrics="brier,log_loss,auc").iloc[0]
    theirs = [
        f(events[-40:], p)
        for f in (metrics.brier_score_loss, metrics.log_loss, metrics.roc_auc_score)
    ]
    assert_allclose(row[["brier", "log_loss", "auc"]].astype(float), theirs)
    assert_allclose(
        run.table("step", method, "auc").auc[1], metrics.roc_auc_score(events[-39::2], p[1::2])
    )
    with pytest.raises(harness.HarnessError, match="over all of a series' origins"):
        run.table("origin", metrics="auc")

    # The last three labels are not yet announced.
    flipped = frame.assign(
        y=frame.y.mask((frame.unique_id == "s0") & (frame.ds >= frame.ds[395]), 1 - frame.y)
    )
    assert (
        harness.run(flipped, method, horizon=2, targets="s0", **HERE).forecasts.forecast.tolist()
        == p[-2:].tolist()
    )


def test_us_macro_is_statsmodels_data():
    wide = harness.read("us-macro").pivot(index="ds", columns="unique_id", values="y")
    assert wide.realgdp.tolist() == sm.datasets.macrodata.load_pandas().data.realgdp.tolist()
    assert str(wide.index[-1].date()) == "2009-07-01"


def test_level_shifts_do_not_stand_in_for_a_trend():
    y = sm.datasets.macrodata.load_pandas().data.realcons.to_numpy()
    assert_allclose(harness.forecast("arima_outliers", y[:183], 4, 4), y[183:187], rtol=0.03)


def test_var_uses_the_variables_named_and_survives_a_dummy(rng):
    frame = long_frame([*var1(rng, 150).T, 1.0 * (np.arange(150) > 147)])
    frame = frame[(frame.unique_id != "s1") | (frame.ds > "2007")]
    run = harness.run(frame, ["var(variables=['s0', 's1'])"], horizon=1, **HERE)
    assert run.scores.model.str[-8:].tolist()[:3] == ["2 series", "2 series", "3 series"]
    assert run.ok
    with pytest.raises(harness.HarnessError, match="needs the whole panel"):
        harness.run(frame, "conformal(method='var')", horizon=1)
    with pytest.raises(harness.HarnessError, match="collinear"):
        var.fit(rng.normal(size=(50, 2)) @ [[1, 0, 1], [0, 1, 1]])


def test_garch_in_mean_takes_the_premium_out_of_its_residuals(rng):
    y = garch_returns(rng, 800, premium=0.8)
    y = (y - y.mean()) / y.std()
    model = arch.univariate.ARCHInMean(y, volatility=arch.univariate.GARCH(), form="var")
    constant, premium, omega, alpha, beta = model.fit(disp="off").params
    variance = 1.0
    for value in y:
        variance = omega + alpha * (value - constant - premium * variance) ** 2 + beta * variance
    ours = harness.forecast("garch(in_mean=True, difference=False)", y, 1, quantiles=LEVELS)
    # To its optimiser's tolerance; the start is long forgotten.
    assert_allclose((ours.quantiles[0, 1] - ours.point) / Z, np.sqrt(variance), rtol=1e-3)


@pytest.mark.parametrize(
    ("within", "beyond"),
    [
        ("factor(lags=5)", "factor(lags=6)"),
        ("factor(factors=5)", "factor(factors=6)"),
        ("bvar(lags=10)", "bvar(lags=11)"),
        ("trend_regression(level_breaks=['2002'])", "trend_regression(level_breaks=['1902'])"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_counted(within, beyond, rng):
    run = harness.run(long_frame(rng.normal(size=(8, 43))), [within, beyond], horizon=1, **HERE)
    assert f"{beyond} used a simpler form for 8 forecasts" in run.show()
    assert f"{within} used a simpler form" not in run.show()


@pytest.mark.parametrize("when", ["200809", ""])
def test_a_break_that_is_no_date_is_refused(when):
    with pytest.raises(harness.HarnessError, match=r"level_breaks must be a list .*a date"):
        harness.forecast(f"trend_regression(level_breaks=[{when!r}])", np.arange(30.0), 1)
