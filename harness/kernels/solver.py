"""Levenberg-Marquardt least squares in a box, for any model that can compute its residuals.

numba cannot cache a kernel that takes a function as an argument, so the model runs the loop:

    work = workspace(n, size)
    ...  # set work.point (the start), work.lower and work.upper
    begin(work, size, bounded, tolerance, target)
    while True:
        ...  # for each column j of work.trials, fill work.residuals[:, j] and work.factors[0, j]
        if not advance(work):
            break

The loss of column j is sum((residuals[:, j] * factors[0, j]) ** 2). The factor is the geometric
mean that turns a multiplicative-error or exact ARIMA likelihood into a sum of squares. A factor of
NaN rejects the trial.

Parameters are numbered from 1. Column 0 is the trial point. Column j adds DELTA to parameter j,
even at its bound, to get the Jacobian by finite differences. So parameters should be of order one.
"""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import helper, hot
from harness.kernels.lanes import WIDTH, fill, fma, load, store

DELTA = 1e-7
# For data of order one, a mean square this small is rounding error, so the fit is exact.
EXACT = 1e-24
MAX_TRIALS = 100
# We stop when a step is predicted to cover less than this share of the distance to the target.
_MIN_PROGRESS = 0.15

# Positions in Workspace.state.
LOSS, TRIALS, _SIZE, _BOUNDED, _TOLERANCE, _TARGET, _DAMPING, _PREDICTED = range(8)


class Workspace(NamedTuple):
    point: Floats  # the start, and then the best point so far
    lower: Floats
    upper: Floats
    trials: Floats  # [parameter, column]
    residuals: Floats  # [time, column]
    factors: Floats  # [1, column]
    gram: Floats  # lower triangle of [r J]'[r J] at `point`
    reduced: Floats  # `gram`, damped, under elimination
    submatrix: Floats  # what remains of `reduced` for the bounded parameters that are free
    step: Floats
    pinned: Floats
    newton: Floats  # Newton's step for the bounded parameters
    state: Floats


