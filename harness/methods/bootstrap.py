"""Bootstraps for dependent data. Each returns `count` resamples of x, a row for each."""

import numpy as np
from numpy.typing import ArrayLike

from harness import kernels
from harness.arrays import Floats
from harness.contract.inputs import as_history
from harness.errors import HarnessError, whole_number
from harness.methods.arima import Fit, search
from harness.methods.arima.estimation import Problem

type Seed = np.random.Generator | int | None

_BURN_IN = 500  # by then the effect of a root of 1.01, the smallest allowed, is under 1%


def moving_block(x: ArrayLike, count: int, length: int, rng: Seed = None) -> Floats:
    """Join blocks of `length` values, each taken from anywhere in x (Kunsch, 1989)."""
    values, rng = _checked(x, count), np.random.default_rng(rng)
    n = len(values)
    length = min(whole_number("length", length), len(values))
    starts = rng.integers(n - length + 1, size=(count, n // length + 2))
    return kernels.bootstrap.moving_blocks(values, length, starts, rng.integers(length, size=count))


def stationary(x: ArrayLike, count: int, length: float, rng: Seed = None) -> Floats:
    """Join blocks that wrap around x and average `length` values (Politis and Romano, 1994)."""
    values, rng = _checked(x, count), np.random.default_rng(rng)
    if not length >= 1:
        raise HarnessError(f"length must be 1 or more; got {length!r}.")
    time, shape = np.arange(len(values)), (count, len(values))
    began = np.maximum.accumulate(np.where(rng.random(shape) < 1 / length, time, 0), axis=1)
    starts = np.take_along_axis(rng.integers(len(values), size=shape), began, axis=1)
    return values[(starts + time - began) % len(values)]


def sieve(x: ArrayLike, count: int, rng: Seed = None) -> Floats:
    """Simulate an ARMA model, chosen by AICc, from its own residuals (Buhlmann, 1997)."""
    values, rng = _checked(x, count), np.random.default_rng(rng)
    problem = Problem(values, values, np.empty((0, len(values))), 0, 0, 1)
    fit = Fit(problem, search.select(problem, True, True), None)
    ar, ma = fit.polynomials
    draws = rng.choice(fit.residuals - fit.residuals.mean(), (count, _BURN_IN + len(values)))
    rows = [
        kernels.autoregression.extend(ar, np.empty(0), np.convolve(row, ma)[: len(row)])
        for row in draws
    ]
    return np.reshape(rows, draws.shape)[:, _BURN_IN:] + fit.params["constant"]


def _checked(x: ArrayLike, count: int) -> Floats:
    whole_number("count", count, least=0)
    values, has_gaps = as_history(x)
    if has_gaps:
        raise HarnessError("The bootstraps take no missing values. Fill them first.")
    return values
