"""Penalised cubic B-splines of one variable or two (Eilers and Marx, 1996), as mboost has them.

Row t of a variable's basis has four values that are not zero, `weights[variable * rows + t]`, from
column `cells[variable, t]` on. A learner's design is the product of the bases of two variables,
times `transform`, which turns its penalty into a ridge. Widths are padded to multiples of BLOCK.
"""

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels.jit import hot, kernel
from harness.kernels.lanes import WIDTH, Lanes, fill, fma, lane, load, store

BLOCK = 4 * WIDTH  # Four registers at a time hide the latency of an addition.
# A learner's factors have two rows for the tridiagonal G + ridge * I = L D L', then the ridge.
PIVOTS, MULTIPLIERS, RIDGE = range(3)


@kernel("(f8[:, ::1], i8, f8, f8, i8, i8[:, ::1], f8[:, ::1])")
def basis(
    x: Floats, variable: int, low: float, high: float, knots: int, cells: Ints, weights: Floats
) -> None:
    """Evaluate the basis for evenly spaced knots in [low, high]. It is linear outside them."""
    rows = x.shape[1]
    for t in range(rows):
        position = (x[variable, t] - low) / (high - low) * (knots + 1)
        inside = min(max(position, 0.0), knots + 1.0)
        cell = cells[variable, t] = min(int(inside), knots)
        u, beyond, out = inside - cell, position - inside, weights[variable * rows + t]
        v = 1 - u
        out[0] = v * v * (v / 6 - beyond / 2)
        out[1] = 2 / 3 - u * u * (1 - u / 2) + beyond * u * (1.5 * u - 2)
        out[2] = 2 / 3 - v * v * (1 - v / 2) - beyond * v * (1.5 * v - 2)
        out[3] = u * u * (u / 6 + beyond / 2)


@hot
def total(vector: Lanes) -> float:
    return (lane(vector, 0) + lane(vector, 1)) + (lane(vector, 2) + lane(vector, 3))


