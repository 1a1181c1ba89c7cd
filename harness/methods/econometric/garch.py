"""Conditional volatility (Engle, 1982; Bollerslev, 1986), estimated by the arch package."""

import functools
import warnings
from typing import Literal

import numpy as np
lazy from arch import univariate

from harness.arrays import Floats
from harness.contract.forecast import Forecast
from harness.contract.parameters import Count, PositiveInt
from harness.contract.registry import built_in
from harness.methods.econometric.stationarity import (
    Stationary,
    autoregression_instead,
)

_SHORTEST = 30


@built_in()
def garch(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats,
    p: PositiveInt = 1,
    q: Count = 1,
    in_mean: bool = False,
    errors: Literal["normal", "t"] = "normal",
    difference: bool | None = None,
) -> Forecast:
    """A constant mean, with quantiles as wide as a GARCH variance. With q=0 it is ARCH."""
    series = Stationary.of(y, difference)
    if len(y) < max(_SHORTEST, 5 * (p + q)) or not series.unit:
        return autoregression_instead(y, horizon, period, quantiles, "too short or constant")
    parts = {
        "volatility": univariate.GARCH(p, 0, q),
        "distribution": univariate.StudentsT() if errors == "t" else univariate.Normal(),
        "rescale": False,
    }
    mean = (
        functools.partial(univariate.ARCHInMean, form="var") if in_mean else univariate.ConstantMean
    )
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        fit = mean(series.values, **parts).fit(disp="off", show_warning=False)
    if fit.convergence_flag:
        return autoregression_instead(y, horizon, period, quantiles, "did not converge")
    means, [omega], alpha, beta, shape = np.split(
        fit.params.to_numpy(), np.cumsum([1 + in_mean, 1, p, q])
    )

    # arch cannot forecast a variance in the mean, so the recursion is run here.
    squares = [*np.square(fit.resid[-p:])]
    variances = [*np.square(fit.conditional_volatility[-q - 1 :])]
    for _ in range(horizon):
        expected = omega + alpha @ squares[: -p - 1 : -1] + beta @ variances[: -q - 1 : -1]
        squares.append(expected)
        variances.append(expected)
    ahead = np.array(variances[-horizon:])
    point, spread = series.restore(means[0] + means[1:].sum() * ahead), None
    if len(quantiles):
        widths = series.unit * np.sqrt(ahead if series.last is None else np.cumsum(ahead))
        spread = point[:, None] + widths[:, None] * fit.model.distribution.ppf(quantiles, shape)
    name = f"GARCH({p},{q})" if q else f"ARCH({p})"
    if in_mean:
        name += " in mean"
    return Forecast(point, spread, name + series.suffix)
