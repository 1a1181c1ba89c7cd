"""Boosting against mboost, strategies against scikit-learn, and other libraries' models."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, board, long_frame, panel_of, seasonal_series, toy
from numpy.testing import assert_allclose
from sklearn import cross_decomposition, decomposition, linear_model, neighbors, pipeline, svm

import harness
from harness.methods.common.validation import training_sizes
from harness.methods.learning import boosting, preparation
from harness.methods.learning.booster import Booster
from harness.methods.learning.learners import LEARNERS

R = json.loads((FIXTURES / "r_mboost.json").read_text())
X, Y = np.array(R["x"]), np.array(R["y"])


@pytest.mark.parametrize(
    ("case", "booster", "columns"),
    [
        ("one_surface", Booster("pairs", 1, 1, 5), 2),
        ("pairs", Booster("pairs", 100, 0.1, 5), 5),
        ("paper", Booster("pairs", 50, 0.2, 20), 3),
        ("spline", Booster("spline"), 5),
        ("linear", Booster("linear"), 5),
        ("logistic", Booster("linear", logistic=True), 5),
    ],
)
def test_the_path_is_mboosts(case, booster, columns):
    path = booster.path(X[:, :columns], 1.0 * (Y > 1) if booster.logistic else Y)
    # mboost finds its penalty by a root search that stops at about 1e-7.
    assert_allclose(path.fitted, R[case]["fitted"], atol=1e-5)
    assert (
        pd.factorize(pd.Series(path.chosen))[0].tolist()
        == pd.factorize(np.array(R[case]["chosen"]))[0].tolist()
    )


def test_sharing_training_sets_among_steps_changes_nothing():
    booster, targets = Booster("pairs", 40, 0.2, 5), [Y, Y[3:], -Y[9:]]
    for target, path in zip(targets, booster.each(X[:, :3], targets), strict=True):
        losses = sum(
            booster.path(X[:, :3], target, n).losses for n in training_sizes(len(target), 5)
        )
        alone = Booster("pairs", int(losses.argmin()), 0.2, 5).path(X[:, :3], target)
        assert_allclose(path.fitted, alone.fitted, atol=1e-8)
    assert training_sizes(100, 5) == [70, 76, 82, 88, 94]


def test_fit_reports_what_it_selected():
    frame = pd.DataFrame(X, columns=[*"abcde"])
    fit = boosting.fit(frame[:110], Y, "spline", folds=0)
    assert_allclose(fit.predict(frame[110:]), R["spline"]["fitted"][110:], atol=1e-5)
    assert fit.selected == ["abcde"[i - 1] for i in R["spline"]["chosen"]]
    assert set(list(fit.importances)[:2]) == {"d", "e"}


@pytest.mark.parametrize("method", ["glmboost", "gamboost"])
def test_covariates_are_found_among_noise(method, rng):
    lead, promo, noise = rng.normal(size=(3, 200))
    y = 3 * np.roll(lead, 1) + 2 * promo + 0.1 * rng.normal(size=200)
    frame = long_frame([y]).assign(lead=lead, promo=promo, noise=noise)
    options = {"past_covariates": "noise,lead", "known_covariates": "promo", "period": 1}
    run = harness.run(frame, method, horizon=1, origins=5, workers=0, **options)
    assert board(run).mae[method] < 0.3
    assert run.scores.model.str.match(r"lead \d+%, promo ahead \d+%").all()


def simulate(step, n, rng, burn=300):
    y = [0.0] * 6
    for shock in rng.normal(size=n + burn):
        y.append(step(y) + shock)
    return np.array(y[-n:])


def relative_mse(step, n, count, horizon):
    rng = np.random.default_rng(0)
    data = panel_of(("g", horizon, 1, [simulate(step, n + horizon, rng) for _ in range(count)]))
    methods = [f"{name}(lags=6, prepare='none')" for name in ("boost", "recursive")]
    scores = harness.run(data, methods, workers=0).scores
    boosted, plain = (np.square(scores.rmse[scores.method == m]).mean() for m in methods)
    return boosted / plain


def nonlinear(y):
    return 0.3 * y[-1] + 2.5 * np.sin(1.2 * y[-1]) * np.tanh(y[-2])


def linear(y):
    return np.dot([1.32, -0.52, -0.16, 0.18, -0.26, 0.19], y[:-7:-1])


def test_boost_beats_ar_on_a_nonlinear_process():
    assert relative_mse(nonlinear, 400, 40, 1) < 0.9


@pytest.mark.slow
def test_boost_stays_within_3_percent_of_ar_on_a_linear_process():
    assert relative_mse(linear, 100, 300, 10) < 1.03


def biweight(distances):
    return np.square(1 - np.square(distances / distances[:, -1:]))


@pytest.mark.parametrize(
    ("name", "setting", "twin"),
    [
        ("linear", {}, linear_model.LinearRegression()),
        ("ridge", {"penalty": 0.1}, linear_model.Ridge(11)),
        ("lasso", {"penalty": 0.1}, linear_model.Lasso(0.1)),
        ("elastic_net", {"penalty": 0.1, "l1_ratio": 0.5}, linear_model.ElasticNet(0.1)),
        ("pls", {"components": 2}, cross_decomposition.PLSRegression(2, scale=False)),
        (
            "pcr",
            {"components": 2},
            pipeline.make_pipeline(decomposition.PCA(2), linear_model.LinearRegression()),
        ),
        ("knn", {"k": 7}, neighbors.KNeighborsRegressor(8, weights=biweight)),
    ],
)
def test_a_learners_path_holds_the_single_fit(name, setting, twin):
    x, settings = X / X[:110].std(axis=0), LEARNERS[name].settings(None)
    ours = LEARNERS[name].fit(settings, x[:110], Y, 0)(x[110:])[settings.index(setting)]
    # To the lasso's tolerance.
    assert_allclose(ours, np.ravel(twin.fit(x[:110], Y).predict(x[110:])), atol=1e-3)


def test_strategies_against_plain_loops(rng):
    y = simulate(linear, 80, rng)
    rows = np.column_stack([y[1:], y[:-1]])

    def fit(step, target):
        return linear_model.LinearRegression().fit(rows[:-step], target)

    one, fed = fit(1, y[2:]), list(y)
    for _ in range(3):
        fed.append(one.predict([fed[:-3:-1]])[0])
    direct = [fit(step, y[1 + step :]).predict(rows[-1:])[0] for step in (1, 2, 3)]
    for strategy, expected in (("recursive", fed[-3:]), ("direct", direct)):
        assert_allclose(harness.forecast(f"{strategy}(lags=[2], prepare='none')", y, 3), expected)
        mine = harness.regression(
            linear_model.LinearRegression(), strategy, lags=[2], prepare="none"
        )
        assert_allclose(harness.forecast(mine, y, 3), expected)
    # A linear correction of a linear forecast is the direct forecast, where it is made at all.
    rectified = harness.forecast("rectify(learner='linear', lags=[2], prepare='none')", y, 3)
    assert (np.isclose(rectified, direct) | np.isclose(rectified, fed[-3:])).all()


@pytest.mark.parametrize("learner", ["knn", "forest", "mlp"])
def test_nonlinear_learners_beat_the_linear_one(learner, rng):
    y = simulate(lambda y: 3 - np.abs(1.2 * y[-1]) * 0.75, 600, rng) + 0.0
    grid = {
        "knn": None,
        "forest": {"trees": [10], "leaf": [30]},
        "mlp": {"units": [3], "decay": [0.01]},
    }
    errors = []
    for method in (f"learner={learner!r}, grid={grid[learner]}", "learner='linear'"):
        spec = f"recursive({method}, lags=[1], folds=1, prepare='none')"
        forecasts = [harness.forecast(spec, np.append(y, last), 1)[0] for last in (-2, 0, 3)]
        errors.append(np.abs(np.subtract(forecasts, [1.2, 3, 0.3])).sum())
    assert errors[0] < errors[1]


def test_steps_without_a_model_hold_the_last_level():
    forecast = harness.forecast("direct(prepare='none')", np.arange(14.0), 5)
    assert_allclose(forecast, [14, 15, 15, 15, 15])


def test_daily_outages_and_outliers_are_cleaned_away(rng):
    clean = seasonal_series(rng, 400, 7, noise=0.02)
    spoilt = clean.copy()
    spoilt[[50, 200, 397]], spoilt[300:305], spoilt[398] = 0, np.nan, 10 * clean[398]
    assert preparation.prepare(spoilt, 7, 7, "auto").logged
    assert_allclose(*(harness.forecast("recursive", y, 14, 7) for y in (spoilt, clean)), rtol=0.04)


@pytest.mark.parametrize("method", ["pooled_regression", "pooled_trees"])
def test_pooling_learns_what_short_series_share(method, rng):
    series = [
        10**i * (50 + simulate(lambda y: -0.8 * y[-1], 16, rng, 20)) for i in rng.normal(size=300)
    ]
    scores = board(harness.run(panel_of(("g", 2, 1, series)), [method, "ar", "ets"], workers=0))
    assert scores.mase.idxmin() == method


def test_regressors_go_into_the_list_and_travel():
    tuned = harness.regression(svm.SVR(), "direct", grid={"C": [0.1, 1]}, lags=2, folds=1)
    methods = [linear_model.Ridge(2), tuned, harness.regression(linear_model.Ridge(), "pooled")]
    run = harness.run(toy(3), methods, workers=1)
    assert run.ok
    assert run.methods == [
        "direct(SVR, grid={'C': [0.1, 1]}, lags=2, folds=1)",
        "pooled(Ridge)",
        "recursive(Ridge(alpha=2))",
    ]
    with pytest.raises(harness.HarnessError, match="grid does not suit SVR"):
        harness.regression(svm.SVR(), grid={"depth": [1]})


def test_statsforecast_models_forecast_as_they_do_alone(rng):
    models = pytest.importorskip("statsforecast.models")
    y = seasonal_series(rng, 40, 4)
    entered = [
        models.AutoETS(4),
        models.AutoETS(alias="Flat"),
        models.SeasonalNaive,
        models.ADIDA(),
    ]
    run = harness.run(panel_of(("g", 3, 4, [y])), entered, quantiles=[0.1, 0.5, 0.9], workers=1)
    assert run.methods == ["ADIDA", "AutoETS(season_length=4)", "Flat", "SeasonalNaive(period)"]
    ours = run.forecasts.set_index("method")
    alone = models.AutoETS(4).forecast(y[:-3], 3, level=[80])
    assert ours.forecast["AutoETS(season_length=4)"].tolist() == alone["mean"].tolist()
    assert_allclose(ours["q0.9"]["AutoETS(season_length=4)"], alone["hi-80"])
    assert ours.forecast["SeasonalNaive(period)"].tolist() == y[-7:-4].tolist()
    twins = [models.AutoRegressive(2), models.AutoRegressive(3)]
    twins += [models.MSTL(4, models.AutoARIMA(d=d)) for d in (0, 1)]
    assert len(harness.run(panel_of(("g", 3, 4, [y])), twins, workers=0).methods) == 4


def test_other_libraries_models_use_covariates_as_they_do_alone(rng):
    models = pytest.importorskip("statsforecast.models")
    ardl = pytest.importorskip("sktime.forecasting.ardl")
    x = rng.normal(size=(80, 1))
    y = 50 + 9 * x[:, 0] + rng.normal(size=80)
    data, options = long_frame([y]).assign(x=x), {"horizon": 3, "known_covariates": "x"}
    for model in (models.AutoMFLES(3, 12), models.MSTL(12, models.AutoARIMA())):
        run = harness.run(data, model, workers=0, overwrite=True, **options)
        alone = model.forecast(y[:-3], 3, x[:-3], x[-3:])["mean"]
        assert_allclose(run.forecasts.forecast, alone)
    model = ardl.ARDL(lags=1, order=0)
    run = harness.run(data, model, workers=0, overwrite=True, **options)
    assert_allclose(run.forecasts.forecast, 50 + 9 * x[-3:, 0], atol=1)


def test_sktime_forecasters_forecast_as_they_do_alone(rng):
    naive = pytest.importorskip("sktime.forecasting.naive")
    y, model = seasonal_series(rng, 40, 4), naive.NaiveForecaster("drift")
    run = harness.run(panel_of(("g", 3, 4, [y])), model, quantiles=[0.1, 0.9], workers=0)
    assert run.methods == ["NaiveForecaster(strategy='drift')"]
    model.fit(pd.Series(y[:-3]), fh=[1, 2, 3])
    assert_allclose(run.forecasts.forecast, model.predict())
    assert_allclose(run.forecasts[["q0.1", "q0.9"]], model.predict_quantiles(alpha=[0.1, 0.9]))
