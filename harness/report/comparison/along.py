"""Comparisons along time, series by series."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from harness import stats
from harness.report.comparison.contest import Contest
from harness.report.comparison.wording import TOO_LITTLE, interval, p_cell, says_p, verdict
from harness.report.document import Section
from harness.report.tables import number, title
from harness.scoring import leaderboard

FEWEST_ORIGINS = 10


def _attempt(test: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return test(*arguments)
    except stats.TooLittleData:
        return None


def pair_along(contest: Contest, chosen: Any) -> list[Section]:
    (a, b), windows, sections = contest.scores.labels, contest.actual_windows(), []
    both = contest.forecasts(0), contest.forecasts(1)
    for series in chosen:
        rows = slice(*np.searchsorted(windows.series, [series, series + 1]))
        horizon = windows.panel.groups[windows.panel.group_codes[series]].horizon
        actual, stride = (
            windows.actuals(rows, horizon),
            contest.manifest["protocol"]["stride"] or horizon,
        )
        cells = [
            [
                "step",
                "MSE A - B",
                "95% interval",
                "DM",
                "bias A",
                "bias B",
                "MZ A",
                "MZ B",
                "A enc. B",
                "B enc. A",
            ]
        ]
        text = "Too little data to test."
        for step in range(horizon):
            y, f, g = actual[:, step], both[0][rows, step], both[1][rows, step]
            overlap = math.ceil((step + 1) / stride)
            equal = _attempt(stats.diebold_mariano, y - f, y - g, overlap)
            others = [
                *(_attempt(stats.bias, y - one, overlap) for one in (f, g)),
                *(_attempt(stats.mincer_zarnowitz, y, one, overlap) for one in (f, g)),
                *(_attempt(stats.encompassing, y, *order, overlap) for order in ((f, g), (g, f))),
            ]
            first = (
                [
                    number(equal.estimate),
                    interval(equal),
                    p_cell(equal.p_value) + " B" * ("Bartlett" in equal.test),
                ]
                if equal
                else [*"---"]
            )
            cells.append(
                [
                    str(step + 1),
                    *first,
                    *(p_cell(result.p_value) if result else "-" for result in others),
                ]
            )
            if equal and not step:
                text = (
                    f"One step ahead over {equal.n:,} origins, {verdict(a, b, equal)}: "
                    "the difference in mean squared error is "
                    f"{number(equal.estimate)} (95% interval {interval(equal)}; Diebold-Mariano, "
                    f"{says_p(equal.p_value)})."
                )
                for name, one in (("A", f), ("B", g)):
                    if (found := _attempt(stats.autocorrelations, y - one)) is not None:
                        text += (
                            f" {name}'s errors have a first autocorrelation of "
                            f"{found.acf.iloc[0]:.2f} (Ljung-Box to lag {len(found)}, "
                            f"{says_p(found.p.iloc[-1])})."
                        )
        sections.append(
            Section(
                f"Series {windows.panel.ids[series]} along time; A is {a}, B is {b}",
                cells,
                text=text,
            )
        )
    return sections


def field_along(contest: Contest, chosen: Any) -> list[Section]:
    scores, sections = contest.scores, []
    for series in chosen:
        own = (scores.windows.series == series) & ~scores.undefined[contest.metric]
        table = pd.DataFrame(scores.values[contest.metric][:, own].T, columns=scores.labels).dropna(
            axis=1
        )
        losses = pd.DataFrame(
            leaderboard.badness(table.to_numpy(), contest.best), columns=table.columns
        )
        name = scores.windows.panel.ids[series]
        heading = f"Series {name}: {title(contest.metric)} over {len(table):,} origins"
        if table.shape[1] < 2 or len(table) < FEWEST_ORIGINS:
            sections.append(
                Section(
                    heading,
                    [],
                    text=f"{TOO_LITTLE} {FEWEST_ORIGINS} origins.",
                )
            )
            continue
        horizon = scores.windows.panel.groups[scores.windows.panel.group_codes[series]].horizon
        overlap = math.ceil(horizon / (contest.manifest["protocol"]["stride"] or horizon))
        confidence = stats.model_confidence_set(losses, block=max(math.isqrt(len(table)), overlap))
        order = losses.mean().sort_values(kind="stable").index
        text = f"The model confidence set is {', '.join(order[confidence[order] > 0.05])}."
        shifted = losses - losses.min(axis=None)  # so that |loss| is the loss
        if lead := _attempt(
            stats.diebold_mariano, shifted[order[0]], shifted[order[1]], overlap, 1
        ):
            text += (
                f" {order[0]} has the best mean; "
                f"its loss less that of {order[1]} is {number(lead.estimate)} "
                f"(95% interval {interval(lead)}; Diebold-Mariano, {says_p(lead.p_value)})."
            )
        rows = [
            [method, number(table[method].mean()), p_cell(confidence[method])] for method in order
        ]
        sections.append(Section(heading, [["method", "mean", "MCS p"], *rows], text=text))
    return sections
