"""A study's finished runs, looked up by the paper's names."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from harness.data.panel import ALL
from harness.errors import unknown
from harness.runs.results import Run


class Cell(NamedTuple):
    """A place in a published table. It omits the printed figure, so a measure cannot copy it."""

    table: str
    group: str
    method: str  # as the paper names it
    measure: str
    steps: str = ""  # "3" or "1-6"; by default the whole horizon


type Measure = Callable[[Evidence, Cell], float]


class NotRun(Exception):
    """A figure needs forecasts that are not there. The argument says why."""


class NoSuchMethod(NotRun):
    pass


class TrialRun(NamedTuple):
    run: Run
    labels: dict[str, str]  # by the paper's name

    @property
    def groups(self) -> list[str]:
        return [group["name"] for group in self.run.info["data"]["groups"]]


class Evidence:
    def __init__(
        self,
        measures: Mapping[str, Measure],
        cells: Sequence[Cell],
        sources: Sequence[TrialRun],
        skipped: dict[str, str],
    ) -> None:
        """`skipped` says why a method, or else a trial, was not run."""
        self._measures, self._cells = measures, cells
        self._sources, self._skipped = sources, skipped
        self._tables: dict[Any, dict[tuple[str, str], list[dict[Any, Any]]]] = {}

    def find(self, group: str, method: str) -> tuple[Run, str]:
        """The run that has a method's forecasts for a group, and its label there."""
        found = [s for s in self._sources if method in s.labels and group in (*s.groups, ALL)]
        if len(found) > 1:
            raise NotRun(f"{len(found)} trials have {method} in {group}, so it is ambiguous.")
        if not found:
            if reason := self._skipped.get(method) or self._skipped.get(group):
                raise NotRun(reason)
            raise NoSuchMethod(f"No trial has a method {method!r} in a group {group!r}.")
        return found[0].run, found[0].labels[method]

    def methods(self, group: str, table: str | None = None) -> list[str]:
        """Those that the paper lists for a group, or for that group in one table."""
        cells = [c for c in self._cells if c.group == group and table in (None, c.table)]
        return list(dict.fromkeys(cell.method for cell in cells))

    def measure(self, name: str) -> Measure:
        if name not in self._measures:
            raise unknown("measure", name, self._measures)
        return self._measures[name]

    def value(self, measure: str, group: str, method: str, steps: str = "") -> float:
        """Our figure for a cell, whether or not the paper prints it."""
        places = (c.table for c in self._cells if (c.group, c.measure) == (group, measure))
        cell = Cell(next(places, ""), group, method, measure, steps)
        if math.isnan(figure := self.measure(measure)(self, cell)):
            raise NotRun(f"{method} has no {measure} in {group}.")
        return figure

    def rows(self, run: Run, group: str, label: str, **options: Any) -> list[dict[Any, Any]]:
        """A method's rows of `run.table(**options)`, which is computed once."""
        key = (id(run), *sorted(options.items()))
        if key not in self._tables:
            self._tables[key] = defaultdict(list)
            for row in run.table(**options).to_dict("records"):
                self._tables[key][row["group"], row["method"]].append(row)
        rows = self._tables[key][group, label]
        if any(row["n_failed"] for row in rows):
            raise NotRun(f"{label} failed: see the run {run.folder.name}.")
        return rows

    def together(self, group: str, methods: Sequence[str]) -> tuple[Run, tuple[str, ...]]:
        """The one run that has all the methods, and their labels."""
        runs, labels = zip(*(self.find(group, method) for method in methods), strict=True)
        if any(run is not runs[0] for run in runs):
            raise NotRun("Methods are ranked only within one trial.")
        for label in labels:
            self.rows(runs[0], group, label)  # ranks without a method that failed are other ranks
        return runs[0], labels
