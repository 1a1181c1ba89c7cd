"""Wall time from the shell to a stored M3 leaderboard, on two processes, beside statsforecast.

    python benchmarks/whole_command.py

Install the peers first, as docs/learning.md describes.
"""

import sys
import tempfile
from pathlib import Path

from timing import HARNESS, median_of, timed

with tempfile.TemporaryDirectory() as folder:
    methods = ["-m", "seasonal_naive", "-m", "theta", "-m", "ets"]
    ours = [
        *HARNESS,
        "run",
        "m3",
        *methods,
        "--workers",
        2,
        "--overwrite",
        "--out",
        f"{folder}/ours",
    ]
    peer = timed([sys.executable, Path(__file__).with_name("peer.py"), "m3", f"{folder}/peer", 2])
    cold = timed(ours, HARNESS_CACHE=f"{folder}/cache")
    warm = median_of(5, ours, HARNESS_CACHE=f"{folder}/cache")

print("| | seconds | times faster |\n|---|--:|--:|")
print(f"| statsforecast + utilsforecast | {peer.seconds:.1f} | |")
for name, timing in [("harness, empty kernel cache", cold), ("harness, warm", warm)]:
    print(f"| {name} | {timing.seconds:.1f} | {peer.seconds / timing.seconds:.1f} |")
print(f"\nharness --help: {median_of(5, [*HARNESS, '--help']).seconds:.2f} s")
