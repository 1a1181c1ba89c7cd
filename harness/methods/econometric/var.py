"""Vector autoregressions."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from statsmodels.tsa.vector_ar.var_model import VAR

from harness.arrays import Floats, Ints
from harness.contract import parameters
from harness.contract.forecast import Forecast
from harness.contract.parameters import PositiveFloat, PositiveInt
from harness.contract.registry import built_in
from harness.contract.request import Request
from harness.errors import HarnessError, NotEntered, unknown, whole_number
from harness.methods.arima.autoregression import Criterion
from harness.methods.econometric import systems
from harness.methods.econometric.stationarity import has_unit_root
from harness.methods.econometric.systems import CannotFit, Solution

_MAX_VARIABLES = 30
_TIGHTNESS = np.geomspace(0.005, 5, 25)


def _usual_lags(period: int) -> int:
    return min(max(period + 1, 2), 13)


def _select(matrix: Floats, most: int, criterion: Criterion) -> int:
    """Choose the same order as statsmodels' select_order, with one QR instead of many fits."""
    (n, k), rows = matrix.shape, len(matrix) - most
    shifted = (matrix[most - lag : n - lag] for lag in (*range(1, most + 1), 0))
    triangle = np.asarray(np.linalg.qr(np.hstack([np.ones((rows, 1)), *shifted]), mode="r"))
    unexplained = (triangle[1 + order * k :, -k:] for order in range(most + 1))
    logs = np.linalg.slogdet([part.T @ part for part in unexplained])[1]
    penalty = 2 if criterion == "aic" else np.log(rows)
    return int(np.argmin(rows * logs + penalty * k * k * np.arange(most + 1)))


