"""Levenberg-Marquardt least squares in a box, for any model that can compute its residuals.

numba cannot cache a kernel that is handed a function, so the model owns the loop:

    work = workspace(n, size)
    ...  # set work.point (the start), work.lower and work.upper
    begin(work, size, bounded, tolerance, target)
    while True:
        ...  # for each column j of work.trials, fill work.residuals[:, j] and work.factors[0, j]
        if not advance(work):
            break

Column j scores sum((residuals[:, j] * factors[0, j]) ** 2). The factor is the geometric mean that
turns a multiplicative-error or exact ARIMA likelihood into a sum of squares; NaN rejects the trial.

Parameters are numbered from 1. Column 0 is the point on trial, and column j nudges parameter j
up by NUDGE (even at its bound), which gives the Jacobian. So parameters should be of order one.
"""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import helper, hot
from harness.kernels.lanes import WIDTH, fill, fma, load, store

NUDGE = 1e-7
# A mean square this small is rounding error, for data of order one: the fit is exact.
EXACT = 1e-24
MAX_TRIALS = 100
# A step that promises less than this share of the way to the target is not worth taking.
_HOPE = 0.15

# Positions in Workspace.state.
LOSS, TRIALS, _SIZE, _BOUNDED, _TOLERANCE, _TARGET, _DAMPING, _PROMISED = range(8)


class Workspace(NamedTuple):
    point: Floats  # the start, and then the best point so far
    lower: Floats
    upper: Floats
    trials: Floats  # [parameter, column]
    residuals: Floats  # [time, column]
    factors: Floats  # [1, column]
    gram: Floats  # lower triangle of [r J]'[r J] at `point`
    reduced: Floats  # `gram`, damped, under elimination
    corner: Floats  # what remains of `reduced` for the bounded parameters that are free
    step: Floats
    pinned: Floats
    aim: Floats
    state: Floats


