"""Cutting a request out of the panel: the histories, and whatever else its methods ask for."""

from collections.abc import Sequence

import numpy as np

from harness.arrays import Ints, Ragged
from harness.contract.inputs import Covariates
from harness.contract.method import Method
from harness.contract.request import Request
from harness.data import visibility
from harness.data.panel import gather, offsets_of, ranges
from harness.data.protocol import Protocol
from harness.data.windows import Windows


def cut(windows: Windows, rows: Ints, methods: Sequence[Method], protocol: Protocol) -> Request:
    """`rows` are of one group."""
    panel, code = windows.panel, windows.group_codes[rows[0]]
    parts = [part for method in methods for part in method.family()]
    # The histories of one series overlap, so it travels once: from its earliest to its latest.
    series, owners = np.unique(windows.series[rows], return_inverse=True)
    origins, lengths = windows.origins[rows], windows.lengths[rows]
    first, last = np.full_like(series, origins.max()), np.zeros_like(series)
    np.minimum.at(first, owners, origins - lengths)
    np.maximum.at(last, owners, origins)
    values = gather(panel.values, panel.offsets[series] + first, last - first)
    ends = (offsets_of(last - first)[:-1] - first)[owners] + origins
    gaps_before = np.searchsorted(np.flatnonzero(np.isnan(values)), [ends - lengths, ends])
    times = later_times = covariates = None
    if any(part.dated or "times" in part.supplied for part in parts):
        stamps = panel.stamps(code, series.repeat(last - first), ranges(first, last - first))
        times = Ragged(stamps, ends - lengths, ends)
        steps = np.full_like(lengths, panel.groups[code].horizon)
        ahead = panel.stamps(code, windows.series[rows].repeat(steps), ranges(origins, steps))
        later_times = Ragged(ahead, offsets_of(steps)[:-1], offsets_of(steps)[1:])
    predictors = _predictors(windows, code, parts)
    if (len(predictors) or panel.covariates.names) and any(
        "covariates" in p.supplied for p in parts
    ):
        covariates = [_covariates(windows, row, predictors) for row in rows.tolist()]
    return Request(
        Ragged(values, ends - lengths, ends),
        (gaps_before[0] < gaps_before[1]).tolist(),
        windows.ids.take(rows).to_pylist(),
        origins.tolist(),
        panel.groups[code].horizon,
        panel.groups[code].period,
        np.array(windows.levels),
        protocol.seed,
        times=times,
        later_times=later_times,
        covariates=covariates,
        n_predictors=max(len(predictors) - 1, 0),
        unbounded=protocol.unbounded,
        periods=calendar.periods if (calendar := panel.calendars[code]).is_dated else None,
        slots=_slots(windows, rows, code),
    )


def _slots(windows: Windows, rows: Ints, code: int) -> list[Ints] | None:
    panel = windows.panel
    calendar, group = panel.calendars[code], panel.groups[code]
    if calendar.opening is None or not 1 < group.period == calendar.period:
        return None
    lengths = windows.lengths[rows]
    starts = panel.starts[windows.series[rows]] + (windows.origins[rows] - lengths) * calendar.step
    return list(map(calendar.slots, starts, lengths + group.horizon, strict=True))


def sizes(windows: Windows, code: int, methods: Sequence[Method]) -> tuple[int, int]:
    """The numbers in a chunk besides its series: for each value of a history, and each window."""
    horizon, depth = windows.panel.groups[code].horizon, windows.shape[2]
    parts = [part for method in methods for part in method.family()]
    per_value = len(_predictors(windows, code, parts)) + bool(windows.panel.calendars[code].opening)
    if any("covariates" in part.supplied for part in parts):
        per_value += len(windows.panel.covariates.names)
    per_step = depth + sum(
        (len(m.members) + 1) * (len(m.backtest_lags(horizon)) + depth)
        for m in methods
        if m.schedule
    )
    return per_value, horizon * per_step + len(methods)


def _predictors(windows: Windows, code: int, methods: Sequence[Method]) -> Ints:
    if any(method.takes_predictors for method in methods):
        return visibility.predictors_of(windows, code)
    return np.empty(0, np.int64)


def _covariates(windows: Windows, row: int, predictors: Ints) -> Covariates:
    panel, series, cut = windows.panel, windows.series[row], windows.cuts[row]
    origin, length = windows.origins[row], windows.lengths[row]
    names, known, columns = panel.covariates
    horizon = panel.groups[windows.group_codes[row]].horizon
    others, past_names = predictors[predictors != series], names
    past = [np.empty((length, 0)), *(column[cut - length : cut] for column in columns)]
    if len(others):
        past[0] = visibility.beside(panel, others, series, origin - length, origin)
        past_names = (*panel.ids.take(others).to_pylist(), *names)
    future = np.full((horizon, known), np.nan)
    end = min(cut + horizon, panel.offsets[series + 1])  # a series that is only seen may end sooner
    for k, column in enumerate(columns[len(names) - known :]):
        future[: end - cut, k] = column[cut:end]
    return Covariates(np.column_stack(past), future, past_names, names[len(names) - known :])
