"""`harness compare`: the tests that suit a run's shape, stated in sentences."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from harness import stats
from harness.arrays import Bools, Floats
from harness.data.panel import ALL
from harness.data.windows import Windows
from harness.engine.stored import Stored
from harness.errors import HarnessError, unknown
from harness.report import notes
from harness.report.document import Document, Section
from harness.report.tables import number, title
from harness.scoring import leaderboard, views
from harness.scoring.leaderboard import Scores
from harness.scoring.metrics import METRICS
from harness.scoring.publish import YARDSTICK
from harness.stats.result import FEWEST

_FEWEST_ORIGINS = 10
_MOST_SERIES_ALONG = 10  # more would be pages of tests, of which one in twenty rejects by chance


@dataclass(frozen=True)
class Contest:
    """Some methods' scores in one metric, and the way to their forecasts."""

    scores: Scores
    metric: str
    manifest: dict[str, Any]
    forecasts: Callable[[int], Floats]  # by position among the labels: a row per window
    actual_windows: Callable[[], Windows]  # with the series' values

    @property
    def best(self) -> Any:
        return self.scores.best[self.metric]

    def table(self, rows: slice, among: Bools | None = None) -> pd.DataFrame:
        """A row per series, and a column per method that is complete in the group."""
        complete, values = leaderboard.by_series(self.scores, rows, self.metric, among)
        frame = pd.DataFrame(
            values[:-1].T,
            columns=[m for m, ok in zip(self.scores.labels, complete, strict=True) if ok],
        )
        return frame.loc[:, frame.notna().all()]


def contest(stored: Stored, labels: Sequence[str], metric: str | None) -> Contest:
    scoring = stored.manifest["scoring"]
    metric = metric or leaderboard.tested_column(scoring["metrics"]) or "smape"
    if metric not in scoring["best"]:
        raise unknown(
            "metric with a score per series:",
            metric,
            [m for m in scoring["best"] if not m.startswith("wql_")],
        )
    scores = views.read_scores(stored, labels, [metric])
    return Contest(
        scores,
        metric,
        stored.manifest,
        lambda i: stored.forecasts(labels[i], scores.windows)[:, :, 0],
        lambda: stored.windows(values=True),
    )


def across_runs(first: Stored, second: Stored, a: str, b: str, metric: str | None) -> Contest:
    """Method a of one run against b of another, which must have the same series and origins."""
    one = contest(first, [a], metric)
    other = contest(second, [b], one.metric)
    ours, theirs = one.scores.windows, other.scores.windows
    shape = [[(g.name, g.horizon, g.mase_lag) for g in w.panel.groups] for w in (ours, theirs)]
    differences = {
        "data": one.manifest["data"]["fingerprint"] != other.manifest["data"]["fingerprint"],
        "horizons or MASE lags": shape[0] != shape[1],
        "series or origins": not (
            ours.ids.equals(theirs.ids) and np.array_equal(ours.origins, theirs.origins)
        ),
        "quantiles": ours.levels != theirs.levels and one.metric not in METRICS.built_in,
    }
    if differing := [what for what, differs in differences.items() if differs]:
        raise HarnessError(
            f"{first.folder.path} and {second.folder.path} differ in their {differing[0]}, "
            "so their forecasts cannot be paired."
        )
    names = [run.folder.path.name for run in (first, second)]
    names = names if names[0] != names[1] else [str(run.folder.path) for run in (first, second)]
    joined = replace(
        one.scores,
        labels=[f"{a} in {names[0]}", f"{b} in {names[1]}"],
        status=np.vstack([one.scores.status, other.scores.status]),
        values={one.metric: np.vstack([side.scores.values[one.metric] for side in (one, other)])},
        substituted=one.scores.substituted and other.scores.substituted,
    )
    return replace(one, scores=joined, forecasts=lambda i: (one, other)[i].forecasts(0))


def compare(contest: Contest, pair: bool, series: str | None) -> Document:
    windows = contest.scores.windows
    present, counts = np.unique(windows.series, return_counts=True)
    chosen = (
        present[counts >= _FEWEST_ORIGINS] if len(present) <= _MOST_SERIES_ALONG else present[:0]
    )
    sections = []
    if series is not None:
        chosen = np.array([pc.index(windows.panel.ids, series).as_py()])
        if chosen[0] not in present:
            raise unknown("series", series, windows.panel.ids[:20].to_pylist())
    elif len(present) >= FEWEST:
        sections += (_pair_across if pair else _field_across)(contest)
    if len(chosen):
        sections += (_pair_along if pair else _field_along)(contest, chosen)
    footnotes = _NOTES_ACROSS[pair] * (series is None and len(present) >= FEWEST) + _NOTES_ALONG[
        pair
    ] * bool(len(chosen))
    if not sections:
        text = (
            f"Tests across series need {FEWEST} series, "
            f"and tests along time {_FEWEST_ORIGINS} origins; "
            f"this run has {len(present)} and {counts.max()}. Run it with --origins 20 --stride 1, "
            "or on more series."
        )
        sections = [Section("Too little data to test", [], text=text)]
    elif series is None and counts.max() >= _FEWEST_ORIGINS and not len(chosen):
        footnotes.append("--series ID tests one series along time.")
    return Document(notes.title(contest.manifest), sections, footnotes)


