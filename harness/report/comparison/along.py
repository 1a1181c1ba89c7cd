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
from harness.report.tables import number
from harness.scoring.metrics import is_root
from harness.scoring.ties import slack_of, tied
from harness.stats.along import without_rounding

FEWEST_ORIGINS = 10
_TESTS = ("DM", "bias A", "bias B", "MZ A", "MZ B", "A enc. B", "B enc. A")


def _attempt(test: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return test(*arguments)
    except stats.TooLittleData:
        return None


def _losses(contest: Contest, series: int) -> pd.DataFrame:
    """A row per origin, and a column per method that has a score at each.

    The scores of a root mean square are squared, because that is what is averaged over origins.
    """
    scores, metric = contest.scores, contest.metric
    own = (scores.windows.series == series) & ~scores.undefined[metric]
    values, smape = scores.values[metric][:, own], scores.values.get("smape")
    slack = 0.0 if smape is None else slack_of(metric, values, smape[:, own])
    values = tied(values, slack) ** (2 if is_root(metric) else 1)
    return contest.losses(pd.DataFrame(values.T, columns=scores.labels).dropna(axis=1))


def _loss_name(contest: Contest) -> str:
    return f"squared {contest.loss_name}" if is_root(contest.metric) else contest.loss_name


def _overlap(contest: Contest, series: int, step: int | None = None) -> int:
    """How many origins' errors up to `step` (by default the horizon) share a time."""
    windows = contest.scores.windows
    horizon = windows.panel.groups[windows.panel.group_codes[series]].horizon
    stride = np.diff(windows.origins[windows.series == series]).min(initial=horizon)
    return math.ceil((step or horizon) / int(stride))


def _over_horizon(contest: Contest, losses: pd.DataFrame, series: int) -> str:
    """A sentence on the first two columns."""
    shifted = losses - losses.min(axis=None)  # so that |loss| is the loss
    a, b = losses.columns[:2]
    result = _attempt(stats.diebold_mariano, shifted[a], shifted[b], _overlap(contest, series), 1)
    if not result:
        return ""
    return (
        f" In mean {_loss_name(contest)} over all steps, {verdict(a, b, result)}: "
        f"{a} minus {b} is {number(result.estimate)} (95% interval {interval(result)}; "
        f"Diebold-Mariano, {says_p(result.p_value)})."
    )


def pair_along(contest: Contest, chosen: Any) -> list[Section]:
    (a, b), windows, sections = contest.scores.labels, contest.snapshot.windows(values=True), []
    both = contest.forecasts(0), contest.forecasts(1)
    for series in chosen:
        rows = slice(*np.searchsorted(windows.series, [series, series + 1]))
        horizon = windows.panel.groups[windows.panel.group_codes[series]].horizon
        actual = windows.actuals(rows, horizon)
        losses = _losses(contest, series)
        heading = f"Series {windows.panel.ids[series]} along time; A is {a}, B is {b}"
        if any(np.isnan(values[rows, 0]).any() for values in both):
            sections.append(Section(heading, [], text=f"{TOO_LITTLE} {FEWEST_ORIGINS} origins."))
            continue
        cells = [["step", "MSE A - B", "95% interval", *_TESTS]]
        text = "Too little data to test."
        for step in range(horizon):
            y, f, g = without_rounding(actual[:, step], both[0][rows, step], both[1][rows, step])
            overlap = _overlap(contest, series, step + 1)
            equal = _attempt(stats.diebold_mariano, y - f, y - g, overlap)
            others = [
                *(_attempt(stats.bias, y - one, overlap) for one in (f, g)),
                *(_attempt(stats.mincer_zarnowitz, y, one, overlap) for one in (f, g)),
                *(_attempt(stats.encompassing, y, *order, overlap) for order in ((f, g), (g, f))),
            ]
            first = ["-"] * 3
            if equal:
                first = [number(equal.estimate), interval(equal), p_cell(equal.p_value)]
            p_values = [p_cell(result.p_value) if result else "-" for result in others]
            cells.append([str(step + 1), *first, *p_values])
            if equal and not step:
                text = (
                    f"One step ahead over {equal.n:,} origins, {verdict(a, b, equal)}: "
                    "in mean squared error, A - B is "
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
        if losses.shape[1] == 2 and len(losses):
            text += _over_horizon(contest, losses, series)
        sections.append(Section(heading, cells, text=text))
    return sections


def field_along(contest: Contest, chosen: Any) -> list[Section]:
    sections = []
    for series in chosen:
        losses, name = _losses(contest, series), contest.scores.windows.panel.ids[series]
        heading = f"Series {name}: {contest.loss_name} over {len(losses):,} origins"
        if losses.shape[1] < 2 or len(losses) < FEWEST_ORIGINS:
            sections.append(Section(heading, [], text=f"{TOO_LITTLE} {FEWEST_ORIGINS} origins."))
            continue
        overlap = _overlap(contest, series)
        if len(losses) <= 2 * overlap:
            sections.append(Section(heading, [], text=f"{TOO_LITTLE} {2 * overlap + 1} origins."))
            continue
        confidence = stats.model_confidence_set(losses, step=overlap)
        means = losses.mean() ** (0.5 if is_root(contest.metric) else 1)
        order = means.sort_values(kind="stable").index
        text = f"The model confidence set is {', '.join(order[confidence[order] > 0.05])}."
        text += _over_horizon(contest, losses[order], series)
        rows = [[name, number(means[name]), p_cell(confidence[name])] for name in order]
        sections.append(
            Section(heading, [["method", contest.loss_name, "MCS p"], *rows], text=text)
        )
    return sections
