"""The report's figures. Each shows summaries or a few series, so none grows with the data."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.arrays import Floats

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "harness",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a label may hold a dollar sign
    "text.usetex": False,
    "legend.frameon": False,
}
_BLUE, _GREY, INK = "#0072b2", "#a8a8a8", "#222222"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = (_BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LONGEST_LABEL = 44
_BESIDE: Any = "outside right upper"


class Example(NamedTuple):
    title: str
    time: Floats  # positions in the series, from 1
    values: Floats
    paths: Sequence[tuple[int, Floats]]  # origins, and their forecasts and quantiles by step


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A viewer's fonts will have the letters that the figures' own lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def embedded(figure: Figure) -> str:
    """The address of an image that holds the figure itself."""
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def save(figure: Figure, folder: Path, name: str, kinds: Sequence[str]) -> None:
    for kind in kinds:
        folder.mkdir(exist_ok=True)
        figure.savefig(folder / f"{name}.{kind}")


def short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[:26]}...{label[-15:]}"


def _figure(width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def _line(axes: Any, origin: int, values: Floats, **style: Any) -> Any:
    """A forecast, or a score, by step. A single step needs a dot to be seen."""
    steps = origin + np.arange(1, len(values) + 1)
    return axes.plot(steps, values, "-" if len(values) > 1 else ".", **style)


def _by_method(names: Sequence[str]) -> tuple[Figure, Any]:
    """Axes with a line for each method, the first on top."""
    figure, axes = _figure(7.5, 0.9 + 0.19 * len(names))
    axes.set_yticks(range(len(names)), map(short, names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    return figure, axes


def mcb(table: pd.DataFrame, metric: str) -> Figure:
    figure, axes = _by_method(list(table.index))
    colours = np.where(table.worse, _GREY, _BLUE)
    lines = np.arange(len(table))
    axes.axvspan(table.lower.iloc[0], table.upper.iloc[0], color=_BLUE, alpha=0.1, linewidth=0)
    axes.hlines(lines, table.lower, table.upper, colors=colours, linewidth=2)
    axes.scatter(table["rank"], lines, c=colours, s=18, zorder=3)
    axes.set_xlabel(f"mean rank by {metric}")
    return figure


def critical_difference(table: pd.DataFrame, heading: str) -> Figure:
    """Demšar's (2006) diagram, from `stats.mcb`. A bar joins ranks that do not differ."""
    ranks, count = table["rank"].to_numpy(), len(table)
    distance = float((table.upper - table.lower).iloc[0])
    reach = np.searchsorted(ranks, ranks + distance) - 1
    bars = [(i, j) for i, j in enumerate(reach) if j > i and (i == 0 or j > reach[i - 1])]
    half, top = (count + 1) // 2, 1 + 0.4 * len(bars)
    figure, axes = _figure(9, 1.2 + 0.22 * (top + half))
    for level, (i, j) in enumerate(bars):
        axes.plot(ranks[[i, j]], [0.5 + 0.4 * level] * 2, color=_BLUE, linewidth=3, zorder=3)
    for i, (name, rank) in enumerate(zip(table.index, ranks, strict=True)):
        edge, depth, side = (
            (1, top + i, "right") if i < half else (count, top + count - 1 - i, "left")
        )
        axes.plot([rank, rank, edge], [0, depth, depth], color=INK, linewidth=0.8, clip_on=False)
        axes.text(edge, depth, f" {short(name)} ({rank:.2f}) ", ha=side, va="center")
    axes.set(xlim=(1, count), ylim=(top + half, 0), yticks=[])
    axes.xaxis.tick_top()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    figure.suptitle(f"{heading}; critical difference {distance:.2f}", fontsize=9, wrap=True)
    return figure


