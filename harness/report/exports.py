"""A run in other tools' formats."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.arrays import Floats
from harness.data.panel import ranges
from harness.errors import HarnessError
from harness.report import notes
from harness.scoring import leaderboard, views
from harness.scoring.leaderboard import Scores
from harness.store.snapshot import Snapshot

# Our column, fev's name for it, and the factor from ours to theirs.
_FEV_METRICS = (("mase", "MASE", 1), ("smape", "SMAPE", 0.01), ("wql", "WQL", 1), ("spl", "SQL", 2))


def to_fev(snapshot: Snapshot, labels: Sequence[str]) -> pd.DataFrame:
    """Summaries for fev.leaderboard: a task per group, with MASE as its test error."""
    manifest, protocol = snapshot.manifest, snapshot.manifest.protocol
    if protocol.windows:
        raise HarnessError("fev cannot describe a list of windows. Run with --origins instead.")
    metrics = _FEV_METRICS if protocol.quantiles else _FEV_METRICS[:2]
    columns = [column for column, _, _ in metrics]
    scores = views.read_scores(snapshot, labels, leaderboard.metrics_behind(columns), True)
    counts = [_terms(scores, values) for values in views.forecasts_scored(snapshot, scores)]
    summaries = []
    name = manifest.data.name + notes.marks(manifest)
    for group, rows in scores.windows.by_group():
        count, stride = protocol.origins or 1, protocol.stride or group.horizon
        task = {
            "dataset_path": name,
            "dataset_config": group.name,
            "task_name": f"{name} {group.name}",
            "horizon": group.horizon,
            "num_windows": count,
            "window_step_size": stride,
            "initial_cutoff": -group.horizon - (count - 1) * stride,
            "min_context_length": protocol.window or 1,
            "max_context_length": protocol.window,
            "seasonality": group.mase_lag,
            "eval_metric": "MASE",
            "extra_metrics": str([theirs for _, theirs, _ in metrics[1:]]),
            "quantile_levels": str(protocol.quantiles),
            "id_column": "unique_id",
            "timestamp_column": "ds",
            "target": "y",
            "generate_univariate_targets_from": None,
            **dict.fromkeys(
                ("known_dynamic_columns", "past_dynamic_columns", "static_columns"), "[]"
            ),
            "num_forecasts": rows.stop - rows.start,
            "dataset_fingerprint": manifest.data.fingerprint,
            "trained_on_this_dataset": False,
            "fev_version": "0.10.0",  # whose layout this is
        }
        for i, row in enumerate(leaderboard.summarise(scores, rows, columns)):
            for column in (c for c in columns if c != "wql" and not np.isnan(row[c])):
                row[column] = _pooled(scores, column, i, rows, *counts[i])
            record = manifest.methods[row["method"]]
            seconds = None if record.source else record.cpu_seconds[group.name]
            values = {theirs: row[ours] * factor for ours, theirs, factor in metrics}
            training = record.fit_seconds(group.name) if record.trained else None
            times = {"training_time_s": training, "inference_time_s": seconds}
            results = {"test_error": row["mase"], **times, **values}
            summaries.append({"model_name": row["method"], **task, **results})
    return pd.DataFrame(summaries)


def _terms(scores: Scores, values: Floats) -> tuple[Floats, Floats]:
    """For each window, the steps with an actual, and those of them where sMAPE is not 0/0."""
    observed, defined = np.zeros((2, len(values)))
    for group, rows in scores.windows.blocks():
        actual = scores.windows.actuals(rows, group.horizon)
        observed[rows] = (~np.isnan(actual)).sum(axis=1)
        defined[rows] = (np.abs(actual) + np.abs(values[rows, : group.horizon, 0]) > 0).sum(axis=1)
    return observed, defined


def _pooled(
    scores: Scores, metric: str, method: int, rows: slice, observed: Floats, defined: Floats
) -> float:
    """As fev has it: the mean of all defined terms at an origin, and then the mean over origins."""
    values = scores.values[metric][method, rows]
    scored = ~np.isnan(values)
    numbers = scores.windows.numbers[rows][scored]
    totals = np.bincount(numbers, (values * observed[rows])[scored])
    counts = np.bincount(numbers, (defined if metric == "smape" else observed)[rows][scored])
    return float(np.mean(totals[counts > 0] / counts[counts > 0])) if counts.any() else np.nan


def to_statsforecast(snapshot: Snapshot, labels: Sequence[str]) -> pd.DataFrame:
    """As from StatsForecast.cross_validation: unique_id, ds, cutoff, y, a column per method."""
    windows = snapshot.windows(values=True)
    panel = windows.panel
    horizons = np.array([group.horizon for group in panel.groups])[windows.group_codes]
    rows = np.arange(len(windows)).repeat(horizons)
    steps = ranges(np.zeros_like(horizons), horizons)

    def stamps(positions: np.ndarray) -> np.ndarray:
        parts = [(code, windows.group_codes[rows] == code) for code in range(len(panel.groups))]
        return np.concatenate(
            [panel.stamps(code, windows.series[rows[own]], positions[own]) for code, own in parts]
        )

    frame = {
        "unique_id": windows.ids.take(rows).to_pandas(),
        "ds": stamps(windows.origins[rows] + steps),
        "cutoff": stamps(windows.origins[rows] - 1),
        "y": panel.values[windows.cuts[rows] + steps],
    }
    for label in labels:
        values = snapshot.values(label, windows)[rows, steps]
        frame[f"{label}_" if label in frame else label] = values[:, 0]
        for level, column in zip(windows.levels, values.T[1:], strict=True):
            # A column of any other name would be read as a model. The median is the 0% interval.
            sides = ["lo", "hi"] if level == 0.5 else ["lo" if level < 0.5 else "hi"]
            is_point = level == 0.5 and np.array_equal(column, values[:, 0], equal_nan=True)
            if not (is_point or np.isnan(column).all()):
                frame |= {f"{label}-{side}-{abs(200 * level - 100):g}": column for side in sides}
    return pd.DataFrame(frame)
