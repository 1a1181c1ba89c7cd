"""The dynamic optimised Theta model (Fiorucci, Pellegrini, Louzada, Petropoulos and Koehler, 2016).

With A and B the intercept and slope of the line through the first t values, and w = 1 - 1/theta:

    mean[t + 1] = level + w * ((1 - alpha)^t * A + B * (1 - (1 - alpha)^(t + 1)) / alpha)
"""

from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.kernels import solver
from harness.kernels.jit import hot, kernel
from harness.kernels.lanes import WIDTH, fill, fma, lane, load, store

_SKIPPED = 2  # The first two errors do not count, because a line needs two values.


@hot
def _mean(state: Any, t: int, alpha: Any, weight: Any) -> Any:
    level, decay, average, slope = state
    intercept = average - slope * ((t + 1) / 2)
    return fma(weight, fma(decay, intercept, slope * (1.0 - decay * (1.0 - alpha)) / alpha), level)


@hot
def _update(state: Any, t: int, alpha: Any, value: Any) -> Any:
    level, decay, average, slope = state
    if t:
        slope = fma(slope, (t - 1) / (t + 2), (value - average) * (6 / ((t + 1.0) * (t + 2))))
    # We round a tiny decay to zero, because arithmetic on subnormal numbers is slow.
    decay = decay * (1.0 - alpha) if lane(decay, 0) > 1e-100 else fill(0.0)
    level = fma(alpha, value - level, level)
    average = fma(value - average, 1 / (t + 1), average)
    return level, decay, average, slope


@hot
def _run_through(y: Floats, size: float, work: solver.Workspace) -> Any:
    """Return the final state: the level, (1 - alpha)^t, and the mean and slope of the values."""
    alpha, weight = load(work.trials, 1, 0), load(work.trials, 2, 0)
    state = load(work.trials, 3, 0), fill(1.0), fill(0.0), fill(0.0)
    for t in range(len(y)):
        if t >= _SKIPPED:
            store(work.residuals, t - _SKIPPED, 0, y[t] / size - _mean(state, t, alpha, weight))
        state = _update(state, t, alpha, fill(y[t] / size))
    return state


@kernel("(f8[::1], f8[:, ::1])")
def simulate(y: Floats, shocks: Floats) -> Floats:
    """Fit y, and simulate a path per column of standard normal `shocks` (a multiple of 4)."""
    n, size = len(y), 0.0
    for value in y:
        size += abs(value) / n
    work = solver.workspace(n - _SKIPPED, 3)
    work.point[1], work.lower[1], work.upper[1] = 0.5, 0.1, 0.99
    work.point[2], work.lower[2], work.upper[2] = 0.5, 0.0, 1.0
    work.point[3] = y[0] / size / 2
    store(work.factors, 0, 0, fill(1.0))
    solver.begin(work, 3, 2, 1e-3 / n, np.inf)
    while True:
        _run_through(y, size, work)
        if not solver.advance(work):
            break
    for j in range(1, 4):
        store(work.trials, j, 0, fill(work.point[j]))
    state = _run_through(y, size, work)
    alpha, weight = fill(work.point[1]), fill(work.point[2])

    sigma = np.sqrt(work.state[solver.LOSS] / (n - _SKIPPED))
    paths = np.zeros(shocks.shape)
    for column in range(0, shocks.shape[1], WIDTH):
        future = state
        for h in range(len(shocks)):
            value = fma(load(shocks, h, column), sigma, _mean(future, n + h, alpha, weight))
            store(paths, h, column, value * size)
            future = _update(future, n + h, alpha, value)
    return paths