def by_step(curves: Mapping[str, Floats], metric: str) -> Figure:
    """The first few in colour, and the rest in grey."""
    (figure, axes), handles = _figure(7.5, 3.8), []
    for place, values in enumerate(curves.values()):
        leading = place < len(COLOURS)
        colour, width = (COLOURS[place], 1.6) if leading else ("#d0d0d0", 0.7)
        handles += _line(axes, 0, values, color=colour, linewidth=width, zorder=2 + leading)
    names = [*map(short, list(curves)[: len(COLOURS)]), f"{len(curves) - len(COLOURS)} others"]
    figure.legend(handles[: len(names)], names[: len(handles)], loc=_BESIDE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="steps ahead", ylabel=metric)
    return figure


def against_time(
    seconds: pd.Series[float], scores: pd.Series[float], losses: Floats, metric: str
) -> Figure:
    """Points are numbered in order of accuracy. Blue ones are beaten by none that is quicker."""
    figure, axes = _figure(7.5, max(3.8, 0.6 + 0.17 * len(scores)))
    unbeaten = [
        not ((seconds < spent) & (losses < loss)).any()
        for spent, loss in zip(seconds, losses, strict=True)
    ]
    points = [
        axes.scatter(x, y, s=22, color=_BLUE if best else _GREY)
        for x, y, best in zip(seconds, scores, unbeaten, strict=True)
    ]
    for place, point in enumerate(zip(seconds, scores, strict=True), start=1):
        axes.annotate(str(place), point, xytext=(4, 2), textcoords="offset points", fontsize=8)
    names = [f"{i} {short(name)}" for i, name in enumerate(scores.index, 1)]
    figure.legend(points, names, loc=_BESIDE, labelspacing=0.3, fontsize=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.set(xlabel="CPU seconds", ylabel=metric)
    return figure


def pairwise(wins: pd.DataFrame) -> Figure:
    count = len(wins)
    figure, axes = _figure(4 + 0.2 * count, 1.6 + 0.2 * count)
    image = axes.imshow(
        100 * wins, cmap="RdBu", vmin=20, vmax=80, interpolation="none", aspect="auto"
    )
    axes.set_yticks(
        range(count), [f"{short(name)}  {i}" for i, name in enumerate(wins.index, 1)], fontsize=8
    )
    axes.set_xticks(range(count), map(str, range(1, count + 1)), fontsize=7)
    figure.colorbar(
        image, label="% of series on which the row beats the column", extend="both", shrink=0.8
    )
    return figure


def coverage(observed: pd.DataFrame) -> Figure:
    """`observed` has a row per method, and a column per nominal percentage."""
    figure, axes = _by_method(list(observed.index))
    for place, nominal in enumerate(observed):
        colour = COLOURS[place % len(COLOURS)]
        axes.axvline(nominal, color=colour, linewidth=1, linestyle="--")
        label = f"{nominal:g}% interval"
        axes.scatter(observed[nominal], range(len(observed)), s=18, color=colour, label=label)
    figure.legend(loc=_BESIDE)
    axes.set_xlabel("% of actuals inside")
    return figure


def examples(panels: Sequence[Example]) -> Figure:
    # Laid out by hand, for there is one of these per method and a layout engine triples the time.
    figure = Figure((9.5, 2.3))
    grid = {"left": 0.07, "right": 0.99, "bottom": 0.12, "top": 0.88, "wspace": 0.27}
    for axes, example in zip(
        figure.subplots(1, len(panels), gridspec_kw=grid, squeeze=False)[0], panels, strict=True
    ):
        axes.plot(example.time, example.values, color=INK, linewidth=0.9)
        for origin, forecast in example.paths:
            steps = origin + np.arange(1, len(forecast) + 1)
            if len(example.paths) == 1 and forecast.shape[1] > 2:
                axes.fill_between(
                    steps, forecast[:, 1], forecast[:, -1], color=_BLUE, alpha=0.15, linewidth=0
                )
            alpha = 1 if len(example.paths) == 1 else 0.6
            _line(axes, origin, forecast[:, 0], color=_BLUE, linewidth=1.3, alpha=alpha)
        axes.set_title(example.title, fontsize=9, loc="left", y=1)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(3, integer=axis is axes.xaxis))
            axis.set_label_coords(0, 0)  # or all ticks are measured, to place a label that is blank
    return figure
