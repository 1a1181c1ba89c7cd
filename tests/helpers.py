"""Data and commands that several test files use."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from harness.data.panel import Group, Panel, offsets_of

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
HARNESS = [sys.executable, "-m", "harness"]
KNOWN_MISS = pytest.mark.xfail(strict=True, reason="a better optimum than R's: docs/accuracy.md")


def seasonal_series(rng, n, period, noise=0.03):
    """Positive, with a drifting level and a multiplicative season."""
    level = 100 * np.exp(np.cumsum(rng.normal(0.003, noise / 2, n)))
    season = 1 + 0.2 * np.sin(2 * np.pi * np.arange(n) / period + 1) * (period > 1)
    return level * season * np.exp(rng.normal(0, noise, n))


def panel_of(*groups):
    """Each group is (name, horizon, period, list of series). Ids are s0, s1, ..."""
    series = [np.asarray(y, dtype=float) for *_, members in groups for y in members]
    return Panel(
        name="toy",
        groups=tuple(Group(name, h, m, m) for name, h, m, _ in groups),
        ids=pa.array([f"s{i}" for i in range(len(series))]),
        categories=pa.array([("even", "odd")[i % 2] for i in range(len(series))]),
        group_codes=np.repeat(np.arange(len(groups)), [len(group[-1]) for group in groups]),
        values=np.concatenate(series),
        offsets=offsets_of([len(y) for y in series]),
    )


def toy_series(count, period, seed=0):
    """Series i has 30 + i values, so a method can tell which it has been given."""
    rng = np.random.default_rng([seed, period])
    return [seasonal_series(rng, 30 + i, period) for i in range(count)]


def toy(count=6, seed=0):
    return panel_of(
        ("quarterly", 4, 4, toy_series(count, 4, seed)),
        ("yearly", 2, 1, toy_series(count, 1, seed)),
    )


def write(path, source):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return str(path)


def command(*arguments, **options):
    return subprocess.run(
        [*HARNESS, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def board(run, group="all"):
    return run.leaderboard.query("group == @group").set_index("method")


def long_frame(series, start="2000-01-01", freq="MS"):
    """Dated series that start together. Ids are s0, s1, ..."""
    frames = [
        pd.DataFrame(
            {"unique_id": f"s{i}", "ds": pd.date_range(start, periods=len(y), freq=freq), "y": y}
        )
        for i, y in enumerate(series)
    ]
    return pd.concat(frames, ignore_index=True)
