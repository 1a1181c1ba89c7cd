"""Models of mlforecast, neuralforecast and GluonTS on M3 monthly: alone, and through a run.

    python benchmarks/global_models.py [mlforecast] [neuralforecast] [gluonts] [--no-scores]

Install the libraries first, as docs/training.md describes. The scores are from jobs of about a
minute. Their times vary by more than a run adds, so that is timed with a hundredth of the training.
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


def mlforecast(size):
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.target_transforms import Differences, LocalStandardScaler

    trees = LGBMRegressor(
        n_estimators=80 * size, learning_rate=0.01, verbosity=-1, deterministic=True
    )
    transforms = [Differences([1]), LocalStandardScaler()]
    model = MLForecast([trees], 1, range(1, 25), target_transforms=transforms)
    return model, lambda: model.fit(TRAINING).predict(HORIZON).LGBMRegressor.to_numpy()


def neuralforecast(size):
    from neuralforecast import NeuralForecast
    from neuralforecast.models import NHITS

    settings = {"max_steps": 3 * size + size // 2, "scaler_type": "standard", "num_lr_decays": 1}
    model = NeuralForecast([NHITS(HORIZON, 36, **settings, **QUIET)], 1)

    def alone():
        model.fit(TRAINING)
        return model.predict().NHITS.to_numpy()

    return model, alone


def gluonts(size):
    import torch
    from gluonts.torch import SimpleFeedForwardEstimator

    model = SimpleFeedForwardEstimator(
        HORIZON, 36, trainer_kwargs={"max_epochs": 13 * size // 10, **QUIET}
    )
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
    return run.forecasts.forecast.to_numpy()


def compare(name, size):
    """Seconds and sMAPE: alone, in this process, and on the local cluster."""
    model, alone = globals()[name](size)
    ours = [timed(lambda: entered(model, workers)) for workers in (0, None)]  # noqa: B023
    return np.array([timed(alone), *ours])


for name in [w for w in sys.argv[1:] if w[0] != "-"] or ["mlforecast", "neuralforecast", "gluonts"]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        seconds = np.median([compare(name, 1)[:, 0] for _ in range(3)], axis=0)
        print(
            f"| {name} | seconds added with workers=0, and by default: {seconds[1:] - seconds[0]}"
        )
        if "--no-scores" not in sys.argv:
            print(f"| {name} | sMAPE alone, and in those two runs: {compare(name, 100)[:, 1]}")
