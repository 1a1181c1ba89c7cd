"""Applying metrics to all of a method's forecasts."""

import itertools
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from harness.arrays import Bools, Floats, Ints
from harness.data.panel import Group
from harness.data.windows import BLOCK_VALUES, Windows
from harness.errors import HarnessError
from harness.scoring.conventions import as_scored
from harness.scoring.metrics import Metric
from harness.scoring.overrides import overridden
from harness.scoring.scales import SCALES, scales


class Scorer:
    def __init__(
        self,
        windows: Windows,
        metrics: Sequence[Metric],
        conventions: Sequence[str] = (),
        overrides: Sequence[str] = (),
    ) -> None:
        basis = overridden(windows, overrides)
        self.windows, self.metrics = basis.actuals, metrics
        self._conventions, self._scales = conventions, {}
        if any(name in metric.inputs for metric in metrics for name in SCALES):
            self._scales = scales(basis.scales, "short_scale" in conventions)
        self._by_kind: dict[bool, list[Metric]] = {}  # by whether they score quantiles
        for metric in metrics:
            if not metric.whole_series:
                self._by_kind.setdefault("quantiles" in metric.inputs, []).append(metric)

    def score(self, values: Floats, step: int | None = None) -> dict[str, Floats]:
        """By metric, a score per window, over the horizon or at one step. NaN if no forecast."""
        scores = {metric.name: np.empty(len(self.windows)) for metric in self.metrics}
        for _, block in self.windows.blocks():
            rows = np.arange(block.start, block.stop)
            for name, own in self._of_rows(rows, values[block], step).items():
                scores[name][block] = own
        for metric in self.metrics:
            if metric.whole_series:
                scores[metric.name] = self._by_series(metric, values, step)
        return scores

    def condense(self, rows: Ints, values: Floats) -> Floats:
        """For a run that keeps scores only: some windows' scores, in place of their steps."""
        scores = np.empty((len(rows), len(self.metrics), 1))
        size = max(BLOCK_VALUES // values[0].size, 1)
        edges = {*range(0, len(rows), size), len(rows)}
        edges |= {*(1 + np.flatnonzero(np.diff(self.windows.group_codes[rows]))).tolist()}
        for own in itertools.starmap(slice, itertools.pairwise(sorted(edges))):
            found = self._of_rows(rows[own], values[own], None)
            scores[own, :, 0] = np.transpose([found[metric.name] for metric in self.metrics])
        return scores

    def _of_rows(self, rows: Ints, values: Floats, step: int | None) -> dict[str, Floats]:
        """`rows` are of one group."""
        group = self.windows.panel.groups[self.windows.group_codes[rows[0]]]
        steps = slice(step - 1, min(step, group.horizon)) if step else slice(group.horizon)
        actual = self.windows.actuals(rows, group.horizon, steps)
        forecasts = as_scored(values[:, steps], self.windows.levels, self._conventions)
        scores = {metric.name: np.full(len(rows), np.nan) for metric in self.metrics}
        has_actual = ~np.isnan(actual).all(axis=1)
        for probabilistic, metrics in self._by_kind.items():
            # A forecast has all its steps, or none.
            usable = has_actual & ~np.isnan(forecasts[:, :1, -probabilistic]).all(axis=1)
            given = (actual, forecasts) if usable.all() else (actual[usable], forecasts[usable])
            if usable.any():
                for metric in metrics:
                    scores[metric.name][usable] = self.apply(metric, group, rows[usable], *given)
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
