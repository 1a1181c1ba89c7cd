"""CES and TBATS: the recursions against statsforecast, and the searches on simulated series."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import FIXTURES
from numpy.testing import assert_allclose

import harness
from harness import kernels
from harness.errors import HarnessError
from harness.methods.common.box_cox import IDENTITY, BoxCox
from harness.methods.smoothing import ces, tbats

PEER = json.loads((FIXTURES / "statsforecast_ces_tbats.json").read_text())
Y = np.array(PEER["y"])
HORIZON = 15
FORMS = ["none", "simple", "partial", "full"]

both_methods = pytest.mark.parametrize("method", [ces.ces, tbats.tbats])


def ces_at_the_peers_parameters(form, y):
    """The peer has a row per position in the cycle, with the level's pair first if there is one."""
    case = PEER["ces"][form]
    states, seeds = np.array(case["initial_states"]), np.zeros((8, 2))
    if form == "simple":
        seeds[:7] = states
    else:
        seeds[7] = states[-1, :2]
        seeds[:7, : states.shape[1] - 2] = states[:, 2:]
    return kernels.ces.forecast(y, FORMS.index(form), np.array(case["params"]), seeds, 1, HORIZON)


@pytest.mark.parametrize("form", FORMS)
def test_ces_matches_statsforecast_at_fixed_parameters(form):
    # The peer keeps its states in single precision.
    point, _ = ces_at_the_peers_parameters(form, Y)
    assert_allclose(point, PEER["ces"][form]["forecast"], rtol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_ces_variances_sum_the_squared_effects_of_an_error(form):
    point, variances = ces_at_the_peers_parameters(form, Y)
    after_an_error, _ = ces_at_the_peers_parameters(form, np.r_[Y, point[0] + 1])
    effects = np.r_[1, after_an_error[:-1] - point[1:]]
    assert_allclose(variances, np.cumsum(effects**2), rtol=1e-10)  # only rounding differs


def test_ces_recovers_the_parameters_of_a_simulated_series(rng):
    a0, a1, level, potential, y = 1.5, 0.9, 0.0, 0.0, []
    for error in rng.normal(size=4000):
        y.append(level + error)
        level, potential = (
            level - (1 - a1) * potential + (a0 - a1) * error,
            level + (1 - a0) * potential + (a0 + a1) * error,
        )
    form, variance, params, _ = ces._search(np.array(y), 12, ces._SEARCH_ORDER)
    assert form == "none"
    # About three standard errors.
    assert_allclose([*params, variance], [a0, a1, 1], atol=0.07)


@pytest.mark.parametrize("form", FORMS)
def test_ces_uses_the_form_that_is_named(form):
    assert ces.ces(Y, 3, 7, model=form).model == f"CES({form})"


def partial_autocorrelations(coefficients):
    """Run the Durbin-Levinson recursion backwards."""
    rest, found = np.array(coefficients), []
    while len(rest):
        last = rest[-1]
        found.insert(0, last)
        rest = (rest[:-1] + last * rest[:-1][::-1]) / (1 - last**2)
    return found


def tbats_at_the_peers_parameters(case):
    k, ar, ma = kernels.tbats, case["ar"] or [], case["ma"] or []
    params = np.zeros(k.GAMMA + 2 * len(case["periods"]))
    params[[k.ALPHA, k.BETA, k.PHI]] = case["alpha"], case["beta"] or 0, case["phi"] or 0
    params[k.AR : k.AR + len(ar)] = partial_autocorrelations(ar)
    params[k.MA : k.MA + len(ma)] = partial_autocorrelations(-np.array(ma))
    params[k.GAMMA :: 2], params[k.GAMMA + 1 :: 2] = case["gamma1"], case["gamma2"]

    # For each period, the peer lists every s and then every s*.
    theirs = iter(case["seeds"])
    seeds, angles, seasons = [next(theirs), next(theirs) if case["phi"] else 0.0], [], []
    for season, (period, count) in enumerate(zip(case["periods"], case["harmonics"], strict=True)):
        seeds += np.fromiter(theirs, float, 2 * count).reshape(2, count).T.ravel().tolist()
        angles += [2 * np.pi * j / period for j in range(1, count + 1)]
        seasons += [season] * count
    turns = np.column_stack([np.cos(angles), np.sin(angles)])
    transform = IDENTITY if case["power"] is None else BoxCox(case["power"], 1.0)
    series = tbats._Series(transform.apply(Y), transform, 0.0, 1.0, 0.0)
    return tbats._Model(
        series, turns, np.array(seasons), params, p=len(ar), q=len(ma), seeds=np.array(seeds)
    )


def errors_of(model):
    y = model.series.values
    return kernels.tbats.run(y, model.params, model.seeds, *model.structure, 0)[:, 0]


@pytest.mark.parametrize("case", PEER["tbats"], ids=["two periods and ARMA", "Box-Cox"])
def test_tbats_matches_statsforecast_at_fixed_parameters(case):
    model = tbats_at_the_peers_parameters(case)
    # The peer divides the sum of squares by n, and we subtract the number of estimates from n.
    variance = np.mean(errors_of(model) ** 2)
    model = replace(model, squares=variance * (len(Y) - model.estimates))
    point, upper = model.series.transform.apply(model.predict(HORIZON, np.array([0.0, 1.0]))).T

    # Nothing is optimised here, so only rounding can differ.
    assert_allclose(np.sqrt(variance), case["sigma"], rtol=1e-8)
    assert_allclose(point, case["forecast"], rtol=1e-8)
    assert_allclose(upper - point, case["deviations"], rtol=1e-8)


def test_tbats_seeds_are_the_least_squares_solution():
    model = tbats_at_the_peers_parameters(PEER["tbats"][0])
    units = np.eye(len(model.seeds))
    base = errors_of(replace(model, seeds=0 * model.seeds))
    effects = np.column_stack([base - errors_of(replace(model, seeds=unit)) for unit in units])
    seeds, squares, *_ = np.linalg.lstsq(effects, base)

    fitted = tbats._with_best_seeds(model)

    # Our ridge of 1e-11 moves the seeds a little.
    assert_allclose(fitted.seeds, seeds, atol=1e-4)
    assert_allclose(fitted.squares, squares[0], rtol=1e-8)


def test_tbats_continues_two_seasons_whose_periods_are_not_whole(rng):
    t = np.arange(560)
    truth = 5 * np.sin(2 * np.pi * t / 7.5) + 2 * np.cos(4 * np.pi * t / 7.5)
    truth += 4 * np.sin(2 * np.pi * t / 52.18)
    y = truth[:500] + 0.3 * rng.normal(size=500)
    forecast = harness.forecast("tbats(periods=[7.5, 52.18])", y, 60, 1)
    assert_allclose(forecast, truth[500:], atol=0.3)  # the noise's standard deviation


def test_tbats_finds_the_week_in_hourly_values(rng):
    t = np.arange(5 * 168)
    truth = 3 * np.sin(2 * np.pi * t / 24) + 5 * np.sin(2 * np.pi * t / 168)
    y = truth[:-168] + 0.3 * rng.normal(size=4 * 168)
    assert_allclose(harness.forecast("tbats", y, 168, 24), truth[-168:], atol=0.3)  # as above


def test_tbats_takes_logs_of_a_multiplicative_series(rng):
    t = np.arange(132)
    truth = np.exp(0.02 * t + 0.5 * np.sin(2 * np.pi * t / 12))
    result = tbats.tbats(truth[:120] * np.exp(0.02 * rng.normal(size=120)), 12, 12)
    assert result.model.startswith("TBATS(0, ")
    assert_allclose(result.point, truth[120:], rtol=0.04)  # twice the noise


def test_tbats_returns_to_the_mean_of_an_autoregression(rng):
    y = np.zeros(1000)
    for t in range(1, 1000):
        y[t] = 0.7 * y[t - 1] + rng.normal()
    y[-3:] += 2, 3, 4
    # Level smoothing alone would stay near the last value. The tolerance is half the noise.
    assert_allclose(harness.forecast("tbats", y, 12, 1), y[-1] * 0.7 ** np.arange(1, 13), atol=0.5)


def test_tbats_refuses_a_period_under_two():
    with pytest.raises(HarnessError, match=r"periods must be a list .*2 or more"):
        harness.forecast("tbats(periods=[7, 1.5])", Y, 3, 7)


@pytest.mark.parametrize(
    ("method", "y", "reason"),
    [
        (ces.ces, np.full(30, 2.0), "constant"),
        (ces.ces, Y[:4], "too short for CES"),
        (ces.ces, Y[:13], "too short for a season"),
        (tbats.tbats, np.zeros(30), "constant"),
        (tbats.tbats, Y[:6], "too short for TBATS"),
        (tbats.tbats, Y[:13], "under two cycles of a period"),
    ],
)
def test_a_simpler_form_is_reported(method, y, reason):
    assert method(y, 3, 7).model.endswith(f"; simplified: {reason}")


@both_methods
def test_80_percent_intervals_cover_a_seasonal_random_walk(method, rng):
    season, hits = np.resize([3.0, -1, 0, -2], 204), []
    for _ in range(150):
        y = season + 0.5 * rng.normal(size=204).cumsum() + rng.normal(size=204)
        low, high = method(y[:200], 4, 4, np.array([0.1, 0.9])).quantiles.T
        hits.append((low <= y[200:]) & (y[200:] <= high))
    assert abs(np.mean(hits) - 0.8) < 0.07  # about three standard errors


@both_methods
@pytest.mark.parametrize("period", [1, 4, 12])
def test_quantiles_stay_within_30_times_the_history(method, period, rng):
    for n in (5, 7, 9, 14, 26, 60, 200):
        noise, t = rng.normal(size=n), np.arange(n)
        for y in (
            np.exp(2 * noise),
            (10 + noise) * np.where(t == n - 1, 1e4, 1),
            (10 + noise) * np.where(t >= n - 3, 100, 1),
            np.exp(np.cumsum(0.3 + 0.5 * noise)),
            rng.poisson(0.5, n).astype(float),
        ):
            result = method(y, max(3 * period, 14), period, np.array([0.025, 0.5, 0.975]))
            assert np.abs(result.quantiles).max() <= 30 * y.max(), (n, result.model)


@both_methods
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_quantiles_scale_with_extreme_series(method, factor):
    levels = np.array([0.1, 0.9])
    # Finite differences magnify the rounding of the scaled values.
    assert_allclose(
        method(Y * factor, 7, 7, levels).quantiles / factor,
        method(Y, 7, 7, levels).quantiles,
        rtol=1e-4,
    )
