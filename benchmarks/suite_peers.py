"""Seasonal naive on a suite, scored with the libraries that the suite's own users run.

    python benchmarks/suite_peers.py gift-eval|fev-bench|chronos-zeroshot SUITE_TOML MIRROR

Prints a CSV row for each task whose data are under MIRROR/hf. The quantile loss is CRPS, SQL or
WQL, in the order above. Needs Python 3.12 with fev 0.10, gluonts and statsforecast 2.0.1.
fev and GluonTS are imported where they are used, so that neither adds to the other's time.
"""

import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import SeasonalNaive

type Settings = dict[str, Any]

LEVELS = [n / 10 for n in range(1, 10)]
KEYS = [str(level) for level in LEVELS]
WIDTHS = [20, 40, 60, 80]
# statsforecast's columns for the point forecast and then for each of LEVELS.
COLUMNS = ["y", *(f"y-lo-{w}" for w in WIDTHS[::-1]), "y", *(f"y-hi-{w}" for w in WIDTHS)]
BATCH = 512
FEV_CONTEXT = 1000
FEV_SEASONS = {"min": 1440, "h": 24, "D": 7, "B": 5, "MS": 12, "ME": 12, "QS": 4, "QE": 4}


def forecast(frame: pd.DataFrame, horizon: int, period: int, intervals: bool) -> np.ndarray:
    """Point forecasts and quantiles, shape (series, 10, horizon), in the order of the frame."""
    # statsforecast sorts by id, and M4's dates overflow, so both are replaced by integers.
    ids = pd.factorize(frame["unique_id"])[0]
    frame = frame.assign(unique_id=ids, ds=np.arange(len(frame)))
    model = StatsForecast([SeasonalNaive(period, alias="y")], freq=1)
    table = model.forecast(horizon, df=frame, level=WIDTHS if intervals else None)
    columns = COLUMNS if intervals else ["y"] * len(COLUMNS)
    return table[columns].to_numpy().reshape(-1, horizon, len(columns)).transpose(0, 2, 1)


@dataclass
class Predictor:
    """statsforecast's seasonal naive, as GluonTS calls it."""

    horizon: int
    period: int

    def predict(self, entries: Iterable[dict[str, Any]]) -> Iterator[Any]:
        from gluonts.model import QuantileForecast
        from gluonts.transform import LastValueImputation

        fill = LastValueImputation()
        for batch in batched(entries, BATCH):  # noqa: B911 (Python 3.12 has no `strict`)
            targets = [entry["target"] for entry in batch]
            values = np.concatenate([fill(y.copy()) if np.isnan(y).any() else y for y in targets])
            ids = np.repeat(np.arange(len(batch)), [len(y) for y in targets])
            frame = pd.DataFrame({"unique_id": ids, "y": values})
            forecasts = forecast(frame, self.horizon, self.period, intervals=True)
            for entry, rows in zip(batch, forecasts, strict=True):
                yield QuantileForecast(rows, entry["start"] + len(entry["target"]), ["mean", *KEYS])


def score_gluonts(folder: Path, settings: Settings) -> tuple[float, float]:
    from gluonts.dataset.split import split
    from gluonts.ev import metrics as m
    from gluonts.model import evaluate_model

    from datasets import load_from_disk

    horizon, origins, period = settings["horizon"], settings["origins"], settings["period"]
    series = [
        {"start": pd.Period(str(row["start"]), str(row["freq"])), "target": target}
        for row in load_from_disk(str(folder)).with_format("numpy")
        for target in np.atleast_2d(row["target"])
    ]
    _, template = split(series, offset=-horizon * origins - settings["back"])
    metrics = [m.MSE("mean"), m.MSE("0.5"), m.MAE(), m.MASE(), m.MAPE(), m.SMAPE(), m.MSIS()]
    metrics += [m.RMSE(), m.NRMSE(), m.ND(), m.MeanWeightedSumQuantileLoss(LEVELS)]
    scores = evaluate_model(
        Predictor(horizon, period),
        test_data=template.generate_instances(horizon, windows=origins, distance=horizon),
        metrics=metrics,
        batch_size=BATCH,
        mask_invalid_label=True,
        seasonality=period,
    )
    return scores["MASE[0.5]"].item(), scores["mean_weighted_sum_quantile_loss"].item()


def fev_bench_period(period: int, freq: str) -> int:
    """The larger of the task's period and the frequency's, or 1 if the context is shorter."""
    offset = pd.tseries.frequencies.to_offset(freq)
    period = max(period, FEV_SEASONS.get(offset.name.partition("-")[0], 1) // offset.n)
    return period if period <= FEV_CONTEXT else 1


def score_fev(folder: Path, settings: Settings, *, chronos: bool) -> tuple[float, float]:
    import fev

    horizon, origins, period = settings["horizon"], settings["origins"], settings["period"]
    targets = settings["target_column"].split(",")
    separate = chronos and len(targets) > 1
    task = fev.Task(
        dataset_path=str(folder / "*.parquet"),
        horizon=horizon,
        num_windows=origins,
        initial_cutoff=-horizon * origins - settings["back"],
        seasonality=period,
        eval_metric="WQL" if chronos else "SQL",
        extra_metrics=["MASE"],
        quantile_levels=LEVELS,
        target="target" if separate else targets,
        generate_univariate_targets_from=targets if separate else None,
    )
    predictions = []
    for window in task.iter_windows():
        frame, _, _ = fev.convert_input_data(window, adapter="nixtla", as_univariate=True)
        frame = frame[["unique_id", "y"]]
        if frame["y"].hasnans:
            frame = frame.assign(y=frame.groupby("unique_id")["y"].ffill().fillna(0))
        if not chronos:
            frame = frame.groupby("unique_id").tail(FEV_CONTEXT)
            period = fev_bench_period(task.seasonality, task.freq)
        # In the Chronos benchmark, every quantile equals the point forecast.
        forecasts = forecast(frame, horizon, period, intervals=not chronos)
        table = pd.DataFrame(np.hstack(forecasts).T, columns=["predictions", *KEYS])
        predictions.append(
            fev.utils.convert_forecast_df_to_predictions(
                table, horizon, LEVELS, task.target_columns
            )
        )
    summary = task.evaluation_summary(predictions, model_name="seasonal_naive")
    return summary["MASE"], summary["test_error"]


SCORERS = {
    "gift-eval": score_gluonts,
    "fev-bench": partial(score_fev, chronos=False),
    "chronos-zeroshot": partial(score_fev, chronos=True),
}


def main(suite: str, suite_file: str, mirror: str) -> None:
    # `datasets` reads these when it is imported.
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    tables = tomllib.loads(Path(suite_file).read_text(encoding="utf-8"))
    defaults = {"origins": 1, "back": 0, "target_column": "target"} | tables.get("every_task", {})
    print("task,mase,quantile_loss")
    for name, own in tables["tasks"].items():
        settings = defaults | own
        repository, path = Path(mirror, "hf", settings["hub"]), settings["path"]
        # fev keeps a config such as ETT_1H in the folder ETT/1H.
        for folder in (repository / path, repository.joinpath(*path.rsplit("_", 1))):
            if any(folder.glob("*.arrow")) or any(folder.glob("*.parquet")):
                print(name, *SCORERS[suite](folder, settings), sep=",", flush=True)
                break


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in SCORERS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
