"""The search for a local optimum of one ETS model's likelihood, from one starting point."""

import numpy as np

from harness.arrays import Floats
from harness.kernels import solver
from harness.kernels.ets.model import (
    ALPHA,
    BETA,
    FLOOR,
    GAMMA,
    LEVEL,
    MULTIPLICATIVE,
    NONE,
    PHI,
    REVERTING,
    SEASONS,
    SLOPE,
    Form,
    count_free_seasons,
    count_parameters,
    count_smoothing,
    largest_admissible_beta,
    run_filter,
    stability,
)
from harness.kernels.jit import hot
from harness.kernels.lanes import WIDTH, fill, fma, lane, load, store

# The search ends when a step is predicted to lower the AICc by less than this.
TOLERANCE = 1e-3
# Shrinkage adds _BETA_COST * beta - 2 ln(alpha + _ALPHA_SHIFT) to -2 ln(likelihood). So the trend
# does not chase noise, and the level does not freeze.
_BETA_COST, _ALPHA_SHIFT = 100.0, 0.02


@hot
def descend(
    y: Floats,
    form: Form,
    row: Floats,
    size: int,
    target: float,
    known: Floats,
    known_loss: float,
    shrinkage: float,
    work: solver.Workspace,
    scratch: Floats,
) -> float:
    """Optimise the solver's first `size` parameters, starting from `row` and updating it.

    Returns the loss, or infinity if the search could not start, came near `known` (this model's
    optimum from another start), or ended inadmissible and above `target`.

    `shrinkage` is 1 / (2 n) for n observed values, or 0 for plain maximum likelihood.

    Admissibility is expensive to enforce and seldom violated, so we test it only at the optimum.
    If the test fails and the loss is below `target`, we search again inside the admissible region.
    """
    _pack(form, row, work)
    for admissible in (False, True):
        _copy_point(form, work)
        solver.begin(work, size, count_smoothing(form), TOLERANCE / len(y), target)
        while True:
            for column in range(0, size + 1, WIDTH):
                _unpack(form, work.trials, column, admissible, row, scratch)
                run_filter(y, form, scratch, work.residuals, work.factors, column, False)
                if shrinkage:
                    _shrink(scratch, shrinkage, work.factors, column)
            if not solver.advance(work):
                break
            if work.state[solver.LOSS] > known_loss and not admissible:
                _unpack(form, work.trials, 0, False, row, scratch)
                if _is_near(scratch, known):
                    return np.inf
        _copy_point(form, work)
        _unpack(form, work.trials, 0, admissible, row, scratch)
        for k in range(SEASONS + form.period):
            row[k] = scratch[k, 0]

        if admissible or form.trend == NONE or count_free_seasons(form) == 1:
            break
        if form.damped == REVERTING or lane(stability(form.period, scratch), 0) > 0:
            break
        if not work.state[solver.LOSS] < target:
            return np.inf
        work.point[2] = _share(row[BETA], lane(largest_admissible_beta(form.period, scratch), 0))
    return work.state[solver.LOSS]


@hot
def _shrink(scratch: Floats, shrinkage: float, factors: Floats, column: int) -> None:
    """In least-squares form, the penalty is a further factor. Most lanes share theirs."""
    alpha = beta = factor = np.nan
    for j in range(WIDTH):
        if scratch[ALPHA, j] != alpha or scratch[BETA, j] != beta:
            alpha, beta = scratch[ALPHA, j], scratch[BETA, j]
            factor = np.exp(
                shrinkage * (_BETA_COST * max(beta, 0.0) - 2 * np.log(alpha + _ALPHA_SHIFT))
            )
        factors[0, column + j] *= factor


@hot
def _is_near(scratch: Floats, known: Floats) -> bool:
    near = True
    for k in (ALPHA, BETA, GAMMA):
        near &= abs(scratch[k, 0] - known[k]) < 0.3 * known[k] + 0.01
    return near


@hot
def _share(value: float, ceiling: float) -> float:
    return min(max((value - FLOOR) / max(ceiling - FLOOR, 1e-12), 0.0), 1.0)


