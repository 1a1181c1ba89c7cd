"""Models of mlforecast, neuralforecast, GluonTS and Chronos forecast as they do alone.

The libraries are optional, so these tests skip without them. `.ci/run` installs them.
"""

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, long_frame, seasonal_series
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge

import harness

HORIZON = 4
OPTIONS = {"horizon": HORIZON, "known_covariates": "x", "workers": 1, "quiet": True}
TINY = "amazon/chronos-bolt-tiny"


@pytest.fixture
def parts(rng):
    """All the data, the training part, and the future of the covariate."""
    data = long_frame([seasonal_series(rng, 60, 12) for _ in range(5)])
    data["x"] = rng.normal(size=len(data))
    data["y"] += 9 * data.x
    is_test = data.groupby("unique_id").cumcount() >= 60 - HORIZON
    return data, data[~is_test], data[is_test].drop(columns="y")


def test_mlforecast(parts):
    mlforecast = pytest.importorskip("mlforecast")
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    data, training, future = parts
    transforms = [Differences([1]), LocalStandardScaler()]
    pipeline = mlforecast.MLForecast(
        [Ridge(), Lasso(0.01)], "MS", [1, 12], date_features=["month"], target_transforms=transforms
    )
    found = harness.run(data, pipeline, **OPTIONS).forecasts.set_index("method").forecast
    alone = pipeline.fit(training, static_features=[]).predict(HORIZON, X_df=future)
    for name in ("Ridge", "Lasso"):
        assert_allclose(found[f"MLForecast({name}, lags=[1, 12])"], alone[name])


@pytest.mark.parametrize("loss", ["MAE", "MQLoss", "DistributionLoss"])
def test_neuralforecast(parts, loss, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/without_ray")
    neuralforecast = pytest.importorskip("neuralforecast")
    from neuralforecast.losses import pytorch as losses
    from neuralforecast.models import MLP

    data, training, future = parts
    settings = {
        "MAE": {},
        "MQLoss": {"level": [80]},
        "DistributionLoss": {"distribution": "Normal"},
    }
    model = MLP(
        HORIZON, 12, futr_exog_list=["x"], hidden_size=8, max_steps=20, scaler_type="standard",
        loss=getattr(losses, loss)(**settings[loss]), logger=False, enable_progress_bar=False,
        num_lr_decays=1,  # With its default, neuralforecast 3.3 fails on PyTorch 2.16.
    )  # fmt: skip
    pipeline = neuralforecast.NeuralForecast([model], "MS")
    found = harness.run(data, pipeline, quantiles="0.1,0.9", **OPTIONS).forecasts
    pipeline.fit(training)
    asked = {"quantiles": [0.1, 0.5, 0.9]} if loss == "DistributionLoss" else {}
    alone = pipeline.predict(futr_df=future, **asked)
    # The networks compute in float32.
    assert_allclose(found.forecast, alone["MLP-median" if loss == "MQLoss" else "MLP"], rtol=1e-4)
    if loss != "MAE":
        # Quantiles that cross are put in order.
        highest = alone.filter(regex="80|median|ql").max(axis=1)
        assert_allclose(found["q0.9"], highest, rtol=1e-4)


def test_gluonts(parts):
    pytest.importorskip("gluonts")
    from gluonts.torch import SimpleFeedForwardEstimator

    data, training, _ = parts
    trainer = {"max_epochs": 1, "logger": False, "enable_progress_bar": False}
    estimator = SimpleFeedForwardEstimator(
        HORIZON, 12, num_batches_per_epoch=5, trainer_kwargs=trainer
    )
    run = harness.run(data, estimator, quantiles="0.1,0.9", **OPTIONS)
    assert run.ok, run.failures.message[0]
    histories = [rows.y.to_numpy(np.float32) for _, rows in training.groupby("unique_id")]
    entries = [{"start": pd.Period("2000-01", "M"), "target": y} for y in histories]
    alone = list(run.model(run.methods[0]).model.predict(entries))
    assert_allclose(run.forecasts.forecast, np.ravel([each.median for each in alone]), rtol=1e-5)
    assert_allclose(run.forecasts["q0.9"], np.ravel([f.quantile(0.9) for f in alone]), rtol=1e-5)
    again = harness.run(data, estimator, quantiles="0.1,0.9", **OPTIONS | {"workers": 0})
    assert_allclose(again.forecasts.forecast, run.forecasts.forecast, rtol=1e-5)


def test_chronos_bolt_scores_as_published():
    pytest.importorskip("chronos")
    levels = np.arange(1, 10) / 10
    run = harness.run("m3/quarterly", f"chronos(model={TINY!r})", quantiles=levels, workers=1)
    # fev's table has these for a GPU in bfloat16, which moves the third digit.
    assert_allclose(run.leaderboard[["mase", "wql"]].iloc[0], [1.3648, 0.07874], rtol=0.01)


def test_chronos_is_refused_without_its_library(monkeypatch):
    monkeypatch.setattr("sys.path", [])
    with pytest.raises(harness.HarnessError, match=r"forecast-harness\[chronos\]"):
        harness.forecast("chronos", [1, 2, 3], 1)
