"""A look at the histories before any fitting, for what will trouble methods and metrics."""

import numpy as np

from harness.arrays import Bools
from harness.data.windows import Windows
from harness.errors import some

_FEW = 7


def audit(windows: Windows) -> list[str]:
    panel, (observed, _) = windows.panel, windows.observed
    periods = np.array([group.period for group in panel.groups])[windows.group_codes]
    starts = windows.cuts - windows.lengths
    edges = np.column_stack([starts, windows.cuts]).ravel()
    # Two unequal values settle it for nearly every series, without a pass over all the data.
    suspects = ~(np.abs(panel.values[starts] - panel.values[windows.cuts - 1]) > 0)
    constant = np.zeros(len(windows), dtype=bool)
    if suspects.any():
        low, high = (extreme.reduceat(panel.values, edges)[::2] for extreme in (np.fmin, np.fmax))
        constant = (low == high) & (observed > 1)

    def line(mask: Bools, finding: str) -> str | None:
        series = np.unique(windows.series[mask])
        names = some(panel.ids.take(series[:5]).to_pylist(), len(series))
        return f"{len(series):,} series with {finding}: {names}" if len(series) else None

    lines = (
        line(observed < windows.lengths, "gaps"),
        line(constant, "a constant history"),
        line(observed < np.maximum(2 * periods, _FEW), f"under two cycles or {_FEW} values"),
    )
    return [text for text in lines if text]