def _estimate(
    matrix: Floats, lags: int | None, most: int | None, usual: int, criterion: Criterion
) -> Any:
    n, k = matrix.shape
    # By default, keep three equations for each coefficient.
    most = lags or most or min(usual, (n - 3) // (3 * k + 1))
    if most < 1 or n < (k + 1) * most + k + 2:
        raise CannotFit(f"too short for {k} series")
    changes = np.diff(matrix, axis=0)
    if np.linalg.matrix_rank(changes / np.abs(changes).max(axis=0).clip(1e-300), tol=1e-7) < k:
        raise CannotFit("the series are collinear")
    try:
        return VAR(matrix).fit(lags or max(_select(matrix, most, criterion), 1))
    except ValueError as error:
        raise CannotFit("a series is constant or collinear at some lag") from error


@built_in(panel=True, dated=True)
def var(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    quantiles: Floats,
    ids: Sequence[str],
    targets: Ints,
    request: Request,
    variables: Sequence[Any] | None = None,  # series' ids, which may be given as numbers
    lags: PositiveInt | None = None,
    max_lags: PositiveInt | None = None,
    criterion: Criterion = "aic",
) -> Forecast:
    """A vector autoregression of all the series, or of the `variables` and each target."""
    for name in {*map(str, variables or ())} - {*ids}:
        raise unknown("variable, at this origin:", name, ids)
    core = np.flatnonzero(np.isin(ids, [*map(str, ids if variables is None else variables)]))
    if len(core) > _MAX_VARIABLES:
        raise NotEntered(f"it takes {_MAX_VARIABLES} series at most: name variables, or use bvar")

    def solve(matrix: Floats, wanted: Ints) -> Solution:
        results = _estimate(matrix, lags, max_lags, _usual_lags(period), criterion)
        variances = (
            np.einsum("hii->hi", results.mse(horizon))[:, wanted] if len(quantiles) else None
        )
        return Solution(
            results.forecast(matrix, horizon)[:, wanted], variances, f"VAR({results.k_ar})"
        )

    found: dict[int, Forecast] = {}
    for wanted in (np.intersect1d(targets, core), *np.setdiff1d(targets, core)[:, None]):
        if len(wanted):
            used = np.union1d(core, wanted)
            chosen = request.only(used.tolist())._replace(
                targets=np.searchsorted(used, wanted).tolist()
            )
            each = systems.forecast(solve, chosen, keep_all=variables is not None)
            found.update(zip(wanted.tolist(), each, strict=True))
    return systems.stacked([found[i] for i in targets])


class Fit:
    """A fitted VAR. Shocks are orthogonalised in the order of the columns (Cholesky)."""

    def __init__(self, results: Any, names: Sequence[str]) -> None:
        self.results = results  # statsmodels' VARResults
        self.names, self.lags = list(names), int(results.k_ar)

    def forecast(self, horizon: int) -> pd.DataFrame:
        points = self.results.forecast(self.results.endog, whole_number("horizon", horizon))
        return pd.DataFrame(points, pd.RangeIndex(1, horizon + 1, name="step"), self.names)

    def impulse_responses(self, horizon: int) -> pd.DataFrame:
        """Return a row per response and step (from 0), and a column per one-sigma shock."""
        horizon = whole_number("horizon", horizon)
        return self._table(self.results.orth_ma_rep(horizon).transpose(1, 0, 2), 0)

    def variance_decomposition(self, horizon: int) -> pd.DataFrame:
        """Return each shock's share of the error variance, by response and step (from 1)."""
        return self._table(self.results.fevd(whole_number("horizon", horizon)).decomp, 1)

    def granger(self) -> pd.DataFrame:
        """Return p-values of F tests that the column's lags do not help to forecast the row."""
        table = np.full((len(self.names),) * 2, np.nan)
        for effect, cause in itertools.permutations(range(len(table)), 2):
            table[effect, cause] = self.results.test_causality(effect, cause).pvalue
        return pd.DataFrame(
            table, pd.Index(self.names, name="effect"), pd.Index(self.names, name="cause")
        )

    def _table(self, values: Floats, first: int) -> pd.DataFrame:
        steps = range(first, first + values.shape[1])
        index = pd.MultiIndex.from_product([self.names, steps], names=["response", "step"])
        return pd.DataFrame(
            values.reshape(len(index), -1), index, pd.Index(self.names, name="shock")
        )


def fit(
    data: Any,
    lags: PositiveInt | None = None,
    *,
    max_lags: PositiveInt | None = None,
    criterion: Criterion = "aic",
) -> Fit:
    """Fit a VAR with a constant to the columns of `data`, by default choosing up to 8 lags."""
    parameters.check(fit, {"lags": lags, "max_lags": max_lags, "criterion": criterion})
    try:
        matrix = np.array(data, dtype=np.float64)
    except TypeError, ValueError:
        raise HarnessError(
            "A VAR needs a column of numbers for each series, and no other. For a long table, give "
            "frame.pivot(index='ds', columns='unique_id', values='y')."
        ) from None
    if matrix.ndim != 2 or matrix.shape[1] < 2 or not np.isfinite(matrix).all():
        raise HarnessError(
            "A VAR needs two columns or more, with no gaps. Drop or fill those rows."
        )
    try:
        results = _estimate(matrix, lags, max_lags, 8, criterion)
    except CannotFit as error:
        raise HarnessError(
            f"Cannot fit a VAR: {error}. Drop a column, or give fewer lags."
        ) from error
    return Fit(results, [*map(str, getattr(data, "columns", range(matrix.shape[1])))])


def minnesota(
    matrix: Floats, lags: int, tightness: float | None
) -> tuple[Floats, Floats, Floats, float]:
    """Find the posterior mean under the prior of Banbura, Giannone and Reichlin (2010).

    In this conjugate prior, a series is a random walk if it has a unit root, and otherwise noise.
    The coefficient of lag l of series j has the deviation tightness / (l * deviation j). The
    default tightness has the highest marginal likelihood (Giannone, Lenza and Primiceri, 2015).

    Returns the intercepts, the coefficients (by lag and cause, then by effect), the one-step
    covariance and the tightness.
    """
    (n, k), unit_roots = matrix.shape, has_unit_root(matrix)
    rows = np.hstack([matrix[lags - lag : n + 1 - lag] for lag in range(1, lags + 1)])
    x, y = rows[:-1], matrix[lags:] - unit_roots * matrix[lags - 1 : -1]
    before, after = (part - part.mean(axis=0) for part in (matrix[:-1], matrix[1:]))
    slopes = (before * after).sum(axis=0) / np.square(before).sum(axis=0).clip(1e-12)
    deviations = (after - slopes * before).std(axis=0).clip(1e-6)
    prior = 1 / np.outer(np.arange(1, lags + 1), deviations).ravel()
    z = (x - x.mean(axis=0)) * prior
    target = (y - y.mean(axis=0)) / deviations

    if z.shape[1] < len(z):
        left, roots, _ = np.linalg.svd(z, full_matrices=False)
        values = np.square(roots)
    else:  # several times quicker than the SVD of such a wide matrix
        values, left = np.linalg.eigh(z @ z.T)
    along = left.T @ target
    rest = target - left @ along
    scatter = np.eye(k) + rest.T @ rest

    def posterior(tight: float) -> tuple[float, Floats]:
        growth = 1 + tight**2 * values.clip(0)
        own = scatter + along.T @ (along / growth[:, None])
        return k * np.log(growth).sum() + (len(z) + k + 1) * np.linalg.slogdet(own)[1], own

    tightness = tightness or float(min(_TIGHTNESS, key=lambda tight: posterior(tight)[0]))
    ridge = 1 / (values.clip(0) + tightness**-2)
    weights = prior[:, None] * (z.T @ (left @ (along * ridge[:, None]))) * deviations
    intercepts = y.mean(axis=0) - x.mean(axis=0) @ weights
    weights[:k] += np.diag(unit_roots)
    latest = (rows[-1] - x.mean(axis=0)) * prior
    leverage = tightness**2 * max(latest @ latest - ridge @ np.square(left.T @ (z @ latest)), 0)
    covariance = posterior(tightness)[1] / len(z) * np.outer(deviations, deviations)
    return intercepts, weights, covariance * (1 + leverage), tightness


@built_in(panel=True, dated=True)
def bvar(
    series: Sequence[Floats],
    horizon: int,
    period: int,
    quantiles: Floats,
    targets: Ints,
    request: Request,
    lags: PositiveInt | None = None,
    tightness: PositiveFloat | None = None,
) -> Forecast:
    """A vector autoregression of all the series, shrunk by the Minnesota prior."""

    def solve(matrix: Floats, wanted: Ints) -> Solution:
        p = min(lags or _usual_lags(period), len(matrix) // 4)
        k = matrix.shape[1]
        intercepts, weights, covariance, tight = minnesota(matrix, p, tightness)

        def iterate(state: Floats, shift: Floats | float, steps: int) -> Floats:
            """Each row of `state` holds the latest values, newest first."""
            paths = [state[:, :k]]
            for _ in range(steps):
                paths.append(shift + state @ weights)
                state = np.hstack([paths[-1], state[:, :-k]])
            return np.array(paths)

        points = iterate(matrix[: -p - 1 : -1].reshape(1, -1), intercepts, horizon)
        variances = None
        if len(quantiles):
            shocks = np.pad(np.linalg.cholesky(covariance).T, ((0, 0), (0, k * (p - 1))))
            responses = iterate(shocks, 0.0, horizon - 1).transpose(0, 2, 1)
            variances = systems.variances_from(responses[:, wanted])
        model = f"BVAR({p}, tightness {tight:.2g})"
        return Solution(points[1:, 0, wanted], variances, model, reduced=p < (lags or 0))

    return systems.stacked(systems.forecast(solve, request))
