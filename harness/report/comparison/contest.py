"""What is compared: some methods' scores, from one run or from two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import Bools, Floats
from harness.errors import HarnessError, unknown
from harness.report import notes
from harness.report.tables import title
from harness.scoring import leaderboard, views
from harness.scoring.leaderboard import Scores
from harness.scoring.metrics import METRICS
from harness.scoring.publish import stand_in
from harness.scoring.quantile_metrics import WQL_PARTS
from harness.store.snapshot import Snapshot


@dataclass(frozen=True)
class Contest:
    """Some methods' scores in one metric, and the way to their forecasts."""

    scores: Scores
    metric: str
    snapshot: Snapshot
    forecasts: Callable[[int], Floats]  # by position among the labels: a row per window
    footnotes: list[str]

    @property
    def best(self) -> Any:
        return self.scores.best[self.metric]

    @property
    def loss_name(self) -> str:
        name = title(self.metric)
        if not isinstance(self.best, str):
            return f"|{name} - {self.best:g}|"
        return {"lowest": name, "highest": f"-{name}", "zero": f"|{name}|"}[self.best]

    def losses(self, table: pd.DataFrame) -> pd.DataFrame:
        """Scores turned so that lower is better."""
        return pd.DataFrame(leaderboard.badness(table.to_numpy(), self.best), columns=table.columns)

    def table(self, rows: slice, among: Bools | None = None) -> pd.DataFrame:
        """A row per series, and a column per method that is complete in the group."""
        complete, values = leaderboard.by_series(self.scores, rows, self.metric, among, True)
        frame = pd.DataFrame(
            values[:-1].T,
            columns=[m for m, ok in zip(self.scores.labels, complete, strict=True) if ok],
        )
        return frame.loc[:, frame.notna().all()]


def within_run(snapshot: Snapshot, labels: Sequence[str], metric: str | None) -> Contest:
    scoring = snapshot.manifest.scoring
    known = [
        name.removesuffix("_loss") if name in WQL_PARTS else name
        for name in scoring.best
        if name != "wql_weight"
    ]
    metric = metric or (
        "wql" if scoring.metrics[0] == "wql" else leaderboard.tested_metric(scoring.metrics)
    )
    if metric not in known:
        raise unknown("metric with a score per series:", metric, known)
    stored = leaderboard.metrics_behind([metric])
    scores = views.read_scores(snapshot, labels, stored)
    if metric == "wql":  # for one series along time: its loss over its mean weight
        series, weights = scores.windows.series, np.nan_to_num(scores.baseline["wql_weight"])
        means = (np.bincount(series, weights) / np.bincount(series).clip(1))[series]
        means[means == 0] = np.nan
        values, baseline = (
            {**each, "wql": each["wql_loss"] / means} for each in (scores.values, scores.baseline)
        )
        scores = replace(
            scores, values=values, baseline=baseline, best={**scores.best, "wql": "lowest"}
        )

    def forecasts(i: int) -> Floats:
        given = snapshot.values(labels[i], scores.windows)
        return stand_in(given, scores.status[i], views.substitute(snapshot, scores))[:, :, 0]

    footnotes = notes.footnotes(snapshot.manifest, labels, stored)
    return Contest(scores, metric, snapshot, forecasts, footnotes)


def across_runs(first: Snapshot, second: Snapshot, a: str, b: str, metric: str | None) -> Contest:
    """Method a of one run against b of another, which must have the same series and origins."""
    one = within_run(first, [a], metric)
    other = within_run(second, [b], one.metric)
    ours, theirs = one.scores.windows, other.scores.windows
    shape = [[(g.name, g.horizon, g.mase_lag) for g in w.panel.groups] for w in (ours, theirs)]
    differences = {
        "data": first.manifest.data.fingerprint != second.manifest.data.fingerprint,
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
        values={
            name: np.vstack([values, other.scores.values[name]])
            for name, values in one.scores.values.items()
        },
        substituted=one.scores.substituted and other.scores.substituted,
    )
    footnotes = [
        f"{name}: {note}"
        for name, side in zip(names, (one, other), strict=True)
        for note in side.footnotes
    ]
    return replace(
        one, scores=joined, footnotes=footnotes, forecasts=lambda i: (one, other)[i].forecasts(0)
    )
