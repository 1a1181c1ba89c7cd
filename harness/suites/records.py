"""The rows of tasks.parquet and tuning.parquet."""

from collections.abc import Iterator, Sequence
from typing import Any

lazy import pandas as pd

from harness.arrays import Floats
from harness.contract.method import Method
from harness.data.panel import ALL, Panel
from harness.data.protocol import Split
from harness.report.notes import gist
from harness.runs.update import Outcome
from harness.store.manifest import Record
from harness.suites import pooling
from harness.suites.definition import Rules, Task
from harness.suites.experiment import Row
from harness.suites.published import OURS
from harness.workspace.identity import digest

type Cells = dict[str, Any]

BREAKDOWNS = ("frequency", "domain", "horizon")
_ALSO_STORED = ("mase", "smape", "rmsse", "mae", "rmse")  # where the run has them


def of_task(task: Task, outcome: Outcome, parts: Split, rules: Rules) -> list[Cells]:
    scores, manifest, panel = outcome.scores, outcome.manifest, parts.windows.panel
    also = [name for name in _ALSO_STORED if name in scores.values and rules.pooling == "series"]
    metrics = list(dict.fromkeys([*rules.metrics, *also]))
    about = {"task": task.name, "seed": manifest.protocol.seed, **describe(task, panel)}
    return [
        about | of_method(row, manifest.methods[row["method"]], scores.substituted)
        for row in pooling.figures(scores, parts.unforecast, rules, metrics)
    ]


def describe(task: Task, panel: Panel, code: int | None = None) -> Cells:
    """Of a panel, or of one of its groups."""
    groups = panel.groups if code is None else [panel.groups[code]]
    calendar = panel.calendars[code or 0]
    horizons = " and ".join(map(str, sorted({group.horizon for group in groups})))
    frequency = str(calendar) if calendar.is_dated else None
    return {
        "frequency": task.frequency or frequency,
        "domain": task.domain,
        "horizon": task.term or horizons,
    }


def of_method(figures: Cells, record: Record, substituted: bool, group: str = ALL) -> Cells:
    seconds = sum(s for name, s in record.cpu_seconds.items() if group in (name, ALL))
    first = record.first_failure if figures["n_failed"] else None
    return figures | {
        "source": OURS,
        "failed": bool(figures["n_failed"]) and not substituted,
        "first_failure": first and f"on series {first[0]}: {gist(first[1])}",
        "leaked": False,
        "setting": record.spec,
        "code": record.code,
        "seeded": record.seeded,
        "trained": record.trained,
        "point_only": bool(record.point_only),
        "cpu_seconds": float(seconds + record.fit_seconds(group)),
    }


def trials(task: Task, row: Row, metric: str, losses: Floats, best: Method) -> Iterator[Cells]:
    for method, loss in zip(row.candidates, losses.tolist(), strict=True):
        about = {"task": task.name, "method": row.label, "setting": method.spec}
        yield about | {"metric": metric, "score": loss, "chosen": method is best}


def as_frame(rows: Sequence[Cells] | pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """With the columns in their order. Those of MASE and WQL are always there."""
    frame = pd.DataFrame(rows)
    first = ["task", "method", "seed", "source", "mase", "wql", *rules.metrics]
    frame = frame.reindex(columns=list(dict.fromkeys([*first, *frame.columns])))
    kinds = dict.fromkeys(("seed", "n_series", "n_failed"), "Int64")
    kinds |= dict.fromkeys((*BREAKDOWNS, "setting", "code", "first_failure"), "str")
    kinds |= dict.fromkeys(("failed", "leaked", "seeded", "trained", "point_only"), "bool")
    flags = {name: False for name, kind in kinds.items() if kind == "bool"}
    frame = frame.reindex(columns=list(dict.fromkeys([*frame.columns, *kinds])))
    return frame.astype(dict.fromkeys(flags, object)).fillna(flags).astype(kinds)


def for_every_seed(rows: list[Cells], seeds: Sequence[int]) -> list[Cells]:
    """A method that draws no random numbers ran with the first seed only, which serves for all."""
    fixed = [row for row in rows if row["seed"] == seeds[0] and not row["seeded"]]
    keys = {(row["task"], row["method"]) for row in fixed}
    rest = [row for row in rows if (row["task"], row["method"]) not in keys]
    return [*rest, *(row | {"seed": seed} for row in fixed for seed in seeds)]


def as_chosen(rows: pd.DataFrame, tuning: pd.DataFrame) -> pd.DataFrame:
    """Without the seeds that ran with a setting which the latest tuning did not choose."""
    chosen = rows[["task", "method"]].merge(tuning[tuning.chosen], how="left").setting.to_numpy()
    return rows[pd.isna(chosen) | (rows.setting == chosen)].reset_index(drop=True)


def with_grids(rows: pd.DataFrame, tuning: pd.DataFrame) -> pd.DataFrame:
    """The settings that a method was tuned over count as a part of its code."""
    if tuning.empty:
        return rows
    grids = tuning.groupby(["task", "method"], as_index=False).setting.agg(" ".join)
    own = rows[["task", "method"]].merge(grids, how="left").setting.fillna("")
    return rows.assign(code=rows.code + own.to_numpy())


def with_versions(rows: pd.DataFrame, tuned: set[str], baseline: str) -> pd.DataFrame:
    """One label gets several rows of the leaderboard if different code made its forecasts."""
    versions: dict[str, dict[str, int]] = {}
    numbers = []
    for method, code, setting in zip(
        *(rows[k].tolist() for k in ("method", "code", "setting")), strict=True
    ):
        known = versions.setdefault(method, {})
        version = "" if method == baseline else digest(code, method in tuned or setting)
        numbers.append(known.setdefault(version, len(known) + 1))
    pairs = zip(rows.method.tolist(), numbers, strict=True)
    return rows.assign(
        method=[f"{m} [version {n}]" if len(versions[m]) > 1 else m for m, n in pairs]
    )
