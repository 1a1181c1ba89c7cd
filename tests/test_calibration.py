"""CRPS, hit rates, comparisons by WQL, and the figures that a user can ask for."""

import numpy as np
import pytest
from helpers import board, panel_of, toy
from numpy.testing import assert_allclose
from scipy.stats import norm, ttest_rel

import harness
from harness.report.tables import number

HERE = {"workers": 0, "quiet": True}


def normal(y, horizon, period, quantiles, width=1.0):
    return harness.Forecast(np.zeros(horizon), np.tile(width * norm.ppf(quantiles), (horizon, 1)))


def test_crps_on_a_fine_grid_is_that_of_the_distribution(rng):
    series = rng.normal(size=(30, 12))
    levels = (np.arange(200) + 0.5) / 200
    run = harness.run(panel_of(("g", 4, 1, series)), normal, quantiles=levels, **HERE)
    z = series[:, -4:]
    exact = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert_allclose(board(run).crps, exact.mean(), rtol=1e-3)  # the midpoint rule's error


def test_each_quantile_has_a_hit_rate_even_without_its_mirror_image(rng):
    series = rng.normal(size=(50, 12))
    options = {"quantiles": "0.05,0.3", "metrics": "hit_0.05,hit_0.3"}
    run = harness.run(
        panel_of(("g", 8, 1, series)), [normal, "normal(width=3.0)"], **options, **HERE
    )
    rates = [100 * np.mean(series[:, -8:] <= norm.ppf(level)) for level in (0.05, 0.3)]
    assert_allclose(board(run).iloc[0][["hit_0.05", "hit_0.3"]].astype(float), rates)
    assert_allclose(
        run.plot_calibration().axes[0].lines[1].get_xydata(), [[5, rates[0]], [30, rates[1]]]
    )
    assert "Calibration" in run.report().read_text(encoding="utf-8")


def test_compare_takes_wql():
    run = harness.run(toy(12), ["naive", "theta"], quantiles="0.1,0.5,0.9", **HERE)
    text = " ".join(run.compare("naive", "theta", metric="wql").show().split())
    wql, losses = (
        board(run).wql,
        run.scores.pivot(index="unique_id", columns="method", values="wql_loss"),
    )
    assert f"naive has {wql['naive']:.3f} and theta {wql['theta']:.3f}" in text
    low, high = ttest_rel(losses.naive, losses.theta).confidence_interval()
    scale = wql["naive"] / losses.naive.mean()
    assert f"interval {number(low * scale)} to {number(high * scale)}" in text
    assert "WQL" in run.compare(metric="wql").show()
    rolling = harness.run(toy(1), ["naive", "theta"], quantiles="0.5", origins=12, stride=1, **HERE)
    assert "In mean WQL over all steps" in " ".join(
        rolling.compare("naive", "theta", metric="wql").show().split()
    )


def test_plot_draws_the_series_where_one_method_loses_most():
    run = harness.run(toy(), ["naive", "theta"], quantiles="0.1,0.9", **HERE)
    scores = run.scores.pivot(index="unique_id", columns="method", values="smape")
    expected = (scores.naive - scores.theta).nlargest(3).index.tolist()
    figure = run.plot(methods="naive", loses_to="theta", count=3)
    assert [axes.get_title("left").split(":")[0] for axes in figure.axes] == expected
    [axes] = run.plot("s1", "theta").axes
    drawn = run.forecasts.query("unique_id == 's1' and method == 'theta'").forecast
    assert_allclose(axes.lines[1].get_ydata(), drawn)
    with pytest.raises(harness.HarnessError, match="Unknown series 's99'"):
        run.plot("s99")
