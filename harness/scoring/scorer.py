"""Applying metrics to all of a method's forecasts."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from harness.arrays import Bools, Floats, Ints
from harness.contract import seasons
from harness.data.panel import Group
from harness.data.windows import Windows
from harness.errors import HarnessError
from harness.scoring.metrics import Metric
from harness.scoring.overrides import overridden


def scales(windows: Windows) -> dict[str, Floats]:
    """Mean absolute and squared difference at the MASE lag, over each history's observed pairs.

    NaN where there are none, or all are zero.
    """
    absolute, squared = np.empty(len(windows)), np.empty(len(windows))
    for group, rows in windows.blocks(whole_histories=True):
        lag, starts = group.mase_lag, windows.panel.offsets[windows.series[rows]]
        pairs = np.maximum(windows.origins[rows] - lag, 0)
        values = windows.panel.values[starts[0] : (starts + windows.origins[rows]).max()]
        # Differences that straddle two series or an origin fall between the stretches summed.
        terms = np.zeros(len(values) + 1)
        np.subtract(values[lag:], values[:-lag], out=terms[: max(len(values) - lag, 0)])
        edges = np.column_stack([starts, starts + pairs]).ravel() - starts[0]
        counts = pairs.astype(np.float64)
        if (missing := np.isnan(terms)).any():
            terms[missing] = 0
            counts -= np.add.reduceat(missing, edges, dtype=np.int64)[::2]
        counts[pairs == 0] = np.nan
        with np.errstate(all="ignore"):
            absolute[rows] = np.add.reduceat(np.abs(terms, out=terms), edges)[::2] / counts
            squared[rows] = np.add.reduceat(np.square(terms, out=terms), edges)[::2] / counts
    _pair_by_weekday(windows, absolute, squared)
    absolute[absolute == 0] = squared[squared == 0] = np.nan
    return {"scale": absolute, "squared_scale": squared}


def _pair_by_weekday(windows: Windows, absolute: Floats, squared: Floats) -> None:
    """Across a holiday, a seasonal lag by position would pair two different weekdays."""
    panel = windows.panel
    for group, block in windows.by_group():
        calendar = panel.calendars[panel.groups.index(group)]
        if calendar.opening is None or calendar.period == 1 or group.mase_lag % calendar.period:
            continue
        edges = block.start + np.flatnonzero(np.diff(windows.series[block], prepend=-1, append=-1))
        for rows in map(slice, edges[:-1], edges[1:], strict=True):
            series, origins = windows.series[rows.start], windows.origins[rows]
            y = panel.values[panel.offsets[series] :][: origins[-1]]
            slots = calendar.slots(panel.starts[series], len(y))
            if seasons.has_pattern(y[: origins[0]], slots[: origins[0]], calendar.period):
                changes = np.abs(seasons.paired_changes(y, slots, group.mase_lag))
                with np.errstate(all="ignore"):
                    counts = np.cumsum(~np.isnan(changes))[origins - 1]
                    absolute[rows] = np.nancumsum(changes)[origins - 1] / counts
                    squared[rows] = np.nancumsum(np.square(changes))[origins - 1] / counts


class Scorer:
    def __init__(
        self, windows: Windows, metrics: Sequence[Metric], overrides: Sequence[str] = ()
    ) -> None:
        basis = overridden(windows, overrides)
        self.windows, self.metrics = basis.actuals, metrics
        self._scales = scales(basis.scales)
        self._by_kind: dict[bool, list[Metric]] = {}  # by whether they score quantiles
        for metric in metrics:
            if not metric.whole_series:
                self._by_kind.setdefault("quantiles" in metric.inputs, []).append(metric)

    def score(self, values: Floats, step: int | None = None) -> dict[str, Floats]:
        """By metric, a score per window, over the horizon or at one step. NaN if no forecast."""
        scores = {metric.name: np.full(len(self.windows), np.nan) for metric in self.metrics}
        for group, block in self.windows.blocks():
            steps = slice(step - 1, min(step, group.horizon)) if step else slice(group.horizon)
            actual = self.windows.actuals(block, group.horizon, steps)
            forecasts = values[block, steps]
            for probabilistic, metrics in self._by_kind.items():
                usable = (~np.isnan(actual) & ~np.isnan(forecasts[:, :, -probabilistic])).any(1)
                rows = block.start + np.flatnonzero(usable)
                given = (actual, forecasts) if usable.all() else (actual[usable], forecasts[usable])
                if len(rows):
                    for metric in metrics:
                        scores[metric.name][rows] = self.apply(metric, group, rows, *given)
        for metric in self.metrics:
            if metric.whole_series:
                scores[metric.name] = self._by_series(metric, values, step)
        return scores

    def _by_series(self, metric: Metric, values: Floats, step: int | None) -> Floats:
        """Each window gets the score of its series, so that their mean is that too."""
        windows, scores = self.windows, np.full(len(self.windows), np.nan)
        edges = np.flatnonzero(np.diff(windows.series, prepend=-1, append=-1))
        for rows in map(slice, edges[:-1], edges[1:], strict=True):
            horizon = windows.panel.groups[windows.group_codes[rows.start]].horizon
            steps = slice(step - 1, min(step, horizon)) if step else slice(horizon)
            if not np.isnan(forecast := values[rows, steps, 0]).any():
                scores[rows] = metric.function(windows.actuals(rows, horizon, steps), forecast)
        return scores

    def apply(
        self, metric: Metric, group: Group, rows: Ints, actual: Floats, forecasts: Floats
    ) -> Floats:
        actual, forecasts = actual.view(), forecasts.view()
        actual.flags.writeable = forecasts.flags.writeable = False  # the next metric needs them
        forecast = forecasts[:, :, 0]
        inputs: dict[str, Any] = {k: v[rows] for k, v in self._scales.items() if k in metric.inputs}
        if "history" in metric.inputs:
            values, offsets = replace(self.windows, spans=None).histories(rows)
            inputs["history"] = np.split(values, offsets[1:-1])
        if "quantiles" in metric.inputs:
            inputs["quantiles"] = forecasts[:, :, 1:]
        fixed: dict[str, Any] = {"period": group.mase_lag, "levels": np.array(self.windows.levels)}
        fixed = {key: value for key, value in fixed.items() if key in metric.inputs}

        def one(i: int, seen: Bools) -> float:
            own = {k: v[i][seen] if k == "quantiles" else v[i] for k, v in inputs.items()}
            return float(metric.function(actual[i, seen], forecast[i, seen], **own, **fixed))

        # Standard output is for the tables. (Built-ins run in threads, and print nothing.)
        quiet = nullcontext() if metric.is_built_in else redirect_stdout(sys.stderr)
        try:
            with np.errstate(all="ignore"), metric.scope, quiet:
                if metric.vectorised:
                    result = metric.function(actual, forecast, **inputs, **fixed)
                else:
                    result = [one(i, seen) for i, seen in enumerate(~np.isnan(actual))]
                return np.asarray(result, dtype=np.float64).reshape(len(rows))
        except (Exception, SystemExit) as error:
            raise HarnessError(
                f"Metric {metric.name!r} failed in group {group.name} ({type(error).__name__}: "
                f"{error}). It must return one number for each forecast, "
                "or NaN where it is undefined."
            ) from error

    def rehearse(self) -> None:
        """Try the metrics on a stand-in forecast, to refuse a broken one before the work."""
        group, block = next(self.windows.blocks())
        block = slice(block.start, min(block.start + 2, block.stop))
        actual = self.windows.actuals(block, group.horizon)
        forecast = np.nan_to_num(actual) + np.arange(1, group.horizon + 1)
        forecasts = forecast[:, :, None] + np.arange(self.windows.shape[2])
        for metric in self.metrics:
            if "quantiles" in metric.inputs and not self.windows.levels:
                raise HarnessError(f"Metric {metric.name!r} scores quantiles. Give --quantiles.")
            if not metric.whole_series:
                self.apply(metric, group, np.arange(block.start, block.stop), actual, forecasts)
