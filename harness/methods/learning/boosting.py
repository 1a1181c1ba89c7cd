"""Boosted forecasts."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from harness.arrays import Floats
from harness.contract import gaps, parameters
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import Covariates
from harness.contract.parameters import Count, PositiveInt, Rule, Share
from harness.contract.registry import built_in
from harness.errors import HarnessError
from harness.methods.common.validation import MIN_ROWS, as_matrix, lagged
from harness.methods.learning import strategies
from harness.methods.learning.booster import Booster, BoostingPath
from harness.methods.learning.preparation import Recipe, takes_logs
from harness.methods.learning.strategies import Lags

type Knots = Annotated[int, Rule(lambda knots: 1 <= knots <= 40, "a whole number from 1 to 40")]

_MAX_NAMED = 8


@built_in(missing=True)
def boost(
    y: Floats,
    horizon: int,
    period: int,
    lags: Lags = None,
    iterations: Count | None = None,
    rate: Share = 0.1,
    knots: Knots = 5,
    folds: Count = 5,
    prepare: Recipe = "auto",
) -> Forecast:
    """A recursive autoregression, corrected by boosting (Ben Taieb and Hyndman, 2014)."""
    if iterations is None:
        iterations = 500 if takes_logs(y, period, prepare) else 100
    booster = Booster("pairs", iterations, rate, knots, folds)

    def correct(inputs: Floats, errors: Sequence[Floats]) -> tuple[Floats, str]:
        paths = booster.each(inputs, errors, optional=True)
        boosted = sum(bool(path.chosen) for path in paths)
        return np.array([path.fitted[-1] for path in paths]), f"boosted at {boosted} steps"

    strategy = strategies.rectifying(lambda orders: correct, max(folds, 1))
    return strategies.forecast(strategy, y, horizon, period, lags, prepare)


def _shares(paths: Sequence[BoostingPath], names: Sequence[str]) -> dict[str, float]:
    """Return each name's share of the fall in squared error, largest first."""
    gains: Counter[str] = Counter()
    for path in paths:
        for (column, *_), gain in zip(path.chosen, path.gains.tolist(), strict=True):
            if column < len(names):  # the intercept has no name
                gains.update({names[column]: gain})
    return {name: gain / gains.total() for name, gain in gains.most_common()}


def _selection(paths: Sequence[BoostingPath], names: Sequence[str]) -> str:
    shares = list(_shares(paths, names).items())
    named = ", ".join(f"{name} {share:.0%}" for name, share in shares[:_MAX_NAMED])
    others = len(shares) - _MAX_NAMED
    return f"{named} and {others} more" if others > 0 else named or "nothing selected"


def _fit_steps(
    booster: Booster,
    own: Floats,
    targets: Sequence[Floats],
    covariates: Covariates,
    lags: int,
    first_lag: int = 1,
) -> tuple[Floats, str]:
    """Return each step's forecast and the inputs selected. `own` holds the series' own lags.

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
    prepare: Recipe,
) -> Forecast:
    trailing = gaps.trailing(y)
    known = covariates.cut(len(y) - trailing, trailing + horizon)
    each = functools.partial(_fit_steps, booster, covariates=known, lags=covariate_lags)
    lags = lags or min(max(period, 5), 12)
    return strategies.forecast(
        strategies.directly(lambda _: each), y, horizon, period, lags, prepare
    )


@built_in(missing=True, predictors=True)
def glmboost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: Lags = None,
    covariate_lags: Count = 3,
    iterations: Count = 100,
    rate: Share = 0.1,
    folds: Count = 5,
    prepare: Recipe = "auto",
) -> Forecast:
    """For each step, boosting with a slope per lag and covariate (Robinzonov et al., 2010)."""
    booster = Booster("linear", iterations, rate, folds=folds)
    return _additive(booster, y, horizon, period, covariates, lags, covariate_lags, prepare)


@built_in(missing=True, predictors=True)
def gamboost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: Lags = None,
    covariate_lags: Count = 3,
    iterations: Count = 100,
    rate: Share = 0.1,
    knots: Knots = 20,
    folds: Count = 5,
    prepare: Recipe = "auto",
) -> Forecast:
    """As glmboost, with a P-spline in place of each slope."""
    booster = Booster("spline", iterations, rate, knots, folds)
    return _additive(booster, y, horizon, period, covariates, lags, covariate_lags, prepare)


@built_in(missing=True, predictors=True)
def logit_boost(
    y: Floats,
    horizon: int,
    period: int,
    covariates: Covariates,
    lags: PositiveInt = 1,
    covariate_lags: Count = 6,
    delay: Count = 0,
    iterations: Count = 200,
    rate: Share = 0.1,
    folds: Count = 5,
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
    max_step = min(horizon, len(events) - lags - delay - MIN_ROWS)
    rate_so_far = events.mean()
    if max_step < 1 or not np.ptp(events):
        return Forecast(np.full(horizon, rate_so_far), None, simplified("mean", "too few events"))
    targets = [events[lags + delay + step :] for step in range(max_step)]
    booster = replace(booster, logistic=True)
    log_odds, model = _fit_steps(
        booster, lagged(events, lags), targets, covariates, covariate_lags, delay + 1
    )
    point = np.pad(probability(log_odds), (0, horizon - max_step), constant_values=rate_so_far)
    reason = "too short for every step" if max_step < horizon else None
    return Forecast(point, None, simplified(model, reason))


class Fit:
    """A boosted regression."""

    def __init__(self, booster: Booster, inputs: Floats, y: Floats, names: Sequence[str]) -> None:
        self._booster, self._inputs, self._y = booster, inputs, y
        [path] = booster.each(inputs, [y])
        self.iterations = len(path.chosen)
        self.selected = [names[c] if c < len(names) else "intercept" for c, *_ in path.chosen]
        self.importances = _shares([path], names)

    def predict(self, inputs: Any) -> Floats:
        """Predict from new inputs. A logistic fit returns probabilities."""
        new = as_matrix("inputs", inputs, columns=self._inputs.shape[1])
        booster = replace(self._booster, iterations=self.iterations)
        fitted = booster.path(np.vstack([self._inputs, new]), self._y).fitted[len(self._y) :]
        return probability(fitted) if booster.logistic else fitted


def probability(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def fit(
    inputs: Any,
    y: Any,
    learner: Literal["linear", "spline"] = "linear",
    *,
    logistic: bool = False,
    iterations: Count = 100,
    rate: Share = 0.1,
    knots: Knots = 20,
    folds: Count = 5,
) -> Fit:
    """Boost y on the columns of `inputs`, whose rows are in time order.

    With `folds=0` all iterations are used, as in mboost.
    """
    matrix, target = as_matrix("inputs", inputs), as_matrix("y", y, columns=1)[:, 0]
    if len(matrix) != len(target) or len(target) < MIN_ROWS:
        raise HarnessError(f"inputs and y need the same number of rows, {MIN_ROWS} or more.")
    if logistic and not np.isin(target, (0, 1)).all():
        raise HarnessError("With logistic=True, every value of y must be 0 or 1.")
    settings = {"iterations": iterations, "rate": rate, "knots": knots, "folds": folds}
    parameters.check(fit, {"learner": learner, **settings})
    names = [*map(str, getattr(inputs, "columns", range(matrix.shape[1])))]
    return Fit(Booster(learner, iterations, rate, knots, folds, logistic), matrix, target, names)
