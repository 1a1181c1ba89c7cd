"""Models of mlforecast, neuralforecast and GluonTS on M3 monthly: alone, and through a run.

    python benchmarks/global_models.py [mlforecast] [neuralforecast] [gluonts]

Install the libraries first, as docs/training.md describes. Each job takes about a minute.
"""

import contextlib
import random
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import harness
from harness.contract.method import stream_seed

HORIZON = 18
DATA = harness.read("m3/monthly")[["unique_id", "ds", "y"]]
IS_TEST = DATA.groupby("unique_id").cumcount(ascending=False) < HORIZON
TRAINING, ACTUALS = DATA[~IS_TEST], DATA.y[IS_TEST].to_numpy()
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def mlforecast():
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    trees = LGBMRegressor(n_estimators=8000, learning_rate=0.01, verbosity=-1, deterministic=True)
    transforms = [Differences([1]), LocalStandardScaler()]
    model = MLForecast([trees], 1, range(1, 25), target_transforms=transforms)
    return model, lambda: model.fit(TRAINING).predict(HORIZON).LGBMRegressor.to_numpy()


def neuralforecast():
    from neuralforecast import NeuralForecast
    from neuralforecast.models import NHITS

    settings = {"max_steps": 200, "scaler_type": "standard", "num_lr_decays": 1}
    model = NeuralForecast([NHITS(HORIZON, 36, **settings, **QUIET)], 1)

    def alone():
        model.fit(TRAINING)
        return model.predict().NHITS.to_numpy()

    return model, alone


def gluonts():
    import torch
    from gluonts.torch import SimpleFeedForwardEstimator

    model = SimpleFeedForwardEstimator(HORIZON, 36, trainer_kwargs={"max_epochs": 100, **QUIET})
    histories = [rows.y.to_numpy(np.float32) for _, rows in TRAINING.groupby("unique_id")]

    def alone():
        # GluonTS has no seed of its own, so this takes the one that the run gives it.
        seed = stream_seed(0, type(model).__name__, TRAINING.unique_id[0], len(histories[0]))
        np.random.seed(seed % 2**32), random.seed(seed), torch.manual_seed(seed % 2**63)  # noqa: NPY002
        entries = [{"start": pd.Period("2000-01", "M"), "target": y} for y in histories]
        return np.ravel([each.median for each in model.train(entries).predict(entries)])

    return model, alone


def timed(job):
    started, forecasts = time.perf_counter(), job()
    smape = np.mean(200 * np.abs(ACTUALS - forecasts) / (ACTUALS + np.abs(forecasts)))
    return time.perf_counter() - started, smape


def entered(model, workers):
    run = harness.run("m3/monthly", model, workers=workers, overwrite=True, quiet=True)
    row = run.leaderboard.iloc[0]
    print(f"{row.fit_seconds:.1f} of {row.cpu_seconds:.1f} CPU s in the fit", file=sys.stderr)
    return run.forecasts.forecast.to_numpy()


print("| library | alone | `workers=0` | default |\n|---|--:|--:|--:|")
for name in sys.argv[1:] or ["mlforecast", "neuralforecast", "gluonts"]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        model, alone = globals()[name]()
        ours = [timed(lambda: entered(model, workers)) for workers in (0, None)]  # noqa: B023
        cells = [f"{smape:.3f} in {seconds:.1f} s" for seconds, smape in (timed(alone), *ours)]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
