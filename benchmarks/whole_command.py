"""Wall time from the shell to a stored M3 leaderboard, on two processes, beside statsforecast.

    python benchmarks/whole_command.py

Install the peers first, as docs/learning.md describes.
"""

import tempfile

from timing import HARNESS, PEER, median_of, method_flags, timed

with tempfile.TemporaryDirectory() as folder:
    methods = method_flags("seasonal_naive", "theta", "ets")
    out = f"{folder}/ours"
    ours = [*HARNESS, "run", "m3", *methods, "--workers", 2, "--overwrite", "--out", out]
    peer = timed([*PEER, "m3", f"{folder}/peer", 2])
    cold = timed(ours, HARNESS_CACHE=f"{folder}/cache")
    warm = median_of(5, ours, HARNESS_CACHE=f"{folder}/cache")

print("| | seconds | times faster |\n|---|--:|--:|")
print(f"| statsforecast + utilsforecast | {peer.seconds:.1f} | |")
for name, timing in [("harness, empty kernel cache", cold), ("harness, warm", warm)]:
    print(f"| {name} | {timing.seconds:.1f} | {peer.seconds / timing.seconds:.1f} |")
print(f"\nharness --help: {median_of(5, [*HARNESS, '--help']).seconds:.2f} s")
