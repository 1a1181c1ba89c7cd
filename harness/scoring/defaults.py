"""The metrics that a table has when the user names none. They suit the training data."""

from collections.abc import Collection

import numpy as np

from harness.data.windows import Windows

# By leading metric: the table's columns, and what training data call for them.
DEFAULTS = {
    "smape": (["smape", "mase", "owa"], "are all positive"),
    "mase": (["mase", "rmsse", "mae"], "have zeros or negative values"),
    "rmsse": (["rmsse", "mase", "rmse"], "are intermittent"),
    "brier": (["brier", "log_loss"], "are all 0 or 1"),
}
_INTERMITTENT = 1.32  # steps for each value that is not zero (Syntetos, Boylan and Croston, 2005)
_FEW = 0.1


def default_metrics(windows: Windows) -> tuple[list[str], str]:
    """Return the columns, and the reason why the first one leads."""
    if official := windows.panel.metrics:
        return [*official], "it is this data set's official metric"
    columns, reason = DEFAULTS[_leading(windows)]
    return [*columns], f"the training data {reason}"


def suiting_all(leading: Collection[str]) -> list[str]:
    """The columns for several data sets, from the metrics that lead in each."""
    if "rmsse" in leading or "brier" in leading:
        return ["rmsse", "mase"]
    return ["mase", "smape" if {*leading} <= {"smape", "owa"} else "rmsse"]


def _leading(windows: Windows) -> str:
    """sMAPE means nothing near zero. Where zeros are common, MASE rewards a forecast of zero."""
    values = windows.panel.values
    if np.fmin.reduce(values) > 1:  # then the training part is positive too, and need not be cut
        return "smape"
    earliest = np.flatnonzero(np.diff(windows.series, prepend=-1))
    starts = windows.panel.offsets[windows.series[earliest]]
    edges = np.column_stack([starts, windows.cuts[earliest]]).ravel()

    def count(marked: np.ndarray) -> np.ndarray:
        return np.add.reduceat(marked, edges, dtype=np.int64)[::2]

    zeros, negative, positive = count(values == 0), count(values < 0), count(values > 0)
    if not negative.any() and positive.any() and (count(values == 1) == positive).all():
        # A later 2 shows that these are counts. Brier's score would leave out just those windows.
        over_one = np.searchsorted(windows.panel.offsets, np.flatnonzero(values > 1), "right") - 1
        return "rmsse" if np.isin(over_one, windows.series).any() else "brier"
    if not (zeros.any() or negative.any()):
        return "smape"
    # Zeros before the first sale say that the product was not on offer yet.
    sales = np.append(np.flatnonzero(np.abs(values) > 0), len(values))
    steps = windows.cuts[earliest] - sales[np.searchsorted(sales, starts)]
    zeros = np.minimum(zeros, steps - positive - negative)
    active = positive + negative
    intermittent = (zeros + active > _INTERMITTENT * active) & (negative < _FEW * active)
    return "rmsse" if intermittent.sum() >= max(_FEW * np.count_nonzero(active), 1) else "mase"
