"""Pulses, level shifts and changes of slope: their regressors, finding them and naming them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Floats
from harness.errors import HarnessError

KINDS = PULSE, LEVEL, SLOPE = "pulse", "level shift", "slope change"


class Event(NamedTuple):
    kind: str
    position: int  # of the first value affected, from 0

    def column(self, length: int) -> Floats:
        since = np.arange(length) - self.position + 1.0
        return {PULSE: since == 1, LEVEL: since >= 1, SLOPE: since.clip(0)}[self.kind] * 1.0


def columns(events: Sequence[Event], length: int) -> Floats:
    return np.reshape([event.column(length) for event in events], (len(events), length)).T


def scan(response: Floats, residuals: Floats, basis: Floats | None = None) -> tuple[Floats, Floats]:
    """For an event at each position, return its size and the fall in the sum of squares.

    `response` is what it adds to the residuals from its start. `basis` has orthonormal columns,
    the regressors that are estimated with it.
    """
    n = len(residuals)
    rows = np.vstack([residuals, *([] if basis is None else basis.T)])
    spectra = np.fft.rfft(rows, 2 * n) * np.fft.rfft(response[:n], 2 * n).conj()
    products = np.fft.irfft(spectra)[:, :n]
    whole = np.cumsum(np.square(response[:n]))[::-1]
    free = whole - np.square(products[1:]).sum(axis=0)
    sizes = products[0] / np.where(free > 1e-9 * whole, free, np.inf)
    return sizes, sizes * products[0]


def describe(events: Sequence[Event], times: Any) -> str:
    """Return text such as ", pulse at 2008-09-01". Without `times`, positions count from 1."""

    def when(position: int) -> str:
        if times is None or times.dtype.kind != "M":
            return str(position + 1 if times is None else times[position])
        return str(np.datetime_as_string(times[position], unit="auto"))

    return "".join(
        f", {kind} at {when(at)}" for kind, at in sorted(events, key=lambda e: e.position)
    )


def locate(when: str | int, times: Any) -> int:
    """Find the first value at or after `when`, which is a date or a number, as `times` are."""
    if isinstance(when, str) != (times.dtype.kind == "M"):
        own = f"a number of its own time, such as {times[len(times) // 2]}"
        expected = "a date, such as '2008-09'" if times.dtype.kind == "M" else own
        raise HarnessError(f"For this series a break must be {expected}; got {when!r}.")
    return int(np.searchsorted(times, np.datetime64(when) if isinstance(when, str) else when))
