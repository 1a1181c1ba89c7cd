"""Convert a user's time stamps to positions in a regular series.

A stamp becomes a whole number of ticks (months, weeks, days, microseconds, or itself if it is a
number), and a series advances by a fixed step of ticks. If some times are closed, only the open
ones are counted.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Bools, Ints
from harness.errors import plural

type Unit = Literal["position", "number", "month", "week", "day", "microsecond"]
type Dates = NDArray[np.datetime64]

DAY = 86_400_000_000  # in microseconds
_EVERY_DAY = "1111111"
_MONDAY = np.datetime64("1970-01-05")
_ONE_DAY = np.timedelta64(1, "D")


class Stamps(NamedTuple):
    """`local` holds numbers or local clock times. `utc` is set if the time zone is known."""

    local: NDArray[Any]
    utc: Dates | None = None

    def take(self, which: Any) -> Stamps:
        return Stamps(self.local[which], None if self.utc is None else self.utc[which])

    @property
    def instants(self) -> NDArray[Any]:
        return self.local if self.utc is None else self.utc


class Opening(NamedTuple):
    """The times when a market or shop is open."""

    ticks: Ints  # as they would be if none were closed
    slots: Ints  # the number of usual opening times before each, holidays included
    period: int  # the usual opening times in a day, or else in a week


@dataclass(frozen=True)
class Calendar:
    unit: Unit = "position"  # for data with no times of their own, which count from 1
    step: int = 1
    weekdays: str = _EVERY_DAY  # Monday first: the days that count, or a week's usual day
    seen: tuple[Ints, Dates] | None = field(default=None, repr=False, compare=False)
    opening: Opening | None = field(default=None, repr=False, compare=False)

    @property
    def is_dated(self) -> bool:
        return self.unit not in ("position", "number")

    @property
    def period(self) -> int:
        """The usual seasonal period in steps, or 1 if there is none."""
        if self.opening:
            return self.opening.period
        days = self.weekdays.count("1")
        if self.unit == "day" and self.step % 7 == 0:
            return 364 // self.step if 364 % self.step == 0 else 1
        cycle = {"month": 12, "week": 52, "day": days, "microsecond": DAY}.get(self.unit, 1)
        return cycle // self.step if cycle % self.step == 0 else 1

    @property
    def periods(self) -> list[int]:
        """The natural periods: a day and a week, a week and a year of 52 weeks, or a year."""
        if self.unit == "microsecond" and not self.opening and not DAY % self.step:
            return [self.period, 7 * self.period]
        if self.unit == "day" and self.step == 1 and not self.opening:
            return [self.period, 52 * self.period]
        return [self.period]

    @property
    def week(self) -> int:
        """The ticks in a week, for daily or finer data."""
        return 7 * DAY if self.unit == "microsecond" else self.weekdays.count("1")

    def __str__(self) -> str:
        names = {
            ("month", 1): "monthly", ("month", 3): "quarterly", ("month", 12): "yearly",
            ("week", 1): "weekly", ("day", 7): "weekly", ("day", 1): "daily",
            ("microsecond", DAY // 24): "hourly",
        }  # fmt: skip
        if not self.is_dated:
            return "without dates" if self.step == 1 else f"numbered in steps of {self.step}"
        if self.unit == "day" and self.weekdays != _EVERY_DAY:
            return f"daily, {self.weekdays.count('1')} days a week"
        if self.unit == "microsecond" and (self.unit, self.step) not in names:
            minutes, rest = divmod(self.step, 60_000_000)
            return (
                f"every {self.step / 1e6:g} seconds"
                if rest
                else f"every {plural(minutes, 'minute')}"
            )
        return names.get((self.unit, self.step), f"every {self.step} {self.unit}s")

    def as_json(self) -> dict[str, Any]:
        seen = self.seen and [part.astype(np.int64).tolist() for part in self.seen]
        fields = {"unit": self.unit, "step": self.step, "weekdays": self.weekdays, "seen": seen}
        if self.opening:
            fields["opening"] = [np.asarray(part).tolist() for part in self.opening]
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Calendar:
        seen = fields["seen"] and (
            np.array(fields["seen"][0]),
            np.array(fields["seen"][1]).astype("M8[us]"),
        )
        opening = None
        if "opening" in fields:
            ticks, slots, period = fields["opening"]
            opening = Opening(np.array(ticks), np.array(slots), period)
        return cls(**{**fields, "seen": seen, "opening": opening})

    def among_open(self, ticks: Ints) -> Ints:
        """Renumber ticks so that only open times count. A closed time gets the next open one's."""
        if self.opening is None:
            return ticks
        known = self.opening.ticks
        weeks = ((ticks - known[-1] - 1) // self.week + 1).clip(0)
        return (
            np.searchsorted(known, ticks - weeks * self.week) + weeks * self._open_in_a_week()
        ) * self.step

    def with_closed(self, ticks: Ints) -> Ints:
        """The reverse of `among_open`. After the listed times, each week repeats the last."""
        if self.opening is None:
            return ticks
        known, positions, weekly = self.opening.ticks, ticks // self.step, self._open_in_a_week()
        weeks = ((positions - len(known)) // weekly + 1).clip(0)
        return known.take(positions - weeks * weekly, mode="clip") + weeks * self.week

    def slots(self, start: int, count: int) -> Ints:
        """The places in the usual cycle of so many times from the tick `start`."""
        assert self.opening is not None
        positions, known = start // self.step + np.arange(count), self.opening.slots
        return known.take(positions, mode="clip") + (positions - len(known) + 1).clip(0)

    def is_closed(self, stamps: Stamps) -> Bools:
        if self.unit == "day":
            days_off = ~np.is_busday(stamps.local.astype("M8[D]"), self.weekdays)
        else:
            days_off = np.zeros(len(stamps.local), dtype=bool)
        ticks = self._all_ticks(stamps)
        return days_off | (self.with_closed(self.among_open(ticks)) != ticks)

    def ticks(self, stamps: Stamps) -> Ints:
        return self.among_open(self._all_ticks(stamps))

    def tick_by(self, time: np.datetime64) -> int:
        """The last tick whose stamp is not after `time`."""
        tick = self.ticks(Stamps(np.array([time], "M8[us]")))
        return int(tick[0]) - bool(self.stamps(tick)[0] > time)

    def _open_in_a_week(self) -> int:
        assert self.opening is not None
        return int(np.count_nonzero(self.opening.ticks > self.opening.ticks[-1] - self.week))

    def _all_ticks(self, stamps: Stamps) -> Ints:
        if not self.is_dated or self.unit == "microsecond":
            return stamps.instants.astype(np.int64)
        if self.unit == "month":
            return stamps.local.astype("M8[M]").astype(np.int64)
        days = stamps.local.astype("M8[D]")
        if self.unit == "week":  # Use the nearest week: holidays can move a report a little.
            return ((days - _MONDAY).astype(np.int64) - self.weekdays.index("1") + 3) // 7
        return np.busday_count(self._origin(), days, self.weekdays).astype(np.int64)

    def stamps(self, ticks: Ints) -> NDArray[Any]:
        """Return the stamps of these ticks. Stamps that are not in the data are extrapolated."""
        if not self.is_dated:
            return ticks
        ticks = self.with_closed(ticks)
        nominal = self._nominal(ticks)
        if self.seen is None or self.unit == "microsecond":
            return nominal
        known, stamps = self.seen
        nearest = np.minimum(np.searchsorted(known, ticks), len(known) - 1)
        shifted = nominal + (stamps - self._nominal(known))[nearest]
        if self.unit != "month":
            return shifted
        month_ends = self._nominal(ticks + 1) - _ONE_DAY
        at_ends = (stamps.astype("M8[D]") + _ONE_DAY == self._nominal(known + 1)).all()
        guessed = month_ends if at_ends else np.minimum(shifted, month_ends)
        return np.where(known[nearest] == ticks, shifted, guessed)

    def remembering(self, stamps: Stamps) -> Calendar:
        if not self.is_dated or self.unit == "microsecond":
            return self
        stamps = stamps.take(~self.is_closed(stamps))  # a wide table may have blank rows there
        ordered = stamps.take(np.argsort(stamps.local))
        ticks, first = np.unique(self.ticks(ordered), return_index=True)
        return replace(self, seen=(ticks, ordered.local[first]))

    def _origin(self) -> np.datetime64:
        return np.datetime64("1600-01-03") + self.weekdays.index("1") * _ONE_DAY  # from a Monday

    def _nominal(self, ticks: Ints) -> Dates:
        if self.unit == "week":
            return (_MONDAY + (7 * ticks + self.weekdays.index("1")) * _ONE_DAY).astype("M8[us]")
        if self.unit == "day":
            return np.busday_offset(self._origin(), ticks, weekmask=self.weekdays).astype("M8[us]")
        return ticks.astype("M8[M]" if self.unit == "month" else "M8[us]").astype("M8[us]")


def infer(stamps: Stamps, earlier: Ints, later: Ints, sparse: bool) -> Calendar:
    """Infer the calendar of distinct stamps. `earlier` and `later` index consecutive pairs.

    In `sparse` data most times may have no row, so the usual gap says nothing about the step.
    """
    step_of = _common_divisor if sparse else _usual_gap

    def fitted(calendar: Calendar) -> Calendar:
        ticks = calendar.ticks(stamps)
        return replace(calendar, step=step_of(ticks[later] - ticks[earlier])).remembering(stamps)

    if stamps.local.dtype.kind != "M":
        return fitted(Calendar("number"))
    hours = (stamps.instants[later] - stamps.instants[earlier]) / np.timedelta64(1, "h")
    if len(hours) and np.median(hours) < 22:  # a day may be an hour short
        return fitted(Calendar("microsecond"))

    days = stamps.local.astype("M8[D]")
    gaps = (days[later] - days[earlier]).astype(np.int64)
    usual = step_of(gaps)
    evenly_spaced = not (gaps % usual).any()
    if _usual_gap(gaps) >= 25:
        months = days.astype("M8[M]")
        same_day = (days - months)[later] == (days - months)[earlier]
        at_end = (days + _ONE_DAY).astype("M8[M]") != months
        month_gaps = (months[later] - months[earlier]).astype(np.int64)
        about_monthly = np.mean(np.abs(gaps - 30.44 * month_gaps) < 6) > 0.9
        if (same_day | (at_end[later] & at_end[earlier])).all() or (
            about_monthly and not evenly_spaced
        ):
            return fitted(Calendar("month"))
    weekday_counts = np.bincount((days - _MONDAY).astype(np.int64) % 7, minlength=7)
    if usual == 7 and not evenly_spaced:
        return fitted(Calendar("week", weekdays=_mask(np.arange(7) == weekday_counts.argmax())))
    # Weekdays that never occur are days off, if the data cover at least two weeks.
    days_off = weekday_counts == 0
    if sparse and 7 * (1 - days_off.mean()) ** len(days) > 0.001:
        days_off[:] = False  # They may have no sale by chance.
    if usual == 1 and days_off.sum() <= 3 and weekday_counts[~days_off].min() >= 2:
        return fitted(Calendar("day", weekdays=_mask(~days_off)))
    return fitted(Calendar("day"))


def _mask(days: Any) -> str:
    return "".join("1" if day else "0" for day in days)


def _common_divisor(gaps: Ints) -> int:
    return int(np.gcd.reduce(gaps, initial=0)) or 1


def _usual_gap(gaps: Ints) -> int:
    values, counts = np.unique(gaps[gaps > 0], return_counts=True)
    if not len(values):
        return 1
    # In sparse data the usual gap may be several steps, but one odd stamp must not set the step.
    frequent = values[4 * counts >= counts.max()]
    return int(frequent[0] if not (values % frequent[0]).any() else values[counts.argmax()])
