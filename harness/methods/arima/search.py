"""Choosing an ARIMA model (Hyndman and Khandakar, 2008), as R's auto.arima does."""

import itertools
import operator
from collections.abc import Iterable

import numpy as np

from harness import kernels
from harness.arrays import Floats
from harness.methods.arima.estimation import Estimate, Orders, Problem

_KPSS_CRITICAL = 0.463  # at 5%
_SEASONAL_STRENGTH = 0.64
_MAX_MODELS = 94
_FEW = 10
_FEW_GAPS, _FINALISTS = 0.1, 3
_criterion = operator.attrgetter("criterion")
_MOVES = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def is_constant(values: Floats, size: float) -> bool:
    """Return whether the values are equal, except for rounding in data of that size."""
    return bool(values.max() - values.min() <= 1e-14 * size)


def seasonal_differences(y: Floats, period: int) -> int:
    """Return 1 if STL finds a strong season, and otherwise 0."""
    if period == 1 or len(y) <= 2 * period or is_constant(y, abs(y[0])):
        return 0
    trend, seasonal = kernels.stl.decompose(y, period, 11)
    detrended = y - trend
    return int(np.var(detrended - seasonal) < (1 - _SEASONAL_STRENGTH) * np.var(detrended))


def plain_differences(y: Floats, size: float) -> int:
    """Count the differences, up to 2, after which the KPSS test accepts a constant level."""
    for d in range(2):
        if is_constant(y, size) or kernels.arima.kpss(y) <= _KPSS_CRITICAL:
            return d
        y = y[1:] - y[:-1]
    return 2


def select(problem: Problem, constant: bool | None, stepwise: bool) -> Estimate:
    """Search for the model with the lowest AICc. If `constant` is None, try with and without."""
    n, period = problem.observed, problem.period
    seasonal = min(2, n // (3 * period)) if period > 1 else 0
    plain = min(5, n // 3, period - 1 if seasonal else 5)
    allowed = problem.d + problem.seasonal_d < 2
    constants = [True, False] if constant is None and allowed else [bool(constant)]
    if n < _FEW and constant is None and problem.d + problem.seasonal_d == 0:
        constants = [True]  # AICc would rather forecast zero than pay for a mean.
    # On a long series, candidates are compared by their conditional sums of squares.
    exact = len(problem.filled) <= 150 and period <= 12
    # With a few gaps, they are compared on the filled series, whose filter is far quicker.
    quick = problem
    if 0 < len(problem.missing) <= problem.observed / (1 - _FEW_GAPS):
        filled = problem.filled
        quick = Problem(filled, filled, problem.regressors, problem.d, problem.seasonal_d, period)
    tried: dict[Orders, Estimate] = {}
    best: Estimate | None = None

    def improves(orders: Orders) -> bool:
        nonlocal best
        inside = min(orders[:4]) >= 0 and max(orders[:2]) <= plain and max(orders[2:4]) <= seasonal
        if orders in tried or not inside or (stepwise and len(tried) >= _MAX_MODELS):
            return False
        lowest = best.criterion if best else np.inf
        found = tried[orders] = quick.estimate(orders, exact, lowest, candidate=True)
        if better := found.roots_ok and found.criterion < lowest:
            best = found
        return better

    if stepwise:
        two = min(2 if n >= 10 else 1, plain)
        one = min(1, plain)
        once = min(1, seasonal)
        first = once if n >= 10 else 0
        current = Orders(two, two, first, first, constants[0])
        for start in [current[:4], (0, 0, 0, 0), (one, 0, once, 0), (0, one, 0, once)]:
            if improves(orders := Orders._make((*start, constants[0]))):
                current = orders
        if improves(Orders(0, 0, 0, 0, constants[-1])):
            current = Orders(0, 0, 0, 0, constants[0])  # R keeps the constant for the next steps
        while better := next(filter(improves, _neighbours(current, len(constants) > 1)), None):
            current = better
    else:
        ranges = (range(limit + 1) for limit in (plain, plain, seasonal, seasonal))
        for *arma, with_constant in itertools.product(*ranges, constants):
            if sum(arma) <= 5:
                improves(Orders._make((*arma, with_constant)))

    if not exact or quick is not problem:
        ranked: Iterable[Estimate] = sorted(filter(_is_valid, tried.values()), key=_criterion)
        if not exact and quick is not problem:
            ranked = _refitted(quick, ranked)
        finalists = itertools.islice(_refitted(problem, ranked), _FINALISTS if exact else 1)
        best = min(finalists, key=_criterion, default=None)
    return best or problem.estimate(Orders(0, 0, 0, 0, constants[0]))


def _refitted(problem: Problem, estimates: Iterable[Estimate]) -> Iterable[Estimate]:
    """Refit by exact likelihood, and skip the failures. Each fit is made only when needed."""
    return filter(_is_valid, (problem.estimate(e.orders, candidate=True) for e in estimates))


def _is_valid(estimate: Estimate) -> bool:
    return estimate.roots_ok and estimate.criterion < np.inf


def _neighbours(orders: Orders, either_constant: bool) -> list[Orders]:
    p, q, seasonal_p, seasonal_q, constant = orders
    neighbours = [
        *(Orders(p, q, seasonal_p + i, seasonal_q + j, constant) for i, j in _MOVES),
        *(Orders(p + i, q + j, seasonal_p, seasonal_q, constant) for i, j in _MOVES),
    ]
    if either_constant:
        neighbours.append(Orders(p, q, seasonal_p, seasonal_q, not constant))
    return neighbours
