"""Seasonal ARIMA, with regressors."""

import functools
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from harness import kernels
from harness.arrays import Floats, as_levels
from harness.contract import gaps, parameters
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS, Covariates, as_history
from harness.contract.parameters import Count, Rule
from harness.contract.registry import built_in
from harness.errors import HarnessError, whole_number
from harness.methods.arima import search
from harness.methods.arima.autoregression import psi_variances
from harness.methods.arima.estimation import Estimate, Orders, Problem, difference, polynomial
from harness.methods.common import intervals
from harness.methods.common.validation import as_matrix

_THREE = Rule(lambda order: len(order) == 3, "three whole numbers, 0 or more, such as (0, 1, 1)")
type Order = Annotated[Sequence[Count], _THREE] | None

LONGEST_PERIOD = 350
# The cost of the filter for gaps grows with the square of the period. Above this, gaps are filled.
_LONGEST_PERIOD_WITH_GAPS = 24


class Fit:
    """One fitted model."""

    def __init__(self, problem: Problem, estimate: Estimate, reason: str | None) -> None:
        self._problem, self._estimate, self.reason = problem, estimate, reason
        self._data = problem.kernel_data(estimate.orders.constant)
        p, q, seasonal_p, seasonal_q, self.constant = estimate.orders
        self.order = (p, problem.d, q)
        self.seasonal_order = (seasonal_p, problem.seasonal_d, seasonal_q)
        self.aicc, self.loglik = estimate.criterion, -estimate.deviance / 2

    @property
    def name(self) -> str:
        name = "ARIMA({},{},{})".format(*self.order)
        if any(self.seasonal_order):
            name += "({},{},{})".format(*self.seasonal_order) + f"[{self._problem.period}]"
        extras = []
        if self.constant:
            extras.append("mean" if len(self._problem.differencing) == 1 else "drift")
        if self._data.kept:
            extras.append("regressors")
        return f"{name} with {' and '.join(extras)}" if extras else name

    def __repr__(self) -> str:
        return f"<{self.name}, AICc {self.aicc:.2f}>"

    @cached_property
    def params(self) -> dict[str, Any]:
        """The estimates. `ar`, `ma`, `seasonal_ar` and `seasonal_ma` have R's signs.

        `constant` is the mean of the differenced series, and `regressors` holds their coefficients.
        `variance` is corrected for the number of estimates.
        """
        signs = np.repeat([1.0, -1.0, 1.0, -1.0], self._estimate.orders[:4])
        factors = np.split(self._evaluate(1)[3] * signs, np.cumsum(self._estimate.orders[:3]))
        coefficients = self._data.coefficients(self._estimate.point)
        regressors = np.zeros(len(self._problem.regressors))
        regressors[self._data.kept] = coefficients[int(self.constant) :]
        freedom = max(self._problem.count - len(self._estimate.point) + 1, 1)
        return {
            **dict(zip(("ar", "ma", "seasonal_ar", "seasonal_ma"), factors, strict=True)),
            "constant": float(coefficients[0]) if self.constant else 0.0,
            "regressors": regressors,
            "variance": float(np.square(self.residuals).sum() / freedom),
        }

    @cached_property
    def residuals(self) -> Floats:
        """The standardised innovations, except those lost to differencing. They are 0 at gaps."""
        return self._evaluate(1)[4] * self._data.unit

    @property
    def polynomials(self) -> tuple[Floats, Floats]:
        """The whole model, including its differences, as two arrays of coefficients.

        The first is for lags 1, 2, ... of the series, the second for lags 0, 1, ... of innovations.
        """
        p, period = self.params, self._problem.period
        ar = np.convolve(polynomial(-p["ar"], 1), polynomial(-p["seasonal_ar"], period))
        ma = np.convolve(polynomial(p["ma"], 1), polynomial(p["seasonal_ma"], period))
        return np.convolve(ar, self._problem.differencing)[1:], ma

    def forecast(self, horizon: int, regressors: ArrayLike | None = None) -> Floats:
        """`regressors` has a row per step, if the model was fitted with any."""
        problem, data, horizon = self._problem, self._data, whole_number("horizon", horizon)
        n = len(problem.filled)
        coefficients = data.coefficients(self._estimate.point)
        future = _as_regressors(regressors, horizon, len(problem.regressors))[data.kept]
        if self.constant:
            future = np.vstack([problem.constant_term(n, n + horizon), future])
        errors = self._evaluate(horizon)[5] * data.unit
        past = problem.filled - coefficients @ data.columns
        if not len(problem.missing):
            errors = kernels.autoregression.extend(problem.differencing[1:], past, errors)
        elif len(problem.differencing) > 1:
            errors += problem.filled[0] - data.base @ data.columns[:, 0]
        return errors + coefficients @ future

    def quantiles(
        self, horizon: int, levels: ArrayLike, regressors: ArrayLike | None = None
    ) -> Floats:
        """Return normal quantiles, with a row per step. They treat the estimates as exact."""
        missing = self._problem.missing
        trailing = gaps.trailing(missing) if len(missing) else 0
        variances = psi_variances(*self.polynomials, trailing + horizon)[trailing:]
        variances *= self.params["variance"]
        return intervals.normal(self.forecast(horizon, regressors), variances, as_levels(levels))

    def applied_to(self, y: Floats, columns: Floats) -> Fit | None:
        """The same estimates, on a longer history. None if other regressors count there."""
        old, estimate = self._problem, self._estimate
        y, filled, regressors, _ = _prepared(y, old.period, columns)
        problem = Problem(y, filled, regressors, old.d, old.seasonal_d, old.period)
        if (data := problem.kernel_data(self.constant)).kept != self._data.kept:
            return None
        point, coefficients = estimate.point.copy(), self._data.coefficients(estimate.point)
        point[len(point) - len(data.base) :] = (coefficients - data.base) * data.sizes / data.unit
        return Fit(problem, estimate._replace(point=point), self.reason)

    def _evaluate(self, horizon: int) -> tuple[Any, ...]:
        orders, point = self._estimate.orders, self._estimate.point.copy()
        return self._problem.optimise(orders, point, tolerance=np.inf, horizon=horizon)


