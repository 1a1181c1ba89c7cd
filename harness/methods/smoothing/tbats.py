"""TBATS: trigonometric seasons, a Box-Cox transformation, ARMA errors and a damped trend."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np

from harness import kernels
from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.inputs import NO_LEVELS
from harness.contract.parameters import Rule
from harness.contract.registry import built_in
from harness.methods.common import box_cox, intervals
from harness.methods.smoothing.ces import last_value

type Period = Annotated[float, Rule(lambda value: 2 <= value < math.inf, "a number, 2 or more")]
type Trend = Literal["none", "damped", "linear"]

_LONGEST = 4000
_SHORTEST = 7
_MAX_HARMONICS = 40  # for each period
# On standardised values, a mean square this small is rounding error.
_EXACT = 1e-18
# A model is refused if its 99% interval reaches this multiple of the largest absolute value.
_MAX_REACH = 20.0
_DEVIATES_99 = np.array([-2.576, 2.576])


class _Series(NamedTuple):
    """A history after its transformation, standardised."""

    values: Floats
    transform: box_cox.BoxCox
    centre: float
    scale: float
    log_slope: float  # the mean log of d values / d y, which makes likelihoods comparable

    @classmethod
    def of(cls, y: Floats, transform: box_cox.BoxCox) -> _Series:
        values = transform.apply(y)
        centre, scale = float(values.mean()), float(values.std())
        log_slope = -math.log(scale)
        if transform.power != 1:
            log_slope += (transform.power - 1) * float(np.log(y).mean())
        return cls((values - centre) / scale, transform, centre, scale, log_slope)

    def restore(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.transform.invert(values * self.scale + self.centre)


@dataclass(frozen=True)
class _Model:
    series: _Series
    turns: Floats  # the cosine and sine of each harmonic's angle per step
    seasons: Ints  # the period of each harmonic, as a position in the list of periods
    params: Floats
    trend: Trend = "none"
    p: int = 0
    q: int = 0
    fixed_seasons: bool = False
    seeds: Floats = field(default_factory=lambda: np.empty(0))
    squares: float = math.inf  # the sum of squared errors

    @property
    def structure(self) -> tuple[Floats, Ints, int, int]:
        return self.turns, self.seasons, self.p, self.q

    @property
    def free(self) -> list[int]:
        """The positions of the parameters to estimate."""
        k = kernels.tbats
        free = [k.ALPHA, *{"none": [], "linear": [k.BETA], "damped": [k.BETA, k.PHI]}[self.trend]]
        free += [*range(k.AR, k.AR + self.p), *range(k.MA, k.MA + self.q)]
        if not self.fixed_seasons:
            for season in sorted(set(self.seasons.tolist())):
                free += [k.GAMMA + 2 * season, k.GAMMA + 2 * season + 1]
        return free

    @property
    def estimates(self) -> int:
        seeds = 1 + (self.trend != "none") + 2 * len(self.turns)
        return len(self.free) + seeds + (self.series.transform.power != 1)

    @property
    def aicc(self) -> float:
        n = len(self.series.values)
        return _aicc(self.squares, n, self.estimates) - 2 * n * self.series.log_slope

    def predict(self, horizon: int, deviates: Floats) -> Floats:
        """Return a row per step, with the quantile at each standard normal deviate."""
        y = self.series.values
        paths = kernels.tbats.run(y, self.params, self.seeds, *self.structure, horizon)[len(y) :]
        variance = self.squares / max(len(y) - self.estimates, 1)
        deviations = np.sqrt(variance * np.cumsum((paths[:, 1] - paths[:, 0]) ** 2))
        return self.series.restore(paths[:, :1] + deviations[:, None] * deviates)

    def name(self, periods: Sequence[float]) -> str:
        """Write TBATS(power, {p,q}, phi, {<period,harmonics>, ...}), as in the paper."""
        phi = "-" if self.trend == "none" else f"{self.params[kernels.tbats.PHI]:.2g}"
        counts = np.bincount(self.seasons, minlength=len(periods))
        seasons = ", ".join(f"<{m:g},{k}>" for m, k in zip(periods, counts, strict=True) if k)
        power = self.series.transform.power
        return f"TBATS({round(power, 1):g}, {{{self.p},{self.q}}}, {phi}, {{{seasons}}})"


@built_in()
def tbats(
    y: Floats,
    horizon: int,
    period: int,
    quantiles: Floats = NO_LEVELS,
    calendar_periods: Sequence[int] = (),
    periods: Sequence[Period] | None = None,
) -> Forecast:
    """TBATS (De Livera, Hyndman and Snyder, 2011), for one or several seasonal periods."""
    wanted = sorted({*calendar_periods, period} - {1} if periods is None else {*periods})
    usable = [m for m in wanted if len(y) >= 2 * m]
    y = y[-max(_LONGEST, math.ceil(3 * max(usable, default=0))) :]
    size = float(np.abs(y).max()) or 1.0
    y = y / size
    if np.ptp(y) <= 1e-14:
        return last_value(y, size, horizon, quantiles, "constant")
    if len(y) < _SHORTEST:
        return last_value(y, size, horizon, quantiles, "too short for TBATS")

    cycle = max(period, math.ceil(min(usable, default=1)))
    model = _search(y, usable, steps=max(4 * cycle, 20))
    rows = model.predict(horizon, np.r_[0.0, intervals.deviates(quantiles)]) * size
    reason = "under two cycles of a period" if usable != wanted else None
    spread = rows[:, 1:] if len(quantiles) else None
    return Forecast(rows[:, 0], spread, simplified(model.name(usable), reason))


def _search(y: Floats, periods: Sequence[float], steps: int) -> _Model:
    """Choose the harmonics and the transformation, then the trend, then the ARMA orders.

    A model whose interval explodes within `steps` steps loses to any model whose interval does not.
    """

    def rank(model: _Model) -> tuple[bool, float]:
        reach = np.abs(model.predict(steps, _DEVIATES_99)).max()
        return not reach <= _MAX_REACH, model.aicc

    k = kernels.tbats
    transforms = [box_cox.IDENTITY]
    if y.min() > 0:
        transforms.append(box_cox.choose(y, 1, power=0.0))
        guerrero = box_cox.choose(y, round(min(periods, default=1)))
        if 0.1 <= guerrero.power < 0.9:  # Otherwise it is close to one of the other two.
            transforms.append(guerrero)
    best = min((_fit(_choose_harmonics(_Series.of(y, t), periods)) for t in transforms), key=rank)

    candidates = [best]
    for trend in ("damped", "linear"):
        params = best.params.copy()
        params[k.BETA], params[k.PHI] = 0.0, 0.95 if trend == "damped" else 1.0
        candidates.append(_fit(replace(best, trend=trend, params=params)))
    best = min(candidates, key=rank)

    # Either the level or an AR term can explain persistence, and each gives a local optimum.
    params = best.params.copy()
    params[k.ALPHA], params[k.BETA], params[k.AR], params[k.GAMMA :] = 0.02, 0.0, 0.7, 0.0
    candidates = [_fit(replace(best, p=1, params=params))]
    while True:
        if best.p < k.MAX_ORDER:
            candidates.append(_fit(replace(best, p=best.p + 1)))
        if best.q < k.MAX_ORDER:
            candidates.append(_fit(replace(best, q=best.q + 1)))
        winner = min([best, *candidates], key=rank)
        if winner is best:
            return best
        best, candidates = winner, []


def _choose_harmonics(series: _Series, periods: Sequence[float]) -> _Model:
    """Fit fixed seasons with many harmonics, and keep as many of each period as AICc supports.

    With fixed seasons, the harmonics are regressors. So one Cholesky factor per period gives the
    sum of squares for every number of them.
    """
    k, n = kernels.tbats, len(series.values)
    frequencies, seasons = _harmonics(periods, n)
    angles = 2 * np.pi * frequencies
    params = np.zeros(k.GAMMA + 2 * len(periods))
    params[k.ALPHA] = 0.3
    turns = np.column_stack([np.cos(angles), np.sin(angles)])
    model = _Model(series, turns, seasons, params, fixed_seasons=True)
    if len(seasons):
        model = _fit(model)
        effects, errors = _regression(model)
        gram, moments = _gram(effects), errors @ effects
        owners = np.r_[-1, -1, np.repeat(seasons, 2)]
        kept = np.ones(len(owners), dtype=bool)
        for season in reversed(range(len(periods))):
            others = np.flatnonzero(kept & (owners != season))
            own = np.flatnonzero(owners == season)
            order = np.r_[others, own]
            gains = np.linalg.solve(np.linalg.cholesky(gram[np.ix_(order, order)]), moments[order])
            # Subtracting from the total leaves rounding error, so we ignore differences below it.
            total = errors @ errors
            squares = np.maximum(total - np.cumsum(gains**2), 1e-9 * total)
            scores = [
                _aicc(squares[columns - 1], n, columns)
                for columns in range(len(others), len(order) + 1, 2)
            ]
            kept[own[2 * int(np.argmin(scores)) :]] = False
        turns, seasons = turns[kept[2::2]], seasons[kept[2::2]]
    return _Model(series, turns, seasons, model.params)


def _harmonics(periods: Sequence[float], n: int) -> tuple[Floats, Ints]:
    """Return the frequencies to consider, and the position of each one's period.

    A frequency is left out if n values cannot separate it from one of a shorter period. For
    example, the seventh harmonic of the week is the first harmonic of the day.
    """
    frequencies: list[float] = []
    seasons: list[int] = []
    for season, period in enumerate(periods):
        own = (j / period for j in range(1, int(period / 2) + 1))
        distinct = (f for f in own if all(abs(f - other) * n > 0.5 for other in frequencies))
        new = list(itertools.islice(distinct, min(_MAX_HARMONICS, n // (4 * len(periods)))))
        frequencies += new
        seasons += [season] * len(new)
    return np.array(frequencies), np.array(seasons, dtype=np.int64)


def _fit(model: _Model) -> _Model:
    """Estimate the seed states and the parameters in turn, starting from `model.params`."""
    k, y = kernels.tbats, model.series.values
    model = replace(model, params=model.params.copy())
    bounds = np.tile([-0.98, 0.98], (len(model.params), 1))
    bounds[[k.ALPHA, k.BETA, k.PHI]] = (0.0, 1.5), (0.0, 0.5), (0.8, 0.98)
    bounds[k.GAMMA :] = -0.2, 0.2
    free = np.array(model.free, dtype=np.int64)
    model = _with_best_seeds(model)
    for _ in range(2):
        sigma = math.sqrt(model.squares / len(y))
        k.improve(y, model.params, model.seeds, *model.structure, free, bounds, sigma)
        model = _with_best_seeds(model)
    return model


def _with_best_seeds(model: _Model) -> _Model:
    effects, errors = _regression(model)
    seeds = np.linalg.solve(_gram(effects), errors @ effects)
    errors -= effects @ seeds
    return replace(model, seeds=seeds, squares=float(errors @ errors))


def _regression(model: _Model) -> tuple[Floats, Floats]:
    """The errors are linear in the seeds. Return the regressors, and the errors for zero seeds."""
    k, y = kernels.tbats, model.series.values
    effects = k.seed_effects(len(y), model.params, *model.structure)
    errors = k.run(y, model.params, np.zeros(effects.shape[1]), *model.structure, 0)
    return effects, errors[:, 0].copy()


def _gram(effects: Floats) -> Floats:
    """Return X'X with a small ridge, because some seeds have no effect, such as an unused slope."""
    gram = effects.T @ effects
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-11) + 1e-11
    return gram


def _aicc(squares: float, n: int, estimates: int) -> float:
    if n <= estimates + 2 or not squares < math.inf:
        return math.inf
    return n * math.log(max(squares / n, _EXACT)) + 2 * (estimates + 1) * n / (n - estimates - 2)
