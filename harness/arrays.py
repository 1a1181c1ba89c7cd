"""The array types used throughout, and quantile levels as an array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


class Ragged(Sequence[Any]):
    """Arrays that are slices of one, which makes them quick to send to a worker."""

    def __init__(self, values: NDArray[Any], starts: Ints, ends: Ints) -> None:
        self._values, self._starts, self._ends = values, starts.tolist(), ends.tolist()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, i: Any) -> Any:
        return self._values[self._starts[i] : self._ends[i]]


def as_levels(levels: Any) -> Floats:
    """Quantile levels, from numbers or from text with commas."""
    try:
        array = np.array(
            levels.split(",") if isinstance(levels, str) else levels, dtype=np.float64, ndmin=1
        )
    except TypeError, ValueError:
        array = np.array([np.nan])
    if array.ndim != 1 or not ((array > 0) & (array < 1)).all() or (np.diff(array) <= 0).any():
        raise HarnessError(
            f"Quantiles must rise from above 0 to below 1, as in 0.1,0.5,0.9; got {levels!r}."
        )
    array.flags.writeable = False
    return array
