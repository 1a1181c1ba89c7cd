"""A finished run, as the Python interface presents it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from harness.contract.method import Method
from harness.contract.registry import find_label
from harness.errors import HarnessError, some, suggestion, unknown
from harness.report.document import Document
from harness.report.printing import shown
from harness.report.tables import lay_out, leaderboard_csv
from harness.scoring import leaderboard, views
from harness.scoring.metrics import is_root
from harness.scoring.quantile_metrics import hit_names
from harness.scoring.scorer import Scorer
from harness.store import folder, tables
from harness.store.manifest import NAIVE2, Manifest
from harness.store.snapshot import Snapshot
from harness.workspace.finding import LEADERBOARDS, Workspace
lazy from harness.report import comparison, exports, page, plots
lazy from harness.report.comparison.contest import across_runs, within_run
lazy from harness.runs import fitted

type Names = str | Sequence[str] | None


class _View(NamedTuple):
    table: pa.Table
    columns: list[str]  # those to show
    manifest: Manifest  # with the scoring that the table has


class Run:
    """The tables of a run folder, as it was when loaded. Nothing here fits a model."""

    def __init__(self, snapshot: Snapshot, methods: Sequence[Method] = ()) -> None:
        self.snapshot = snapshot
        self._made_by = {method.label: method for method in methods}  # in this process
        self.folder: Path = snapshot.folder.path
        self._manifest = snapshot.manifest
        self.info: dict[str, Any] = self._manifest.as_json()  # the contents of run.json
        self.methods = self._manifest.entered
        self.ok = True  # False if a method or a submission of the command that made it failed

    @classmethod
    def load(cls, path: Path, methods: Sequence[Method] = ()) -> Self:
        home = folder.Folder(path)
        home.settle()
        if (manifest := home.read_manifest()) is None:
            runs = [str(file.parent) for file in sorted(LEADERBOARDS.glob("*/*.json"))]
            near = path if path.parent != Path() else LEADERBOARDS / path
            choice = f"{suggestion(near, runs)} There are: {some(runs)}."
            advice = choice if runs else " `harness run` makes one."
            cause = "it has no run.json" if path.exists() else "there is no such folder"
            raise HarnessError(f"{path} is not a run folder: {cause}.{advice}")
        if manifest.revision is None:
            raise HarnessError(
                f"The run in {path} has not finished. If it was interrupted, "
                "run it again with --resume."
            )
        snapshot = Snapshot(home, manifest)
        snapshot.hold()
        return cls(snapshot, methods)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row per group (and `all`) and method."""
        return self._read(folder.LEADERBOARD).to_pandas()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per method, series and origin."""
        return self._read(folder.SCORES).to_pandas()

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row per failed forecast."""
        return self._read(folder.FAILURES).to_pandas()

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """A row per method, series, origin and step."""
        self.snapshot.need_forecasts()
        parts = [self._read(self._manifest.methods[label].file) for label in self.methods]
        empty = tables.forecast_schema(self._manifest.protocol.quantiles).empty_table()
        return pa.concat_tables(parts or [empty]).to_pandas()

    def table(
        self,
        by: str | None = None,
        methods: Names = None,
        metrics: Names = None,
        *,
        overrides: Names = None,
    ) -> pd.DataFrame:
        """The leaderboard by "category", "step" or "origin", of some methods, or in other metrics.

        Ranks are among the methods in the table. `overrides` names departures from the usual
        scoring, which some old tables need. They are never stored.
        """
        table = self._view(by, methods, metrics, overrides).table
        public = [name for name in table.column_names if not name.endswith(views.SO_FAR)]
        return table.select(public).to_pandas()

    def show(
        self,
        by: str | None = None,
        methods: Names = None,
        metrics: Names = None,
        format: str = "text",
        *,
        overrides: Names = None,
        group: str | None = None,
    ) -> str:
        """The same as `table`, with its notes, as "text", "markdown", "latex", "html" or "csv".

        The text is returned. If the caller makes no use of it, it is printed.
        """
        table, columns, manifest = self._view(by, methods, metrics, overrides)
        if group is not None:
            if group not in (groups := table["group"].unique().to_pylist()):
                raise unknown("group", group, groups)
            if len(self._manifest.data.groups) > 1:
                table = table.filter([name == group for name in table["group"].to_pylist()])
        if format == "csv":
            return shown(leaderboard_csv(table.to_pylist(), columns, by, manifest))
        document = lay_out(table.to_pylist(), columns, by, manifest, format != "latex")
        return shown(document.show(format))

    def compare(
        self,
        a: str | None = None,
        b: str | None = None,
        *,
        other: Run | None = None,
        metric: str | None = None,
        series: str | None = None,
    ) -> Document:
        """Test all methods, or a against b, or a here against b (by default a) in `other`."""
        if (a is None and (b or other)) or (a is not None and b is None and other is None):
            raise HarnessError(
                "Name two methods to compare, or one and another run (--with), "
                "or none to compare all."
            )
        if a is not None and other is not None:
            [first], [second] = self._labels(a), other._labels(b or a)
            contest = across_runs(self.snapshot, other.snapshot, first, second, metric)
        else:
            labels = self._labels([a, b] if a and b else None)
            if len(labels) < 2:
                raise HarnessError(
                    "It takes two different methods to compare. Add one with `harness run -m`."
                )
            contest = within_run(self.snapshot, labels, metric)
        return comparison.compare(contest, a is not None, series)

    def report(
        self,
        out: str | os.PathLike[str] | None = None,
        methods: Names = None,
        metrics: Names = None,
        figures: Names = None,
    ) -> Path:
        """Write one HTML file, by default report.html in the run's folder.

        `figures`, "pdf" or "svg", also saves each figure in a folder beside it.
        """
        path = self.folder / "report.html" if out is None else Path(out).expanduser()
        kinds = as_kinds(figures)
        table, columns, manifest = self._view(None, methods, metrics)
        name = leaderboard.tested_metric(columns[:-1])
        metric = Workspace(self._manifest.protocol.quantiles).metric(name)
        board = lay_out(table.to_pylist(), columns, None, manifest)
        page.write(self.snapshot, self._labels(methods), board, metric, path, kinds)
        return path

    def model(self, method: str, group: str | None = None, fit: int = -1) -> Any:
        """A trained method's fitted object. Under --refit, `fit` counts from 0 for the earliest.

        This unpickles files of the run folder, which can run any code. So use it only on a folder
        that you trust.
        """
        label = self._label(method)
        return fitted.load(
            self.folder, self._manifest.methods[label], group, fit, self._made_by.get(label)
        )

    def plot(
        self,
        series: Names = None,
        methods: Names = None,
        *,
        loses_to: str | None = None,
        count: int = 6,
        metric: str | None = None,
    ) -> Figure:
        """Draw some series, each with its history, actuals and forecasts.

        Without `series`, they are the `count` on which the first method does worst, or on which it
        loses most to the method `loses_to`.
        """
        labels = self._labels(methods)
        if loses_to:
            labels = list(dict.fromkeys([labels[0], self._label(loses_to)]))
            if methods is None or len(labels) < 2:
                raise HarnessError('Name both methods, as in plot(methods="ours", loses_to="ets").')
        ids = [series] if isinstance(series, str) else series
        return plots.series(within_run(self.snapshot, labels, metric), ids, bool(loses_to), count)

    def plot_calibration(self, methods: Names = None, group: str = "all") -> Figure:
        """Draw the share of actuals at or below each quantile, against its level."""
        if not (names := hit_names(self._manifest.protocol.quantiles)):
            raise HarnessError("This run has no quantiles. Run it with --quantiles 0.1,0.5,0.9.")
        table = self.table(methods=methods, metrics=list(names))
        if group not in (groups := table.group.unique().tolist()):
            raise unknown("group", group, groups)
        rates = table[table.group == group].set_index("method")[list(names)]
        return plots.calibration(rates.rename(columns=names).dropna())

    def to_fev(self, methods: Names = None) -> pd.DataFrame:
        """Summaries for `fev.leaderboard`: a task per group."""
        return exports.to_fev(self.snapshot, self._labels(methods))

    def to_statsforecast(self, methods: Names = None) -> pd.DataFrame:
        """The frame that `StatsForecast.cross_validation` returns."""
        return exports.to_statsforecast(self.snapshot, self._labels(methods))

    def __repr__(self) -> str:
        return self.show()

    def _repr_html_(self) -> str:
        return self.show(format="html")

    def _labels(self, methods: Names) -> list[str]:
        asked = as_names(methods) or self.methods
        return list(dict.fromkeys(self._label(text) for text in asked))

    def _label(self, text: str) -> str:
        """A prefix such as m3:, or parameters, may be left out where only one method fits."""
        short = [m for m in self.methods if text in (m.partition("(")[0], m.partition(":")[2])]
        if len(short) == 1 and text not in self.methods:
            return short[0]
        try:
            return find_label(text, self.methods, "method of this run:")
        except HarnessError as error:
            raise HarnessError(f"{error} `harness run -m` adds another.") from None

    def _read(self, name: str) -> pa.Table:
        with self.snapshot.open(name) as source:
            return pq.ParquetFile(source).read()

    def _view(
        self, by: str | None, methods: Names, metrics: Names, overrides: Names = None
    ) -> _View:
        if by not in (None, "category", "step", "origin"):
            raise unknown("breakdown", by, ["category", "step", "origin"])
        snapshot, scoring, labels = self.snapshot, self._manifest.scoring, self._labels(methods)
        chosen = as_columns(metrics) or scoring.metrics
        overrides = as_columns(overrides)
        if chosen != scoring.metrics:
            scoring = replace(scoring, reason=None)
        if "owa" in chosen and scoring.baseline != NAIVE2:
            raise HarnessError(f"OWA needs {NAIVE2}, which is not this run's baseline.")
        columns = chosen if by in ("step", "origin") else leaderboard.with_ranks(chosen)
        listed = columns if by else [*columns, "cpu_seconds"]
        # Release 0.2.0 stored a plain mean over origins for these.
        has_roots = any(map(is_root, leaderboard.metrics_behind(columns)))
        if (
            not (by or overrides or has_roots)
            and labels == self.methods
            and chosen == scoring.metrics
        ):
            kept = ["group", "method", "n_series", "n_failed", *listed, leaderboard.CONTENDER]
            return _View(self._read(folder.LEADERBOARD).select(kept), listed, self._manifest)

        names = leaderboard.metrics_behind(columns)
        afresh = bool(overrides) or not scoring.best.keys() >= set(names)
        scores = views.read_scores(
            snapshot, labels, () if afresh else names, afresh or by == "step"
        )
        if afresh or by == "step":
            workspace = Workspace(self._manifest.protocol.quantiles)
            needed = [workspace.metric(name) for name in dict.fromkeys([*names, "smape"])]
            scorer = Scorer(scores.windows, needed, scoring.conventions, overrides)
        if afresh:
            scores = views.rescored(scores, views.forecasts_scored(snapshot, scores), scorer)
            undefined = {name: int(mask.sum()) for name, mask in scores.undefined.items()}
            scoring = replace(
                scoring, best={**scores.best}, undefined=undefined, overrides=overrides
            )

        if by == "step":
            table = views.by_step(
                scores, columns, [*views.forecasts_scored(snapshot, scores)], scorer
            )
        elif by:
            table = (views.by_category if by == "category" else views.by_origin)(scores, columns)
        else:
            table = views.by_group(scores, columns, self._manifest.methods)
        return _View(table, listed, replace(self._manifest, scoring=scoring))


def as_names(methods: Names) -> list[str]:
    return [methods] if isinstance(methods, str) else list(methods or ())


def as_kinds(figures: Names) -> list[str]:
    kinds = as_columns(figures)
    if odd := [kind for kind in kinds if kind not in ("pdf", "svg")]:
        raise unknown("kind of figure", odd[0], ["pdf", "svg"])
    return kinds


def as_columns(metrics: Names) -> list[str]:
    """Metrics given as a list, or as text with commas."""
    names = metrics.split(",") if isinstance(metrics, str) else metrics or ()
    if not all(isinstance(name, str) for name in names):
        raise HarnessError("Give metrics by name. Register a function with @harness.metric first.")
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))
