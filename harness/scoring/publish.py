"""Scoring every method of a run, and writing the folder's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.arrays import Floats
from harness.contract.forecast import Forecasts, Status
from harness.data.panel import ALL
from harness.data.windows import Windows
from harness.scoring import leaderboard
from harness.scoring.leaderboard import CONTENDER, Row, Scores
from harness.scoring.quantile_metrics import WQL_PARTS
from harness.scoring.scorer import Scorer
from harness.store import folder, tables
from harness.store.manifest import NAIVE2, Record, Scoring
from harness.store.revision import Revision
from harness.store.tables import STATUSES, TEXT, coded
from harness.threads import in_threads

SUBSTITUTE = "seasonal_naive"
_FIRST_COLUMNS = ("smape", "mase", "owa", "rank_smape", "rank_mase", "cpu_seconds")
_KEYS = {"method": TEXT, "unique_id": pa.string(), "origin": pa.int64()}
_FAILURE_SCHEMA = pa.schema({**_KEYS, "status": TEXT, "message": pa.string()})


def baselines(scoring: Scoring) -> list[str]:
    """The methods whose forecasts the scoring needs, whether or not they are entered."""
    return [scoring.baseline, SUBSTITUTE] if scoring.on_failure else [scoring.baseline]


def write_tables(revision: Revision, scorer: Scorer) -> Scores:
    """Write the scores, failures and leaderboard, holding few methods' forecasts at a time."""
    manifest, staged, windows = revision.manifest, revision.staged, scorer.windows
    records, scoring, labels = manifest.methods, manifest.scoring, manifest.entered
    substitute = revision.finish(SUBSTITUTE).values if scoring.on_failure else None
    shape = (len(labels), len(windows))
    status = np.empty(shape, np.int8)
    values = {name: np.empty(shape) for name in scoring.best}
    schema = _score_schema(list(values))

    def score(label: str) -> tuple[pa.Table, pa.Table, dict[str, Floats]]:
        forecasts = revision.finish(label)
        scored = stand_in(forecasts.values, forecasts.status, substitute)
        if manifest.protocol.scores_only:
            scores = dict(zip(values, scored[:, :, 0].T, strict=True))
        else:
            scores = scorer.score(scored)
        if label in labels:
            status[labels.index(label)] = forecasts.status
            for name in values:
                values[name][labels.index(label)] = scores[name]
        table = _score_table(label, forecasts, scores, windows, schema)
        return table, _failure_table(label, forecasts, windows), scores

    with (
        tables.writer(staged / folder.SCORES, schema) as entered,
        tables.writer(staged / folder.BASELINE_SCORES, schema) as others,
        tables.writer(staged / folder.FAILURES, _FAILURE_SCHEMA) as failures,
    ):
        # A user's metric was not written with threads in mind.
        threads = 2 if all(metric.is_built_in for metric in scorer.metrics) else 1
        for label, (table, failed, scores) in zip(
            records, in_threads(score, records, threads), strict=True
        ):
            (entered if label in labels else others).write_table(table)
            if label in labels:
                failures.write_table(failed)
            if label == scoring.baseline:
                base = scores

    scored = Scores(windows, labels, status, values, base, scoring.best, substitute is not None)
    scoring.undefined = {name: int(mask.sum()) for name, mask in scored.undefined.items()}
    means = [name for name in values if name not in WQL_PARTS]
    pooled, medians = (
        ["wql"] if WQL_PARTS[0] in values else [],
        [f"median_{name}" for name in means],
    )
    first = _FIRST_COLUMNS if scoring.baseline == NAIVE2 else ["cpu_seconds"]
    columns = list(dict.fromkeys([*first, *means, *pooled, *medians, *scoring.columns]))
    rows = group_rows(scored, columns, scoring.columns, records)
    for row in rows:
        row["partial"] = manifest.is_partial
    pq.write_table(
        as_table(rows, ["group"], [*columns, "fit_seconds", CONTENDER, "partial"]),
        staged / folder.LEADERBOARD,
    )
    return scored


