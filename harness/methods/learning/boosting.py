"""Boosted forecasts."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.contract import gaps
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import Covariates
from harness.contract.registry import built_in
from harness.errors import HarnessError, whole_number
from harness.methods.common.validation import FEWEST_ROWS, lagged
from harness.methods.learning import strategies
from harness.methods.learning.booster import Booster, Path
from harness.methods.learning.preparation import is_like_nn5
from harness.methods.learning.strategies import Lags

_MOST_NAMED = 8


def _check(
    lags: Lags,
    iterations: int | None,
    rate: float,
    folds: int,
    prepare: str = "none",
    knots: int = 1,
    covariate_lags: int = 1,
    delay: int = 0,
) -> None:
    strategies.check_lags(lags, prepare)
    Booster("linear", 0 if iterations is None else iterations, rate, knots, folds)
    whole_number("covariate_lags", covariate_lags, least=0)
    whole_number("delay", delay, least=0)


@built_in(missing=True, check=_check)
def boost(
    y: Floats,
    horizon: int,
    period: int,
    lags: Lags = None,
    iterations: int | None = None,
    rate: float = 0.1,
    knots: int = 5,
    folds: int = 5,
    prepare: str = "auto",
) -> Forecast:
    """A recursive autoregression, corrected by boosting (Ben Taieb and Hyndman, 2014)."""
    if iterations is None:
        iterations = 500 if is_like_nn5(y, period, prepare) else 100
    booster = Booster("pairs", iterations, rate, knots, folds)

    def correct(inputs: Floats, errors: Sequence[Floats]) -> tuple[Floats, str]:
        paths = booster.each(inputs, errors, optional=True)
        boosted = sum(bool(path.chosen) for path in paths)
        return np.array([path.fitted[-1] for path in paths]), f"boosted at {boosted} steps"

    strategy = strategies.rectifying(lambda orders: correct, max(folds, 1))
    return strategies.forecast(strategy, y, horizon, period, lags, prepare)


def _shares(paths: Sequence[Path], names: Sequence[str]) -> dict[str, float]:
    """Each name's share of the fall in squared error, largest first. Later columns have none."""
    gains: Counter[str] = Counter()
    for path in paths:
        for (column, *_), gain in zip(path.chosen, path.gains.tolist(), strict=True):
            gains.update({names[column]: gain} if column < len(names) else {})
    return {name: gain / gains.total() for name, gain in gains.most_common()}


def _selection(paths: Sequence[Path], names: Sequence[str]) -> str:
    shares = list(_shares(paths, names).items())
    named = ", ".join(f"{name} {share:.0%}" for name, share in shares[:_MOST_NAMED])
    others = len(shares) - _MOST_NAMED
    return f"{named} and {others} more" if others > 0 else named or "nothing selected"


def _fit_steps(
    booster: Booster,
    own: Floats,
    targets: Sequence[Floats],
    covariates: Covariates,
    lags: int,
    first_lag: int = 1,
) -> tuple[Floats, str]:
    """Each step's forecast, and what was selected. `own` has the series' lags, up to the origin.

    Each covariate enters at its last `lags` values and, if known in advance, at the time forecast.
    """
    past, drivers = gaps.fill_columns(covariates.past), covariates.drivers()
    times = np.arange(len(past) - len(own), len(past))
    earlier = past[(times[:, None] - np.arange(lags)).clip(0)].transpose(0, 2, 1)
    inputs = np.hstack([own, earlier.reshape(len(own), -1)])
    names = [f"lag {first_lag + lag}" for lag in range(own.shape[1])]
    given = covariates.past_names or [f"x{column}" for column in range(past.shape[1])]
    names += [name for name in given for _ in range(lags)]
    names += [f"{name} ahead" for name in given[len(given) - drivers.shape[1] :]]
    if drivers.shape[1]:
        paths = [
            booster.each(np.hstack([inputs, drivers[times + step]]), [target])[0]
            for step, target in enumerate(targets, 1)
        ]
    else:
        paths = booster.each(inputs, targets)
    return np.array([path.fitted[-1] for path in paths]), _selection(paths, names)


def _additive(
    booster: Booster,
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: Lags,
    covariate_lags: int,
    prepare: str,
) -> Forecast:
    late = gaps.trailing(y)
    known = covariates.cut(len(y) - late, late + horizon)
    each = functools.partial(_fit_steps, booster, covariates=known, lags=covariate_lags)
    lags = lags or min(max(period, 5), 12)
    return strategies.forecast(
        strategies.directly(lambda _: each), y, horizon, period, lags, prepare
    )


