"""The key of a window: its place and its length in the panel, as one number.

A backtest is no row of the run, so rows cannot serve as keys. Keys rise with the rows.
"""

from dataclasses import replace

import numpy as np

from harness.arrays import Ints
from harness.data.windows import Windows

_NOW = np.zeros(1, np.int64)


def keys_of(windows: Windows, rows: Ints | slice = slice(None)) -> Ints:
    return earlier_keys(windows, rows, _NOW)[:, 0]


def earlier_keys(windows: Windows, rows: Ints | slice, lags: Ints) -> Ints:
    """By row and lag, the key of the window cut so much earlier; -1 if nothing is left of it."""
    cuts, lengths = (column[rows, None] - lags for column in (windows.cuts, windows.lengths))
    return np.where(lengths > 0, cuts * _base(windows) + lengths, -1)


def windows_at(keys: Ints, like: Windows, levels: tuple[float, ...]) -> Windows:
    """The windows with these ascending keys, except those with no observed value."""
    cuts, lengths = np.divmod(keys[keys >= 0], _base(like))
    series = np.searchsorted(like.panel.offsets, cuts) - 1
    origins = cuts - like.panel.offsets[series]
    spans = None if like.spans is None else lengths
    found = replace(
        like, series=series, origins=origins, numbers=origins * 0 + 1, spans=spans, levels=levels
    )
    return found.only(found.observed[0] > 0)


def match(keys: Ints, among: Ints) -> tuple[Ints, Ints]:
    """Where the `keys` stand that are `among` some ascending ones, and where they stand there."""
    if not len(among):
        return among, among
    places = np.searchsorted(among, keys).clip(max=len(among) - 1)
    present = np.flatnonzero(among[places] == keys)
    return present, places[present]


def _base(windows: Windows) -> int:
    return len(windows.panel.values) + 1