def stand_in(values: Floats, status: Any, substitute: Floats | None) -> Floats:
    """The forecasts to score: with the substitute's, if there is one, in place of failures."""
    if substitute is None:
        return values
    # A point forecaster gains no quantiles by failing.
    given = np.append(True, ~np.isnan(values[:, 0, 1:]).all(axis=0))
    return np.where((status >= Status.ERROR)[:, None, None] & given, substitute, values)


def group_rows(
    scores: Scores, columns: Sequence[str], shown: Sequence[str], records: dict[str, Record]
) -> list[Row]:
    """The leaderboard: a row per group and method."""
    rows: list[Row] = []
    computed: dict[tuple[int, int], list[Row]] = {}  # a lone group is also all of them
    for group, block in scores.groups():
        if (key := (block.start, block.stop)) not in computed:
            computed[key] = leaderboard.summarise(
                scores, block, [c for c in columns if c != "cpu_seconds"]
            )
            leaderboard.mark_contenders(
                computed[key], scores, block, leaderboard.tested_column(shown)
            )
        for row in leaderboard.in_order(computed[key], shown[0], scores.best):
            record = records[row["method"]]
            seconds = sum(s for name, s in record.cpu_seconds.items() if group in (name, ALL))
            training = record.fit_seconds(group)
            times = {"cpu_seconds": seconds + training, "fit_seconds": training}
            rows.append({"group": group, **row, **({} if record.source else times)})
    return rows


def as_table(rows: list[Row], keys: Sequence[str], columns: Sequence[str]) -> pa.Table:
    """Leaderboard rows, with null for NaN."""
    kinds = dict.fromkeys(("step", "origin", "n_series", "n_failed"), pa.int64())
    kinds |= dict.fromkeys(("group", "category", "method"), pa.string())
    kinds |= dict.fromkeys((CONTENDER, "partial"), pa.bool_())
    names = [*keys, "method", "n_series", "n_failed", *columns]
    cells = {name: [row.get(name) for row in rows] for name in names}
    types = {name: kinds.get(name, pa.float64()) for name in names}
    return pa.table({name: pa.array(cells[name], types[name], from_pandas=True) for name in names})


def _score_schema(metrics: Sequence[str]) -> pa.Schema:
    first = {"method": TEXT, "group": TEXT, "unique_id": pa.string(), "origin": pa.int64()}
    about = {"cutoff": pa.timestamp("us"), "model": pa.string()}
    last = {"category": pa.string(), "status": TEXT}
    return pa.schema({**first, **about, **dict.fromkeys(metrics, pa.float64()), **last})


def _score_table(
    label: str, forecasts: Forecasts, scores: dict[str, Floats], windows: Windows, schema: pa.Schema
) -> pa.Table:
    columns = {
        "method": coded(np.zeros(len(windows)), [label]),
        "group": coded(windows.group_codes, [group.name for group in windows.panel.groups]),
        "unique_id": windows.ids,
        "origin": windows.origins,
        "cutoff": pa.array(windows.cutoffs, from_pandas=True),
        "model": pa.array(forecasts.notes, pa.string(), mask=forecasts.status != Status.OK),
        **{name: pa.array(values, from_pandas=True) for name, values in scores.items()},
        "category": windows.panel.categories.take(windows.series),
        "status": coded(forecasts.status, STATUSES),
    }
    return pa.table(columns, schema=schema)


def _failure_table(label: str, forecasts: Forecasts, windows: Windows) -> pa.Table:
    rows = np.flatnonzero(forecasts.status >= Status.ERROR)
    columns = [
        coded(np.zeros(len(rows)), [label]),
        windows.ids.take(rows),
        windows.origins[rows],
        coded(forecasts.status[rows], STATUSES),
        pa.array(forecasts.notes[rows], pa.string()),
    ]
    return pa.table(columns, schema=_FAILURE_SCHEMA)
