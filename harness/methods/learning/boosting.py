"""Boosted forecasts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.errors import HarnessError, whole_number
from harness.methods import gaps
from harness.methods.contract import Covariates, Forecast
from harness.methods.learning import strategies
from harness.methods.learning.booster import Booster, Path
from harness.methods.learning.preparation import is_like_nn5
from harness.methods.learning.strategies import Lags, Stepwise
from harness.methods.learning.validation import FEWEST_ROWS
from harness.methods.registry import built_in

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
    return (named or "nothing selected") + f" and {len(shares) - _MOST_NAMED} more" * (
        len(shares) > _MOST_NAMED
    )


def _with_covariates(booster: Booster, covariates: Covariates, late: int, lags: int) -> Stepwise:
    """Each covariate at its last `lags` values and, if known in advance, at the time forecast.

    The inputs' last row is `late` steps before the covariates' origin.
    """
    known, origin = len(covariates.future_names), len(covariates.past) - late
    past = gaps.fill_columns(covariates.past[:origin])
    whole = np.vstack([covariates.past[:, past.shape[1] - known :], covariates.future])
    whole = gaps.fill_columns(whole)

    def each(own: Floats, targets: Sequence[Floats]) -> tuple[Floats, str]:
        times = np.arange(origin - len(own), origin)
        earlier = past[(times[:, None] - np.arange(lags)).clip(0)].transpose(0, 2, 1)
        inputs = np.hstack([own, earlier.reshape(len(own), -1)])
        names = [f"lag {lag + 1}" for lag in range(own.shape[1])]
        names += [name for name in covariates.past_names for _ in range(lags)]
        if not known:
            paths = booster.each(inputs, targets)
        else:
            names += [f"{name} ahead" for name in covariates.future_names]
            paths = [
                booster.each(np.hstack([inputs, whole[times + step]]), [target])[0]
                for step, target in enumerate(targets, 1)
            ]
        return np.array([path.fitted[-1] for path in paths]), _selection(paths, names)

    return each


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
    each = _with_covariates(booster, covariates, gaps.trailing(y), covariate_lags)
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
