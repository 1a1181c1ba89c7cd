"""Figures that a user asks for by name: chosen series, and the calibration of quantiles."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from harness.arrays import Ints
from harness.errors import HarnessError, unknown, whole_number
from harness.report.comparison.contest import Contest
from harness.report.figures import COLOURS, INK, STYLE, short
from harness.report.tables import number, title
from harness.scoring.leaderboard import badness

_MOST_SERIES, _COLUMNS = 48, 3


@matplotlib.rc_context(STYLE)
def series(contest: Contest, ids: Sequence[str] | None, against_second: bool, count: int) -> Figure:
    """Each series is drawn at one origin: the one that sets its place, or else its last."""
    windows, labels = contest.snapshot.windows(values=True), contest.scores.labels
    rows = _worst(contest, against_second, count) if ids is None else _named(contest, ids)
    if not 0 < len(rows) <= _MOST_SERIES:
        raise HarnessError(f"A plot takes 1 to {_MOST_SERIES} series with scores; got {len(rows)}.")
    forecasts = [contest.snapshot.values(label, windows)[rows] for label in labels]
    shape = -(-len(rows) // _COLUMNS), min(len(rows), _COLUMNS)
    figure = Figure((1.5 + 3.4 * shape[1], 2.5 * shape[0]), layout="constrained")
    for place, row in enumerate(rows.tolist()):
        axes, code = figure.add_subplot(*shape, place + 1), windows.group_codes[row]
        group, origin = windows.panel.groups[code], windows.origins[row]
        positions = np.arange(
            max(origin - max(4 * group.horizon, 3 * group.period, 24), 0), origin + group.horizon
        )
        times = windows.panel.stamps(code, np.full_like(positions, windows.series[row]), positions)
        axes.plot(
            times,
            windows.panel.values[windows.cuts[row] - origin + positions],
            color=INK,
            linewidth=0.9,
        )
        ahead, lines = times[-group.horizon :], []
        for k, values in enumerate(each[place, : group.horizon] for each in forecasts):
            colour = COLOURS[k % len(COLOURS)]
            lines += axes.plot(ahead, values[:, 0], "-" if len(ahead) > 1 else ".", color=colour)
            if values.shape[1] > 2 and len(labels) <= 2:
                axes.fill_between(
                    ahead, values[:, 1], values[:, -1], color=colour, alpha=0.15, linewidth=0
                )
        scores = " / ".join(map(number, contest.scores.values[contest.metric][:, row]))
        about = f": {title(contest.metric)} {scores}" if len(labels) <= 3 else ""
        axes.set_title(f"{windows.ids[row].as_py():.24}{about}", loc="left", fontsize=9)
        axes.tick_params(axis="x", labelrotation=30 if times.dtype.kind == "M" else 0)
    figure.legend(lines, [*map(short, labels)], loc="outside right upper")
    return figure


def _worst(contest: Contest, against_second: bool, count: int) -> Ints:
    losses = badness(contest.scores.values[contest.metric], contest.best)
    behind = losses[0] - losses[1] if against_second else losses[0]
    order = np.argsort(-behind, kind="stable")[: np.count_nonzero(~np.isnan(behind))]
    first = np.unique(contest.scores.windows.series[order], return_index=True)[1]
    return order[np.sort(first)][: whole_number("count", count)]


def _named(contest: Contest, ids: Sequence[str]) -> Ints:
    windows, wanted = contest.scores.windows, pa.array([*map(str, ids)], pa.string())
    from_end = pc.index_in(wanted, windows.ids[::-1])
    if from_end.null_count:
        raise unknown(
            "series",
            wanted.filter(from_end.is_null())[0].as_py(),
            windows.ids.unique()[:20].to_pylist(),
        )
    return len(windows) - 1 - from_end.to_numpy().astype(np.int64)


@matplotlib.rc_context(STYLE)
def calibration(rates: pd.DataFrame) -> Figure:
    """`rates` has a row per method and a column per level, both in percent."""
    figure = Figure((6.5, 4), layout="constrained")
    axes, lines = figure.subplots(), []
    axes.plot([0, 100], [0, 100], "--", color=INK, linewidth=0.8)
    for k, row in enumerate(rates.to_numpy()):
        lines += axes.plot(
            rates.columns,
            row,
            marker="os^"[k // len(COLOURS) % 3],
            markersize=3,
            color=COLOURS[k % len(COLOURS)],
        )
    figure.legend(lines, [*map(short, rates.index)], loc="outside right upper")
    axes.set(xlabel="level of the quantile, %", ylabel="% of actuals at or below it")
    return figure
