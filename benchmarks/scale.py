"""Many cheap forecasts, from a Parquet file to the leaderboard, on two cores.

    python benchmarks/scale.py [--million]

Install the peers first, as docs/learning.md describes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import HARNESS, PEER, median_of, method_flags, timed

LENGTH, BLOCK = 100, 10_000


def simulate(path, count):
    rng, time = np.random.default_rng(0), np.arange(1, LENGTH + 1)
    schema = pa.schema({"unique_id": pa.string(), "ds": pa.int64(), "y": pa.float64()})
    with pq.ParquetWriter(path, schema) as file:
        for first in range(0, count, BLOCK):
            level = 100 * np.exp(rng.normal(0.002, 0.02, (BLOCK, LENGTH)).cumsum(axis=1))
            season = 1 + rng.uniform(0, 0.3, (BLOCK, 1)) * np.sin(time * np.pi / 6)
            y = level * season * np.exp(rng.normal(0, 0.03, level.shape))
            ids = pa.array([f"id{i:07}" for i in range(first, first + BLOCK)])
            columns = [ids.take(np.arange(BLOCK).repeat(LENGTH)), np.tile(time, BLOCK), y.ravel()]
            file.write_table(pa.table(columns, schema=schema))
    return path


def ours(path, *more):
    methods = method_flags("naive", "seasonal_naive", "drift", *more)
    options = ["--horizon", 12, "--period", 12, "--workers", 2, "--overwrite"]
    return [*HARNESS, "run", path, *methods, *options, "--out", path.with_suffix("")]


def report(name, timing, count):
    print(
        f"| {name} | {timing.seconds:.1f} | {1e6 * timing.seconds / count:.0f} | "
        f"{timing.driver_gb:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| | seconds | microseconds a series | driver's peak, GB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file = simulate(Path(folder, "small.parquet"), 100_000)
        for jobs in (1, 2):
            peer = [*PEER, file, f"{folder}/peer", jobs]
            report(f"statsforecast + utilsforecast, n_jobs={jobs}", median_of(3, peer), 100_000)
        report("harness", median_of(5, ours(file)), 100_000)
        if "--million" in sys.argv:
            timed([*HARNESS, "run", "m3/other", "-m", "ets", "--out", f"{folder}/compile"])
            report("harness, with `ets`", timed(ours(file, "ets")), 100_000)
            file = simulate(Path(folder, "large.parquet"), 1_000_000)
            report("harness, with `ets`, 1,000,000 series", timed(ours(file, "ets")), 1_000_000)
