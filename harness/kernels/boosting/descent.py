"""Componentwise gradient boosting (Buhlmann and Yu, 2003), with linear or P-spline learners."""

from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels.boosting.splines import MULTIPLIERS, PIVOTS, RIDGE, mix, total
from harness.kernels.jit import hot, kernel
from harness.kernels.lanes import WIDTH, fill, fma, load, store


class Learners(NamedTuple):
    """Learners laid out as in `splines`. If `size` is 0, they are the rows of x, with norm 1."""

    x: Floats
    cells: Ints
    weights: Floats
    pairs: Ints
    size: int
    maps: Floats
    factors: Floats


class Scratch(NamedTuple):
    patches: Floats  # for each cell of the knot grid, a sum per non-zero basis function
    sums: Floats
    rows: Ints
    shares: Floats
    solved: Floats  # a row per learner, from its last fit
    coefficients: Floats
    # For each learner, we keep the residuals when it last lost, and half its gain's gradient there.
    anchors: Floats
    gradients: Floats


@hot
def _solve(factors: Floats, w: Floats) -> tuple[float, float]:
    """Turn u into w = (L D L')^-1 u, in place. Returns u'w and w'w."""
    pivots, multipliers = factors[PIVOTS], factors[MULTIPLIERS]
    carried = explained = squares = 0.0
    for i in range(len(w)):
        carried = w[i] - multipliers[i] * carried
        w[i] = carried * pivots[i]
        explained += carried * w[i]
    carried = 0.0
    for i in range(len(w) - 1, -1, -1):
        w[i] -= carried
        carried, squares = multipliers[i] * w[i], squares + w[i] * w[i]
    return explained, squares


@hot
def _fit(learners: Learners, j: int, r: Floats, n: int, scratch: Scratch) -> float:
    """Fit learner j to r[0, :n]. Returns the fall in the sum of squares."""
    x, cells, weights, pairs, size, maps, factors = learners
    patches, sums, rows, shares, solved = scratch[:5]
    a, b, length = pairs[j, 0], pairs[j, 1], cells.shape[1]
    if not size:
        along, whole = fill(0.0), n // WIDTH * WIDTH
        for t in range(0, whole, WIDTH):
            along = fma(load(x, b, t), load(r, 0, t), along)
        slope = total(along)
        for t in range(whole, n):
            slope += x[b, t] * r[0, t]
        solved[j, 0] = slope
        return slope * slope

    depth, spans = (4 if a != b else 1), size - 3
    first, second, residuals = cells[a], cells[b], r[0]
    for t in range(n):
        at = np.uint64(t)
        values, cell = load(weights, b * length + t, 0) * residuals[at], second[at]
        if depth == 1:
            store(patches, cell, 0, load(patches, cell, 0) + values)
            continue
        cell, outer = cell + first[at] * spans, weights[np.uint64(a * length + t)]
        for i in range(4):
            store(patches, cell, 4 * i, fma(outer[i], values, load(patches, cell, 4 * i)))
    for within in range(spans):
        for row in range(spans if depth > 1 else 1):
            for i in range(depth):
                part = load(patches, row * spans + within, 4 * i)
                store(sums, row + i, within, load(sums, row + i, within) + part)
                store(patches, row * spans + within, 4 * i, fill(0.0))
    count = 0
    for row in range(len(sums)):
        for column in range(size):
            rows[count], shares[count] = row * size + column, sums[row, column]
            count, sums[row, column] = count + (sums[row, column] != 0), 0.0
    mix(maps[j], rows, shares, count, 0, solved, j)

    explained, squares = _solve(factors[j], solved[j])
    return max(explained + factors[j, RIDGE, 0] * squares, 0.0)


@hot
def _add(learners: Learners, j: int, rate: float, scratch: Scratch, fitted: Floats) -> None:
    """Add `rate` times learner j's last fit to `fitted`, at every row."""
    x, cells, weights, pairs, size, maps, _ = learners
    solved, coefficients = scratch.solved, scratch.coefficients
    a, b, length = pairs[j, 0], pairs[j, 1], x.shape[1]
    if not size:
        for t in range(length):
            fitted[t] += rate * solved[j, 0] * x[b, t]
        return
    own, first, second = maps[j], cells[a], cells[b]
    for row in range(len(coefficients)):
        for column in range(size):
            along = fill(0.0)
            for i in range(0, own.shape[1], WIDTH):
                along = fma(load(own, row * size + column, i), load(solved, j, i), along)
            coefficients[row, column] = rate * total(along)
    for t in range(len(fitted)):
        at = np.uint64(t)
        if a == b:
            values = load(coefficients, 0, second[at])
        else:
            values, outer = fill(0.0), weights[np.uint64(a * length + t)]
            for i in range(4):
                values = fma(outer[i], load(coefficients, first[at] + i, second[at]), values)
        fitted[at] += total(values * load(weights, b * length + t, 0))


