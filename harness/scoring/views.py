"""Other cuts of a stored run: by category, step or origin, of some methods, in other metrics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats
from harness.errors import HarnessError
from harness.scoring import leaderboard
from harness.scoring.leaderboard import CONTENDER, Row, Scores
from harness.scoring.metrics import is_root, is_whole_series
from harness.scoring.publish import SUBSTITUTE, as_table, group_rows, stand_in
from harness.scoring.scorer import Scorer
from harness.store import tables
from harness.store.folder import BASELINE_SCORES, SCORES
from harness.store.manifest import Record
from harness.store.snapshot import Snapshot

SO_FAR = " so far"  # ends the name of a column that covers all steps up to its row's


def read_scores(
    snapshot: Snapshot, labels: Sequence[str], metrics: Sequence[str], values: bool = False
) -> Scores:
    windows = snapshot.windows(values)
    scoring = snapshot.manifest.scoring
    metrics = list(dict.fromkeys([*metrics, *scoring.best.keys() & {"smape"}]))
    everyone = list(snapshot.manifest.methods)
    shape = (len(everyone), len(windows))
    status = np.zeros(shape, np.int8)
    scores = {name: np.full(shape, np.nan) for name in metrics}
    for file in (SCORES, BASELINE_SCORES):
        table, methods, rows = snapshot.rows_by_method(file, windows, ["status", *metrics])
        status[methods, rows] = tables.positions_in(table["status"], tables.STATUSES)
        for name in metrics:
            scores[name][methods, rows] = table[name].to_numpy()
    chosen = [everyone.index(label) for label in labels]
    return Scores(
        windows,
        list(labels),
        status[chosen],
        {name: table[chosen] for name, table in scores.items()},
        {name: table[everyone.index(scoring.baseline)] for name, table in scores.items()},
        scoring.best,
        bool(scoring.on_failure),
    )


def substitute(snapshot: Snapshot, scores: Scores) -> Floats | None:
    """The forecasts that were scored in place of failed ones, if any were."""
    return snapshot.values(SUBSTITUTE, scores.windows) if scores.substituted else None


def forecasts_scored(snapshot: Snapshot, scores: Scores) -> Iterator[Floats]:
    """Each method's forecasts, as they are scored, and last the baseline's."""
    spare = substitute(snapshot, scores)
    for label, status in zip(scores.labels, scores.status, strict=True):
        yield stand_in(snapshot.values(label, scores.windows), status, spare)
    yield snapshot.values(snapshot.manifest.scoring.baseline, scores.windows)


def rescored(
    scores: Scores, forecasts: Iterable[Floats], scorer: Scorer, step: int | None = None
) -> Scores:
    """In the scorer's metrics, from `forecasts_scored`: over the horizon, or at one step."""
    *each, baseline = (scorer.score(values, step) for values in forecasts)
    shape = (len(each), len(scores.windows))
    values = {name: np.reshape([own[name] for own in each], shape) for name in baseline}
    best = {metric.name: metric.best for metric in scorer.metrics}
    return replace(scores, values=values, baseline=baseline, best=best)


def by_group(scores: Scores, columns: Sequence[str], records: dict[str, Record]) -> pa.Table:
    rows = group_rows(scores, columns, columns, records)
    return as_table(rows, ["group"], [*columns, "cpu_seconds", CONTENDER])


def by_category(scores: Scores, columns: Sequence[str]) -> pa.Table:
    categories = scores.windows.panel.categories.take(scores.windows.series)
    if categories.null_count == len(categories):
        raise HarnessError(f"The series of {scores.windows.panel.name} have no categories.")
    categories = categories.fill_null("(none)")
    rows: list[Row] = []
    for group, block in scores.groups():
        for category in sorted(categories[block].unique().to_pylist()):
            among = pc.equal(categories, category).to_numpy(zero_copy_only=False)
            summary = leaderboard.summarise(scores, block, columns, among)
            leaderboard.mark_contenders(
                summary, scores, block, leaderboard.tested_column(columns), among
            )
            ordered = leaderboard.in_order(summary, columns[0], scores.best)
            rows += [{"group": group, "category": category, **row} for row in ordered]
    return as_table(rows, ["group", "category"], [*columns, CONTENDER])


def by_step(
    whole: Scores, columns: Sequence[str], forecasts: Sequence[Floats], scorer: Scorer
) -> pa.Table:
    """Each metric applied to one step at a time, over the series that have an actual there.

    A root mean square over a range of steps is no mean of its steps, so it gets a SO_FAR column.
    """
    windows = scorer.windows
    observed = np.zeros((windows.longest_horizon, len(windows)), dtype=bool)
    for group, rows in windows.blocks():
        observed[: group.horizon, rows] = ~np.isnan(windows.actuals(rows, group.horizon).T)
    roots = [column for column in columns if is_root(leaderboard.split_column(column)[1])]
    squares: dict[str, Floats] = {}  # by metric, summed so far; the baseline's row is the last
    counts = np.zeros(len(windows))

    def rows_at(step: int) -> Iterator[tuple[str, Row]]:
        scores, among = rescored(whole, forecasts, scorer, step), observed[step - 1]
        counts[among] += 1
        so_far = replace(scores, values={**scores.values}, baseline={**scores.baseline})
        for name in leaderboard.metrics_behind(roots):
            terms = np.square([*scores.values[name], scores.baseline[name]])
            squares[name] = squares.get(name, 0) + np.where(among, terms, 0)
            root = np.sqrt(squares[name] / np.where(counts, counts, np.nan))
            so_far.values[name], so_far.baseline[name] = root[:-1], root[-1]
        for group, block in whole.groups():
            ranges = leaderboard.summarise(so_far, block, roots) if roots else []
            for i, row in enumerate(leaderboard.summarise(scores, block, columns, among)):
                yield group, row | {column + SO_FAR: ranges[i][column] for column in roots}

    every_column = [*columns, *(column + SO_FAR for column in roots)]
    return _along("step", windows.longest_horizon, rows_at, whole, every_column)


def by_origin(whole: Scores, columns: Sequence[str]) -> pa.Table:
    """Origins go by their number, from 1 for the earliest, as each series has its own lengths."""
    for name in filter(is_whole_series, whole.values):
        raise HarnessError(f"{name} is over all of a series' origins. Show it --by step instead.")
    numbers = whole.windows.numbers

    def rows_at(number: int) -> Iterator[tuple[str, Row]]:
        for group, block in whole.groups():
            for row in leaderboard.summarise(whole, block, columns, numbers == number):
                yield group, row

    return _along("origin", int(numbers.max()), rows_at, whole, columns)


def _along(
    key: str,
    last: int,
    rows_at: Callable[[int], Iterable[tuple[str, Row]]],
    whole: Scores,
    columns: Sequence[str],
) -> pa.Table:
    """A row for each group, method (in their overall order) and `key` from 1 to `last`."""
    found: dict[tuple[str, str], list[Row]] = {
        (group, row["method"]): []
        for group, block in whole.groups()
        for row in leaderboard.in_order(
            leaderboard.summarise(whole, block, columns[:1]), columns[0], whole.best
        )
    }
    for position in range(1, last + 1):
        for group, row in rows_at(position):
            found[group, row["method"]].append({"group": group, key: position, **row})
    return as_table([row for rows in found.values() for row in rows], ["group", key], columns)
