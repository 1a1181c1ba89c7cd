"""Cutting a chunk out of the panel: the histories, and whatever else its methods ask for."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness.arrays import Ints
from harness.contract.inputs import Covariates
from harness.contract.method import Method
from harness.data import visibility
from harness.data.panel import ranges
from harness.data.windows import Windows
from harness.engine.members import Found
from harness.engine.work import Chunk


def cut(
    windows: Windows, rows: Ints, methods: Sequence[Method], seed: int, found: Mapping[str, Found]
) -> Chunk:
    """`rows` are of one group. `found` has, by label, the forecasts of a method's members."""
    panel, code = windows.panel, windows.group_codes[rows[0]]
    group, times = panel.groups[code], None
    if any(method.dated or "times" in method.supplied for method in methods):
        lengths = windows.lengths[rows]
        positions = ranges(windows.origins[rows] - lengths, lengths)
        times = panel.stamps(code, windows.series[rows].repeat(lengths), positions)
    informed = any("covariates" in method.supplied for method in methods)
    predictors = _predictors(windows, code, methods)
    return Chunk(
        *windows.histories(rows),
        windows.ids.take(rows).to_pylist(),
        windows.origins[rows].tolist(),
        group.horizon,
        group.period,
        seed,
        np.array(windows.levels),
        _covariates(windows, rows, predictors) if informed else None,
        len(predictors),
        times,
        {m.label: found[m.label].members(windows, rows) for m in methods if m.schedule},
    )


def extra_values(windows: Windows, code: int, methods: Sequence[Method]) -> tuple[int, int]:
    """How many numbers come with each value of a history, and with each step ahead."""
    horizon = windows.panel.groups[code].horizon
    per_step = sum(
        (len(m.members) + 1) * (len(m.backtest_lags(horizon)) + windows.shape[2])
        for m in methods
        if m.schedule
    )
    return len(windows.panel.covariates.names) + len(_predictors(windows, code, methods)), per_step


def _predictors(windows: Windows, code: int, methods: Sequence[Method]) -> Ints:
    wanted = any(m.predictors and "covariates" in m.supplied and not m.panel for m in methods)
    return visibility.predictors_of(windows, code) if wanted else np.empty(0, np.int64)


def _covariates(windows: Windows, rows: Ints, predictors: Ints) -> Covariates:
    panel, series, origins = windows.panel, windows.series[rows], windows.origins[rows]
    names, known, columns = panel.covariates
    past = [np.empty((windows.lengths[rows].sum(), 0))]
    past += [windows.histories(rows, column)[0] for column in columns]
    if len(predictors):
        spans = zip(series, origins - windows.lengths[rows], origins, strict=True)
        past.insert(0, np.vstack([visibility.beside(panel, predictors, *span) for span in spans]))
    ahead = windows.cuts[rows, None] + np.arange(panel.groups[panel.group_codes[series[0]]].horizon)
    inside = (ahead < panel.offsets[series + 1, None]).ravel()  # a series only seen may end sooner
    future = np.full((len(inside), known), np.nan)
    for k, column in enumerate(columns[len(names) - known :]):
        future[inside, k] = column[ahead.ravel()[inside]]
    past_names = (*panel.ids.take(predictors).to_pylist(), *names)
    return Covariates(np.column_stack(past), future, past_names, names[len(names) - known :])