@hot
def _pack(form: Form, row: Floats, work: solver.Workspace) -> None:
    """Give the solver its starting point and box. The parameters that a model has are, in order:

        alpha, beta's share, gamma's share, phi, level, slope, the indices of seasons 2 to m.

    Shares turn the usual region (FLOOR <= beta <= alpha, FLOOR <= gamma <= 1 - alpha) into a box.
    """
    point, trended, smoothing = work.point, form.trend != NONE, count_smoothing(form)
    # Keep alpha slightly inside its bounds. At a bound, the gradient of beta or gamma is zero.
    point[1], work.lower[1], work.upper[1] = row[ALPHA], 1.01 * FLOOR, 1 - 1.01 * FLOOR
    for j in range(2, smoothing + 1):
        work.lower[j], work.upper[j] = 0.0, 1.0
    if trended:
        point[2], point[smoothing + 2] = _share(row[BETA], row[ALPHA]), row[SLOPE]
    if form.season != NONE:
        point[2 + trended] = _share(row[GAMMA], 1 - row[ALPHA])
    if form.damped:
        point[smoothing], work.lower[smoothing], work.upper[smoothing] = row[PHI], 0.8, 0.98
    if form.damped == REVERTING:
        point[2], point[smoothing + 2], work.upper[smoothing] = 0.8, 0.0, 0.995
    point[smoothing + 1] = row[LEVEL]
    for k in range(1, count_free_seasons(form)):
        point[smoothing + 1 + trended + k] = row[SEASONS + k]


@hot
def _unpack(
    form: Form, trials: Floats, column: int, admissible: bool, row: Floats, scratch: Floats
) -> None:
    """Turn four of the solver's trials into parameters in `scratch`: the reverse of `_pack`."""
    trended, smoothing = form.trend != NONE, count_smoothing(form)
    alpha = load(trials, 1, column)
    store(scratch, ALPHA, 0, alpha)
    store(scratch, PHI, 0, load(trials, smoothing, column) if form.damped else fill(1.0))
    store(scratch, LEVEL, 0, load(trials, smoothing + 1, column))
    store(scratch, SLOPE, 0, load(trials, smoothing + 2, column) if trended else fill(0.0))

    # We set the first index so that the m indices average 0, or 1 if they are multiplicative.
    gamma = first = fill(0.0)
    if form.season != NONE:
        gamma = fma(load(trials, 2 + trended, column), (1 - FLOOR) - alpha, FLOOR)
        first = fill(float(form.period) if form.season == MULTIPLICATIVE else 0.0)
        free = count_free_seasons(form)
        for k in range(1, form.period):
            at = smoothing + 1 + trended + k
            index = load(trials, at, column) if k < free else fill(row[SEASONS + k])
            store(scratch, SEASONS + k, 0, index)
            first = first - index
    store(scratch, GAMMA, 0, gamma)
    store(scratch, SEASONS, 0, first)

    if not trended:
        store(scratch, BETA, 0, fill(0.0))
    elif column > smoothing:
        # These lanes change only states, so we reuse an unchanged beta from the previous four.
        store(scratch, BETA, 0, fill(scratch[BETA, 0 if column == WIDTH else WIDTH - 1]))
    elif form.damped == REVERTING:
        fading = load(trials, 2, column) * alpha
        store(scratch, BETA, 0, fading - fading / load(scratch, PHI, 0))
    else:
        ceiling = largest_admissible_beta(form.period, scratch) if admissible else alpha
        store(scratch, BETA, 0, fma(load(trials, 2, column), ceiling - FLOOR, FLOOR))


@hot
def _copy_point(form: Form, work: solver.Workspace) -> None:
    """Copy the best point, fixed states included, into the columns of the smoothing parameters."""
    for j in range(1, count_parameters(form) + 1):
        for column in range(0, count_smoothing(form) + 1, WIDTH):
            store(work.trials, j, column, fill(work.point[j]))
