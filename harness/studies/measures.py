"""The usual ways from a study's runs to a figure, and to a verdict on a claim."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.data.panel import ALL
from harness.errors import HarnessError
from harness.report.document import Section
from harness.runs.results import Run, as_columns
from harness.scoring.leaderboard import DERIVED, badness, split_column
from harness.studies.evidence import Cell, Evidence, NotRun
from harness.workspace.finding import Workspace
lazy from harness import stats
lazy from harness.report.comparison.wording import says_p

_NO_MEANS = ("owa", "wql", "rmse", "rmsse", "auc", "median_", "rank_")


def _refuse_steps(cell: Cell) -> None:
    if cell.steps:
        raise HarnessError(f"{cell.measure} is over the whole horizon. Leave its steps blank.")


@dataclass(frozen=True)
class Score:
    """A column of the leaderboard, such as "mase" or "owa".

    For a range of steps, it is the mean of the steps, each weighted by the series scored there.
    """

    column: str
    overrides: tuple[str, ...] = ()

    def __call__(self, evidence: Evidence, cell: Cell) -> float:
        run, label = evidence.find(cell.group, cell.method)
        if "-" in cell.steps and self.column.startswith(_NO_MEANS):
            raise HarnessError(f"{self.column} is no mean over steps. Leave {cell.steps} blank.")
        by = "step" if cell.steps else None
        overrides = tuple(as_columns(self.overrides))
        rows = evidence.rows(
            run, cell.group, label, by=by, metrics=self.column, overrides=overrides
        )
        if cell.steps:
            first, last = (int(cell.steps.split("-")[end]) for end in (0, -1))
            groups = run.info["data"]["groups"]
            horizon = max(g["horizon"] for g in groups if cell.group in (g["name"], ALL))
            if not first <= last <= horizon:
                raise HarnessError(f"{cell.group} has steps 1 to {horizon}, and no {cell.steps}.")
            rows = [row for row in rows if first <= row["step"] <= last]
        if not rows:
            raise NotRun("No series has an actual there.")
        weights = [max(row["n_series"], 1) for row in rows]
        return float(np.average([row[self.column] for row in rows], weights=weights))

    def best(self, run: Run) -> str | float:
        """Which figures are best, as a metric declares it."""
        kind, name = split_column(self.column)
        if kind == "rank" or name in DERIVED:
            return "lowest"
        if name in (stored := run.info["scoring"]["best"]):
            return stored[name]
        return Workspace(run.info["protocol"]["quantiles"]).metric(name).best


@dataclass(frozen=True)
class Rank:
    """The mean rank over series by a metric, among the methods of the cell's table."""

    metric: str

    def __call__(self, evidence: Evidence, cell: Cell) -> float:
        _refuse_steps(cell)
        run, labels = evidence.together(cell.group, evidence.methods(cell.group, cell.table))
        column, label = f"rank_{self.metric}", evidence.find(cell.group, cell.method)[1]
        [row] = evidence.rows(run, cell.group, label, methods=labels, metrics=column)
        return float(row[column])


@dataclass(frozen=True)
class PostHoc:
    """Hochberg's adjusted p-value against the best-ranked of the group's methods, after the
    Friedman test or its `aligned` form. The best itself gets 1."""

    metric: str
    aligned: bool = False

    def __call__(self, evidence: Evidence, cell: Cell) -> float:

        _refuse_steps(cell)
        table = stats.against_best(self._losses(evidence, cell.group), self.aligned)
        return float(table.hochberg.fillna(1.0)[cell.method])

    def sections(self, evidence: Evidence, groups: Sequence[str]) -> Iterator[Section]:

        for group in groups:
            losses = self._losses(evidence, group)
            overall = (stats.aligned_friedman if self.aligned else stats.friedman)(losses)
            table = stats.against_best(losses, self.aligned)
            rows = [
                [str(method), f"{rank:.3f}", "-" if np.isnan(p) else f"{p:.3g}"]
                for method, rank, p in zip(table.index, table["rank"], table.hochberg, strict=True)
            ]
            yield Section(
                f"Post-hoc tests, {group} (our figures)",
                [
                    ["method", "mean aligned rank" if self.aligned else "mean rank", "Hochberg p"],
                    *rows,
                ],
                text=f"Each method against the best, by {self.metric}. "
                f"The {overall.test} test of equal ranks has {says_p(overall.p_value)}.",
            )

    def _losses(self, evidence: Evidence, group: str) -> pd.DataFrame:
        methods = evidence.methods(group)
        run, labels = evidence.together(group, methods)
        scores = run.scores if group == ALL else run.scores[run.scores.group == group]
        table = scores.pivot_table(self.metric, "unique_id", "method")
        return table[list(labels)].set_axis(methods, axis=1)


def beats(
    method: str, rivals: Sequence[str], measure: str, *groups: str, steps: str = ""
) -> Callable[[Evidence], tuple[bool, str]]:
    """A claim's check: in each group (by default `all`), the method is better than every rival.

    A Score knows which figures are better. By any other measure, the lower ones are.
    """
    names = [method, *([rivals] if isinstance(rivals, str) else rivals)]
    if len(names) < 2:
        raise HarnessError(f"beats({method!r}, ...) has no rival. Name one or more.")

    def check(evidence: Evidence) -> tuple[bool, str]:
        holds, figures, function = True, [], evidence.measure(measure)
        for group in groups or (ALL,):
            losses = values = np.array([evidence.value(measure, group, n, steps) for n in names])
            if isinstance(function, Score):
                losses = badness(values, function.best(evidence.find(group, method)[0]))
            rival = 1 + int(losses[1:].argmin())
            holds &= bool(losses[0] < losses[rival])
            figures.append(f"{group}: {method} {values[0]:.3f}, {names[rival]} {values[rival]:.3f}")
        return holds, "; ".join(figures)

    return check
