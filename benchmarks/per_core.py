"""CPU time per series on one core, warm, beside statsforecast, with the accuracy of both.

    python benchmarks/per_core.py [METHOD ...]

Install the peers first, as docs/learning.md describes.
The slowest peers get an even sample of each group, and so do we. M4 is downloaded if need be.
"""

import functools
import sys
import time
import warnings

import numpy as np
from statsforecast import models
from threadpoolctl import threadpool_limits

import harness
from harness.data import catalogue

GROUPS = [
    f"{name}/{group}"
    for name in ("m3", "m1", "tourism")
    for group in ("yearly", "quarterly", "monthly")
]
# By method: its peer, and each data set with the most series to take from it.
COMPARISONS = {
    "ets": (models.AutoETS, dict.fromkeys(GROUPS, 150)),
    "bagged_ets": (models.AutoETS, dict.fromkeys(GROUPS[:3], 150)),
    "theta": (models.Theta, dict.fromkeys(GROUPS, 500)),
    "dotm": (models.DynamicOptimizedTheta, dict.fromkeys(GROUPS[:3], 200)),
    "ces": (models.AutoCES, {"m3/monthly": 150}),
    "mstl": (lambda season_length: models.MSTL([season_length, 168]), {"m4/hourly": 20}),
    "tbats": (lambda season_length: models.AutoTBATS([season_length, 168]), {"m4/hourly": 2}),
    "arima": (
        models.AutoARIMA,
        {"m3/yearly": 200, "m3/quarterly": 100, "m3/monthly": 50, "m4/weekly": 20, "m4/hourly": 4},
    ),
}


def measure(forecast, inputs, actuals):
    """Milliseconds per series, and mean sMAPE."""
    history, horizon, period = inputs[0]
    forecast(history[:400], horizon, period)
    started, rounds = time.process_time(), 0
    while time.process_time() < started + 0.5:  # Repeat a fast method.
        forecasts, rounds = np.array([forecast(*arguments) for arguments in inputs]), rounds + 1
    milliseconds = 1e3 * (time.process_time() - started) / rounds / len(inputs)
    return milliseconds, np.mean(200 * abs(actuals - forecasts) / (abs(actuals) + abs(forecasts)))


def sample(name, most):
    panel = catalogue.load(name)
    series, [group] = np.split(panel.values, panel.offsets[1:-1]), panel.groups
    series = series[:: -(-len(series) // most)]
    inputs = [(y[: -group.horizon].copy(), group.horizon, group.period) for y in series]
    return inputs, np.array([y[-group.horizon :] for y in series])


@functools.cache
def measure_peer(model, name, most):
    return measure(
        lambda y, h, m: model(season_length=m).forecast(y, h)["mean"], *sample(name, most)
    )


def main(methods):
    print("| method | data | series | ours, ms | peer, ms | times faster | our sMAPE | peer's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for method in methods:
        model, data = COMPARISONS[method]
        for name, most in data.items():
            inputs, actuals = sample(name, most)
            ours = measure(functools.partial(harness.forecast, method), inputs, actuals)
            peer = measure_peer(model, name, most)
            times = [
                np.format_float_positional(x, 3, fractional=False, trim="-")
                for x in (ours[0], peer[0], peer[0] / ours[0])
            ]
            cells = [
                f"`{method}`",
                name,
                str(len(inputs)),
                *times,
                f"{ours[1]:.2f}",
                f"{peer[1]:.2f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(sys.argv[1:] or COMPARISONS)
