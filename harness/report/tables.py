"""A leaderboard's rows, laid out for a reader or as CSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from harness.data.panel import ALL
from harness.errors import plural
from harness.report import notes
from harness.report.document import Document, Section
from harness.scoring.leaderboard import (
    CONTENDER,
    Row,
    badness,
    metrics_behind,
    split_column,
    tested_column,
)
from harness.scoring.views import SO_FAR
from harness.store.manifest import Manifest

_TITLES = {
    "smape": "sMAPE", "smape_m3": "M3 sMAPE",
    "mase": "MASE", "owa": "OWA", "mape": "MAPE", "mae": "MAE", "rmse": "RMSE",
    "mse": "MSE", "brier": "Brier", "log_loss": "log loss", "auc": "AUC",
    "rmsse": "RMSSE", "spl": "SPL", "sql": "SQL", "wape": "WAPE",
    "crps": "CRPS", "wql": "WQL", "msis": "MSIS",
    "mean_error": "mean error", "cpu_seconds": "CPU s", "n_failed": "failed",
}  # fmt: skip
# The M3 paper's steps and ranges, continued for longer horizons.
_RANGE_ENDS = (4, 6, 8, 12, 15, 18, 24, 36, 48)
_ABOUT_RANGES = "A range is the mean of its steps, each weighted by its number of series."
_ABOUT_ROOTS = (
    "RMSE and RMSSE are each series' root mean square over its origins, and over the steps of a "
    "range, averaged over series. For one step from one origin, that is the absolute error."
)


def lay_out(
    rows: list[Row],
    columns: Sequence[str],
    by: str | None,
    manifest: Manifest,
    every_step: bool = True,
) -> Document:
    """`rows` are a leaderboard's, with a `by` column if it is broken down further."""
    if len(manifest.data.groups) == 1:  # `all` would only repeat it
        rows = [row for row in rows if row["group"] == manifest.data.groups[0].name]
    labels = list(dict.fromkeys(row["method"] for row in rows))
    footnotes = notes.footnotes(
        manifest, labels, metrics_behind([c for c in columns if c != "cpu_seconds"])
    )
    if by in ("step", "origin"):
        sections = list(_along(by, rows, columns, manifest, every_step))
        if by == "step":
            footnotes.append(_ABOUT_RANGES)
            if any(column + SO_FAR in rows[0] for column in columns):
                footnotes.append(_ABOUT_ROOTS)
    else:
        sections = list(_standings(rows, columns, manifest))
    if reason := manifest.scoring.reason:
        footnotes.insert(0, f"Ordered by {title(columns[0])}, because {reason}.")
    if any(row.get(CONTENDER) for row in rows):
        tested = title(tested_column(columns) or "")
        star = f"* is not significantly worse than the best in mean {tested}"
        footnotes.insert(0, f"{star}: paired t tests, 5% in all.")
    return Document(notes.title(manifest), sections, footnotes)


def _standings(rows: list[Row], columns: Sequence[str], manifest: Manifest) -> Iterator[Section]:
    for (group, category), members in itertools.groupby(
        rows, lambda r: (r["group"], r.get("category"))
    ):
        part = list(members)
        shown = [*columns, "n_failed"] if any(row["n_failed"] for row in part) else columns
        heading = _heading(group, category, part, manifest)
        if ranks := [column for column in columns if split_column(column)[0] == "rank"]:
            count = max(sum(row[column] is not None for row in part) for column in ranks)
            heading += f"; ranks among {plural(count, 'complete method')}"
        names = [_name(row, manifest) + (" *" if row.get(CONTENDER) else "") for row in part]
        values = [[row[column] for column in shown] for row in part]
        header = ["method", *map(title, shown)]
        yield table_of(heading, header, names, values, shown, manifest.scoring.best)


