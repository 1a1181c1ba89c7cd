"""The file that a benchmark's leaderboard takes as a submission."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from harness.arrays import Floats
from harness.data.protocol import split
from harness.scoring.conventions import as_scored
from harness.scoring.scales import scales
from harness.store.snapshot import Snapshot
from harness.suites.definition import Rules, Task
from harness.suites.pooling import actuals_of

_MSIS_ALPHA = 0.05


def for_fev(task: Task, row: dict[str, Any], run: Snapshot, rules: Rules) -> dict[str, Any]:
    """fev tells tasks apart by their definitions, so each is spelt as it is there."""

    def listed(text: str | None) -> list[str]:
        return sorted(filter(None, (text or "").split(",")))

    record, horizon, count = (
        run.manifest.methods[row["method"]],
        task.horizon or 0,
        task.origins or 1,
    )
    targets, lead = listed(task.reading["target_column"]), rules.metrics[0]
    with_floor = rules.pooling == "origins"
    extra = [
        {"name": name.upper(), "epsilon": 1.0}
        if with_floor and name in ("wape", "wql")
        else name.upper()
        for name in sorted(rules.metrics[1:])
    ]
    cutoff = f"{task.first_cutoff}T00:00:00" if task.first_cutoff else -horizon * count - task.back
    return {
        "model_name": row["method"],
        "dataset_path": task.stands_for or task.hub,
        "dataset_config": task.name if task.stands_for else task.path,
        "horizon": horizon,
        "num_windows": count,
        "initial_cutoff": cutoff,
        "window_step_size": horizon,
        "min_context_length": task.min_history or 1,
        "max_context_length": None,
        "seasonality": task.period,
        "eval_metric": lead.upper(),
        "extra_metrics": str(extra),
        "quantile_levels": str(list(rules.quantiles)),
        "id_column": "id",
        "timestamp_column": "timestamp",
        "target": "target" if task.stands_for else str(targets) if targets[1:] else targets[0],
        "generate_univariate_targets_from": "__ALL__" if task.stands_for else None,
        "known_dynamic_columns": str(listed(task.reading.get("known_covariates"))),
        "past_dynamic_columns": str(listed(task.reading.get("past_covariates"))),
        "static_columns": str(listed(task.static)),
        "task_name": task.name,
        "test_error": row[lead],
        "training_time_s": record.fit_seconds("all"),
        "inference_time_s": sum(record.cpu_seconds.values()),
        "num_forecasts": task.num_forecasts,
        "trained_on_this_dataset": False,
        "fev_version": "0.10.0",  # whose layout this is
        **{name.upper(): row[name] for name in rules.metrics},
    }


def for_gift_eval(task: Task, row: dict[str, Any], run: Snapshot, rules: Rules) -> dict[str, Any]:
    """A row of all_results.csv. Each metric is a mean over the points at which it is defined."""
    windows, levels = run.windows(values=True), list(rules.quantiles)
    unforecast = split(replace(windows.panel, has_split=True), run.manifest.protocol).unforecast
    given, blind = run.values(row["method"], windows), actuals_of(unforecast)
    scored = as_scored(given, levels, rules.conventions)
    y = np.vstack([actuals_of(windows), blind])
    mean, median = (np.vstack([each[:, :, 0], np.zeros_like(blind)]) for each in (given, scored))
    error, size = np.abs(y - median), np.nanmean(np.abs(y))
    lower, upper = _tails(scored[:, :, 1:], levels)
    actual, scale = y[: len(windows)], scales(windows, True)["scale"][:, None]
    missed = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    with np.errstate(all="ignore"):
        figures = {
            "MSE[mean]": (mse := _mean(np.square(y - mean))),
            "MSE[0.5]": _mean(np.square(error)),
            "MAE[0.5]": _mean(error),
            "MASE[0.5]": row["mase"],
            "MAPE[0.5]": _mean(error / np.abs(y)),
            "sMAPE[0.5]": _mean(2 * error / (np.abs(y) + np.abs(median))),
            "MSIS": _mean((upper - lower + 2 / _MSIS_ALPHA * missed) / scale),
            "RMSE[mean]": np.sqrt(mse),
            "NRMSE[mean]": np.sqrt(mse) / size,
            "ND[0.5]": _mean(error) / size,
            "mean_weighted_sum_quantile_loss": row["wql"],
        }
    return {
        "dataset": task.name,
        "model": row["method"],
        **{f"eval_metrics/{name}": float(value) for name, value in figures.items()},
        "domain": task.domain,
        "num_variates": max(len(windows.panel.categories.drop_null().unique()), 1),
    }


def _mean(terms: Floats) -> float:
    finite = terms[np.isfinite(terms)]
    return float(finite.mean()) if len(finite) else np.nan


def _tails(quantiles: Floats, levels: list[float]) -> Iterator[Floats]:
    """The ends of MSIS's interval. As in GluonTS, each tail is exponential, from its two levels."""
    for outer, inner in ((0, 1), (-1, -2)):
        far, near = (min(levels[k], 1 - levels[k]) for k in (outer, inner))
        slope = (quantiles[:, :, outer] - quantiles[:, :, inner]) / np.log(far / near)
        yield quantiles[:, :, outer] + slope * np.log(_MSIS_ALPHA / 2 / far)
