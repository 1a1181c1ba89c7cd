"""A suite's tables: as DataFrames, and laid out for a reader."""

from collections.abc import Iterator

import numpy as np
lazy import pandas as pd

from harness.errors import plural
from harness.report.document import Document, Section
from harness.report.tables import number, table_of, title
from harness.suites import standings
from harness.suites.published import OURS
from harness.suites.standings import Field, over_seeds, spread_over_seeds
from harness.suites.view import View

FEW_TASKS = 12  # These fit across a page, so their scores are shown with the leaderboard.
_MOST_PUBLISHED = 12  # in a table with a column for each method

_INTERVALS = (
    "Brackets hold 95% bootstrap intervals over tasks{}. The win rate is the share of pairs of "
    "task and rival won, and the rank is the mean over tasks; both are by {}."
)
_SEEDS = "With several seeds, a task's score is their mean, and ± is the standard deviation."
_HOLES = (
    "A method that lacks a task has no relative score. For win rates and ranks, each pair of "
    "methods meets on the tasks that both have."
)


def frame(view: View, by: str | None) -> pd.DataFrame:
    field = view.field
    if by is None:
        table = _board(field)
    elif by == "task":
        table = _by_task(field)
    else:
        parts = {name: _board(_part(field, tasks)) for name, tasks in view.parts(by).items()}
        table = pd.concat(parts, names=[by, None]).reset_index(by)
    return table.reset_index(drop=True).assign(**view.caveats)  # type: ignore[arg-type]


def document(view: View, by: str | None) -> Document:
    field, board = view.field, standings.leaderboard(view.field)
    metrics, notes = field.rules.metrics, [*view.notes]
    has_seeds = bool(board[f"relative_{metrics[0]}_sd"].gt(0).any())
    if by is None:
        sections = [_standings(view, board)]
        if len(field.tasks) <= FEW_TASKS:
            sections.append(_scores(view, board, metrics[0]))
        ranked_by = title(field.rules.ranked_by or metrics[0])
        notes.insert(0, _INTERVALS.format(" and seeds" if has_seeds else "", ranked_by))
    elif by == "task":
        shown = board if len(field.tasks) <= FEW_TASKS else leading(board, _MOST_PUBLISHED)
        sections = [_scores(view, shown, metric) for metric in metrics]
        if len(shown) < len(board):
            notes.append(
                f"Only the best {_MOST_PUBLISHED} published models are shown: -m names others."
            )
    else:
        sections = list(_breakdown(view, board, by))
    notes += [_SEEDS] if has_seeds else []
    notes += [_HOLES] if (board.n_tasks + board.n_failed < board.n_tasks.max()).any() else []
    return Document(view.title, sections, [*notes, *(() if by else _places(field, board))])


def leading(board: pd.DataFrame, count: int) -> pd.DataFrame:
    """Our rows, and so many of the best published ones."""
    return board[board.source.eq(OURS) | (board.source.ne(OURS).cumsum() <= count)]


def _board(field: Field) -> pd.DataFrame:
    board = standings.leaderboard(field)
    return board.assign(**{k: np.nan for k in ("relative_mase", "relative_wql") if k not in board})


def _part(field: Field, tasks: list[str]) -> Field:
    return field.only(range(len(field.methods)), tasks)


def _by_task(field: Field) -> pd.DataFrame:
    count = len(field.methods)
    columns = {
        "task": np.repeat(field.tasks, count),
        "method": field.methods * len(field.tasks),
        "source": field.sources * len(field.tasks),
    }
    for metric in field.rules.metrics:
        scores, ratios = field.scores[metric], over_seeds(field.ratios[metric])
        found = {
            metric: over_seeds(scores),
            f"{metric}_sd": spread_over_seeds(scores),
            f"relative_{metric}": ratios,
            f"rank_{metric}": pd.DataFrame(field.logs(ratios).round(9)).rank().to_numpy(),
        }
        columns |= {name: table.T.ravel() for name, table in found.items()}
    return pd.DataFrame(columns).assign(leaked=field.leaked.T.ravel())


