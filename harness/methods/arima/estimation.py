"""One series under one differencing, ready to have ARMA models fitted to it."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats

_NONE = np.empty(0)
_TOLERANCE, _ROUGH = 1e-4, 0.02  # in -2 ln L: of a fit, and of a starting point for one
_CONTENDS = 1.0  # a fit that trails the leader by more than this is not polished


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
    clear: bool  # of roots near the unit circle


def polynomial(coefficients: Floats, lag: int) -> Floats:
    """1 + c[0] z^lag + c[1] z^(2 lag) + ..."""
    out = np.zeros(len(coefficients) * lag + 1)
    out[0], out[lag::lag] = 1, coefficients
    return out


@functools.lru_cache(maxsize=64)
def differencing(d: int, seasonal_d: int, period: int) -> Floats:
    """The coefficients c[j] of y[t] = w[t] + sum(c[j] * y[t - j]), from j = 0."""
    product = np.ones(1)
    for lag in [1] * d + [period] * seasonal_d:
        product = np.convolve(product, polynomial(-np.ones(1), lag))
    return -product


def difference(values: Floats, d: int, seasonal_d: int, period: int) -> Floats:
    for lag in [period] * seasonal_d + [1] * d:
        values = values[..., lag:] - values[..., :-lag]
    return values


class Problem:
    """`filled` is y without its gaps. `regressors` has a row for each, over the history."""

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
        self._setups: dict[bool, Setup] = {}

    def constant_term(self, first: int, last: int) -> Floats:
        """What the differences make 1: a mean, a drift, or their like of higher degree."""
        if len(self.differencing) == 1:
            return np.ones(last - first)
        return np.arange(first, last) / (len(self.differencing) - 1)

    def setup(self, constant: bool) -> Setup:
        if constant not in self._setups:
            self._setups[constant] = Setup(self, constant)
        return self._setups[constant]

    def penalty(self, orders: Orders) -> float:
        n = self.count
        k = sum(orders) + len(self.setup(orders.constant).kept) + 1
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
        setup, arma = self.setup(orders.constant), np.array(orders[:4], dtype=np.int64)
        data, missing = setup.differenced, _NONE
        if exact and not filled:
            data, missing = setup.exact, self.missing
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
        """By exact likelihood, from the conditional estimates if `warm`; or by those alone.

        As in R, a `candidate` fails if its conditional estimates are not stationary.
        """
        setup, penalty = self.setup(orders.constant), self.penalty(orders)
        point = np.zeros(1 + sum(orders[:4]) + len(setup.start))
        point[len(point) - len(setup.start) :] = setup.start
        conditioned = orders.p + orders.seasonal_p * self.period
        if len(self.differenced) <= conditioned + len(point):
            warm, penalty = False, penalty if exact else np.inf
        offset = 2 * math.log(setup.unit) + math.log(2 * math.pi) + 1
        target = (best + _CONTENDS - penalty) / self.count - offset if best < np.inf else np.inf
        if penalty == np.inf and best < np.inf:
            return Estimate(orders, point, np.inf, np.inf, False)

        if not exact or (warm and any(orders[:4])):
            tolerance, goal = (_ROUGH, np.inf) if exact else (_TOLERANCE, target)
            loss, _, clear, *_ = self.optimise(orders, point, tolerance, goal, exact=False)
            if exact and candidate and self._is_explosive(orders, point):
                return Estimate(orders, point, np.inf, np.inf, False)
        if exact and warm and len(self.missing):
            # The filter for gaps is expensive, so start it from a fit to the filled series.
            self.optimise(orders, point, _ROUGH, filled=True)
        if exact:
            loss, _, clear, *_ = self.optimise(orders, point, _TOLERANCE, target)
        deviance = self.count * (loss + offset)
        return Estimate(
            orders, point, deviance, deviance + penalty if deviance < np.inf else np.inf, clear
        )


class Setup:
    """The kernel's data: the series less a least-squares fit, and the regressors, of order one."""

    def __init__(self, problem: Problem, constant: bool) -> None:
        n, w = len(problem.filled), problem.differenced
        columns = [problem.constant_term(0, n)] * constant
        differenced = [np.ones(len(w))] * constant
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
            rest = rest - rest[0] * (len(problem.differencing) > 1)  # differences ignore the level
            self.exact = np.vstack([rest / self.unit, self.columns / self.sizes[:, None]])

    def coefficients(self, point: Floats) -> Floats:
        """The regression's, in the data's units."""
        return self.base + point[len(point) - len(self.base) :] * self.unit / self.sizes
