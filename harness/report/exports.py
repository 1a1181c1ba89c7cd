"""A run in other tools' formats."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.data.panel import ranges
from harness.errors import HarnessError
from harness.report import notes
from harness.scoring import leaderboard, views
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
    scores = views.read_scores(snapshot, labels, leaderboard.metrics_behind(columns))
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
            "training_time_s": None,
            "fev_version": "0.10.0",  # whose layout this is
        }
        for row in leaderboard.summarise(scores, rows, columns):
            record = manifest.methods[row["method"]]
            seconds = None if record.source else record.cpu_seconds[group.name]
            values = {theirs: row[ours] * factor for ours, theirs, factor in metrics}
            results = {"test_error": row["mase"], "inference_time_s": seconds, **values}
            summaries.append({"model_name": row["method"], **task, **results})
    return pd.DataFrame(summaries)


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
            side = (
                "median"
                if level == 0.5
                else f"{'lo' if level < 0.5 else 'hi'}-{abs(200 * level - 100):g}"
            )
            if not np.isnan(column).all():
                frame[f"{label}-{side}"] = column
    return pd.DataFrame(frame)
