"""Several runs in one table. Each group of each run is a task, and tasks weigh equally."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from harness.arrays import Floats
from harness.contract.registry import find_label
from harness.errors import HarnessError, plural, unknown
from harness.report import notes, tables
from harness.report.document import Document, Section
from harness.scoring import leaderboard, views
from harness.scoring.defaults import default_metrics
from harness.scoring.leaderboard import MOST_RELATIVE
from harness.scoring.publish import BASELINE
from harness.scoring.ties import tied
from harness.store.snapshot import Snapshot

_RULE = (
    "Each group of each run is a task, and tasks weigh equally. The rank is the mean over tasks, "
    "and sets the order. The relative score is the geometric mean over tasks of the figure divided "
    f"by Naive2's, with each ratio kept within a factor of {MOST_RELATIVE:g} of 1."
)
_INCOMPLETE = (
    "A method that lacks a task has no relative score. For the ranks, each pair of methods is "
    "compared on the tasks that both have."
)


def show(
    runs: Sequence[Snapshot], methods: Sequence[str], columns: Sequence[str], format: str
) -> str:
    runs = list({run.folder.path.resolve(): run for run in runs}.values())
    columns = columns or _default_columns(runs)
    _check(runs, columns)
    rows_of, footnotes = _row_names(runs, methods)
    rows = list(dict.fromkeys(row for own in rows_of for row in own.values()))
    names = [run.folder.path.name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.folder.path) for run in runs]

    tasks, marks, figures = [], [], []
    metrics = leaderboard.metrics_behind(columns)
    for name, run, own in zip(names, runs, rows_of, strict=True):
        scores = views.read_scores(run, [*own, BASELINE], metrics)
        for group, block in (groups := list(scores.windows.by_group())):
            found = np.full((len(rows) + 1, len(columns)), np.nan)  # Naive2's are the last
            found[[*map(rows.index, own.values()), -1]] = [
                [row[column] for column in columns]
                for row in leaderboard.summarise(scores, block, columns)
            ]
            tasks.append(f"{name}/{group.name}" if len(groups) > 1 else name)
            marks.append(notes.marks(run.manifest))
            figures.append(found)
        said = [notes.title(run.manifest) + ".", *notes.footnotes(run.manifest, [*own], metrics)]
        footnotes.append(f"{name} is {' '.join(said)}")

    sections, records = [], []
    for column, table in zip(columns, np.transpose(figures), strict=True):
        relative, ranks = _relative(table), _ranks(table[:-1])
        order = np.lexsort((relative, ranks))
        values = np.column_stack([table[:-1], relative, ranks])[order].tolist()
        sections.append(_section(column, tasks, [rows[i] for i in order], values))
        records += [
            [column, rows[i], *(None if np.isnan(value) else value for value in own)]
            for i, own in zip(order, values, strict=True)
        ]
    if format == "csv":
        summaries = ["geometric_mean_relative_to_naive2", "mean_rank"]
        header = ["metric", "method", *map(str.__add__, tasks, marks, strict=True), *summaries]
        return tables.as_csv([header, *records])
    rules = [_RULE, _INCOMPLETE] if np.isnan(figures).any() else [_RULE]
    title = f"{plural(len(runs), 'data set')}, {plural(len(tasks), 'task')}"
    return Document(title, sections, [*rules, *footnotes]).show(format)


def _default_columns(runs: Sequence[Snapshot]) -> list[str]:
    """The first must suit every run's data."""
    leading = {default_metrics(run.windows(values=True))[0][0] for run in runs}
    if leading == {"brier"} and all("brier" in run.manifest.scoring.best for run in runs):
        return ["brier"]
    if leading & {"rmsse", "brier"}:
        return ["rmsse", "mase"]
    return ["mase", "rmsse"] if "mase" in leading else ["smape", "mase"]


def _check(runs: Sequence[Snapshot], columns: Sequence[str]) -> None:
    metrics = leaderboard.metrics_behind(columns)
    for run in runs:
        best = run.manifest.scoring.best
        if absent := [name for name in metrics if name not in best]:
            raise unknown(f"metric of {run.folder.path}:", absent[0], best)
        ranked = any(column.startswith("rank_") for column in columns)
        if ranked or any(best[name] != "lowest" for name in metrics):
            raise HarnessError(
                "Only means or medians of a loss, such as mase, combine across data sets."
            )


def _row_names(
    runs: Sequence[Snapshot], methods: Sequence[str]
) -> tuple[list[dict[str, str]], list[str]]:
    """For each run, the table's row for each of its labels; and notes on those that are split.

    One label gets several rows if different code made its forecasts.
    """
    everyone = list(dict.fromkeys(label for run in runs for label in run.manifest.entered))
    wanted = [find_label(text, everyone, "method of these runs:") for text in methods] or everyone
    codes = [
        {
            label: (run.manifest.methods[label].code, run.manifest.methods[label].spec)
            for label in wanted
            if label in run.manifest.entered
        }
        for run in runs
    ]
    counts: Counter[str] = Counter()
    numbers = {}
    for label, code in dict.fromkeys(pair for own in codes for pair in own.items()):
        counts[label] += 1
        numbers[label, code] = counts[label]
    names = [
        {k: f"{k} [version {numbers[k, code]}]" if counts[k] > 1 else k for k, code in own.items()}
        for own in codes
    ]
    return names, [
        f"The runs have {count} different versions of {label}, so each has its own row. To join "
        "them, run it again with the same code and libraries."
        for label, count in counts.items()
        if count > 1
    ]


def _relative(table: Floats) -> Floats:
    """Tasks on which Naive2, the last row, has no error give no ratio."""
    if not (usable := table[-1] > 0).any():
        return np.full(len(table) - 1, np.nan)
    ratios = (table[:-1, usable] / table[-1, usable]).clip(1 / MOST_RELATIVE, MOST_RELATIVE)
    return np.exp(np.log(ratios).mean(axis=1))


def _ranks(table: Floats) -> Floats:
    """Mean ranks over tasks, from each pair's share of wins, so that rows may have holes."""
    table, present = tied(table), ~np.isnan(table).all(axis=1)
    signs = np.sign(table[:, None] - table)
    behind = np.nansum(signs, axis=2) / np.maximum((~np.isnan(signs)).sum(axis=2), 1)
    return np.where(present, (present.sum() + 1 + behind.sum(axis=1)) / 2, np.nan).round(12)


def _section(column: str, tasks: list[str], rows: list[str], values: list[list[float]]) -> Section:
    header, kinds = ["method", *tasks, "relative score", "rank"], [column] * (len(tasks) + 1)
    section = tables.table_of(
        tables.title(column), header, rows, values, [*kinds, f"rank_{column}"], {}
    )
    if np.isnan([own[-2] for own in values]).any():  # then the best one shown may not be the best
        return section._replace(bold={cell for cell in section.bold if cell[1] != len(tasks) + 1})
    return section