def _names(view: View, board: pd.DataFrame) -> list[str]:
    """The board's index holds each method's position in the field."""
    names, rows = view.field.names, view.rows
    substituted = set(rows.method[(rows.n_failed > 0) & ~rows.failed])
    return [
        names[i] + (" [leak]" if leaks else " [+naive]" if names[i] in substituted else "")
        for i, leaks in zip(board.index, board.n_leaked, strict=True)
    ]


def _standings(view: View, board: pd.DataFrame) -> Section:
    metrics, is_whole = view.field.rules.metrics, board.n_tasks.nunique() == 1
    columns = [*(f"relative_{metric}" for metric in metrics), "win_rate", "rank"]
    header = ["method", *(f"relative {title(metric)}" for metric in metrics), "win rate", "rank"]
    values = board[columns].to_numpy().tolist()
    kinds, best = [*columns[:-1], "rank_mean"], {"win_rate": "highest"}
    section = table_of("Leaderboard", header, _names(view, board), values, kinds, best)
    for cells, row in zip(section.cells[1:], board.to_dict("records"), strict=True):
        for j, column in enumerate(columns[:-1], 1):
            form = "{:.1%}".format if column == "win_rate" else number
            if not np.isnan(row[column]):
                cells[j] = form(row[column]) + _spread(row.get(f"{column}_sd", 0))
            if row[f"{column}_lower"] < row[f"{column}_upper"] - 1e-9:
                cells[j] += f" ({form(row[f'{column}_lower'])} to {form(row[f'{column}_upper'])})"
        cells.insert(0, "-" if pd.isna(row["place"]) else str(row["place"]))
        cells += [] if is_whole else [str(row["n_tasks"])]
    section.cells[0] = ["", *header, *(() if is_whole else ["tasks"])]
    return section._replace(bold={(i, j + 1) for i, j in section.bold}, left=2)


def _spread(value: float) -> str:
    return f" ± {value:.{3 if value >= 0.001 else 4}f}" if value > 1e-12 else ""


def _scores(view: View, board: pd.DataFrame, metric: str) -> Section:
    """The methods go down the page, unless there are many tasks."""
    field, heading = view.field, f"{title(metric)} by task"
    scores = field.scores[metric][board.index]
    values = np.column_stack([over_seeds(scores), board[f"relative_{metric}"]]).tolist()
    spreads = np.column_stack([spread_over_seeds(scores), board[f"relative_{metric}_sd"]])
    header = ["method", *field.tasks, "relative"]
    section = table_of(heading, header, _names(view, board), values, [metric] * len(values[0]), {})
    for cells, own in zip(section.cells[1:], spreads, strict=True):
        cells[1:] = [cell + _spread(spread) for cell, spread in zip(cells[1:], own, strict=True)]
    if len(field.tasks) <= FEW_TASKS:
        return section
    section.cells[0][0] = "task"
    turned = [[*row] for row in zip(*section.cells, strict=True)]
    return Section(heading, turned, {(j, i) for i, j in section.bold})


def _breakdown(view: View, board: pd.DataFrame, by: str) -> Iterator[Section]:
    parts = view.parts(by)
    boards = [standings.leaderboard(_part(view.field, tasks)) for tasks in parts.values()]
    header = ["method", *(f"{name} ({len(tasks)})" for name, tasks in parts.items()), "all"]
    for metric in view.field.rules.metrics:
        values = np.transpose(
            [each[f"relative_{metric}"][board.index] for each in (*boards, board)]
        )
        heading = f"Relative {title(metric)} by {by}, with the number of tasks"
        kinds = [metric] * values.shape[1]
        yield table_of(heading, header, _names(view, board), values.tolist(), kinds, {})


def _places(field: Field, board: pd.DataFrame) -> Iterator[str]:
    """Where each of our methods stands among the published ones."""
    placed, metric = board[board.place.notna()], field.rules.metrics[0]
    theirs = placed.place[placed.source != OURS]
    ours = placed[(placed.source == OURS) & (placed.method != field.rules.baseline)]
    if theirs.empty:
        return
    for row in ours.to_dict("records"):
        score = number(row[f"relative_{metric}"])
        yield (
            f"{row['method']} has a relative {title(metric)} of {score}. "
            f"Of {plural(len(theirs), 'published model')}, {(theirs < row['place']).sum()} are "
            f"ahead of it and {(theirs > row['place']).sum()} behind."
        )
