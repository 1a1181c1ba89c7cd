"""A leaderboard as text, Markdown or CSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.data.panel import ALL
from harness.engine.folder import Manifest
from harness.report import notes
from harness.scoring.leaderboard import Row, metrics_behind, split_column

FORMATS = ("text", "markdown", "csv")

_TITLES = {
    "smape": "sMAPE", "mase": "MASE", "owa": "OWA", "mape": "MAPE", "mae": "MAE", "rmse": "RMSE",
    "rmsse": "RMSSE", "spl": "SPL", "wql": "WQL", "msis": "MSIS",
    "mean_error": "mean error", "cpu_seconds": "CPU s", "n_failed": "failed",
}  # fmt: skip


class Section(NamedTuple):
    heading: str
    cells: list[list[str]]  # the first row is the header, the first column the methods


def render(
    rows: list[Row], columns: Sequence[str], by: str | None, manifest: Manifest, format: str
) -> str:
    """`rows` are a leaderboard's, with a `by` column if it is broken down further."""
    if format == "csv":
        return _csv(rows, columns, by, manifest)
    if len(manifest["data"]["groups"]) == 1:  # `all` would only repeat it
        rows = [row for row in rows if row["group"] == manifest["data"]["groups"][0]["name"]]
    sections = list(
        _along(by, rows, columns, manifest)
        if by in ("step", "origin")
        else _standings(rows, columns, manifest)
    )
    labels = list(dict.fromkeys(row["method"] for row in rows))
    footnotes = notes.footnotes(
        manifest, labels, metrics_behind([c for c in columns if c != "cpu_seconds"])
    )
    return (_markdown if format == "markdown" else _text)(
        notes.title(manifest), sections, footnotes
    )


def _standings(rows: list[Row], columns: Sequence[str], manifest: Manifest) -> Iterator[Section]:
    for (group, category), members in itertools.groupby(
        rows, lambda r: (r["group"], r.get("category"))
    ):
        part = list(members)
        shown = [*columns, *["n_failed"] * any(row["n_failed"] for row in part)]
        heading = _heading(group, category, part, manifest)
        if ranks := [column for column in columns if split_column(column)[0] == "rank"]:
            count = max(sum(row[column] is not None for row in part) for column in ranks)
            heading += f"; ranks among {count} complete method{'s' * (count != 1)}"
        cells = [[_name(row, manifest), *(_number(row[c], c) for c in shown)] for row in part]
        yield Section(heading, [["method", *map(_title, shown)], *cells])


def _along(
    key: str, rows: list[Row], columns: Sequence[str], manifest: Manifest
) -> Iterator[Section]:
    for group, members in itertools.groupby(rows, lambda row: row["group"]):
        part = list(members)
        methods = [list(steps) for _, steps in itertools.groupby(part, lambda row: row["method"])]
        for column in columns:
            cells = [
                [_name(steps[0], manifest), *(_number(row[column], column) for row in steps)]
                for steps in methods
            ]
            header = ["method", *(str(row[key]) for row in methods[0])]
            table = [header, *cells]
            if key == "origin":  # there may be hundreds, so they go down the page
                table = [[*row] for row in zip(["origin", *header[1:]], *cells, strict=True)]
            yield Section(
                f"{_heading(group, None, part, manifest)}; {_title(column)} by {key}", table
            )


def _heading(group: str, category: str | None, rows: list[Row], manifest: Manifest) -> str:
    parts = [f"{max(row['n_series'] for row in rows):,} series"]
    for known in manifest["data"]["groups"]:
        if known["name"] == group:
            parts += [f"horizon {known['horizon']}", f"period {known['period']}"]
            parts += [f"MASE lag {known['mase_lag']}"] * (known["mase_lag"] != known["period"])
    return f"{group}{f' / {category}' if category else ''}: {', '.join(parts)}"


def _name(row: Row, manifest: Manifest) -> str:
    absent = manifest["methods"][row["method"]]["not_entered"]
    if row["group"] in absent or (row["group"] == ALL and absent):
        return f"{row['method']} [not entered]"
    substituted = row["n_failed"] and manifest["scoring"]["on_failure"]
    return f"{row['method']} [+naive]" if substituted else str(row["method"])


def _title(column: str) -> str:
    kind, name = split_column(column)
    return _TITLES.get(name, name) if kind == "mean" else f"{kind} {_TITLES.get(name, name)}"


def _number(value: float | None, column: str) -> str:
    if value is None:
        return "-"
    if column == "n_failed":
        return f"{value:,}"
    if column == "cpu_seconds" or split_column(column)[0] == "rank":
        return f"{value:.2f}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e7 else f"{value:.2e}"


def _aligned(cells: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells]


def _text(title: str, sections: list[Section], footnotes: list[str]) -> str:
    blocks = [
        "\n".join([heading, *("  " + "  ".join(row) for row in _aligned(cells))])
        for heading, cells in sections
    ]
    return "\n\n".join(filter(None, [title, *blocks, "\n".join(footnotes)]))


def _markdown(title: str, sections: list[Section], footnotes: list[str]) -> str:
    blocks = [f"## {_escape(title)}"]
    for heading, cells in sections:
        header, *body = _aligned([[_escape(cell) for cell in row] for row in cells])
        rule = [
            ":".ljust(len(header[0]), "-"),
            *("-:".rjust(len(cell), "-") for cell in header[1:]),
        ]
        blocks += [
            f"### {_escape(heading)}",
            "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body)),
        ]
    return "\n\n".join(
        filter(None, [*blocks, "\n".join(f"- {_escape(note)}" for note in footnotes)])
    )


def _escape(text: str) -> str:
    """An underscore inside a word is no markup, and most labels have one."""
    return re.sub(
        r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines())
    )


def _csv(rows: list[Row], columns: Sequence[str], by: str | None, manifest: Manifest) -> str:
    """At full precision. A CSV has no footnotes, so its caveats are columns."""
    caveats = {
        "partial": bool(manifest["protocol"]["limit"]),
        "validation": manifest["protocol"]["validate"],
        "on_failure": manifest["scoring"]["on_failure"],
    }
    caveats = {name: value for name, value in caveats.items() if value}
    names = ["group", *filter(None, [by]), "method", "n_series", "n_failed", *columns]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*names, *caveats])
    writer.writerows([*(_inert(row[name]) for name in names), *caveats.values()] for row in rows)
    return output.getvalue().removesuffix("\n")


def _inert(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
