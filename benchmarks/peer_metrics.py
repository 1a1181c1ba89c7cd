"""Our scores beside fev's and utilsforecast's, for the same forecasts.

pip install ".[benchmark]" fev && python benchmarks/peer_metrics.py
"""

import tempfile

import numpy as np
import pandas as pd
from fev import metrics
from utilsforecast import losses

import harness

LEVELS, HORIZON, PERIOD = [0.1, 0.5, 0.9], 18, 12

with tempfile.TemporaryDirectory() as folder:
    run = harness.run("m3/monthly", "theta", quantiles=LEVELS, out=folder, workers=0, quiet=True)
    series = pd.read_parquet(f"{folder}/series.parquet")
ours, forecasts = run.leaderboard.iloc[0], run.forecasts
histories = [y[:-HORIZON] for y in series["values"]]
forecasts["y"] = np.concatenate([y[-HORIZON:] for y in series["values"]])

shape = (len(series), HORIZON, 1)
arrays = {
    "y_true": forecasts.y.to_numpy().reshape(shape),
    "y_pred": forecasts.forecast.to_numpy().reshape(shape),
    "q_pred": forecasts[[f"q{level}" for level in LEVELS]].to_numpy().reshape(*shape, -1),
    "y_past": np.concatenate(histories)[:, None],
    "y_past_lengths": np.array([len(y) for y in histories]),
    "seasonality": PERIOD,
    "quantile_levels": LEVELS,
}
train = series.assign(y=histories)[["unique_id", "y"]].explode("y").astype({"y": float})
train["ds"] = train.groupby("unique_id").cumcount()
forecasts["ds"] = forecasts.origin + forecasts.step
quantile_columns = {"theta": [f"q{level}" for level in LEVELS]}
pooled = forecasts.assign(unique_id="all")
theirs = {
    ("mase", "fev MASE"): metrics.MASE().compute(**arrays),
    ("smape", "fev SMAPE x 100"): 100 * metrics.SMAPE().compute(**arrays),
    ("wql", "fev WQL"): metrics.WQL().compute(**arrays),
    ("spl", "fev SQL / 2"): metrics.SQL().compute(**arrays) / 2,
    ("mase", "utilsforecast mase"): losses.mase(
        forecasts, ["forecast"], PERIOD, train
    ).forecast.mean(),
    ("smape", "utilsforecast smape x 200"): 200
    * losses.smape(forecasts, ["forecast"]).forecast.mean(),
    ("wql", "utilsforecast scaled_crps, pooled"): losses.scaled_crps(
        pooled, quantile_columns, np.array(LEVELS)
    ).theta[0],
}
for (column, name), value in theirs.items():
    print(
        f"{column:6} {ours[column]:.10f}  {name:34} {value:.10f}  "
        f"{abs(value / ours[column] - 1):.0e}"
    )
    np.testing.assert_allclose(ours[column], value, rtol=1e-9)
