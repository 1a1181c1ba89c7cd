"""Forecasting many series from a few common factors."""

import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast
from harness.contract.parameters import PositiveInt
from harness.contract.registry import built_in
from harness.contract.request import Request
from harness.methods.econometric import systems
from harness.methods.econometric.stationarity import has_unit_root
from harness.methods.econometric.systems import CannotFit, Solution

_MAX_FACTORS = 8


def principal_components(x: Floats, count: int | None) -> Floats:
    """Find the factors of standardised x. By default, Bai and Ng's (2002) ICp2 counts them."""
    n, k = x.shape
    values, directions = np.linalg.eigh(x.T @ x)
    most = max(min(count or min(_MAX_FACTORS, k // 3), k, n // 8), 1)
    if count is None:
        unexplained = (values.sum() - np.cumsum(values[::-1])[:most]).clip(1e-9)
        penalty = (n + k) / (n * k) * np.log(min(n, k)) * np.arange(most)
        most = 1 + int(np.argmin(np.log(unexplained) + penalty))
    return x @ directions[:, : -most - 1 : -1]


def _diffusion(
    x: Floats, factors: Floats, wanted: Ints, summed: Any, horizon: int, lags: int
) -> tuple[Floats, Floats]:
    """Regress each step on the factors and the series' own lags (Stock and Watson, 2002).

    Where `summed`, the target is the sum of x up to that step. Returns points and variances.
    """
    own, n = x[:, wanted].T, len(x) - lags + 1
    common = np.column_stack([np.ones(n), factors[lags - 1 :]])
    windows = np.lib.stride_tricks.sliding_window_view(own, lags, axis=1)
    design = np.concatenate([np.broadcast_to(common, (len(own), *common.shape)), windows], axis=2)
    width = design.shape[2]
    if n - horizon < 2 * width:
        raise CannotFit("too short for that horizon")
    gram = design.transpose(0, 2, 1) @ design + 1e-8 * np.eye(width)
    points, variances = np.empty((2, horizon, len(own)))
    target = np.zeros((len(own), n))
    for step in range(1, horizon + 1):
        rows, dropped = design[:, :-step], design[:, -step]
        gram -= dropped[:, :, None] * dropped[:, None, :]
        target = target[:, :-1] * summed[:, None] + own[:, lags - 1 + step :]
        moments = (target[:, None] @ rows)[:, 0]
        weights = np.linalg.solve(gram, moments[:, :, None])[:, :, 0]
        points[step - 1] = (design[:, -1] * weights).sum(axis=1)
        squares = np.square(target).sum(axis=1) - (weights * moments).sum(axis=1)
        variances[step - 1] = squares.clip(0) / (n - step - width)
    return points, variances


def _dynamic(
    x: Floats, count: int, wanted: Ints, summed: Any, horizon: int
) -> tuple[Floats, Floats]:
    """Fit by EM a model with VAR(1) factors and an AR(1) error for each series."""
    # Naming the class imports statsmodels. That switches its warnings on, so it must come first.
    make_model = functools.partial(DynamicFactorMQ, factors=1, standardize=False)
    with warnings.catch_warnings(action="ignore"):
        model = make_model(x, factor_multiplicities=count)
        try:
            fit = model.fit(maxiter=100, tolerance=1e-5)
        except ValueError as error:
            raise CannotFit("the factors could not be fitted") from error

    def ahead(state: Floats) -> Floats:
        """Project each column of `state` forward. The result is by step and series."""
        steps = itertools.accumulate(
            [state, *[model["transition"]] * (horizon - 1)], lambda s, t: t @ s
        )
        paths = model["design"][wanted] @ np.array(list(steps))
        return np.where(summed[:, None], paths.cumsum(axis=0), paths)

    def root(covariance: Floats) -> Floats:
        values, directions = np.linalg.eigh(covariance)
        return directions * np.sqrt(values.clip(0))

    # The next state is uncertain, and each later one gets a shock.
    variances = np.square(ahead(root(fit.predicted_state_cov[:, :, -1]))).sum(axis=2)
    shocks = model["selection"] @ root(model["state_cov"])
    variances[1:] += systems.variances_from(ahead(shocks))[:-1]
    return ahead(fit.predicted_state[:, -1:])[:, :, 0], variances


@built_in(panel=True, dated=True)
def factor(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    quantiles: Floats,
    targets: Ints,
    request: Request,
    factors: PositiveInt | None = None,
    lags: PositiveInt = 4,
    dynamic: bool = False,
    difference: bool | None = None,
) -> Forecast:
    """Regression on the panel's principal components and own lags; or a dynamic factor model."""

    def solve(matrix: Floats, wanted: Ints) -> Solution:
        unit_roots = (
            has_unit_root(matrix) if difference is None else np.full(matrix.shape[1], difference)
        )
        x = (
            np.where(unit_roots, np.diff(matrix, axis=0), matrix[1:])
            if unit_roots.any()
            else matrix
        )
        centres = x.mean(axis=0)
        units = x.std(axis=0).clip(1e-9)
        summed = unit_roots[wanted]
        x = (x - centres) / units
        common = principal_components(x, factors)
        count, order = common.shape[1], min(lags, len(x) // 8)
        if dynamic:
            points, variances = _dynamic(x, count, wanted, summed, horizon)
        else:
            points, variances = _diffusion(x, common, wanted, summed, horizon, order)
        steps = np.where(summed, np.arange(1, horizon + 1)[:, None], 1)
        kind = "dynamic factor" if dynamic else "factor"
        return Solution(
            points * units[wanted] + steps * centres[wanted] + summed * matrix[-1, wanted],
            variances * units[wanted] ** 2 if len(quantiles) else None,
            f"{count} {kind}s" if count > 1 else f"{count} {kind}",
            reduced=count < (factors or 0) or (order < lags and not dynamic),
        )

    return systems.stacked(systems.forecast(solve, request))
