"""Fitting the candidate ETS models to one series."""

from typing import NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.contract import gaps
from harness.methods.common import box_cox, intervals
from harness.methods.common.box_cox import BoxCox
from harness.methods.ets.models import Choice, Model, Shortlist, shortlist

# A row of parameters holds these, and then the initial seasonal indices.
PARAMETERS = ("alpha", "beta", "gamma", "phi", "level", "slope")


# These apply with shrinkage, and were chosen on validation windows. A variance h steps ahead is
# multiplied by 1 + (_DOUBT + _DOUBT_PER_STEP * h) / n, because the estimates are not exact.
_DOUBT, _DOUBT_PER_STEP = 10.0, 4.0
_MODELS_FOR_A_COPY = 3  # A bootstrapped copy chooses among so many of the original's best.
_HISTORY, _CYCLES = 2000, 20  # A search uses the latest of so many values, or of so many cycles.


class Fits(NamedTuple):
    """Every candidate's fit to one series."""

    y: Floats  # as the models saw it
    shortlist: Shortlist
    params: Floats  # a row per model
    criteria: Floats  # AICc, unless the series is too short for a likelihood
    best: int
    transform: BoxCox
    shrink: bool = False

    @property
    def name(self) -> str:
        return self.shortlist.models[self.best].name

    @property
    def reason(self) -> str | None:
        return self.shortlist.reason

    def forecast(self, horizon: int, index: int | None = None) -> Floats:
        """Forecast with the best model, or with model `index`."""
        index = self.best if index is None else index
        point, _ = kernels.ets.project(self.y, self.shortlist.forms, self.params, index, horizon)
        return self.transform.invert(point)

    def innovations(self) -> Floats:
        """Return the best model's innovations. They are 0 at gaps."""
        return kernels.ets.project(self.y, self.shortlist.forms, self.params, self.best, 0)[
            1
        ].copy()

    def quantiles(
        self, horizon: int, levels: Floats, index: int | None = None, paths: int = intervals.PATHS
    ) -> Floats:
        """Return quantiles. A linear model has exact normal ones; the others are simulated."""
        index = self.best if index is None else index
        model = self.shortlist.models[index]
        # The recursion would treat trailing gaps as zero errors, so count them as steps ahead.
        trailing = gaps.trailing(self.y)
        y, steps = self.y[: len(self.y) - trailing], trailing + horizon
        point, errors = kernels.ets.project(y, self.shortlist.forms, self.params, index, steps)
        estimates = 1 if self.shortlist.short else model.count_estimates(self.shortlist.period)
        variance = float(errors @ errors) / max(int((~np.isnan(y)).sum()) - estimates, 1)
        if model.is_linear:
            variances = _linear_variances(
                model, self.params[index], self.shortlist.period, point, variance
            )
            spread = intervals.normal(point, variances, levels)
        else:
            futures = intervals.shocks(steps, paths) * np.sqrt(variance)
            kernels.ets.simulate(y, self.shortlist.forms, self.params, index, futures)
            spread = intervals.empirical(futures, levels)
        if self.shrink:
            factors = np.sqrt(1 + (_DOUBT + _DOUBT_PER_STEP * np.arange(1, steps + 1)) / len(y))
            spread = point[:, None] + (spread - point[:, None]) * factors[:, None]
        return self.transform.invert(spread[trailing:])


def _linear_variances(
    model: Model, row: Floats, period: int, means: Floats, variance: float
) -> Floats:
    """Follow Hyndman et al. (2008), classes 1 and 2. An error moves the mean at lag j by c[j]."""
    alpha, beta, gamma, phi = row[:4]
    lags = np.arange(1, len(means))
    squared = np.square(alpha + beta * np.cumsum(phi**lags) + gamma * (lags % period == 0))
    if model.error == "A":
        return variance * (1 + np.append(0, np.cumsum(squared)))
    moments = kernels.autoregression.extend(variance * squared, np.empty(0), np.square(means))
    return variance * moments + np.maximum(moments - np.square(means), 0)


def search(
    y: Floats,
    period: int,
    choice: Choice,
    transform: BoxCox | None = None,
    like: Fits | None = None,
) -> Fits:
    """Fit the models of `choice`, or simpler ones where y demands it. y may have gaps.

    Any `transform`, even the identity, allows only additive models. `like` holds the fits to a
    similar series. With it, seasonal models get one start, and only the best model is refined.
    """
    if len(y) > (most := max(_HISTORY, _CYCLES * period)) and choice.shrink and not choice.model:
        y = y[-most - gaps.trailing(y) :]
    observed, lowest, highest = kernels.ets.describe(y)
    if transform is not None:
        y = transform.apply(y)
        observed, lowest, highest = kernels.ets.describe(y)
    filled = y
    if observed < len(y):
        y = gaps.trim(y)
        filled = gaps.fill(y, period)
    undo = transform or box_cox.IDENTITY
    if lowest == highest:
        flat = shortlist(Choice("ANN"), 1, 1, False)._replace(reason="constant")
        return Fits(y, flat, np.array([[0.99999, 0, 0, 1, lowest, 0, 0.0]]), np.zeros(1), 0, undo)

    # Every multiplicative model may fail, because it must keep its means positive.
    for positive in (lowest > 0 and transform is None, False):
        listed = shortlist(choice, period, observed, positive)
        if listed.short:
            params, mode = _first_states(filled, listed), kernels.ets.FIXED_STATES
        else:
            params = np.zeros((len(listed.models), len(PARAMETERS) + listed.period))
            mode = kernels.ets.THOROUGH if like is None else kernels.ets.QUICK
        order = (
            like.criteria.argsort(kind="stable")
            if like and like.shortlist is listed
            else np.arange(len(params))
        )
        if like and like.shortlist is listed and choice.shrink:
            order = order[:_MODELS_FOR_A_COPY]
        criteria = kernels.ets.search(
            y, filled, listed.forms, listed.penalties, order, params, mode, choice.shrink
        )
        best = int(criteria.argmin())
        if criteria[best] < np.inf:  # otherwise try again with additive models only
            break
    return Fits(y, listed, params, criteria, best, undo, choice.shrink)


def _first_states(y: Floats, listed: Shortlist) -> Floats:
    """Take the initial states from the first two values, adjusted by the first two cycles."""
    period = listed.period
    params = np.zeros((len(listed.models), len(PARAMETERS) + period))
    for row, model in zip(params, listed.models, strict=True):
        first, second = y[:2]
        if model.season != "N":
            cycle = y[: 2 * period].reshape(2, period).mean(axis=0)
            remove = np.divide if model.season == "M" else np.subtract
            indices = row[len(PARAMETERS) :] = remove(cycle, cycle.mean())
            first, second = remove(y[:2], indices[:2])
        row[PARAMETERS.index("level")] = first
        row[PARAMETERS.index("slope")] = second / first if model.trend == "M" else second - first
    return params
