"""Check the histories before any fitting, and report what may trouble methods and metrics."""

import numpy as np

from harness.data.windows import Windows
from harness.errors import plural, some

_FEW = 7


def audit(windows: Windows) -> list[str]:
    panel, (observed, _) = windows.panel, windows.observed
    periods = np.array([group.period for group in panel.groups])[windows.group_codes]
    starts = windows.cuts - windows.lengths
    # Unequal first and last values rule out nearly every series, without reading all the data.
    may_be_constant = ~(np.abs(panel.values[starts] - panel.values[windows.cuts - 1]) > 0)
    if windows.spans is None:  # If any history of a series is constant, then its first is.
        may_be_constant &= np.diff(windows.series, prepend=-1) != 0
    constant = np.zeros(len(windows), dtype=bool)
    if may_be_constant.any():
        edges = np.column_stack([starts, windows.cuts])[may_be_constant].ravel()
        low, high = (extreme.reduceat(panel.values, edges)[::2] for extreme in (np.fmin, np.fmax))
        constant[may_be_constant] = (low == high) & (observed[may_be_constant] > 1)

    findings = {
        "gaps": observed < windows.lengths,
        "a constant history": constant,
        f"under two cycles or {_FEW} values": observed < np.maximum(2 * periods, _FEW),
    }
    lines = []
    for finding, mask in findings.items():
        if len(series := np.unique(windows.series[mask])):
            names = some(panel.ids.take(series[:5]).to_pylist(), len(series))
            lines.append(f"{plural(len(series), 'series')} with {finding}: {names}")
    return lines
