"""The linear recursion behind forecasts, psi weights, integration and the sieve bootstrap."""

import numpy as np

from harness.arrays import Floats
from harness.kernels.jit import kernel


@kernel("(f8[::1], f8[::1], f8[::1])")
def extend(coefficients: Floats, past: Floats, inputs: Floats) -> Floats:
    """Continue `past` by x[t] = inputs[t] + sum(coefficients[j - 1] * x[t - j]).

    Values before the start of `past` count as 0.
    """
    out = np.zeros(len(inputs))
    for t in range(len(inputs)):
        total = inputs[t]
        for lag in range(1, min(len(coefficients), len(past) + t) + 1):
            earlier = out[t - lag] if lag <= t else past[len(past) + t - lag]
            total += coefficients[lag - 1] * earlier
        out[t] = total
    return out
