"""Laying a panel's series side by side, for the models that forecast them as one system."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecast, simplified
from harness.errors import NotEntered
from harness.methods.common import intervals
from harness.methods.common.validation import outruns
from harness.methods.econometric.stationarity import autoregression_instead
from harness.threads import one_thread

MOST_SERIES = 2000
_LATE = 3  # steps: a series published so late is held at its last value, and a later one left out
_SHORTEST = 16
_CUT = "too few values for the lags or factors asked"


class Solution(NamedTuple):
    points: Floats  # by step and column
    variances: Floats | None
    model: str
    cut: bool = False  # whether it has fewer lags or factors than were asked for


class Unsuited(Exception):
    """The model cannot be fitted to these columns. The argument says why."""


# From standardised columns and the positions of those to forecast, which alone it returns.
type Solver = Callable[[Floats, Ints], Solution]


def forecast(
    solve: Solver,
    series: Sequence[Floats],
    times: Sequence[Any],
    targets: Ints,
    horizon: int,
    period: int,
    levels: Floats,
    keep_all: bool = False,
) -> list[Forecast]:
    """A target that no system can forecast gets its own autoregression.

    With `keep_all`, no series is left out for starting late.
    """
    found: dict[int, Forecast] = {}
    for matrix, members, wanted, stale in _systems(series, times, targets, keep_all):
        centres, units = matrix.mean(axis=0), matrix.std(axis=0)
        varies = np.ptp(matrix, axis=0) > 1e-13 * np.abs(matrix).max(axis=0)
        solved, reason = wanted[varies[wanted]], "constant"
        try:
            if len(matrix) < _SHORTEST or varies.sum() < 2:
                raise Unsuited("too short" if len(matrix) < _SHORTEST else "no other series")
            columns = (matrix - centres)[:, varies] / units[varies]
            positions = np.cumsum(varies)[solved] - 1
            with one_thread(), np.errstate(all="ignore"):
                points, variances, model, cut = solve(columns, positions)
            if outruns(points, columns[:, positions]):
                raise Unsuited("explosive")
            model = simplified(f"{model} of {varies.sum()} series", _CUT if cut else stale)
            for k, j in enumerate(solved.tolist()):
                point, spread = centres[j] + units[j] * points[:, k], None
                if variances is not None:
                    spread = intervals.normal(point, variances[:, k] * units[j] ** 2, levels)
                found[members[j]] = Forecast(point, spread, model)
        except (Unsuited, np.linalg.LinAlgError) as error:
            reason = str(error) if isinstance(error, Unsuited) else "the series are collinear"
        for i in set(members[wanted]) - found.keys():
            found[i] = autoregression_instead(series[i], horizon, period, levels, reason)
    return [found[i] for i in targets]


def stacked(each: Sequence[Any]) -> Forecast:
    """One Forecast of several series, from one of each."""
    spreads = np.array([one.quantiles for one in each]) if each[0].quantiles is not None else None
    return Forecast(np.array([one.point for one in each]), spreads, [one.model for one in each])


def _systems(
    series: Sequence[Floats], times: Sequence[Any], targets: Ints, keep_all: bool
) -> Iterator[tuple[Floats, Ints, Ints, str]]:
    """Complete matrices, each with its series and the columns of those that it is to forecast.

    The first is the one with most values. A target that starts later gets a later, shorter one.
    """
    if len(series) > MOST_SERIES:
        raise NotEntered(f"it takes at most {MOST_SERIES:,} series")
    clock = np.unique(np.concatenate(times))
    first, last = (np.searchsorted(clock, [own[end] for own in times]) for end in (0, -1))
    current = last >= len(clock) - 1 - _LATE
    in_step = last - first + 1 == [*map(len, series)]
    if (
        (last[targets] < len(clock) - 1).any()
        or 2 * current.sum() <= len(series)
        or not in_step.all()
    ):
        raise NotEntered("the series are not aligned: they do not cover the same times")
    stale = "a series that ends early is held or left out" * bool(last.min() < len(clock) - 1)
    waiting = np.isin(np.arange(len(series)), targets)
    while waiting.any():
        starts = np.unique(first[current & (first >= first[waiting].min())])
        counts = np.searchsorted(np.sort(first[current]), starts, side="right")
        start = starts[-1 if keep_all else np.argmax(counts * (len(clock) - starts))]
        members = np.flatnonzero(current & (first <= start))
        held = [
            np.append(series[i], series[i][-1:].repeat(len(clock) - 1 - last[i]))
            for i in members.tolist()
        ]
        matrix = np.column_stack([y[start - len(clock) :] for y in held])
        yield matrix, members, np.flatnonzero(waiting[members]), stale
        waiting[members] = False


def variances_from(responses: Floats) -> Floats:
    """By step and series, from the responses to unit shocks: by step, series and shock."""
    return np.cumsum(np.square(responses).sum(axis=2), axis=0)