@helper
def workspace(n: int, size: int) -> Workspace:
    """Allocate arrays for `n` residuals and up to `size` parameters. Many fits can reuse them."""
    width = (size // WIDTH + 1) * WIDTH
    rows = n + n % 2  # Residuals are read in pairs, so we pad an odd number with a row of zeros.
    # The block starts on a cache line, because a vector that crosses two lines is slow to store.
    memory = np.zeros((rows + 4 * width + 7) * width + 16)
    skip = 8 + -np.int64(memory.ctypes.data // 8) % 8
    block = memory[skip : skip + (rows + 4 * width + 7) * width].reshape((-1, width))
    squares = block[7 + rows :]
    return Workspace(
        block[0],
        block[1],
        block[2],
        squares[:width],
        block[7 : 7 + n],
        block[3:4],
        squares[width : 2 * width],
        squares[2 * width : 3 * width],
        squares[3 * width :],
        block[4],
        block[5],
        block[6],
        memory[:8],
    )


@hot
def begin(work: Workspace, size: int, bounded: int, tolerance: float, target: float) -> None:
    """Start a search over `size` parameters, the first `bounded` of them inside their box.

    It stops when the predicted fall in the loss is less than `tolerance` times the loss, or is too
    small to reach `target`. An infinite target never stops it.
    """
    state = work.state
    state[LOSS], state[TRIALS] = np.inf, 0
    state[_SIZE], state[_BOUNDED] = size, bounded
    state[_TOLERANCE], state[_TARGET] = tolerance, target
    state[_DAMPING], state[_PREDICTED] = 0.1, 0.0
    for j in range(1, size + 1):
        work.step[j] = 0.0
    _set_trials(work, size)


@hot
def advance(work: Workspace) -> bool:
    """Accept or reject the last trial and set up the next. Return False when the search ends."""
    state = work.state
    size, n = int(state[_SIZE]), len(work.residuals)
    state[TRIALS] += 1
    loss = _trial_loss(work, size)
    if loss < state[LOSS]:
        gain_ratio = (state[LOSS] - loss) / state[_PREDICTED]
        if state[TRIALS] > 1:
            state[_DAMPING] *= 0.2 if gain_ratio > 0.75 else 1.0 if gain_ratio > 0.35 else 4.0
        state[LOSS] = loss
        for j in range(1, size + 1):
            work.point[j] = work.trials[j, 0]
        _normal_equations(work, size)
    else:
        state[_DAMPING] = max(8 * state[_DAMPING], 0.2)
    if not n * EXACT < state[LOSS] < np.inf or state[TRIALS] >= MAX_TRIALS:
        return False

    predicted = state[_PREDICTED] = _plan_step(work, size, int(state[_BOUNDED]))
    threshold = max(state[_TOLERANCE] * state[LOSS], _MIN_PROGRESS * (state[LOSS] - state[_TARGET]))
    if not predicted > threshold:
        return False
    _set_trials(work, size)
    return True


@hot
def _set_trials(work: Workspace, size: int) -> None:
    for j in range(1, size + 1):
        value = work.point[j] + work.step[j]
        if j <= work.state[_BOUNDED]:
            value = min(max(value, work.lower[j]), work.upper[j])
        for column in range(0, size + 1, WIDTH):
            store(work.trials, j, column, fill(value))
        work.trials[j, j] = value + DELTA


@hot
def _trial_loss(work: Workspace, size: int) -> float:
    total = 0.0
    for t in range(len(work.residuals)):
        total += work.residuals[t, 0] * work.residuals[t, 0]
    for j in range(1, size + 1):
        total += 0.0 * work.factors[0, j]  # A NaN here rejects the trial, as it has no Jacobian.
    return total * work.factors[0, 0] * work.factors[0, 0]


@hot
def _normal_equations(work: Workspace, size: int) -> None:
    """Overwrite the residuals with [r J], and multiply that by itself in tiles of 4 by 4."""
    r, gram, n = work.residuals, work.gram, len(work.residuals)
    centre = work.factors[0, 0]
    # The first tile goes last, as the others read its column 0.
    for column in range(size // WIDTH * WIDTH, -1, -WIDTH):
        factor = load(work.factors, 0, column) * (1 / DELTA)
        for t in range(n):
            base = r[t, 0] * centre
            store(r, t, column, fma(load(r, t, column), factor, base * (-1 / DELTA)))
            if column == 0:
                r[t, 0] = base

    for i in range(0, size + 1, WIDTH):
        for j in range(0, i + 1, WIDTH):
            # We take two rows at a time, because eight sums keep both multiply units busy.
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = fill(0.0)
            for t in range(0, n, 2):
                a, b = load(r, t, j), load(r, t + 1, j)
                a0, b0 = fma(a, r[t, i], a0), fma(b, r[t + 1, i], b0)
                a1, b1 = fma(a, r[t, i + 1], a1), fma(b, r[t + 1, i + 1], b1)
                a2, b2 = fma(a, r[t, i + 2], a2), fma(b, r[t + 1, i + 2], b2)
                a3, b3 = fma(a, r[t, i + 3], a3), fma(b, r[t + 1, i + 3], b3)
            store(gram, i, j, a0 + b0)
            store(gram, i + 1, j, a1 + b1)
            store(gram, i + 2, j, a2 + b2)
            store(gram, i + 3, j, a3 + b3)


@hot
def _plan_step(work: Workspace, size: int, bounded: int) -> float:
    """Minimise the damped quadratic model inside the box. Return the predicted fall in loss.

    The free parameters are eliminated once, so the search for the active bounds is small.
    """
    gram, reduced, step = work.gram, work.reduced, work.step
    damping = work.state[_DAMPING]
    for i in range(size + 1):
        for column in range(0, i + 1, WIDTH):
            store(reduced, i, column, load(gram, i, column))
    for j in range(1, size + 1):
        # Free parameters are nearly linear, so we damp them only after repeated failures.
        reduced[j, j] += gram[j, j] * (1e-10 + 1e-3 * damping * damping) + 1e-300
    _eliminate(reduced, size, bounded)

    for j in range(1, bounded + 1):
        reduced[j, j] *= 1 + damping
    _minimise_in_box(work, bounded)
    _substitute(reduced, step, bounded, size)

    predicted = gram[0, 0] - reduced[0, 0]
    for i in range(1, bounded + 1):
        slope = reduced[i, 0] + 0.5 * reduced[i, i] / (1 + damping) * step[i]
        for j in range(1, i):
            slope += reduced[i, j] * step[j]
        predicted -= 2 * slope * step[i]
    return predicted


@hot
def _minimise_in_box(work: Workspace, bounded: int) -> None:
    """The active-set method: pin a parameter at a bound until its gradient points back inside.

    `pinned` is 1 at the upper bound, -1 at the lower and 0 for a free parameter.
    """
    model, submatrix = work.reduced, work.submatrix
    step, pinned, newton = work.step, work.pinned, work.newton
    for j in range(1, bounded + 1):
        step[j] = 0.0
        side = (work.point[j] >= work.upper[j]) - (work.point[j] <= work.lower[j])
        pinned[j] = side if side * model[j, 0] <= 0 else 0
    for _ in range(3 * bounded):
        # Take Newton's step for the free parameters, which are packed into `submatrix`.
        free = 0
        for i in range(1, bounded + 1):
            if not pinned[i]:
                free += 1
                submatrix[free, 0], column = _half_slope(model, step, i, bounded), 0
                for j in range(1, i + 1):
                    if not pinned[j]:
                        column += 1
                        submatrix[free, column] = model[i, j]
        _eliminate(submatrix, free, 0)
        _substitute(submatrix, newton, 0, free)

        blocked, share = 0, 1.0
        for j in range(bounded, 0, -1):
            newton[j] = 0.0 if pinned[j] else newton[free]
            free -= not pinned[j]
            room = (work.upper[j] if newton[j] > 0 else work.lower[j]) - work.point[j] - step[j]
            if abs(room) < share * abs(newton[j]):
                blocked, share = j, abs(room / newton[j])
        for j in range(1, bounded + 1):
            step[j] += share * newton[j]
        if blocked:
            pinned[blocked] = 1 if newton[blocked] > 0 else -1
            step[blocked] += 1e-14 * pinned[blocked]  # Rounding must not leave it inside the bound.
            continue
        for j in range(1, bounded + 1):
            if pinned[j] and pinned[j] * _half_slope(model, step, j, bounded) > 0:
                pinned[j] = 0
                break
        else:
            return


@hot
def _half_slope(model: Floats, step: Floats, i: int, bounded: int) -> float:
    """Half the quadratic model's slope along parameter i, at `step`."""
    slope = model[i, 0]
    for j in range(1, bounded + 1):
        slope += model[max(i, j), min(i, j)] * step[j]
    return slope


@hot
def _eliminate(matrix: Floats, last: int, keep: int) -> None:
    """Symmetric Gaussian elimination of parameters last, ..., keep + 1 from a lower triangle."""
    for k in range(last, keep, -1):
        inverse = matrix[k, k] = -1 / matrix[k, k]
        for column in range(0, k, WIDTH):
            pivot_row = load(matrix, k, column) * inverse
            for i in range(k - 1, column - 1, -1):
                store(matrix, i, column, fma(pivot_row, matrix[k, i], load(matrix, i, column)))


@hot
def _substitute(matrix: Floats, step: Floats, known: int, last: int) -> None:
    """Recover the steps of the eliminated parameters known + 1, ..., last."""
    for k in range(known + 1, last + 1):
        total = matrix[k, 0]
        for j in range(1, k):
            total += matrix[k, j] * step[j]
        step[k] = total * matrix[k, k]
