"""Timing whole commands."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

HARNESS = [sys.executable, "-m", "harness"]
PEER = [sys.executable, Path(__file__).with_name("peer.py")]


class Timing(NamedTuple):
    seconds: float
    driver_gb: float  # the peak resident memory of the process started, without its children


def cpu_seconds():
    """Return the CPU time of this process and of the workers that have ended."""
    return sum(os.times()[:4])


def timed(command, **environment):
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [str(part) for part in command],
            stdout=output,
            stderr=output,
            env={**os.environ, **environment},
        )
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            output.seek(0)
            raise subprocess.SubprocessError(output.read().decode())
    return Timing(time.perf_counter() - started, peak / 1e9)


def method_flags(*names):
    return [part for name in names for part in ("-m", name)]


def median_of(count, command, **environment):
    return sorted(timed(command, **environment) for _ in range(count))[count // 2]
