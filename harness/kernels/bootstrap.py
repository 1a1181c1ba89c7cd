"""Resampling of dependent data. The caller draws the random numbers, from its own stream."""

import numpy as np

from harness.arrays import Floats, Ints
from harness.kernels.jit import kernel


@kernel("(f8[::1], i8, i8[:, ::1], i8[::1])")
def moving_blocks(x: Floats, length: int, starts: Ints, discards: Ints) -> Floats:
    """For each row of `starts`, join the blocks that begin there and discard the first values.

    A row needs len(x) // length + 2 starts, each at most len(x) - length. Its discard must be
    below `length`. Discarding lets any value appear at any position.
    """
    out = np.zeros((len(starts), len(x)))
    for row in range(len(starts)):
        block, within = 0, discards[row]
        for t in range(len(x)):
            out[row, t] = x[starts[row, block] + within]
            block, within = (block, within + 1) if within + 1 < length else (block + 1, 0)
    return out