_NOTES_ACROSS = {
    True: ["Series are taken as independent. The rows' p-values are not adjusted for one another."],
    False: [
        "Holm and Hochberg adjust the tests of each mean rank against the best. The 95% model "
        "confidence set is the methods with MCS p above 0.05, by mean score. "
        "Skill is against Naive2. "
        "Intervals are 95%, by a paired bootstrap of the series."
    ],
}
_NOTES_ALONG = {
    True: [
        "Along time, the columns are p-values, not adjusted for one another. DM: "
        "equal squared error "
        "(Diebold-Mariano with Harvey's correction; B marks Bartlett weights). Bias: "
        "a mean error of zero "
        "(Newey-West, prewhitened). MZ: Mincer-Zarnowitz. A enc. B: A encompasses B."
    ],
    False: ["Along time, the model confidence set resamples blocks of origins."],
}


def _p(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}" if value >= 0.001 else "<0.001"


def _says_p(value: float) -> str:
    return f"p = {_p(value)}".replace("= <", "< ")


def _span(result: stats.Result) -> str:
    return " to ".join(map(number, result.interval or ()))


def _verdict(a: str, b: str, result: stats.Result) -> str:
    if result.p_value >= 0.05:
        return f"{a} and {b} cannot be told apart"
    return f"{a} is better than {b}" if result.estimate < 0 else f"{b} is better than {a}"