def _check(order: Order, seasonal_order: Order, constant: bool | None, **others: Any) -> None:
    if seasonal_order is not None and order is None:
        raise HarnessError("seasonal_order needs order too. Omit both to select them.")
    if constant and order and order[1] + (seasonal_order or (0, 0))[1] > 1:
        raise HarnessError("A model with two differences or more has no constant.")


@built_in(missing=True, check=_check)
def arima(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    covariates: Covariates | None = None,
    order: Order = None,
    seasonal_order: Order = None,
    constant: bool | None = None,
    stepwise: bool = True,
    regressors: bool = True,
    since_refit: int = 0,
) -> Forecast:
    """Seasonal ARIMA, chosen by AICc, with any covariates known in advance as regressors."""
    drivers = covariates.drivers() if regressors and covariates else np.empty((len(y) + horizon, 0))
    form = order and tuple(order), seasonal_order and tuple(seasonal_order), constant, stepwise
    fitted, old = None, len(y) - since_refit
    if since_refit and not np.isnan(y[:old]).all():
        earlier = _remembered(y[:old].tobytes(), drivers[:old].tobytes(), period, form)
        fitted = earlier.applied_to(y, drivers[: len(y)])
    fitted = fitted or fit_or_simplify(y, period, drivers[: len(y)], *form)
    return to_forecast(fitted, horizon, quantiles, drivers[len(y) :], fitted.name)


