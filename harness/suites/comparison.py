"""Significance tests over a suite's tasks. A task counts once, with the mean of its seeds."""

import numpy as np
import pandas as pd

from harness import stats
from harness.errors import plural
from harness.report.comparison.wording import p_cell, says_p, verdict
from harness.report.document import Document, Section
from harness.report.tables import number, title
from harness.stats.result import FEWEST
from harness.suites import layout, standings
from harness.suites.records import BREAKDOWNS
from harness.suites.view import View

MOST_PUBLISHED = 10
_TASKS = (
    "The tests are on the logarithms of relative scores, and take the tasks as independent. Tasks "
    f"that share their data make the p-values too small. A row with under {FEWEST} is not tested."
)
_FIELD = (
    "Holm's method adjusts the tests of each mean rank against the best. The 95% model confidence "
    "set is the methods with MCS p above 0.05. Only methods that have every task take part, and "
    f"of the published ones only the best {MOST_PUBLISHED}, unless -m names them."
)


def pair(view: View, a: str, b: str) -> Document:
    field, metric = view.field, view.field.rules.metrics[0]
    places = [view.find(a), view.find(b)]
    a, b = (field.names[i] for i in places)
    losses = field.losses(metric)[[a, b]].dropna()
    parts = {"all": field.tasks}
    for by in (by for by in BREAKDOWNS if view.rows[by].nunique() > 1):
        parts |= {f"{by}: {name}": tasks for name, tasks in view.parts(by).items()}
    rows = [["", "tasks", "A / B", "95% interval", "p", "A wins", "Wilcoxon p"]]
    text = f"Too little data to test: it takes {FEWEST} tasks that both methods have."
    for name, tasks in parts.items():
        first, second = losses[losses.index.isin(tasks)].to_numpy().T
        ratio = number(np.exp(np.mean(first - second))) if len(first) else "-"
        if len(first) < FEWEST:
            rows.append([name, str(len(first)), ratio, *"----"])
            continue
        mean, ranks = stats.paired_t(first, second), stats.wilcoxon(first, second)
        ends, wins = " to ".join(map(number, np.exp(mean.interval or ()))), f"{ranks.estimate:.1%}"
        tested = [ends, p_cell(mean.p_value), wins, p_cell(ranks.p_value)]
        rows.append([name, str(mean.n), ratio, *tested])
        if name == "all":
            text = (
                f"Over {plural(mean.n, 'task')}, {verdict(a, b, mean)} in {title(metric)}: the "
                f"geometric mean of A / B is {ratio} (95% interval {ends}; paired t, "
                f"{says_p(mean.p_value)}). {a} wins on {wins} of the tasks "
                f"(Wilcoxon, {says_p(ranks.p_value)})."
            )
    logs = field.only(places, losses.index.tolist()).ratios[metric]
    if len(losses) and (by_seed := _seed_by_seed(*field.logs(logs).mean(axis=1))):
        text += f" {by_seed}"
    section = Section(f"A is {a}, B is {b}; {title(metric)} across tasks", rows, text=text)
    return Document(view.title, [section], [_TASKS, *view.notes])


def _seed_by_seed(first: np.ndarray, second: np.ndarray) -> str:
    """From each method's mean log ratio with each seed. A published one has a single figure."""
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if not (len(first) and len(second) and (np.ptp(first) or np.ptp(second))):
        return ""
    ratios = np.exp(first - second if len(first) == len(second) else first[:, None] - second)
    return f"From seed to seed, A / B runs from {number(ratios.min())} to {number(ratios.max())}."


def complete_losses(view: View, every_published: bool) -> pd.DataFrame:
    """A row for each task, and a column for each method that takes part in the tests."""
    field, board = view.field, standings.leaderboard(view.field)
    board = board[board[f"relative_{field.rules.metrics[0]}"].notna()]
    board = board if every_published else layout.leading(board, MOST_PUBLISHED)
    return field.only(board.index.tolist()).losses(field.rules.metrics[0])


def everyone(view: View, every_published: bool) -> Document:
    losses = complete_losses(view, every_published)
    heading = f"{title(view.field.rules.metrics[0])} over {plural(len(losses), 'task')}"
    if losses.shape[1] < 2 or len(losses) < FEWEST:
        text = f"Too little data to test: it takes two complete methods and {FEWEST} tasks."
        return Document(view.title, [Section(heading, [], text=text)], view.notes)
    overall, ranked = stats.friedman(losses), stats.against_best(losses)
    # The bootstrap's set is far too small with few tasks. This form allows for its own noise.
    confidence, bands = stats.model_confidence_set(losses, step=1), stats.mcb(losses)
    rows = [["method", "relative", "rank", "Holm p", "MCS p"]]
    for name, row in zip(map(str, ranked.index), ranked.to_dict("records"), strict=True):
        figures = [number(np.exp(losses[name].mean())), f"{row['rank']:.2f}"]
        rows.append([name, *figures, p_cell(row["holm"]), p_cell(confidence[name])])
    text = (
        f"The methods' ranks {'differ' if overall.p_value < 0.05 else 'cannot be told apart'} "
        f"(Friedman, {says_p(overall.p_value)}). Nemenyi's critical difference of mean ranks is "
        f"{(bands.upper - bands.lower).iloc[0]:.2f}. "
        f"The model confidence set is {', '.join(confidence.index[confidence > 0.05])}."
    )
    return Document(view.title, [Section(heading, rows, text=text)], [_TASKS, _FIELD, *view.notes])