def _parts(contest: Contest, categories: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """The table of all series, then each group's, and perhaps each category's."""
    *groups, (_, everything) = contest.scores.groups()
    yield ALL if len(groups) != 1 else groups[0][0], contest.table(everything)
    yield from ((name, contest.table(rows)) for name, rows in groups if len(groups) > 1)
    labels = contest.scores.windows.panel.categories.take(contest.scores.windows.series)
    names = sorted(labels.drop_null().unique().to_pylist()) if categories else []
    for name in names if 1 < len(names) <= 30 else ():
        yield (
            name,
            contest.table(
                everything, pc.equal(labels, name).fill_null(False).to_numpy(zero_copy_only=False)
            ),
        )


def _pair_across(contest: Contest) -> list[Section]:
    a, b = contest.scores.labels
    rows, sentences = (
        [["", "series", "A", "B", "A - B", "95% interval", "p", "A wins", "Wilcoxon p"]],
        [],
    )
    for name, table in _parts(contest, categories=True):
        if table.shape[1] < 2 or len(table) < FEWEST:
            rows.append([name, f"{len(table):,}", *"-" * 7])
            continue
        losses = leaderboard.badness(table.to_numpy(), contest.best).T
        mean, ranks = stats.paired_t(*losses), stats.wilcoxon(*losses)
        means, wins = [number(value) for value in table.mean()], f"{ranks.estimate:.1%}"
        rows.append(
            [
                name,
                f"{mean.n:,}",
                *means,
                number(mean.estimate),
                _span(mean),
                _p(mean.p_value),
                wins,
                _p(ranks.p_value),
            ]
        )
        share = (
            f", or {mean.estimate / losses[1].mean():+.1%}"
            if contest.best == "lowest" and losses[1].any()
            else ""
        )
        sentences.append(
            f"Over {mean.n:,} series ({name}), "
            f"{_verdict(a, b, mean)} in mean {title(contest.metric)}: {means[0]} against "
            f"{means[1]}, a difference in loss of {number(mean.estimate)}{share} (95% interval "
            f"{_span(mean)}; paired t, "
            f"{_says_p(mean.p_value)}). {a} wins on {wins} of the series (Wilcoxon, "
            f"{_says_p(ranks.p_value)})."
        )
    nothing = f"Too little data to test: no group has {FEWEST} series that both methods completed."
    return [
        Section(
            f"A is {a}, B is {b}; {title(contest.metric)} across series",
            rows,
            text=(sentences or [nothing])[0],
        )
    ]


def _field_across(contest: Contest) -> list[Section]:
    sections = []
    spans = dict(contest.scores.groups())
    for name, table in _parts(contest, categories=False):
        heading = f"{name}: {title(contest.metric)} over {len(table):,} series"
        if table.shape[1] < 2 or len(table) < FEWEST:
            sections.append(
                Section(
                    heading,
                    [],
                    text=f"Too little data to test: it takes two complete methods and {FEWEST} series.",
                )
            )
            continue
        losses = pd.DataFrame(
            leaderboard.badness(table.to_numpy(), contest.best), columns=table.columns
        )
        overall, ranked = stats.friedman(losses), stats.against_best(losses)
        confidence, wins, skill = stats.model_confidence_set(losses), stats.win_rates(losses), None
        if contest.best == "lowest":
            baseline = leaderboard.by_series(contest.scores, spans[name], contest.metric)[1][-1]
            skill = stats.skill_scores(losses.assign(**{YARDSTICK: baseline}), YARDSTICK)
        rows = [["method", "mean", "rank", "Holm p", "Hochberg p", "MCS p", "win rate", "skill"]]
        for method, row in ranked.iterrows():
            shares = [
                "{:.1%} ({:.1%} to {:.1%})".format(*part.loc[method]) if part is not None else "-"
                for part in (wins, skill)
            ]
            rows.append(
                [
                    str(method),
                    number(table[method].mean()),
                    f"{row['rank']:.2f}",
                    _p(row.holm),
                    _p(row.hochberg),
                    _p(confidence[method]),
                    *shares,
                ]
            )
        first, second = losses.mean().sort_values(kind="stable").index[:2]
        lead = stats.paired_t(losses[first], losses[second])
        text = (
            f"The methods' ranks {'differ' if overall.p_value < 0.05 else 'cannot be told apart'} "
            f"(Friedman, {_says_p(overall.p_value)}). "
            f"{first} has the best mean; its loss less that of {second} is {number(lead.estimate)} "
            f"(95% interval {_span(lead)}; "
            f"{_says_p(lead.p_value)}). "
            f"The model confidence set is {', '.join(confidence.index[confidence > 0.05])}."
        )
        sections.append(Section(heading, rows, text=text))
    return sections


def _attempt(test: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return test(*arguments)
    except stats.TooLittleData:
        return None


def _pair_along(contest: Contest, chosen: Any) -> list[Section]:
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
                    _span(equal),
                    _p(equal.p_value) + " B" * ("Bartlett" in equal.test),
                ]
                if equal
                else [*"---"]
            )
            cells.append(
                [
                    str(step + 1),
                    *first,
                    *(_p(result.p_value) if result else "-" for result in others),
                ]
            )
            if equal and not step:
                text = (
                    f"One step ahead over {equal.n:,} origins, {_verdict(a, b, equal)}: "
                    "the difference in mean squared error is "
                    f"{number(equal.estimate)} (95% interval {_span(equal)}; Diebold-Mariano, "
                    f"{_says_p(equal.p_value)})."
                )
                for name, one in (("A", f), ("B", g)):
                    if (found := _attempt(stats.autocorrelations, y - one)) is not None:
                        text += f" {name}'s errors have a first autocorrelation of {found.acf.iloc[0]:.2f} (Ljung-Box to lag {len(found)}, {_says_p(found.p.iloc[-1])})."
        sections.append(
            Section(
                f"Series {windows.panel.ids[series]} along time; A is {a}, B is {b}",
                cells,
                text=text,
            )
        )
    return sections


def _field_along(contest: Contest, chosen: Any) -> list[Section]:
    scores, sections = contest.scores, []
    for series in chosen:
        own = (scores.windows.series == series) & ~scores.undefined[contest.metric]
        table = pd.DataFrame(scores.values[contest.metric][:, own].T, columns=scores.labels).dropna(
            axis=1
        )
        losses = pd.DataFrame(
            leaderboard.badness(table.to_numpy(), contest.best), columns=table.columns
        )
        heading = f"Series {scores.windows.panel.ids[series]}: {title(contest.metric)} over {len(table):,} origins"
        if table.shape[1] < 2 or len(table) < _FEWEST_ORIGINS:
            sections.append(
                Section(
                    heading,
                    [],
                    text=f"Too little data to test: it takes two complete methods and {_FEWEST_ORIGINS} origins.",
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
                f"(95% interval {_span(lead)}; Diebold-Mariano, {_says_p(lead.p_value)})."
            )
        rows = [[method, number(table[method].mean()), _p(confidence[method])] for method in order]
        sections.append(Section(heading, [["method", "mean", "MCS p"], *rows], text=text))
    return sections
