"""Estimating ARMA models for one series, once its differences are chosen."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats

_NONE = np.empty(0)
_TOLERANCE, _ROUGH = 1e-4, 0.02  # in -2 ln L, for a final fit and for a starting point
_REFINE_WITHIN = 1.0  # a fit whose AICc is further above the best is not refined


class Orders(NamedTuple):
    p: int
    q: int
    seasonal_p: int
    seasonal_q: int
    constant: bool


class Estimate(NamedTuple):
    orders: Orders
    point: Floats  # as the kernel lays it out
    deviance: float  # -2 ln L
    criterion: float  # AICc; infinite if the fit failed
    roots_ok: bool  # whether all roots are far enough from the unit circle


def polynomial(coefficients: Floats, lag: int) -> Floats:
    """Return the polynomial 1 + c[0] z^lag + c[1] z^(2 lag) + ..."""
    out = np.zeros(len(coefficients) * lag + 1)
    out[0], out[lag::lag] = 1, coefficients
    return out


@functools.lru_cache(maxsize=64)
def differencing(d: int, seasonal_d: int, period: int) -> Floats:
    """Return the coefficients c[j] of y[t] = w[t] + sum(c[j] * y[t - j]), from j = 0."""
    product = np.ones(1)
    for lag in [1] * d + [period] * seasonal_d:
        product = np.convolve(product, polynomial(-np.ones(1), lag))
    return -product


def difference(values: Floats, d: int, seasonal_d: int, period: int) -> Floats:
    for lag in [period] * seasonal_d + [1] * d:
        values = values[..., lag:] - values[..., :-lag]
    return values


class Problem:
    """A series and its differences. `filled` is y with no gaps; each regressor is a row."""

    def __init__(
        self, y: Floats, filled: Floats, regressors: Floats, d: int, seasonal_d: int, period: int
    ) -> None:
        self.d, self.seasonal_d, self.period = d, seasonal_d, period
        self.differencing = differencing(d, seasonal_d, period)
        self.filled, self.missing = filled, _NONE if y is filled else y
        self.observed = len(y) - (0 if y is filled else int(np.isnan(y).sum()))
        self.count = self.observed - d - seasonal_d * period
        self.regressors = regressors
        self.differenced = difference(filled, d, seasonal_d, period)
        self._kernel_data: dict[bool, KernelData] = {}

    def constant_term(self, first: int, last: int) -> Floats:
        """Return the regressor whose differences are 1: a mean or a drift."""
        if len(self.differencing) == 1:
            return np.ones(last - first)
        return np.arange(first, last) / (len(self.differencing) - 1)

    def kernel_data(self, constant: bool) -> KernelData:
        if constant not in self._kernel_data:
            self._kernel_data[constant] = KernelData(self, constant)
        return self._kernel_data[constant]

    def penalty(self, orders: Orders) -> float:
        n = self.count
        k = sum(orders) + len(self.kernel_data(orders.constant).kept) + 1
        if n <= 3:
            return 2 * k if k <= n else np.inf
        return 2 * k + 2 * k * (k + 1) / (n - k - 1) if n - k - 1 > 0 else np.inf

    @staticmethod
    def _is_explosive(orders: Orders, point: Floats) -> bool:
        seasonal = 1 + orders.p + orders.q
        partials = [*point[1 : 1 + orders.p], *point[seasonal : seasonal + orders.seasonal_p]]
        return max(map(abs, partials), default=0) >= kernels.arima.EDGE

    def optimise(
        self,
        orders: Orders,
        point: Floats,
        tolerance: float,
        target: float = np.inf,
        *,
        exact: bool = True,
        filled: bool = False,
        horizon: int = 0,
    ) -> tuple[Any, ...]:
        """Run the kernel, which moves `point` in place. Only the exact likelihood can skip gaps."""
        prepared, arma = self.kernel_data(orders.constant), np.array(orders[:4], dtype=np.int64)
        data, missing = prepared.differenced, _NONE
        if exact and not filled:
            data, missing = prepared.exact, self.missing
        model = self.differencing, arma, self.period
        return kernels.arima.estimate(
            data, missing, *model, point, exact, tolerance, target, horizon
        )

    def estimate(
        self,
        orders: Orders,
        exact: bool = True,
        best: float = np.inf,
        warm: bool = True,
        candidate: bool = False,
    ) -> Estimate:
        """Estimate a model by exact likelihood or, if not `exact`, by conditional sums of squares.

        With `warm`, the exact fit starts from the conditional estimates. As in R, a `candidate`
        fails if those are not stationary.
        """
        prepared, penalty = self.kernel_data(orders.constant), self.penalty(orders)
        point = np.zeros(1 + sum(orders[:4]) + len(prepared.start))
        point[len(point) - len(prepared.start) :] = prepared.start
        conditioned = orders.p + orders.seasonal_p * self.period
        if len(self.differenced) <= conditioned + len(point):
            warm, penalty = False, penalty if exact else np.inf
        offset = 2 * math.log(prepared.unit) + math.log(2 * math.pi) + 1
        target = (
            (best + _REFINE_WITHIN - penalty) / self.count - offset if best < np.inf else np.inf
        )
        if penalty == np.inf and best < np.inf:
            return Estimate(orders, point, np.inf, np.inf, False)

        if not exact or (warm and any(orders[:4])):
            tolerance, goal = (_ROUGH, np.inf) if exact else (_TOLERANCE, target)
            loss, _, roots_ok, *_ = self.optimise(orders, point, tolerance, goal, exact=False)
            if exact and candidate and self._is_explosive(orders, point):
                return Estimate(orders, point, np.inf, np.inf, False)
        if exact and warm and len(self.missing):
            # The filter for gaps is expensive, so start it from a fit to the filled series.
            self.optimise(orders, point, _ROUGH, filled=True)
        if exact:
            loss, _, roots_ok, *_ = self.optimise(orders, point, _TOLERANCE, target)
        deviance = self.count * (loss + offset)
        return Estimate(
            orders, point, deviance, deviance + penalty if deviance < np.inf else np.inf, roots_ok
        )


class KernelData:
    """The series minus a least-squares fit, and the regressors, all scaled to about 1."""

    def __init__(self, problem: Problem, constant: bool) -> None:
        n, w = len(problem.filled), problem.differenced
        columns = [problem.constant_term(0, n)] if constant else []
        differenced = [np.ones(len(w))] if constant else []
        self.kept: list[int] = []  # the regressors that add something after differencing
        for k, column in enumerate(problem.regressors):
            candidate = difference(column, problem.d, problem.seasonal_d, problem.period)
            sizes = np.array([*[np.abs(c).max() for c in columns], np.abs(column).max() or 1])
            stacked, count = np.array([*differenced, candidate]) / sizes[:, None], len(sizes)
            if len(w) > count + 4 and np.linalg.matrix_rank(stacked, tol=1e-11) == count:
                self.kept.append(k)
                columns.append(column)
                differenced.append(candidate)

        design = np.array(differenced).reshape(len(differenced), len(w))
        if self.kept:
            self.sizes = np.sqrt(np.square(design).mean(axis=1))
            design = design / self.sizes[:, None]
            self.base = np.linalg.lstsq(design.T, w)[0] / self.sizes
        else:
            self.sizes = np.ones(len(design))
            self.base = np.full(len(design), w[0] + (w - w[0]).mean())
        rest = w - (self.base * self.sizes) @ design
        self.unit = math.sqrt(rest @ rest / len(w)) or float(np.abs(problem.filled).max()) or 1.0
        self.start = np.zeros(len(design))
        self.columns = np.array(columns).reshape(len(columns), n)
        self.differenced = self.exact = np.vstack([rest / self.unit, design])
        if len(problem.missing):
            rest = problem.filled - self.base @ self.columns
            if len(problem.differencing) > 1:  # differences ignore the level
                rest = rest - rest[0]
            self.exact = np.vstack([rest / self.unit, self.columns / self.sizes[:, None]])

    def coefficients(self, point: Floats) -> Floats:
        """Return the regression's coefficients, in the units of the data."""
        return self.base + point[len(point) - len(self.base) :] * self.unit / self.sizes
