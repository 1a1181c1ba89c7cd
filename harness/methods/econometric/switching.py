"""Maximum likelihood for a Markov-switching regression, from many starting points.

The likelihood has several peaks: regimes of level, of volatility, of outliers, or one lasting
break. A single start often climbs the wrong one.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import optimize

from harness import kernels
from harness.arrays import Floats
from harness.methods.common.validation import lagged

_STARTS, _POLISHED = 12, 2  # for each regime
_FIRST_STEPS, _LATER_STEPS = 15, 200
_LEAST_VARIANCE = 1e-8  # of a standardised series
_FEWEST_CALM = 8


class Switching(NamedTuple):
    transitions: Floats  # from the column's regime to the row's
    intercepts: Floats
    coefficients: Floats  # by lag, shared by the regimes
    variances: Floats

    def residuals(self, rows: Floats) -> Floats:
        return rows[:, 0] - rows[:, 1:] @ self.coefficients

    def log_likelihood(self, rows: Floats) -> float:
        parts = self.transitions, self.intercepts, self.variances
        return kernels.switching.likelihood(self.residuals(rows), *parts)

    def probabilities(self, rows: Floats) -> Floats:
        """Of each regime at each time, given all the rows."""
        copies = self.transitions.copy(), self.intercepts.copy(), self.variances.copy()
        return kernels.switching.improve(self.residuals(rows), *copies, 1, _LEAST_VARIANCE)


def fit(x: Floats, order: int = 0, regimes: int = 2) -> Switching | None:
    """Return the highest peak found, or None if each one is degenerate."""
    rows = lagged(x, order + 1)
    rng = np.random.default_rng(0)  # The starts are part of the method, and not of the run's seed.
    started = [
        _climb(_start(rows, regimes, rng), rows, _FIRST_STEPS) for _ in range(_STARTS * regimes)
    ]
    found: list[Switching] = []
    for model in sorted(started, key=lambda model: -model.log_likelihood(rows)):
        if len(found) < _POLISHED * regimes and _is_sound(model, rows):
            model = _climb(model, rows, _LATER_STEPS)
            found += [model] if _is_sound(model, rows) else []
    if not found:
        return None
    best = max(found, key=lambda model: model.log_likelihood(rows))
    return polished if _is_sound(polished := _polish(best, rows), rows) else best


def _start(rows: Floats, regimes: int, rng: np.random.Generator) -> Switching:
    design = np.column_stack([np.ones(len(rows)), rows[:, 1:]])
    coefficients = np.linalg.lstsq(design, rows[:, 0])[0][1:] * rng.choice([1, rng.random()])
    residuals = rows[:, 0] - rows[:, 1:] @ coefficients
    # One level lies in each part of the distribution, which is often one of its tails.
    shares = (np.arange(regimes) + rng.beta(0.5, 0.5, regimes)) / regimes
    intercepts = np.quantile(residuals, shares if rng.random() < 0.7 else np.full(regimes, 0.5))
    variances = residuals.var() * np.exp(rng.uniform(-3, 1, regimes)) + _LEAST_VARIANCE
    stay = rng.choice([-0.5 / regimes, 0.3, 0.8, 0.98])
    return Switching(
        stay * np.eye(regimes) + (1 - stay) / regimes, intercepts, coefficients, variances
    )


def _climb(model: Switching, rows: Floats, steps: int) -> Switching:
    """Take steps of EM in place. The lags' coefficients are refitted after every five."""
    parts = model.transitions, model.intercepts, model.variances
    lags, each = rows[:, 1:], 5 if len(model.coefficients) else steps
    for _ in range(steps // each):
        chances = kernels.switching.improve(model.residuals(rows), *parts, each, _LEAST_VARIANCE)
        if len(model.coefficients):
            weights = chances / model.variances
            totals = weights.sum(axis=1)
            target = totals * rows[:, 0] - weights @ model.intercepts
            model.coefficients[:] = np.linalg.lstsq(lags.T * totals @ lags, target @ lags)[0]
    return model


def _is_sound(model: Switching, rows: Floats) -> bool:
    """A regime that fits a few values, or repeated ones, almost exactly is a spike and no peak."""
    calmest = model.variances.argmin()
    return bool(
        model.variances[calmest] > 10 * _LEAST_VARIANCE
        and model.probabilities(rows)[:, calmest].sum() >= _FEWEST_CALM
    )


def _polish(model: Switching, rows: Floats) -> Switching:
    """EM is slow near a peak, and ignores how the transitions set the first regime's chances."""
    k, deviations = len(model.intercepts), np.sqrt(model.variances)

    def moved(step: Floats) -> Switching:
        odds, shifts, scales, lags = np.split(step.clip(-30, 30), np.cumsum([k * k, k, k]))
        transitions = model.transitions * np.exp(odds.reshape(k, k))
        return Switching(
            transitions / transitions.sum(axis=0),
            model.intercepts + deviations * shifts,
            model.coefficients + lags,
            model.variances * np.exp(scales),
        )

    start = np.zeros(k * k + 2 * k + len(model.coefficients))
    with np.errstate(all="ignore"):
        step = optimize.minimize(lambda s: -moved(s).log_likelihood(rows), start, tol=1e-3).x
    return max(model, moved(step), key=lambda each: each.log_likelihood(rows))
