"""ARIMA, against R and statsmodels."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, board
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.stattools import kpss

import harness
from harness import kernels
from harness.methods import arima

# R's forecast 9.0.2: mean sMAPE and MASE of auto.arima() on M3.
R_ARIMA = {
    "yearly": (17.104, 2.9594),
    "quarterly": (10.013, 1.1894),
    "monthly": (14.956, 0.8674),
    "other": (4.4883, 1.8356),
}


def compare_with_r(m3):
    rows = []
    for r in pd.read_csv(FIXTURES / "r_arima_m3.csv", dtype={"pdqPDQ": str}).itertuples():
        series, order = m3[r.id], tuple(map(int, r.pdqPDQ))
        chosen = arima.fit(series.x, series.period)
        given = arima.fit(series.x, series.period, order[:3], order[3:], bool(r.constant))
        ours = (*chosen.order, *chosen.seasonal_order)
        rows.append(
            {
                "group": series.type,
                "differences": ours[1::3] == order[1::3],
                "aicc": given.aicc <= r.aicc + 0.1,
                "order": (ours, chosen.constant) == (order, r.constant),
            }
        )
    return pd.DataFrame(rows).groupby("group", sort=False).mean()


def test_differences_optima_and_orders_agree_with_r(m3):
    rates = compare_with_r(m3)
    # Near ties and local optima keep two optimisers from agreeing everywhere.
    assert (rates >= [0.99, 0.96, 0.75]).all(axis=None), rates


def test_it_is_about_as_accurate_as_rs():
    run = harness.run("m3", "arima")
    for group, (smape, mase) in R_ARIMA.items():
        assert board(run, group).smape["arima"] <= smape + 0.15
        assert board(run, group).mase["arima"] <= mase + 0.02


def simulated(rng, n, period):
    noise = np.convolve(rng.normal(size=n + 1), [1, 0.4], "valid")
    return 50 + 0.3 * noise.cumsum() + noise + 2 * np.sin(2 * np.pi * np.arange(n) / period)


def oracle(fit, y, period, regressors):
    """statsmodels' filter at our estimates, with an exact diffuse start for the differences."""
    p, n, degree = fit.params, len(y), fit.order[1] + fit.seasonal_order[1] * period
    term = np.arange(n + 9) / degree if degree else np.ones(n + 9)
    mean = p["constant"] * term + regressors @ p["regressors"]
    model = SARIMAX(
        y - mean[:n],
        order=fit.order,
        seasonal_order=(*fit.seasonal_order, period),
        use_exact_diffuse=True,
    )
    arma = np.concatenate([p[key] for key in ("ar", "ma", "seasonal_ar", "seasonal_ma")])
    count = np.count_nonzero(fit.residuals)
    result = model.filter([*arma, np.square(fit.residuals).sum() / count])
    diffuse = (
        result.filter_results.forecasts_error_diffuse_cov[0, 0] > 1e-9
        if degree
        else np.zeros(n, bool)
    )
    return result, result.llf_obs[~diffuse].sum(), result.forecast(9) + mean[n:]


@pytest.mark.parametrize("gaps", [[], [1, 30, 31, 70, 119]], ids=["whole", "gaps"])
@pytest.mark.parametrize(
    ("order", "seasonal", "period", "constant", "width"),
    [
        ((0, 0, 0), (0, 0, 0), 4, True, 0),
        ((2, 0, 1), (0, 0, 0), 4, True, 0),
        ((1, 1, 2), (1, 0, 0), 4, True, 2),
        ((0, 2, 1), (0, 0, 2), 7, False, 0),
        ((3, 0, 0), (2, 1, 1), 4, True, 1),
        ((1, 1, 1), (1, 1, 1), 12, False, 0),
    ],
)
def test_likelihood_and_forecasts_match_statsmodels(
    order, seasonal, period, constant, width, gaps, rng
):
    regressors = rng.normal(size=(129, width))
    y = simulated(rng, 120, period) + regressors[:120] @ np.arange(1, width + 1)
    y[gaps] = np.nan

    fit = arima.fit(y, period, order, seasonal, constant, regressors=regressors[:120])
    _, loglik, forecast = oracle(fit, y, period, regressors)

    # Rounding; and a missing first value has a large prior variance here, not an infinite one.
    assert_allclose(fit.loglik, loglik, atol=1e-4)
    assert_allclose(fit.forecast(9, regressors[120:]), forecast, atol=1e-4)
    assert_allclose(fit.params["regressors"], np.arange(1, width + 1), atol=0.25)


