"""Laying a panel's series side by side, for the models that forecast them as one system."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.contract.request import Request
from harness.errors import NotEntered
from harness.methods.common import intervals
from harness.methods.common.validation import moves_too_fast
from harness.methods.econometric.stationarity import autoregression_instead
from harness.threads import one_thread

_MAX_SERIES = 2000
# A series that ends up to this many steps early repeats its last value. An older one is left out.
_MAX_DELAY = 3
_SHORTEST = 16
_REDUCED = "too few values for the lags or factors asked"


class Solution(NamedTuple):
    points: Floats  # by step and column
    variances: Floats | None
    model: str
    reduced: bool = False  # whether it has fewer lags or factors than were asked for


class CannotFit(Exception):
    """The model cannot be fitted to these columns. The argument says why."""


# A solver takes standardised columns and the positions of those that it must forecast.
type Solver = Callable[[Floats, Ints], Solution]


def forecast(solve: Solver, request: Request, keep_all: bool = False) -> list[Forecast]:
    """Forecast the targets jointly. If that fails for one, it gets its own autoregression.

    With `keep_all`, no series is left out for starting late.
    """
    found: dict[int, Forecast] = {}
    horizon, period, levels = request.horizon, request.period, request.levels
    for matrix, included, wanted, note in _systems(request, keep_all):
        centres, units = matrix.mean(axis=0), matrix.std(axis=0)
        varies = np.ptp(matrix, axis=0) > 1e-13 * np.abs(matrix).max(axis=0)
        solved, reason = wanted[varies[wanted]], "constant"
        try:
            if len(matrix) < _SHORTEST or varies.sum() < 2:
                raise CannotFit("too short" if len(matrix) < _SHORTEST else "no other series")
            columns = (matrix - centres)[:, varies] / units[varies]
            positions = np.cumsum(varies)[solved] - 1
            with one_thread(), np.errstate(all="ignore"):
                points, variances, model, reduced = solve(columns, positions)
            if moves_too_fast(points, columns[:, positions]):
                raise CannotFit("explosive")
            model = simplified(f"{model} of {varies.sum()} series", _REDUCED if reduced else note)
            for k, j in enumerate(solved.tolist()):
                point, spread = centres[j] + units[j] * points[:, k], None
                if variances is not None:
                    spread = intervals.normal(point, variances[:, k] * units[j] ** 2, levels)
                found[included[j]] = Forecast(point, spread, model)
        except (CannotFit, np.linalg.LinAlgError) as error:
            reason = str(error) if isinstance(error, CannotFit) else "the series are collinear"
        for i in set(included[wanted]) - found.keys():
            found[i] = autoregression_instead(request.histories[i], horizon, period, levels, reason)
    return [found[i] for i in request.targets]


def stacked(each: Sequence[Forecast]) -> Forecast:
    """Join the forecasts of several series into one Forecast."""
    spreads = np.array([one.quantiles for one in each]) if each[0].quantiles is not None else None
    return Forecast(np.array([one.point for one in each]), spreads, [one.model for one in each])


def _systems(request: Request, keep_all: bool) -> Iterator[tuple[Floats, Ints, Ints, str]]:
    """Yield matrices without gaps, each with its series, its target columns and a note.

    A matrix ends at its targets' last observed value, and starts where it gets the most values.
    A target that starts later than that gets a shorter one.
    """
    series, targets = request.histories, np.array(request.targets)
    if len(series) > _MAX_SERIES:
        raise NotEntered(f"it takes at most {_MAX_SERIES:,} series")
    times = [request.times_of(i) for i in range(len(series))]
    all_times = np.unique(np.concatenate(times))
    first, last = (np.searchsorted(all_times, [own[end] for own in times]) for end in (0, -1))
    cutoffs = last + (request.steps_cut or 0)
    delays, contiguous = cutoffs.max() - cutoffs, last - first + 1 == [*map(len, series)]
    if (
        delays[targets].any()
        or 2 * np.sum(delays <= _MAX_DELAY) <= len(series)
        or not contiguous.all()
    ):
        raise NotEntered("the series are not aligned: they do not cover the same times")
    for end in np.unique(last[targets]).tolist():
        current = (last >= end - _MAX_DELAY) & (first <= end)
        note = "a series that ends early is held or left out" if last.min() < end else ""
        pending = np.isin(np.arange(len(series)), targets) & (last == end)
        while pending.any():
            starts = np.unique(first[current & (first >= first[pending].min())])
            counts = np.searchsorted(np.sort(first[current]), starts, side="right")
            start = starts[-1 if keep_all else np.argmax(counts * (end + 1 - starts))]
            included = np.flatnonzero(current & (first <= start))
            span = np.arange(start, end + 1)
            columns = [series[i].take(span - first[i], mode="clip") for i in included.tolist()]
            yield np.column_stack(columns), included, np.flatnonzero(pending[included]), note
            pending[included] = False


def variances_from(responses: Floats) -> Floats:
    """Return variances by step and series, from impulse responses by step, series and shock."""
    return np.cumsum(np.square(responses).sum(axis=2), axis=0)
