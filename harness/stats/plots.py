"""Figures for the diagnostics. Each is a matplotlib Figure, to be saved with `savefig`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

_BLUE, _GREY = "#0072b2", "#777777"


def _panels(titles: Sequence[Any]) -> tuple[Figure, Any]:
    figure = Figure((6, 0.8 + 1.8 * len(titles)), layout="constrained")
    panels = figure.subplots(len(titles), squeeze=False)[:, 0]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(str(title), loc="left", size="medium", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _time(index: Any) -> Any:
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def bands(values: pd.DataFrame, widths: pd.DataFrame) -> Figure:
    figure, panels = _panels([f"{name}, give or take two standard errors" for name in values])
    for axes, name in zip(panels, values, strict=True):
        low, high = values[name] - widths[name], values[name] + widths[name]
        axes.plot(_time(values.index), values[name], color=_BLUE)
        axes.fill_between(_time(values.index), low, high, color=_BLUE, alpha=0.2, linewidth=0)
        settled = slice(len(values) // 10, None)  # the first few samples would set the scale
        axes.set_ylim(low.iloc[settled].min(), high.iloc[settled].max())
    return figure


def between(path: Any, bound: Any, title: str) -> Figure:
    figure, [axes] = _panels([title])
    axes.plot(_time(path.index), path, color=_BLUE)
    axes.plot(_time(path.index), bound, _time(path.index), -bound, color=_GREY, linestyle="--")
    return figure


def lines(table: pd.DataFrame) -> Figure:
    figure, [axes] = _panels([""])
    for name, colour in zip(table, ("#bbbbbb", "#d55e00", _BLUE), strict=True):
        axes.plot(_time(table.index), table[name], color=colour, label=name, linewidth=1)
    axes.legend(frameon=False)
    return figure


def histograms(draws: pd.DataFrame, limits: pd.DataFrame) -> Figure:
    figure, panels = _panels(list(draws))
    for axes, name, pair in zip(panels, draws, limits.to_numpy(), strict=True):
        axes.hist(draws[name], bins=40, color=_BLUE)
        for limit in pair:
            axes.axvline(limit, color=_GREY, linestyle="--")
    return figure


def scatters(table: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> Figure:
    figure, panels = _panels([f"{y}, against {x}" for x, y in pairs])
    for axes, (x, y) in zip(panels, pairs, strict=True):
        axes.scatter(table[x], table[y], s=6, color=_BLUE)
    return figure