@hot
def mix(
    matrix: Floats, rows: Ints, shares: Floats, count: int, first: int, out: Floats, at: int
) -> None:
    """out[at] = the sum of shares[i] * matrix[rows[i]] over i < count, from column `first` on."""
    for column in range(first // BLOCK * BLOCK, matrix.shape[1], BLOCK):
        a = b = c = d = fill(0.0)
        for i in range(count):
            row, share = rows[np.uint64(i)], shares[np.uint64(i)]
            a = fma(share, load(matrix, row, column), a)
            b = fma(share, load(matrix, row, column + WIDTH), b)
            c = fma(share, load(matrix, row, column + 2 * WIDTH), c)
            d = fma(share, load(matrix, row, column + 3 * WIDTH), d)
        store(out, at, column, a)
        store(out, at, column + WIDTH, b)
        store(out, at, column + 2 * WIDTH, c)
        store(out, at, column + 3 * WIDTH, d)


@kernel("(i8[:, ::1], f8[:, ::1], i8[:, ::1], i8, f8[:, ::1], i8[::1], i8, f8[:, :, ::1])")
def accumulate(
    cells: Ints,
    weights: Floats,
    pairs: Ints,
    size: int,
    transform: Floats,
    done: Ints,
    stop: int,
    grams: Floats,
) -> None:
    """Add the rows from `done` to `stop` to the upper triangle of each learner's Z'Z.

    `size` is the number of functions in one variable's basis.
    """
    n, width = cells.shape[1], transform.shape[1]
    depth = 4 if len(transform) > size else 1
    rows, shares, z = np.zeros(16, np.int64), np.zeros(16), np.zeros((4, width))
    for learner in range(len(pairs)):
        a, b, gram = pairs[learner, 0], pairs[learner, 1], grams[learner]
        for start in range(done[learner], stop, 4):
            for k in range(4):
                t = min(start + k, stop - 1)
                for i in range(4 * depth):
                    outer = weights[a * n + t, i // 4] if depth > 1 else 1.0
                    offset = (cells[a, t] + i // 4) * size if depth > 1 else 0
                    rows[i] = offset + cells[b, t] + i % 4
                    shares[i] = outer * weights[b * n + t, i % 4] if start + k < stop else 0.0
                mix(transform, rows, shares, 4 * depth, 0, z, k)
            for i in range(width):
                z0, z1, z2, z3 = z[0, i], z[1, i], z[2, i], z[3, i]
                for j in range(i // WIDTH * WIDTH, width, WIDTH):
                    part = fma(z0, load(z, 0, j), fma(z1, load(z, 1, j), load(gram, i, j)))
                    store(gram, i, j, fma(z2, load(z, 2, j), fma(z3, load(z, 3, j), part)))
        done[learner] = stop


@hot
def _tridiagonalise(m: Floats, spare: Floats, order: Ints) -> None:
    """Turn m = [G | T'] into [H'GH | H'T'] by Householder reflections. Zeros are not written."""
    p, v = len(m), spare[0]
    for k in range(p - 2):
        tail = 0.0
        for i in range(k + 2, p):
            tail += m[k, i] * m[k, i]
        if tail < 1e-200:
            continue
        head = m[k, k + 1]
        length = np.copysign(np.sqrt(head * head + tail), head)
        scale = 1 / np.sqrt(length * (length + head))
        for i in range(p):
            v[i] = scale * m[k, i] if i > k else 0.0
        v[k + 1] = scale * (head + length)
        m[k, k + 1] = -length
        mix(m, order[k + 1 :], v[k + 1 :], p - k - 1, k + 1, spare, 1)
        first, along = (k + 1) // WIDTH * WIDTH, fill(0.0)
        for j in range(first, p, WIDTH):
            along = fma(load(spare, 0, j), load(spare, 1, j), along)
        half = -total(along) / 2
        for j in range(first, p, WIDTH):
            store(spare, 1, j, fma(half, load(spare, 0, j), load(spare, 1, j)))
        for i in range(k + 1, p):
            vi, wi = -v[i], -spare[1, i]
            for j in range(first, p, WIDTH):
                part = fma(wi, load(spare, 0, j), load(m, i, j))
                store(m, i, j, fma(vi, load(spare, 1, j), part))
            for j in range(p, m.shape[1], WIDTH):
                store(m, i, j, fma(vi, load(spare, 1, j), load(m, i, j)))


@hot
def _factorise(m: Floats, ridge: float, factors: Floats) -> float:
    """Returns the degrees of freedom, 2 tr S - tr S^2 = p + ridge^2 * (ln det(G + ridge))''."""
    inverse = slope = second = curvature = 0.0
    for i in range(len(m)):
        off_diagonal = m[i - 1, i] if i else 0.0
        multiplier = factors[MULTIPLIERS, i] = off_diagonal * inverse
        second = multiplier * multiplier * (second - 2 * slope * slope * inverse)
        slope = 1 + multiplier * multiplier * slope
        inverse = factors[PIVOTS, i] = 1 / (m[i, i] + ridge - multiplier * off_diagonal)
        curvature += inverse * (second - slope * slope * inverse)
    factors[RIDGE, 0] = ridge
    return len(m) + ridge * ridge * curvature


@hot
def _find_ridge(m: Floats, freedom: float, factors: Floats) -> None:
    """Find the ridge that gives `freedom`, by bracketed secant steps from the previous ridge."""
    trace = 1e-100
    for i in range(len(m)):
        trace += m[i, i]
    low, high = np.log(trace * 1e-13), np.log(2 * trace / freedom)
    x = min(max(np.log(factors[RIDGE, 0]), low), high) if factors[RIDGE, 0] else high - 3
    last_x = last_error = np.nan
    for _ in range(60):
        error = np.log(max(_factorise(m, np.exp(x), factors), 1e-9) / freedom)
        low, high = (x, high) if error > 0 else (low, x)
        if abs(error) < 1e-10 or high - low < 1e-9:
            return
        step = 2 * error if np.isnan(last_x) else -error * (x - last_x) / (error - last_error)
        last_x, last_error = x, error
        x = x + step if low < x + step < high else (low + high) / 2


@kernel("(f8[:, :, ::1], f8[:, ::1], f8, f8[:, :, ::1], f8[:, :, ::1])")
def prepare(
    grams: Floats, transform: Floats, freedom: float, maps: Floats, factors: Floats
) -> None:
    """Fix each learner's ridge by its degrees of freedom, and factorise its normal equations.

    Its B-spline coefficients for residuals r are then M (L D L')^-1 M' B'r, M being its map.
    A tridiagonal form gives the ridge as eigenvalues would, at a fraction of their cost.
    """
    count, p = transform.shape
    m = np.zeros((p, p + (count + BLOCK - 1) // BLOCK * BLOCK))
    spare, order = np.zeros((2, m.shape[1])), np.zeros(p, np.int64)
    for learner in range(len(grams)):
        gram, own = grams[learner], maps[learner]
        for i in range(p):
            order[i] = i
            for j in range(i, p):
                m[i, j] = m[j, i] = gram[i, j]
            for j in range(count):
                m[i, p + j] = transform[j, i]
        _tridiagonalise(m, spare, order)
        _find_ridge(m, freedom, factors[learner])
        for j in range(count):
            for i in range(p):
                own[j, i] = m[i, p + j]
