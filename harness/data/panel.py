"""A data set in memory. Its series can have any length, and are concatenated in one array."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.arrays import Floats, Ints
from harness.data.calendar import Calendar

ALL = "all"  # the leaderboard's name for every group together


@dataclass(frozen=True)
class Group:
    """Series that are forecast and scored alike."""

    name: str
    horizon: int  # 0 until the user gives one, for data with no test part of their own
    period: int
    mase_lag: int  # 0 means the period, even if the user changes it


class CovariateColumns(NamedTuple):
    names: tuple[str, ...] = ()
    known: int = 0  # how many of them, at the end, are known in advance
    columns: Sequence[Floats] = ()  # each laid out like the panel's values


@dataclass(frozen=True)
class Panel:
    """Series i is values[offsets[i]:offsets[i + 1]], test part included, with NaN for a gap."""

    name: str
    groups: tuple[Group, ...]
    ids: pa.StringArray
    categories: pa.StringArray  # null where there is none
    group_codes: Ints  # positions in `groups`, ascending
    values: Floats
    offsets: Ints
    calendars: tuple[Calendar, ...] = ()  # one per group; with none, time counts from 1
    starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # each first value's tick
    covariates: CovariateColumns = field(default_factory=CovariateColumns)
    notes: tuple[str, ...] = ()  # what was inferred in reading it, and the rules that go with it
    metrics: tuple[str, ...] = ()  # the official ones, if it has any
    has_split: bool = False  # whether each series' last values are an official test part

    def __post_init__(self) -> None:
        if not self.calendars:
            object.__setattr__(self, "calendars", (Calendar(),) * len(self.groups))
            object.__setattr__(self, "starts", np.ones(len(self.ids), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def horizons(self) -> Ints:
        """The horizon of each series."""
        return np.array([group.horizon for group in self.groups])[self.group_codes]

    @cached_property
    def steps(self) -> Ints:
        """The ticks from one value to the next, for each series."""
        return np.array([calendar.step for calendar in self.calendars])[self.group_codes]

    @property
    def has_times(self) -> bool:
        return self.calendars[0].unit != "position"

    @cached_property
    def last_values(self) -> Ints:
        """The length of each series without the gaps at its end."""
        observed = np.append(-1, np.flatnonzero(~np.isnan(self.values)))
        last = observed[np.searchsorted(observed, self.offsets[1:]) - 1]
        return (last + 1 - self.offsets[:-1]).clip(0)

    @property
    def present(self) -> Ints:
        """The length of each series without rows of the future: those after its group's values."""
        if not self.has_times:
            return self.last_values
        latest, has_values = np.full(len(self.groups), self.starts.min() - 1), self.last_values > 0
        ticks = self.starts + (self.last_values - 1) * self.steps
        np.maximum.at(latest, self.group_codes[has_values], ticks[has_values])
        return ((latest[self.group_codes] - self.starts) // self.steps + 1).clip(0, self.lengths)

    def take(self, series: Ints, lengths: Ints | None = None) -> Panel:
        """Select series, in their groups' order, and cut them to `lengths`. Drop empty groups."""
        lengths, starts = self.lengths[series] if lengths is None else lengths, self.offsets[series]
        kept, codes = np.unique(self.group_codes[series], return_inverse=True)
        columns = [gather(column, starts, lengths) for column in self.covariates.columns]
        return replace(
            self,
            groups=tuple(self.groups[code] for code in kept),
            calendars=tuple(self.calendars[code] for code in kept),
            ids=self.ids.take(series),
            categories=self.categories.take(series),
            group_codes=codes,
            values=gather(self.values, starts, lengths),
            offsets=offsets_of(lengths),
            starts=self.starts[series],
            covariates=self.covariates._replace(columns=columns),
        )

    def resized(self, lengths: Ints, fill: float = np.nan) -> Panel:
        """Cut or extend each series. New values are `fill`, and their covariates are missing."""
        kept, offsets = np.minimum(lengths, self.lengths), offsets_of(lengths)
        sources, places = ranges(self.offsets[:-1], kept), ranges(offsets[:-1], kept)

        def moved(column: Floats, fill: float = np.nan) -> Floats:
            new = np.full(offsets[-1], fill, dtype=np.float64)
            new[places] = column[sources]
            return new

        covariates = self.covariates._replace(columns=[*map(moved, self.covariates.columns)])
        return replace(
            self, values=moved(self.values, fill), offsets=offsets, covariates=covariates
        )

    def stamps(self, code: int, series: Ints, positions: Ints) -> Any:
        """Return the time stamps of the values at `positions` in some series of one group."""
        calendar = self.calendars[code]
        ticks, where = np.unique(
            self.starts[series] + positions * calendar.step, return_inverse=True
        )
        return calendar.stamps(ticks)[where]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data. It does not depend on the file that they came from."""
        about = ([group.name for group in self.groups], self.calendars, self.covariates[:2])
        digest = hashlib.sha256(repr(about).encode())
        for text in (self.ids, self.categories):
            whole = pa.ListArray.from_arrays([0, len(text)], text.fill_null(""))
            digest.update(pc.binary_join(whole, "\0")[0].as_buffer())
        opening = [calendar.opening.ticks for calendar in self.calendars if calendar.opening]
        for numbers in (self.group_codes, self.offsets, self.starts, *opening):
            digest.update(np.ascontiguousarray(numbers, dtype=np.int64).data)
        for column in (self.values, *self.covariates.columns):
            for block in np.array_split(column, len(column) // 2**16 + 1):
                missing = np.isnan(block)  # NaN has many bit patterns
                canonical = np.where(missing, np.nan, block) if missing.any() else block
                digest.update(np.ascontiguousarray(canonical).data)
        return digest.hexdigest()[:32]


def offsets_of(lengths: Ints | Sequence[int]) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def unnest(column: pa.ChunkedArray) -> tuple[Ints, Any]:
    """Return the lengths of a column's lists, and their concatenated values."""
    return pc.list_value_length(column).to_numpy(), pc.list_flatten(column).to_numpy()


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate range(start, start + length) for each pair."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def gather(values: Floats, starts: Ints, lengths: Ints) -> Floats:
    """Concatenate the given slices of `values` into a new array."""
    bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    return np.concatenate([values[:0], *(values[a:b] for a, b in bounds)])
