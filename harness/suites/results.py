"""A finished suite, as the Python interface presents it."""

import os
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from harness.data.catalogue import SUITES
from harness.errors import HarnessError, some, unknown
from harness.report.document import Document
from harness.report.printing import shown
from harness.report.tables import frame_as_csv
from harness.runs.results import Names, Run, as_columns, as_kinds, as_names
from harness.scoring import leaderboard, views
from harness.suites import definition, folder, layout, records
from harness.suites.definition import Rules
from harness.suites.folder import About, SuiteFolder
from harness.suites.published import OURS
from harness.suites.view import View, beside
lazy from harness.suites import comparison, page, submission

DROP_LAST_BATCH, _BATCH = "drop_last_batch", 32


class SuiteRun:
    """The tables over a suite's tasks. Nothing here fits a model."""

    def __init__(
        self,
        home: SuiteFolder,
        about: About,
        ours: pd.DataFrame,
        tuning: pd.DataFrame | None = None,
        theirs: pd.DataFrame | None = None,
    ) -> None:
        self._home, self._about, self._ours, self._theirs = home, about, ours, theirs
        self.folder: Path = home.path
        self.methods: list[str] = ours.method.unique().tolist()
        # A row per task, tuned method and setting, with its validation score.
        columns = ["task", "method", "setting", "metric", "score", "chosen"]
        self.tuning = pd.DataFrame(tuning, columns=columns)
        self.ok = True  # False if a method or a submission of the command that made it failed

    @classmethod
    def load(cls, path: Path) -> Self:
        home = SuiteFolder(path)
        if (about := home.read()) is None or (rows := home.table(folder.TASKS)) is None:
            raise HarnessError(
                f"The suite in {path} has not finished. If it was interrupted, "
                "run it again with --resume."
            )
        others = map(home.table, (folder.TUNING, folder.PUBLISHED))
        return cls(home, about, rows[rows.source == OURS], *others)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row per method."""
        return self.table()

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """A row per task, method and seed."""
        joined = beside(self._about, self._ours, self._theirs)[0]
        theirs = joined[joined.shown].drop(columns="shown") if len(joined) else None
        rows = pd.concat([self._ours, theirs], ignore_index=True)
        return records.as_frame(rows, self._about.rules)

    def task(self, name: str, seed: int | None = None) -> Run:
        """One task's own run, by default with its first seed."""
        if not len(seeds := self._ours.seed[self._ours.task == name]):
            raise unknown("task", name, self._ours.task.unique())
        return Run.load(self._home.run(name, seeds.min() if seed is None else seed).path)

    def table(
        self,
        by: str | None = None,
        methods: Names = None,
        metrics: Names = None,
        *,
        tasks: Names = None,
        overrides: Names = None,
    ) -> pd.DataFrame:
        """The leaderboard by "task", "frequency", "domain" or "horizon", or of some methods.

        Win rates and ranks are among the methods in the table. `tasks` are patterns of names.
        """
        return layout.frame(self._view(by, methods, metrics, tasks, overrides), by)

    def show(
        self,
        by: str | None = None,
        methods: Names = None,
        metrics: Names = None,
        format: str = "text",
        *,
        tasks: Names = None,
        overrides: Names = None,
    ) -> str:
        """The same as `table`, with its notes, as "text", "markdown", "latex", "html" or "csv".

        The text is returned. If the caller makes no use of it, it is printed.
        """
        view = self._view(by, methods, metrics, tasks, overrides)
        if format == "csv":
            return shown(frame_as_csv(layout.frame(view, by)))
        return shown(layout.document(view, by).show(format))

    def compare(
        self,
        a: str | None = None,
        b: str | None = None,
        *,
        metric: str | None = None,
        methods: Names = None,
        tasks: Names = None,
    ) -> Document:
        """Test all methods across the tasks, or a against b."""
        view = self._view(None, methods, self._one(metric), tasks)
        if a is None and b is None:
            return comparison.everyone(view, every_published=bool(methods))
        if a is None or b is None or view.find(a) == view.find(b):
            raise HarnessError("Name two different methods to compare, or none to compare all.")
        return comparison.pair(view, a, b)

    def plot_ranks(self, methods: Names = None, metric: str | None = None) -> Figure:
        """Draw the critical-difference diagram."""
        return page.ranks(self._view(None, methods, self._one(metric)), bool(methods))

    def report(
        self,
        out: str | os.PathLike[str] | None = None,
        methods: Names = None,
        metrics: Names = None,
        figures: Names = None,
    ) -> Path:
        """Write one HTML file. `figures`, "pdf" or "svg", also saves the diagram beside it."""
        path = self.folder / "report.html" if out is None else Path(out).expanduser()
        page.write(self._view(None, methods, metrics), bool(methods), path, as_kinds(figures))
        return path

    def submission(self, method: str) -> pd.DataFrame:
        """The table that the benchmark's leaderboard takes, from the first seed."""
        about, rules = self._about, self._about.rules
        if not (rules.submission and about.name in SUITES):
            raise HarnessError(
                f"{about.name} has no leaderboard that takes a file. Use --format csv."
            )
        if odd := about.options.keys() & {"validate", "limit", "scores_only"}:
            raise HarnessError(f"A submission cannot come from a run with {odd.pop()}.")
        if method not in self.methods:
            raise unknown("method of this suite:", method, self.methods)
        rows = self._ours[self._ours.method == method].drop_duplicates("task")
        if len(failed := rows.task[rows.n_failed > 0]):
            raise HarnessError(
                f"{method} failed on {some(failed.tolist())}. Fix it, and run again."
            )
        versioned, tuned = records.with_grids(rows, self.tuning), set(self.tuning.method)
        if records.with_versions(versioned, tuned, rules.baseline).method.nunique() > 1:
            raise HarnessError(
                f"Different code made the forecasts of {method}. Run it again on all tasks."
            )
        declared = {task.name: task for task in definition.read(SUITES[about.name]).tasks}
        if len(rows) < len(declared):
            message = f"This submission has {len(rows)} of the {len(declared)} tasks."
            warnings.warn(message, stacklevel=2)
        make = submission.for_fev if rules.submission == "fev" else submission.for_gift_eval
        each: Any = rows.to_dict("records")
        return pd.DataFrame(
            make(declared[row["task"]], row, self.task(row["task"], row["seed"]).snapshot, rules)
            for row in each
        )

    def __repr__(self) -> str:
        return self.show()

    def _repr_html_(self) -> str:
        return self.show(format="html")

    def _one(self, metric: str | None) -> list[str]:
        return [metric or self._about.rules.metrics[0]]

    def _view(
        self,
        by: str | None,
        methods: Names,
        metrics: Names,
        tasks: Names = None,
        overrides: Names = None,
    ) -> View:
        if by not in (None, *(known := ("task", *records.BREAKDOWNS))):
            raise unknown("breakdown of a suite:", by, known)
        about, ours, overrides = self._about, self._ours, as_columns(overrides)
        if tasks is not None:
            ours = ours[ours.task.isin(definition.matching(ours.task.unique().tolist(), tasks))]
        if chosen := as_columns(metrics):
            scores = ours.select_dtypes(float).drop(columns="cpu_seconds").dropna(axis=1, how="all")
            for name in (name for name in chosen if name not in scores):
                raise unknown("metric of this suite:", name, scores.columns)
            about = replace(about, rules=replace(about.rules, metrics=chosen, ranked_by=None))
        if overrides:
            ours = self._without_last_batch(ours, about.rules, overrides)
        ours = records.with_grids(ours, self.tuning)
        view = View.of(about, ours, set(self.tuning.method), self._theirs, overrides)
        return view.only(as_names(methods))

    def _without_last_batch(
        self, ours: pd.DataFrame, rules: Rules, names: list[str]
    ) -> pd.DataFrame:
        """The code of some papers scored the origins 32 at a time, and lost those left over."""
        if names != [DROP_LAST_BATCH] or rules.pooling != "series":
            raise HarnessError(f"A suite's only override is {DROP_LAST_BATCH}, for long-horizon.")
        metrics, ours = (
            list(dict.fromkeys([*self._about.rules.metrics, *rules.metrics])),
            ours.copy(),
        )
        seeds = ours.seed.where(ours.seeded, ours.groupby("task").seed.transform("min"))
        for (task, seed), own in ours.groupby([ours.task, seeds]):
            labels, run = own.method.unique().tolist(), self.task(str(task), int(seed))  # type: ignore[call-overload]
            scores = views.read_scores(run.snapshot, labels, leaderboard.metrics_behind(metrics))
            numbers = scores.windows.numbers
            if numbers.max() < _BATCH:
                raise HarnessError(f"{task} has under {_BATCH} origins, so none would be left.")
            kept = numbers <= numbers.max() // _BATCH * _BATCH
            rows = leaderboard.summarise(scores, slice(0, len(kept)), metrics, kept)
            found = pd.DataFrame(rows).set_index("method").loc[own.method, metrics]
            ours.loc[own.index, metrics] = found.to_numpy(np.float64)
        return ours