def _along(
    key: str, rows: list[Row], columns: Sequence[str], manifest: Manifest, every_step: bool
) -> Iterator[Section]:
    for group, members in itertools.groupby(rows, lambda row: row["group"]):
        part = list(members)
        methods = [list(own) for _, own in itertools.groupby(part, lambda row: row["method"])]
        names = [_name(own[0], manifest) for own in methods]
        places = [row[key] for row in methods[0]]
        spans = {str(place): [i] for i, place in enumerate(places)}
        if key == "step":
            ends = [end for end in places[1:] if end in (*_RANGE_ENDS, places[-1])]
            spans = {
                name: span
                for name, span in spans.items()
                if every_step or int(name) < 6 or int(name) in ends
            }
            spans |= {f"1-{end}": [*range(places.index(end) + 1)] for end in ends}
        for column in columns:
            values = [
                [_mean([own[i] for i in span], column) for span in spans.values()]
                for own in methods
            ]
            heading = f"{_heading(group, None, part, manifest)}; {title(column)} by {key}"
            header, kinds = ["method", *spans], [column] * len(spans)
            table = table_of(heading, header, names, values, kinds, manifest.scoring.best)
            if key == "origin":  # there may be hundreds, so they go down the page
                table.cells[0][0] = "origin"
                turned = [[*row] for row in zip(*table.cells, strict=True)]
                table = Section(heading, turned, {(j, i) for i, j in table.bold})
            yield table


def _mean(rows: list[Row], column: str) -> float | None:
    if any(row[column] is None for row in rows):
        return None
    if len(rows) > 1 and column + SO_FAR in rows[-1]:
        return rows[-1][column + SO_FAR]
    return float(
        np.average([row[column] for row in rows], weights=[row["n_series"] for row in rows])
    )


def table_of(
    heading: str,
    header: list[str],
    names: Sequence[str],
    values: Sequence[Sequence[Any]],
    columns: Sequence[str],
    best: dict[str, Any],
) -> Section:
    """A row of `values` for each name. In each column the best, as printed, is marked for bold."""
    cells = [
        [name, *map(number, row, columns, strict=True)]
        for name, row in zip(names, values, strict=True)
    ]
    bold = set()
    for j, column in enumerate(columns):
        kind, metric = split_column(column)
        losses = badness(
            np.array([row[j] for row in values], dtype=np.float64),
            "lowest" if kind == "rank" else best.get(metric, "lowest"),
        )
        if column not in ("cpu_seconds", "n_failed") and np.count_nonzero(~np.isnan(losses)) > 1:
            winner = cells[np.nanargmin(losses)][j + 1]
            bold |= {(i + 1, j + 1) for i, row in enumerate(cells) if row[j + 1] == winner}
    return Section(heading, [header, *cells], bold)


def _heading(group: str, category: str | None, rows: list[Row], manifest: Manifest) -> str:
    parts = [f"{max(row['n_series'] for row in rows):,} series"]
    for known in manifest.data.groups:
        if known.name == group:
            parts += [f"horizon {known.horizon}", f"period {known.period}"]
            if known.mase_lag != known.period:
                parts.append(f"MASE lag {known.mase_lag}")
    return f"{group}{f' / {category}' if category else ''}: {', '.join(parts)}"


def _name(row: Row, manifest: Manifest) -> str:
    absent = manifest.methods[row["method"]].not_entered
    if row["group"] in absent or (row["group"] == ALL and absent):
        return f"{row['method']} [not entered]"
    name = row["method"]
    if notes.sees_other_series(manifest, name):
        name += " [panel]"
    return f"{name} [+naive]" if row["n_failed"] and manifest.scoring.on_failure else name


def title(column: str) -> str:
    kind, name = split_column(column)
    return _TITLES.get(name, name) if kind == "mean" else f"{kind} {_TITLES.get(name, name)}"


def number(value: float | None, column: str = "") -> str:
    if value is None or np.isnan(value):
        return "-"
    if column == "n_failed":
        return f"{value:,}"
    if column == "cpu_seconds" or split_column(column)[0] == "rank":
        return f"{value:.2f}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e7 else f"{value:.2e}"


def leaderboard_csv(
    rows: list[Row], columns: Sequence[str], by: str | None, manifest: Manifest
) -> str:
    """At full precision. A CSV has no footnotes, so its caveats are columns."""
    caveats = {
        "partial": manifest.is_partial,
        "validation": manifest.protocol.validate,
        "on_failure": manifest.scoring.on_failure,
        "overrides": " ".join(manifest.scoring.overrides),
    }
    caveats = {name: value for name, value in caveats.items() if value}
    names = ["group", *filter(None, [by]), "method", "n_series", "n_failed", *columns]
    return as_csv(
        [[*names, *caveats], *([*(row[name] for name in names), *caveats.values()] for row in rows)]
    )


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def frame_as_csv(frame: Any) -> str:
    return as_csv([frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()])


def _inert(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula. An id such as -1 is none."""
    return (
        f"'{value}"
        if isinstance(value, str) and re.match(r"(?!-\d+\Z)[=+\-@\t\r]", value)
        else value
    )
