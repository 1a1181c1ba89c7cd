"""Whole jobs through the command and `harness.run`, beside statsforecast with utilsforecast.

    python benchmarks/interfaces.py

Install the peers first, as docs/learning.md describes.
Each side reads a Parquet file, forecasts, scores and stores. The command is timed with an empty
kernel cache and a warm one; `harness.run` in a process that has made that call before. The peer
gets the quicker of one job and two, and its gaps filled.
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import HARNESS, timed

# These are lazy so that the peer's timed process does not import the harness.
lazy from statsforecast import StatsForecast, models
lazy from utilsforecast.evaluation import evaluate
lazy from utilsforecast.losses import mase, smape

lazy import harness

HORIZON = 6
# By name: series, values, period, share of gaps, method, further options.
JOBS = {
    "10 series of 20": (10, 20, 1, 0, "ets", {}),
    "10 of 400, period 7": (10, 400, 7, 0, "ets", {}),
    "10 of 720, period 24": (10, 720, 24, 0, "ets", {}),
    "10 of 300, period 52": (10, 300, 52, 0, "theta", {}),
    "10 of 1,000, period 168": (10, 1000, 168, 0, "theta", {}),
    "2 of 40,000": (2, 40_000, 1, 0, "ets", {}),
    "10 of 150 with gaps": (10, 150, 12, 0.05, "ets", {}),
    "10 of 150 with quantiles": (10, 150, 12, 0, "ets", {"quantiles": "0.1,0.9"}),
    "10 of 100, 50 origins": (10, 100, 1, 0, "ets", {"origins": 50, "stride": 1}),
    "100,000 of 20": (100_000, 20, 1, 0, "naive", {}),
    "10,000 of 20": (10_000, 20, 1, 0, "theta", {}),
}


def simulate(path, count, length, period, gaps):
    rng, time = np.random.default_rng([count, length]), np.arange(length)
    level = 200 + rng.normal(size=(count, length)).cumsum(axis=1) * min(1, 20 / np.sqrt(length))
    y = level * (1 + 0.2 * np.sin(2 * np.pi * time / period)) + 3 * rng.normal(size=level.shape)
    y[:, 1:-HORIZON][rng.random(y[:, 1:-HORIZON].shape) < gaps] = np.nan
    ids = np.arange(count).repeat(length).astype(str)
    pd.DataFrame({"unique_id": ids, "ds": np.tile(time, count), "y": y.ravel()}).to_parquet(path)


def peer(name, path, jobs):
    _, _, period, gaps, method, options = JOBS[name]
    model = {"ets": models.AutoETS(period), "theta": models.Theta(period), "naive": models.Naive()}
    frame, origins = pd.read_parquet(path), options.get("origins", 1)
    frame["y"] = frame.y.interpolate() if gaps else frame.y
    level = [80] if "quantiles" in options else None
    found = StatsForecast([model[method]], 1, int(jobs)).cross_validation(
        HORIZON, frame, origins, level=level
    )
    train = frame[frame.ds <= found.cutoff.min()]
    scores = evaluate(
        found.drop(columns="cutoff"), [smape, partial(mase, seasonality=period)], train_df=train
    )
    found.to_parquet(f"{path}.forecasts")
    scores.to_parquet(f"{path}.scores")


def second_call(call):
    call()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def row(name, folder):
    count, length, period, gaps, method, options = JOBS[name]
    simulate(path := Path(folder, "data.parquet"), count, length, period, gaps)
    options = {"horizon": HORIZON, "period": period, "out": f"{folder}/run", **options}
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    command = [*HARNESS, "run", path, "-m", method, "--overwrite", *flags]
    cold, warm = (timed(command, HARNESS_CACHE=f"{folder}/cache").seconds for _ in range(2))
    call = second_call(lambda: harness.run(path, method, overwrite=True, quiet=True, **options))
    jobs = 1 if count <= 10 and length <= 150 and "origins" not in options else 2
    script = min(timed([sys.executable, __file__, name, path, n]).seconds for n in {1, jobs})
    theirs = min(second_call(partial(peer, name, path, n)) for n in {1, jobs})
    pairs = (cold, script), (warm, script), (call, theirs)
    return " | ".join(
        [name, f"`{method}`", *(f"{other / own:.1f}x ({own:.2f})" for own, other in pairs)]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:]:
        peer(*sys.argv[1:])
        sys.exit()
    print("| job | method | command, cold | command, warm | `harness.run` |\n|---|---|--:|--:|--:|")
    for name in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {row(name, folder)} |", flush=True)
