"""The usual ways from a study's runs to a figure, and to a verdict on a claim."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.data.panel import ALL
from harness.errors import HarnessError
from harness.report.document import Section
from harness.results import as_columns
from harness.studies.declaration import Cell
from harness.studies.evidence import Evidence

_NO_MEANS = ("owa", "wql", "rmse", "rmsse", "auc", "median_", "rank_")


def _refuse_steps(cell: Cell) -> None:
    if cell.steps:
        raise HarnessError(f"{cell.measure} is over the whole horizon. Leave its steps blank.")


@dataclass(frozen=True)
class Score:
    """A column of the leaderboard, such as "mase" or "owa".

    For a range of steps, it is the mean of the steps, each weighted by its number of series.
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
            first, _, last = cell.steps.partition("-")
            if not int(first) <= int(last or first) <= len(rows):
                raise HarnessError(f"{cell.group} has steps 1 to {len(rows)}, and no {cell.steps}.")
            rows = rows[int(first) - 1 : int(last or first)]
        weights = [max(row["n_series"], 1) for row in rows]
        return float(np.average([row[self.column] for row in rows], weights=weights))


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
        from harness import stats

        _refuse_steps(cell)
        table = stats.against_best(self._losses(evidence, cell.group), self.aligned)
        return float(table.hochberg.fillna(1.0)[cell.method])

    def sections(self, evidence: Evidence, groups: Sequence[str]) -> Iterator[Section]:
        from harness import stats
        from harness.report.comparison.wording import says_p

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
    """A claim's check: in each group, the method has a lower figure than every rival."""

    def check(evidence: Evidence) -> tuple[bool, str]:
        holds, figures = True, []
        for group in groups:
            own = evidence.value(measure, group, method, steps)
            others = {
                name: evidence.value(measure, group, name, steps)
                for name in ([rivals] if isinstance(rivals, str) else rivals)
            }
            best = min(others, key=others.__getitem__)
            holds &= all(own < other for other in others.values())
            figures.append(f"{group}: {method} {own:.3f}, {best} {others[best]:.3f}")
        return holds, "; ".join(figures)

    return check
