"""How the work spreads: two workers against one, and what a chunk costs the driver and scheduler.

python benchmarks/workers.py
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import psutil
from timing import HARNESS, timed

import harness

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from clusters import Cluster


def sleeper(y, horizon, period, seconds):
    time.sleep(seconds)
    return np.full(horizon, y[-1])


def cost_of(seconds, cluster, client, out):
    """The driver's and the scheduler's CPU seconds, and the chunks, at `seconds` a series."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4000)))
    scheduler = psutil.Process(cluster.scheduler.pid)
    with distributed.get_task_stream(client) as tasks:
        before = np.array([time.process_time(), sum(scheduler.cpu_times()[:2])])
        harness.run(
            frame,
            functools.partial(sleeper, seconds=seconds),
            horizon=12,
            layout="columns",
            client=client,
            out=out,
            overwrite=True,
            quiet=True,
        )
        spent = np.array([time.process_time(), sum(scheduler.cpu_times()[:2])]) - before
    return spent, len(tasks.data)


with tempfile.TemporaryDirectory() as folder:
    bagging = [*HARNESS, "run", "m3", "-m", "bagged_ets", "--overwrite", "--out", f"{folder}/m3"]
    timed([*bagging, "--limit", 8])
    one, two = (timed([*bagging, "--workers", workers]).seconds for workers in (1, 2))
    print(f"bagged_ets on M3: {one:.1f} s on one worker, {two:.1f} s on two: {one / two:.2f} times")

    cluster = Cluster(Path(folder))
    try:
        for _ in range(2):
            cluster.add_worker("--nthreads", "8")
        with distributed.Client(cluster.address, set_as_default=False) as client:
            # The same data in few chunks and in many: the difference is what chunks cost.
            sizes = [
                cost_of(seconds, cluster, client, f"{folder}/run") for seconds in (0, 0.01, 0.1)
            ]
    finally:
        cluster.close()
    (small, few), (large, many) = sizes[1:]
    driver, scheduler = 1e3 * (large - small) / (many - few)
    print(
        f"CPU per chunk, over {many - few} chunks: driver {driver:.1f} ms, "
        f"scheduler {scheduler:.1f} ms"
    )
