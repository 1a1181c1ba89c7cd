"""`show`, `compare` and `report` on 100,000 series and 20 methods, beside pandas' reading.

python benchmarks/after_the_run.py
"""

import sys
import tempfile
from pathlib import Path

from scale import simulate
from timing import HARNESS, median_of, method_flags, timed

METHODS = [
    "naive",
    "seasonal_naive",
    "drift",
    "mean",
    "naive2",
    "theta",
    *(f"croston(alpha={k / 20})" for k in range(3, 17)),
]

with tempfile.TemporaryDirectory() as folder:
    for count in (10_000, 100_000):
        data, run = simulate(Path(folder, f"{count}.parquet"), count), Path(folder, str(count))
        methods = method_flags(*METHODS)
        timed([*HARNESS, "run", data, *methods, "--horizon", 12, "--period", 12, "--out", run])
        timed([*HARNESS, "report", run])
    reading = median_of(
        5, [sys.executable, "-c", f"import pandas; pandas.read_parquet('{run}/scores.parquet')"]
    ).seconds
    print(
        f"| | seconds | times pandas |\n|---|--:|--:|\n| `pandas.read_parquet` | {reading:.1f} | |"
    )
    for name, *arguments in (
        ["show"],
        ["show", "--by", "step"],
        ["compare", "theta", "drift"],
        ["compare"],
        ["report"],
    ):
        seconds = median_of(3, [*HARNESS, name, run, *arguments]).seconds
        print(
            f"| `{' '.join([name, *arguments])}` | {seconds:.1f} | {seconds / reading:.1f} |",
            flush=True,
        )
    for count in (10_000, 100_000):
        print(
            f"Report of {count:,} series: "
            f"{Path(folder, str(count), 'report.html').stat().st_size / 1e6:.2f} MB"
        )