@helper
def workspace(n: int, size: int) -> Workspace:
    """Room for `n` residuals and up to `size` parameters, to be reused from fit to fit."""
    width = (size // WIDTH + 1) * WIDTH
    rows = n + n % 2  # residuals are read in pairs, so an odd one out is followed by zeros
    # One block, starting on a cache line: a vector that straddles two is slow to store.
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

    It stops when the next step promises less than `tolerance`, as a share of the loss, or too
    little to bring the loss down to `target`. An infinite target never stops it.
    """
    state = work.state
    state[LOSS], state[TRIALS] = np.inf, 0
    state[_SIZE], state[_BOUNDED] = size, bounded
    state[_TOLERANCE], state[_TARGET] = tolerance, target
    state[_DAMPING], state[_PROMISED] = 0.1, 0.0
    for j in range(1, size + 1):
        work.step[j] = 0.0
    _lay_out_trials(work, size)


@hot
def advance(work: Workspace) -> bool:
    """Judge the trial just evaluated and set up the next. False once the search is over."""
    state = work.state
    size, n = int(state[_SIZE]), len(work.residuals)
    state[TRIALS] += 1
    loss = _trial_loss(work, size)
    if loss < state[LOSS]:
        delivered = (state[LOSS] - loss) / state[_PROMISED]
        if state[TRIALS] > 1:
            state[_DAMPING] *= 0.2 if delivered > 0.75 else 1.0 if delivered > 0.35 else 4.0
        state[LOSS] = loss
        for j in range(1, size + 1):
            work.point[j] = work.trials[j, 0]
        _normal_equations(work, size)
    else:
        state[_DAMPING] = max(8 * state[_DAMPING], 0.2)
    if not n * EXACT < state[LOSS] < np.inf or state[TRIALS] >= MAX_TRIALS:
        return False

    promised = state[_PROMISED] = _plan_step(work, size, int(state[_BOUNDED]))
    worthwhile = max(state[_TOLERANCE] * state[LOSS], _HOPE * (state[LOSS] - state[_TARGET]))
    if not promised > worthwhile:
        return False
    _lay_out_trials(work, size)
    return True


@hot
def _lay_out_trials(work: Workspace, size: int) -> None:
    for j in range(1, size + 1):
        value = work.point[j] + work.step[j]
        if j <= work.state[_BOUNDED]:
            value = min(max(value, work.lower[j]), work.upper[j])
        for column in range(0, size + 1, WIDTH):
            store(work.trials, j, column, fill(value))
        work.trials[j, j] = value + NUDGE


@hot
def _trial_loss(work: Workspace, size: int) -> float:
    total = 0.0
    for t in range(len(work.residuals)):
        total += work.residuals[t, 0] * work.residuals[t, 0]
    for j in range(1, size + 1):
        total += 0.0 * work.factors[0, j]  # a rejected neighbour leaves no Jacobian
    return total * work.factors[0, 0] * work.factors[0, 0]


@hot
def _normal_equations(work: Workspace, size: int) -> None:
    """Overwrite the residuals with [r J], and multiply that by itself in tiles of 4 by 4."""
    r, gram, n = work.residuals, work.gram, len(work.residuals)
    centre = work.factors[0, 0]
    # The first tile goes last, as the others read its column 0.
    for column in range(size // WIDTH * WIDTH, -1, -WIDTH):
        factor = load(work.factors, 0, column) * (1 / NUDGE)
        for t in range(n):
            base = r[t, 0] * centre
            store(r, t, column, fma(load(r, t, column), factor, base * (-1 / NUDGE)))
            if column == 0:
                r[t, 0] = base

    for i in range(0, size + 1, WIDTH):
        for j in range(0, i + 1, WIDTH):
            # Two rows at a time, because eight running sums keep both multipliers busy.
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
    """Minimise the damped quadratic model inside the box. Returns the fall in loss it promises.

    The free parameters are eliminated once, so the search for the bounds that bind is small.
    """
    gram, reduced, step = work.gram, work.reduced, work.step
    damping = work.state[_DAMPING]
    for i in range(size + 1):
        for column in range(0, i + 1, WIDTH):
            store(reduced, i, column, load(gram, i, column))
    for j in range(1, size + 1):
        # Free parameters are nearly linear, so they are held back only after repeated failures.
        reduced[j, j] += gram[j, j] * (1e-10 + 1e-3 * damping * damping) + 1e-300
    _eliminate(reduced, size, bounded)

    for j in range(1, bounded + 1):
        reduced[j, j] *= 1 + damping
    _minimise_in_box(work, bounded)
    _substitute(reduced, step, bounded, size)

    promised = gram[0, 0] - reduced[0, 0]
    for i in range(1, bounded + 1):
        slope = reduced[i, 0] + 0.5 * reduced[i, i] / (1 + damping) * step[i]
        for j in range(1, i):
            slope += reduced[i, j] * step[j]
        promised -= 2 * slope * step[i]
    return promised


@hot
def _minimise_in_box(work: Workspace, bounded: int) -> None:
    """The active-set method: pin a parameter when it meets a bound, free it when it pulls away.

    `pinned` is 1 at the upper bound, -1 at the lower and 0 for a free parameter.
    """
    model, corner, step, pinned, aim = work.reduced, work.corner, work.step, work.pinned, work.aim
    for j in range(1, bounded + 1):
        step[j] = 0.0
        side = (work.point[j] >= work.upper[j]) - (work.point[j] <= work.lower[j])
        pinned[j] = side if side * model[j, 0] <= 0 else 0
    for _ in range(3 * bounded):
        # Newton's step for the free parameters, which are packed into `corner`.
        free = 0
        for i in range(1, bounded + 1):
            if not pinned[i]:
                free += 1
                corner[free, 0], column = _uphill(model, step, i, bounded), 0
                for j in range(1, i + 1):
                    if not pinned[j]:
                        column += 1
                        corner[free, column] = model[i, j]
        _eliminate(corner, free, 0)
        _substitute(corner, aim, 0, free)

        blocked, share = 0, 1.0
        for j in range(bounded, 0, -1):
            aim[j] = 0.0 if pinned[j] else aim[free]
            free -= not pinned[j]
            room = (work.upper[j] if aim[j] > 0 else work.lower[j]) - work.point[j] - step[j]
            if abs(room) < share * abs(aim[j]):
                blocked, share = j, abs(room / aim[j])
        for j in range(1, bounded + 1):
            step[j] += share * aim[j]
        if blocked:
            pinned[blocked] = 1 if aim[blocked] > 0 else -1
            step[blocked] += 1e-14 * pinned[blocked]  # so that it lands on the bound, not near it
            continue
        for j in range(1, bounded + 1):
            if pinned[j] and pinned[j] * _uphill(model, step, j, bounded) > 0:
                pinned[j] = 0
                break
        else:
            return


@hot
def _uphill(model: Floats, step: Floats, i: int, bounded: int) -> float:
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
