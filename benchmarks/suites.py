"""Whole commands on the suites' tasks at hand, beside each benchmark's own tools.

    python benchmarks/suites.py PEERS_PYTHON

PEERS_PYTHON is the interpreter of an environment that can run suite_peers.py. The data are in
HARNESS_MIRROR.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import HARNESS, timed

from harness.data.catalogue import SUITES

mirror = Path(os.environ["HARNESS_MIRROR"])


def ours(*arguments):
    """The median of five runs, each into a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*HARNESS, "run", *arguments, "--available", "--out"]
        return sorted(timed([*command, f"{folder}/{i}"]) for i in range(5))[2]


def numpy_loop(values, horizon=720):
    """Naive's MSE and MAE from every origin of the last fifth."""
    started, squared, absolute = time.perf_counter(), 0.0, 0.0
    for origin in range(len(values) - len(values) // 5, len(values) - horizon + 1):
        errors = values[origin : origin + horizon] - values[origin - 1]
        squared += np.square(errors).sum()
        absolute += np.abs(errors).sum()
    return time.perf_counter() - started


print(
    "| job | peer, seconds | ours, seconds | times faster | our memory, GB |\n|---|--:|--:|--:|--:|"
)
for name in ("gift-eval", "chronos-zeroshot", "fev-bench"):
    script = [sys.argv[1], Path(__file__).with_name("suite_peers.py"), name, SUITES[name], mirror]
    peer = min(timed(script).seconds for _ in range(2))  # The first may have to fill a cache.
    seconds, memory = ours(name, "-m", "seasonal_naive")
    print(
        f"| {name} | {peer:.1f} | {seconds:.1f} | {peer / seconds:.1f} | {memory:.2f} |", flush=True
    )

weather = pd.read_csv(mirror / "long_horizon/weather.csv.gz", encoding="latin-1", index_col=0)
loop = np.median([numpy_loop(np.ascontiguousarray(weather)) for _ in range(5)])
seconds, memory = ours("long-horizon", "--tasks", "Weather/720", "-m", "naive")
print(f"| Weather/720 | {loop:.2f} | {seconds:.1f} | 1/{seconds / loop:.0f} | {memory:.2f} |")
