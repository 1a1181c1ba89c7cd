"""Reading 10 million long rows into regular series, beside pyarrow reading the same file.

python benchmarks/reading.py
"""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from harness.data import sources

SERIES, LENGTH = 100_000, 100

rng = np.random.default_rng(0)
series, time = np.divmod(np.arange(SERIES * LENGTH), LENGTH)
table = pa.table(
    {
        "unique_id": pa.array([f"item_{i}" for i in range(SERIES)]).take(series),
        "ds": (np.datetime64("2010-01") + time).astype("M8[us]"),
        "y": rng.lognormal(5, 1, len(time)).round(3),
    }
)
orders = {"by series": np.arange(len(table)), "shuffled": rng.permutation(len(table))}
formats = {
    "parquet": (pq.write_table, pq.read_table),
    "csv": (pyarrow.csv.write_csv, pyarrow.csv.read_csv),
}

print("| file | rows | pyarrow, s | harness, s | ratio |\n|---|---|--:|--:|--:|")
with tempfile.TemporaryDirectory() as folder:
    for suffix, (write, read) in formats.items():
        for order, rows in orders.items():
            write(table.take(rows), path := Path(folder, f"long.{suffix}"))
            peer, ours = (
                min(timeit.repeat(job, number=1, repeat=5))
                for job in (lambda: read(path), lambda: sources.load(path, {}))  # noqa: B023
            )
            print(
                f"| {suffix} | {order} | {peer:.2f} | {ours:.2f} | {ours / peer:.1f} |", flush=True
            )