@hot
def _anchor(learners: Learners, j: int, r: Floats, n: int, scratch: Scratch) -> None:
    """Record the residuals r and the vector Qr of a learner that has just been fitted.

    Its gain is r'Qr for Q = 2S - S^2, and Qr = Z(w + ridge (G + ridge)^-1 w).
    """
    w, spare, factors = scratch.solved[j], scratch.solved[-1], learners.factors[j]
    for i in range(len(w)):
        spare[i] = w[i] * factors[RIDGE, 0]
    _solve(factors, spare)
    for i in range(len(w)):
        w[i] += spare[i]
    for t in range(n):
        scratch.anchors[j, t], scratch.gradients[j, t] = r[0, t], 0.0
    _add(learners, j, 1.0, scratch, scratch.gradients[j, :n])


@hot
def _growth_bound(j: int, r: Floats, scratch: Scratch) -> float:
    """Bound the growth of learner j's gain after a move d by 2 d'Qr + d'd, since Q <= I."""
    first = second = fill(0.0)
    for t in range(0, r.shape[1], WIDTH):
        move = load(r, 0, t) - load(scratch.anchors, j, t)
        first, second = fma(move, load(scratch.gradients, j, t), first), fma(move, move, second)
    return 2 * total(first) + total(second)


@hot
def _choose(
    learners: Learners, r: Floats, n: int, moved: float, scratch: Scratch, gains: Floats, best: int
) -> int:
    """Return the learner with the largest gain. A bound rules out most learners without a fit."""
    last = best
    gains[best] = _fit(learners, best, r, n, scratch)
    for j in range(len(gains)):
        if j == last:
            continue
        if not learners.size:  # A slope changes by no more than the residuals have moved.
            gains[j] = (np.sqrt(gains[j]) + moved) ** 2
        if gains[j] + (_growth_bound(j, r, scratch) if learners.size else 0) <= gains[best]:
            continue
        gains[j] = _fit(learners, j, r, n, scratch)
        best, loser = (j, best) if gains[j] > gains[best] else (best, j)
        if learners.size:
            _anchor(learners, loser, r, n, scratch)
    return best


@kernel(
    "(f8[::1], i8, i8, f8, b1, f8[:, ::1], i8[:, ::1], f8[:, ::1], i8[:, ::1], i8, f8[:, :, ::1],"
    " f8[:, :, ::1], f8[::1])"
)
def boost(
    y: Floats,
    n: int,
    iterations: int,
    rate: float,
    logistic: bool,
    x: Floats,
    cells: Ints,
    weights: Floats,
    pairs: Ints,
    size: int,
    maps: Floats,
    factors: Floats,
    fitted: Floats,
) -> tuple[Floats, Ints, Floats]:
    """Boost `fitted`, which holds the start, on y[:n], under squared or logistic loss.

    Each iteration fits every learner to the residuals, and adds `rate` times the best. Returns the
    loss on y[n:] before each iteration and after the last, and the learners and gains chosen.
    """
    learners, count, height = Learners(x, cells, weights, pairs, size, maps, factors), len(pairs), 1
    if size:
        height = maps.shape[1] // size
    r = np.zeros((1, (n + WIDTH - 1) // WIDTH * WIDTH))
    scratch = Scratch(
        np.zeros((height * size, 16)),
        np.zeros((height, size)),
        np.zeros(height * size + 1, np.int64),
        np.zeros(height * size + 1),
        np.zeros((count + 1, maps.shape[2])),
        np.zeros((height, size)),
        np.zeros((count if size else 0, r.shape[1])),
        np.zeros((count if size else 0, r.shape[1])),
    )
    losses, gains = np.zeros(iterations + 1), np.zeros(iterations)
    chosen, latest, best = np.zeros(iterations, np.int64), np.zeros(count), 0
    for j in range(count):
        latest[j] = np.inf
    for iteration in range(iterations + 1):
        for t in range(n, len(y)):
            f = fitted[t]
            loss = max(f, 0) + np.log1p(np.exp(-abs(f))) - y[t] * f if logistic else (y[t] - f) ** 2
            losses[iteration] += loss
        if iteration < iterations:
            moved = 0.0
            for t in range(n):
                residual = y[t] - (1 / (1 + np.exp(-fitted[t])) if logistic else fitted[t])
                moved, r[0, t] = moved + (residual - r[0, t]) ** 2, residual
            best = chosen[iteration] = _choose(
                learners, r, n, np.sqrt(moved), scratch, latest, best
            )
            gains[iteration] = latest[best]
            # Logistic loss has curvature at most 1/4, so four times the gradient never overshoots.
            _add(learners, best, 4 * rate if logistic else rate, scratch, fitted)
    return losses, chosen, gains
