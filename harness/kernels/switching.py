"""Hamilton's filter and the EM algorithm, for an intercept and a variance that switch.

`transitions` go from the column's regime to the row's. The chain starts in its steady state.
"""

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import helper, kernel


@helper
def _steady_state(transitions: Floats) -> Floats:
    """Square the matrix until it forgets its start. Mixing in the identity stops any cycle."""
    k = len(transitions)
    power, square = transitions / 2, np.empty((k, k))
    for i in range(k):
        power[i, i] += 0.5
    for _ in range(30):
        for j in range(k):
            for i in range(k):
                square[i, j] = 0.0
                for m in range(k):
                    square[i, j] += power[i, m] * power[m, j]
        power, square = square, power
    return power[:, 0] / power[:, 0].sum()


@helper
def _filter(
    x: Floats,
    transitions: Floats,
    intercepts: Floats,
    variances: Floats,
    predicted: Floats,
    filtered: Floats,
) -> float:
    k, likelihood, product = len(intercepts), 0.0, 1.0
    heights, steady = 1 / np.sqrt(2 * np.pi * variances), _steady_state(transitions)
    for t in range(len(x)):
        total = 0.0
        for i in range(k):
            chance = 0.0
            for j in range(k):
                chance += transitions[i, j] * (filtered[t - 1, j] if t else steady[j])
            density = heights[i] * np.exp(-0.5 * (x[t] - intercepts[i]) ** 2 / variances[i])
            predicted[t, i], filtered[t, i] = chance, chance * (density + 1e-200)
            total += filtered[t, i]
        for i in range(k):
            filtered[t, i] /= total
        product *= total
        if not 1e-50 < product < 1e50:  # One logarithm serves many values.
            likelihood, product = likelihood + np.log(product), 1.0
    return float(likelihood + np.log(product))


@kernel("(f8[::1], f8[:, ::1], f8[::1], f8[::1])")
def likelihood(x: Floats, transitions: Floats, intercepts: Floats, variances: Floats) -> float:
    """Return the log-likelihood."""
    chances = np.empty((2, len(x), len(intercepts)))
    return _filter(x, transitions, intercepts, variances, chances[0], chances[1])


@kernel("(f8[::1], f8[:, ::1], f8[::1], f8[::1], i8, f8)")
def improve(
    x: Floats, transitions: Floats, intercepts: Floats, variances: Floats, steps: int, least: float
) -> Floats:
    """Take steps of EM in place, keeping variances above `least`.

    Returns each regime's probability at each time, given all the data, before the last step.
    """
    n, k = len(x), len(intercepts)
    predicted, chances = np.empty((n, k)), np.empty((n, k))
    for _ in range(steps):
        _filter(x, transitions, intercepts, variances, predicted, chances)
        moves = np.full((k, k), 1e-9)
        for t in range(n - 2, -1, -1):  # Kim's smoother
            for j in range(k):
                total = 0.0
                for i in range(k):
                    both = (
                        chances[t, j] * transitions[i, j] * chances[t + 1, i] / predicted[t + 1, i]
                    )
                    moves[i, j] += both
                    total += both
                chances[t, j] = total
        for j in range(k):
            weight, first, second, leaving = 1e-300, 0.0, 0.0, moves[:, j].sum()
            for t in range(n):
                weight += chances[t, j]
                first += chances[t, j] * x[t]
                second += chances[t, j] * x[t] ** 2
            intercepts[j] = first / weight
            variances[j] = max(second / weight - intercepts[j] ** 2, least)
            for i in range(k):
                transitions[i, j] = moves[i, j] / leaving
    return chances