@functools.lru_cache(maxsize=4)
def _remembered(values: bytes, drivers: bytes, period: int, form: tuple[Any, ...]) -> Fit:
    y = np.frombuffer(values).copy()
    columns = np.frombuffer(drivers).reshape(len(y), len(drivers) // len(values)).copy()
    return fit_or_simplify(y, period, columns, *form)


def to_forecast(fitted: Fit, horizon: int, levels: Floats, future: Floats, model: str) -> Forecast:
    """Make a method's result from a fit. `future` holds the regressors, with a row per step."""
    spread = fitted.quantiles(horizon, levels, future) if len(levels) else None
    return Forecast(fitted.forecast(horizon, future), spread, simplified(model, fitted.reason))


def fit(
    y: ArrayLike,
    period: int,
    order: Order = None,
    seasonal_order: Order = None,
    constant: bool | None = None,
    *,
    stepwise: bool = True,
    regressors: ArrayLike | None = None,
) -> Fit:
    """Fit the given order to y or, without one, select it by AICc.

    With a given order, `constant` defaults to a mean if there are no differences. `regressors` has
    a row per value. Unlike the method `arima`, this refuses an order that the series cannot have.
    """
    history, period = as_history(y)[0], whole_number("period", period)
    form: dict[str, Any] = {"order": order, "seasonal_order": seasonal_order, "constant": constant}
    parameters.check(fit, {**form, "stepwise": stepwise})
    _check(**form)
    columns = _as_regressors(regressors, len(history)).T
    fitted = fit_or_simplify(history, period, columns, order, seasonal_order, constant, stepwise)
    if order and (fitted.order, fitted.seasonal_order) != (
        tuple(order),
        tuple(seasonal_order or (0, 0, 0)),
    ):
        raise HarnessError(f"Cannot fit that order: {fitted.reason}. Omit `order` to select one.")
    return fitted


def _as_regressors(given: ArrayLike | None, rows: int, count: int | None = None) -> Floats:
    """Check the user's regressors, and return them with a row for each regressor."""
    matrix = as_matrix("regressors", np.empty((rows, 0)) if given is None else given, rows, count)
    return np.ascontiguousarray(matrix.T)


def fit_or_simplify(
    y: Floats,
    period: int,
    columns: Floats,
    order: Order = None,
    seasonal_order: Order = None,
    constant: bool | None = None,
    stepwise: bool = True,
    differences: tuple[int, int] | None = None,
) -> Fit:
    """Like `fit`, but trust the input, and fall back to a simpler model instead of refusing.

    Without an order, `differences` (plain and seasonal) can be given to skip the tests for them.
    """
    reason = f"no season for a period above {LONGEST_PERIOD}" if period > LONGEST_PERIOD else None
    period = 1 if reason else period
    y, filled, regressors, about_gaps = _prepared(y, period, columns)
    reason = reason or about_gaps

    if order is not None:
        (p, d, q), (seasonal_p, seasonal_d, seasonal_q) = order, seasonal_order or (0, 0, 0)
        with_constant = d + seasonal_d == 0 if constant is None else constant
        if period == 1 and any(seasonal_order or ()):
            reason = reason or "no season at period 1"
            seasonal_p = seasonal_d = seasonal_q = 0
        orders = Orders(p, q, seasonal_p, seasonal_q, with_constant)
        if np.count_nonzero(~np.isnan(y)) - d - seasonal_d * period > sum(orders):
            problem = Problem(y, filled, regressors, d, seasonal_d, period)
            # The likelihood often has several optima. With only one model, two starts are cheap.
            estimates = (problem.estimate(orders, warm=warm) for warm in (True, False))
            return Fit(problem, min(estimates, key=lambda estimate: estimate.deviance), reason)
        constant, differences, reason = None, None, "too short for that order"

    d, seasonal_d = differences or _test_differences(y, filled, regressors, period)
    problem = Problem(y, filled, regressors, d, seasonal_d, period)
    size, allows_constant = float(np.abs(filled).max()), d + seasonal_d < 2
    if problem.count >= 3 and not search.is_constant(problem.differenced, size):
        return Fit(problem, search.select(problem, constant and allows_constant, stepwise), reason)
    if d + seasonal_d == 0 and search.is_constant(filled, size):
        reason = reason or "constant"
    elif problem.count < 3:
        reason = reason or "too short"
    orders = Orders(0, 0, 0, 0, allows_constant and constant is not False)
    return Fit(problem, problem.estimate(orders), reason)


def _prepared(y: Floats, period: int, columns: Floats) -> tuple[Floats, Floats, Floats, str | None]:
    """Return y for the filter, y without gaps, a row for each regressor, and any simplification."""
    regressors = np.ascontiguousarray(columns.T)
    if not np.isnan(y).any():
        return y, y, regressors, None
    y = gaps.trim(y)
    filled, regressors = gaps.fill(y, period), regressors[:, -len(y) :]
    if not np.isnan(y).any():
        return filled, filled, regressors, None
    if period > _LONGEST_PERIOD_WITH_GAPS or np.isnan(y).mean() > 0.8:
        return filled, filled, regressors, "gaps filled"
    return y, filled, regressors, None


def _test_differences(
    y: Floats, filled: Floats, regressors: Floats, period: int
) -> tuple[int, int]:
    size, tested = float(np.abs(filled).max()), filled
    if len(regressors):  # the tests are for the regression's errors
        data = Problem(filled, filled, regressors, 0, 0, 1).kernel_data(True)
        tested = filled - data.base @ data.columns
    observed = np.count_nonzero(~np.isnan(y))
    seasonal_d = search.seasonal_differences(tested, period) if observed > period + 4 else 0
    # Filled values would make the series look smoother than it is.
    rest = difference(
        tested if y is filled else np.where(np.isnan(y), np.nan, tested), 0, seasonal_d, period
    )
    rest = rest if y is filled else rest[~np.isnan(rest)]
    return search.plain_differences(rest, size) if len(rest) else 0, seasonal_d
