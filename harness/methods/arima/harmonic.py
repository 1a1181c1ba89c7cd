"""Dynamic harmonic regression: Fourier terms for the seasons, and ARIMA errors."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Floats
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS, Covariates
from harness.contract.parameters import PositiveInt, TwoOrMore
from harness.contract.registry import built_in
from harness.methods.arima.fitting import fit_or_simplify, to_forecast
from harness.methods.common.seasonality import usable_periods

_MOST_HARMONICS = 12
_LEAST_HISTORY, _CYCLES = 2000, 4  # We use the latest of so many values, or of so many cycles.


@built_in()
def harmonic_regression(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    calendar_periods: Sequence[int] = (),
    covariates: Covariates | None = None,
    periods: Sequence[TwoOrMore] | None = None,
    harmonics: PositiveInt | None = None,
) -> Forecast:
    """A regression on Fourier terms and known covariates, with non-seasonal ARIMA errors."""
    usable, reason = usable_periods(len(y), calendar_periods if periods is None else periods)
    y = y[-max(_LEAST_HISTORY, _CYCLES * max(usable, default=0)) :]
    times = np.arange(len(y) + horizon)
    columns, counts = np.empty((len(times), 0)), []
    for k, own in enumerate(usable):
        # A harmonic of this period that the previous one has too would be a second copy.
        most = own // 2 if k == 0 else (own - 1) // usable[k - 1]
        waves = _waves(times, own, min(most, harmonics or _MOST_HARMONICS))
        count = waves.shape[1] if harmonics else _best_count(y, columns[: len(y)], waves[: len(y)])
        columns = np.hstack([columns, waves[:, :count]])
        counts.append(f"{own}: {(count + 1) // 2}")
    if covariates:
        columns = np.hstack([columns, covariates.drivers()[-len(times) :]])
    fitted = fit_or_simplify(y, 1, columns[: len(y)])
    model = f"Fourier({', '.join(counts)}) + {fitted.name}" if usable else fitted.name
    return to_forecast(fitted, horizon, quantiles, columns[len(y) :], simplified(model, reason))


def _waves(times: np.ndarray, period: int, count: int) -> Floats:
    """The cosine and the sine of each harmonic. At half the period, the sine is zero."""
    angles = np.outer(times % period, np.arange(1, count + 1)) * (2 * np.pi / period)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(times), -1)
    return waves[:, : period - 1]


def _best_count(y: Floats, known: Floats, waves: Floats) -> int:
    """How many of the waves to add, by AICc in a regression that allows for AR(2) errors."""
    if len(y) < known.shape[1] + waves.shape[1] + 8 or not np.ptp(y):
        return min(2, waves.shape[1]) if np.ptp(y) else 0
    z = (y - y.mean()) / y.std()
    n, lags = len(z) - 2, np.column_stack([np.ones(len(z) - 2), z[1:-1], z[:-2]])
    design = np.column_stack([lags, known[2:], waves[2:], z[2:]])
    # The last column of R holds what each regressor adds to the fit, after those before it.
    remaining = np.square(np.linalg.qr(design, mode="r")[::-1, -1]).cumsum()[::-1]
    if remaining[-1] < 1e-18 * n:  # With no noise, the two lags can stand in for a wave.
        return waves.shape[1]
    counts = np.unique(np.arange(0, waves.shape[1] + 2, 2).clip(max=waves.shape[1]))
    sizes = 3 + known.shape[1] + counts
    criteria = n * np.log(remaining[sizes] + 1e-18 * n) + 2 * sizes * n / (n - sizes - 1)
    return int(counts[criteria.argmin()])