def test_a_long_series_matches_statsmodels_in_optimum_and_intervals(rng):
    y = simulated(rng, 3000, 12)
    fit = arima.fit(y, 12, (1, 1, 1), (1, 0, 0))
    result, loglik, _ = oracle(fit, y, 12, np.empty((3009, 0)))
    assert_allclose(fit.loglik, loglik, atol=1e-4)
    assert (
        SARIMAX(np.diff(y), order=(1, 0, 1), seasonal_order=(1, 0, 0, 12)).fit(disp=0).llf
        < fit.loglik + 0.01
    )
    spread = fit.quantiles(9, [0.5, 0.9]) @ [-1, 1]
    # Ours corrects the variance for the 3 estimates among 3,000 values.
    assert_allclose(spread, stats.norm.ppf(0.9) * result.get_forecast(9).se_mean, rtol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n", [10, 60, 500])
def test_kpss_matches_statsmodels(n, rng):
    y = simulated(rng, n, 4)
    assert_allclose(kernels.arima.kpss(y), kpss(y, nlags=int(3 * n**0.5 / 13))[0])


def test_the_full_search_finds_the_best_of_its_grid(rng):
    y = simulated(rng, 80, 5)
    full = arima.fit(y, 1, stepwise=False)
    grid = [
        arima.fit(y, 1, (p, full.order[1], q), constant=constant)
        for p, q, constant in itertools.product(range(3), range(3), (True, False))
    ]
    clear = [
        f
        for f in grid
        if all(
            abs(np.roots(c)).max(initial=0) < 1 / 1.01
            for c in (np.r_[1, -f.params["ar"]], np.r_[1, f.params["ma"]])
        )
    ]
    assert full.aicc <= min(fit.aicc for fit in clear) + 0.01
    assert full.order[0] + full.order[2] <= 5


def test_known_covariates_are_regressors_and_useless_ones_are_dropped(rng):
    promotion = rng.random(100) < 0.3
    frame = pd.DataFrame({"ds": range(100), "y": 20 * promotion + simulated(rng, 100, 4)})
    frame = frame.assign(promotion=promotion * 1.0, twin=promotion * 2.0, flat=1.0, never=np.nan)
    run = harness.run(
        frame,
        ["arima", "arima(regressors=False)"],
        horizon=12,
        period=4,
        workers=0,
        known_covariates="promotion,twin,flat,never",
    )
    assert board(run).mae["arima"] < board(run).mae["arima(regressors=False)"] / 3
    assert run.scores.model[0].endswith("regressors")


def moneyus_agreement(scheme):
    """R's order was chosen at these origins; and the largest difference in forecasts at each."""
    r = pd.read_csv(FIXTURES / "r_arima_moneyus.csv").query("scheme == @scheme").reset_index()
    window = 124 if scheme == "rolling_fixed" else None

    def length(y, horizon, period):
        return [len(y), y[0], y[-1], 0]

    run = harness.run(
        "moneyus", ["arima", length], origins=37, stride=1, window=window, workers=0, overwrite=True
    )
    scores = run.scores.query("unique_id == 'infl' and method == 'arima'").reset_index()
    forecasts = run.forecasts.query("unique_id == 'infl'").groupby("method").forecast
    ours, seen = (forecasts.get_group(m).to_numpy().reshape(37, 4) for m in ("arima", "length"))
    values = pd.read_parquet(run.folder / "series.parquet").set_index("unique_id")["values"]["infl"]
    values = pd.Series(values, pd.period_range("1954Q1", periods=164, freq="Q").astype(str))
    assert scores.cutoff.dt.to_period("Q").astype(str).tolist() == r.window_end.tolist()
    assert seen[:, :3].T.tolist() == [
        r.n.tolist(),
        *(values[r[e]].tolist() for e in ("window_start", "window_end")),
    ]

    def name(x):
        seasonal = f"({x.P},{x.D},{x.Q})[4]" * bool(x.P or x.D or x.Q)
        return f"ARIMA({x.p},{x.d},{x.q}){seasonal}" + f" with {x.constant}" * (
            x.constant != "none"
        )

    return scores.model == [*map(name, r.itertuples())], np.abs(
        ours - r[["f1", "f2", "f3", "f4"]]
    ).max(axis=1)


@pytest.mark.parametrize("scheme", ["recursive", "rolling_fixed"])
def test_moneyus_has_rs_windows_and_forecasts(mirror, scheme):
    same, differences = moneyus_agreement(scheme)
    assert same.any()
    assert differences[same].max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": (1, 1)}, "three whole numbers"),
        ({"order": (0, 2, 0), "constant": True}, "no constant"),
        ({"order": (0, 1, 1), "seasonal_order": (0, 1, 1)}, "too short for that order"),
        ({"regressors": np.ones(3)}, "in 14 rows"),
    ],
)
def test_fit_refuses_what_it_cannot_do(options, message, rng):
    with pytest.raises(harness.HarnessError, match=message):
        arima.fit(rng.normal(size=14), 12, **options)
