"""Several runs in one table, across data sets."""

from collections.abc import Sequence

import numpy as np

from harness.contract.registry import find_label
from harness.errors import HarnessError, unknown
from harness.report import notes, tables
from harness.report.document import Document
from harness.scoring import leaderboard, views
from harness.scoring.publish import BASELINE
from harness.store.snapshot import Snapshot

_RULE = (
    "Each data set's figure is its `all` row. "
    "The relative score is the geometric mean over data sets "
    "of that figure divided by Naive2's, and the rank is the mean over data sets, so each weighs "
    "equally whatever its size. A method that lacks a figure has neither."
)


def show(
    runs: Sequence[Snapshot], methods: Sequence[str], columns: Sequence[str], format: str
) -> str:
    entered = [run.manifest.entered for run in runs]
    everyone = list(dict.fromkeys(label for labels in entered for label in labels))
    labels = (
        list(dict.fromkeys(find_label(text, everyone, "method of these runs:") for text in methods))
        or everyone
    )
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

    figures = np.full((len(columns), len(labels) + 1, len(runs)), np.nan)  # Naive2's are the last
    footnotes = [_RULE]
    for k, (run, own) in enumerate(zip(runs, entered, strict=True)):
        present = [label for label in labels if label in own]
        scores = views.read_scores(run, [*present, BASELINE], metrics)
        rows = leaderboard.summarise(scores, slice(0, len(scores.windows)), columns)
        for i, row in zip([*map(labels.index, present), -1], rows, strict=True):
            figures[:, i, k] = [row[column] for column in columns]
        said = [notes.title(run.manifest) + ".", *notes.footnotes(run.manifest, present, metrics)]
        footnotes.append(f"{run.folder.path.name} is {' '.join(said)}")

    names, sections, records = [run.folder.path.name for run in runs], [], []
    for column, table in zip(columns, figures, strict=True):
        with np.errstate(all="ignore"):
            relative = np.exp(np.log(table[:-1] / table[-1]).mean(axis=1))
        values = np.column_stack([table[:-1], relative, leaderboard.mean_ranks(table[:-1])])
        order = np.argsort(relative, kind="stable")
        kinds = [*[column] * (len(runs) + 1), f"rank_{column}"]
        header = ["method", *names, "relative score", "rank"]
        sections.append(
            tables.table_of(
                tables.title(column),
                header,
                [labels[i] for i in order],
                values[order].tolist(),
                kinds,
                {},
            )
        )
        records += [
            [column, labels[i], *(None if np.isnan(v) else v for v in values[i].tolist())]
            for i in order
        ]
    if format == "csv":
        marked = [name + notes.marks(run.manifest) for name, run in zip(names, runs, strict=True)]
        return tables.as_csv(
            [
                ["metric", "method", *marked, "geometric_mean_relative_to_naive2", "mean_rank"],
                *records,
            ]
        )
    return Document(f"{len(runs)} data sets", sections, footnotes).show(format)