@built_in(missing=True, check=_check, predictors=True)
def glmboost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: Lags = None,
    covariate_lags: int = 3,
    iterations: int = 100,
    rate: float = 0.1,
    folds: int = 5,
    prepare: str = "auto",
) -> Forecast:
    """For each step, boosting with a slope per lag and covariate (Robinzonov et al., 2010)."""
    booster = Booster("linear", iterations, rate, folds=folds)
    return _additive(booster, y, horizon, period, covariates, lags, covariate_lags, prepare)


@built_in(missing=True, check=_check, predictors=True)
def gamboost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: Lags = None,
    covariate_lags: int = 3,
    iterations: int = 100,
    rate: float = 0.1,
    knots: int = 20,
    folds: int = 5,
    prepare: str = "auto",
) -> Forecast:
    """As glmboost, with a P-spline in place of each slope."""
    booster = Booster("spline", iterations, rate, knots, folds)
    return _additive(booster, y, horizon, period, covariates, lags, covariate_lags, prepare)


def _check_logit(lags: int, **others: Any) -> None:
    _check(whole_number("lags", lags), **others)


@built_in(missing=True, check=_check_logit, predictors=True)
def logit_boost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: int = 1,
    covariate_lags: int = 6,
    delay: int = 0,
    iterations: int = 200,
    rate: float = 0.1,
    folds: int = 5,
) -> Forecast:
    """The probability of a 1, by boosting a logit on lagged predictors (Ng, 2014)."""
    booster = Booster("linear", iterations, rate, folds=folds)
    if not np.isin(y[~np.isnan(y)], (0, 1)).all():
        plain = _additive(booster, y, horizon, period, covariates, None, covariate_lags, "auto")
        return Forecast(
            plain.point, None, simplified(str(plain.model), "not only 0 and 1, so glmboost")
        )
    y = gaps.trim(y)
    delay = min(max(delay, gaps.trailing(y)), len(y) - 1)
    events = gaps.fill(y[: len(y) - delay], 1)
    reach = min(horizon, len(events) - lags - delay - FEWEST_ROWS)
    rate_so_far = events.mean()
    if reach < 1 or not np.ptp(events):
        return Forecast(np.full(horizon, rate_so_far), None, simplified("mean", "too few events"))
    targets = [events[lags + delay + step :] for step in range(reach)]
    booster = replace(booster, logistic=True)
    log_odds, model = _fit_steps(
        booster, lagged(events, lags), targets, covariates, covariate_lags, delay + 1
    )
    point = np.pad(probability(log_odds), (0, horizon - reach), constant_values=rate_so_far)
    return Forecast(point, None, simplified(model, "too short for every step" * (reach < horizon)))


class Fit:
    """A boosted regression."""

    def __init__(self, booster: Booster, inputs: Floats, y: Floats, names: Sequence[str]) -> None:
        self._booster, self._inputs, self._y = booster, inputs, y
        [path] = booster.each(inputs, [y])
        self.iterations = len(path.chosen)
        self.selected = [names[c] if c < len(names) else "intercept" for c, *_ in path.chosen]
        self.importances = _shares([path], names)

    def predict(self, inputs: Any) -> Floats:
        """Probabilities, if the fit is logistic."""
        new = _as_inputs(inputs, self._inputs.shape[1])
        booster = replace(self._booster, iterations=self.iterations)
        fitted = booster.path(np.vstack([self._inputs, new]), self._y).fitted[len(self._y) :]
        return probability(fitted) if booster.logistic else fitted


def probability(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def fit(
    inputs: Any,
    y: Any,
    learner: str = "linear",
    *,
    logistic: bool = False,
    iterations: int = 100,
    rate: float = 0.1,
    knots: int = 20,
    folds: int = 5,
) -> Fit:
    """Boost y on the columns of `inputs`, whose rows are in time order.

    `learner` is "linear" or "spline". With `folds=0` all iterations are used, as in mboost.
    """
    matrix, target = _as_inputs(inputs), _as_inputs(y, 1)[:, 0]
    if len(matrix) != len(target) or len(target) < FEWEST_ROWS:
        raise HarnessError(f"inputs and y need the same number of rows, {FEWEST_ROWS} or more.")
    if learner not in ("linear", "spline") or (logistic and not np.isin(target, (0, 1)).all()):
        raise HarnessError("learner must be 'linear' or 'spline', and a logistic y all 0 or 1.")
    names = [*map(str, getattr(inputs, "columns", range(matrix.shape[1])))]
    return Fit(Booster(learner, iterations, rate, knots, folds, logistic), matrix, target, names)


def _as_inputs(given: Any, columns: int | None = None) -> Floats:
    matrix = np.array(given, dtype=np.float64)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or columns not in (None, matrix.shape[1]) or not np.isfinite(matrix).all():
        raise HarnessError(
            f"Expected finite numbers in {columns or 'some'} columns; got shape {matrix.shape}."
        )
    return matrix
