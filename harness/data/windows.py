"""Windows: the forecasts that every method is asked for, each a series cut at an origin."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from harness.arrays import Bools, Floats, Ints
from harness.data.panel import Group, Panel, gather, offsets_of

# Vectorised work takes this many values at a time, so its temporaries stay in the cache.
BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class Windows:
    """A window is identified by its row. Rows are sorted by group, series and origin."""

    panel: Panel
    series: Ints  # positions in the panel
    origins: Ints  # the number of observations before the cut
    numbers: Ints  # which of the protocol's origins each is, from 1 for the earliest
    spans: Ints | None = None  # methods see at most this many of the latest values
    levels: tuple[float, ...] = ()  # of the quantiles wanted
    # For each series, the most values that a forecast of another series may see.
    ends: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    has_targets: bool = False

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def group_codes(self) -> Ints:
        return self.panel.group_codes[self.series]

    @cached_property
    def ids(self) -> pa.StringArray:
        return self.panel.ids.take(self.series)

    @cached_property
    def lengths(self) -> Ints:
        """The lengths of the histories that methods see."""
        return self.origins if self.spans is None else np.minimum(self.origins, self.spans)

    @cached_property
    def cuts(self) -> Ints:
        """Where each test part starts in the panel's values."""
        return self.panel.offsets[self.series] + self.origins

    def only(self, kept: Bools | Ints) -> Windows:
        return replace(
            self,
            series=self.series[kept],
            origins=self.origins[kept],
            numbers=self.numbers[kept],
            spans=None if self.spans is None else self.spans[kept],
        )

    @property
    def longest_horizon(self) -> int:
        return max(group.horizon for group in self.panel.groups)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of a method's forecasts: windows, steps, and the point plus quantiles."""
        return len(self), self.longest_horizon, 1 + len(self.levels)

    def by_group(self) -> Iterator[tuple[Group, slice]]:
        edges = np.searchsorted(self.group_codes, np.arange(len(self.panel.groups) + 1)).tolist()
        for code, group in enumerate(self.panel.groups):
            if edges[code] < edges[code + 1]:
                yield group, slice(edges[code], edges[code + 1])

    def blocks(self) -> Iterator[tuple[Group, slice]]:
        """Yield each group's rows in blocks whose test parts fit in the cache."""
        for group, rows in self.by_group():
            size = max(BLOCK_VALUES // max(group.horizon * (1 + len(self.levels)), 1), 1)
            for start in range(rows.start, rows.stop, size):
                yield group, slice(start, min(start + size, rows.stop))

    def histories(self, rows: Ints, column: Floats | None = None) -> tuple[Floats, Ints]:
        """Return the concatenated histories (or a covariate's `column`), and their offsets."""
        lengths, values = self.lengths[rows], self.panel.values if column is None else column
        return gather(values, self.cuts[rows] - lengths, lengths), offsets_of(lengths)

    def actuals(self, rows: Ints | slice, horizon: int, steps: slice = slice(None)) -> Floats:
        """Return the values after each origin, with one row per window."""
        ahead = np.lib.stride_tricks.sliding_window_view(self.panel.values, horizon)
        return ahead[self.cuts[rows], steps]

    def find(self, series: Ints, origins: Ints) -> Ints:
        """Return the rows with these series and origins, or -1 where there is none."""
        span = int(self.origins.max()) + 2
        keys = self.series * span + self.origins
        wanted = series * span + origins.clip(0, span - 1)
        rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[rows] == wanted, rows, -1)

    @cached_property
    def cutoffs(self) -> Any:
        """The date of the last value before each origin; NaT for data without dates."""
        dates = np.full(len(self), np.datetime64("NaT", "us"))
        for group, rows in self.by_group():
            if self.panel.calendars[code := self.panel.groups.index(group)].is_dated:
                dates[rows] = self.panel.stamps(code, self.series[rows], self.origins[rows] - 1)
        return dates

    @cached_property
    def observed(self) -> tuple[Ints, Ints]:
        """The number of values that are not missing in each history, and in each test part."""
        missing = np.flatnonzero(np.isnan(self.panel.values))
        horizons = self.panel.horizons[self.series]
        edges = np.stack([self.cuts - self.lengths, self.cuts, self.cuts + horizons])
        before, after = np.diff(edges - np.searchsorted(missing, edges), axis=0)
        return before, after
