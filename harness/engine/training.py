"""Which fit of a trained method serves each window, and what that fit may learn from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from harness.arrays import Ints
from harness.contract.method import Method
from harness.data import cutoffs, visibility
from harness.data.panel import Panel
from harness.data.visibility import Moment
from harness.data.windows import Windows
from harness.errors import HarnessError, some
from harness.store.keys import keys_of, match


class Fit(NamedTuple):
    label: str
    moment: Moment
    rows: Ints  # the windows that wait for it


@dataclass(frozen=True)
class Schedule:
    windows: Windows  # the run's own
    refit: int | None = None
    elsewhere: Panel | None = None  # the data to train on, if they are not the run's

    @cached_property
    def _by_time(self) -> bool:
        """An official split gives all its training parts to every method, whatever their dates."""
        panel = self.windows.panel
        return panel.has_times and (self.windows.has_targets or not panel.has_split)

    @cached_property
    def _moments(self) -> dict[int, list[Moment]]:
        """By group, the moments at which a method is trained, the earliest first."""
        found = {}
        for _, block in self.windows.by_group():
            rows = np.arange(block.start, block.stop)
            _, first = np.unique(visibility.ticks(self.windows, rows, self._by_time), True)
            chosen = rows[first[:: self.refit or len(first)]].tolist()
            moments = [visibility.moment_of(self.windows, row, self._by_time) for row in chosen]
            found[moments[0].group] = moments
        return found

    @cached_property
    def _ticks(self) -> dict[int, Ints]:
        return {code: np.array([m.tick for m in own]) for code, own in self._moments.items()}

    @property
    def count(self) -> int:
        return sum(map(len, self._moments.values()))

    def split(self, windows: Windows, rows: Ints) -> Iterator[tuple[Moment, Ints]]:
        """Each window takes the latest fit that saw nothing after its origin.

        A combination's backtest may be earlier than all of them. It then gets a fit of its own.
        """
        ticks, codes = visibility.ticks(windows, rows, self._by_time), windows.group_codes[rows]
        for code in np.unique(codes).tolist():
            own = rows[codes == code]
            earlier = np.searchsorted(self._ticks[code], ticks[codes == code], side="right")
            for alike in visibility.moments(windows, own[earlier == 0], self._by_time):
                yield visibility.moment_of(windows, alike[0], self._by_time), alike
            for count in np.unique(earlier[earlier > 0]).tolist():
                yield self._moments[code][count - 1], own[earlier == count]

    def check(self, methods: Iterable[Method]) -> None:
        """Refuse other data that cannot serve, before any work is done."""
        if self.elsewhere is None:
            return
        for method in methods:
            if method.trained and method.members:
                raise HarnessError(
                    f"{method.label} learns from its members' backtests in the run's own data. "
                    "Run it without --train-on."
                )
        for moments in self._moments.values():
            self.training_set(moments[0])

    def training_set(self, moment: Moment) -> Windows:
        seen = visibility.seen_at(self.windows, moment)
        return seen if self.elsewhere is None else _from_other_data(self.elsewhere, seen, moment)

    def values_since_refit(self, windows: Windows) -> Ints:
        """For methods that keep their estimates between refits. Backtests are fitted afresh."""
        own, found = self.windows, np.zeros(len(windows), np.int64)
        if self.refit:
            stages = (own.numbers - 1) // self.refit
            is_first = (np.diff(own.series, prepend=-1) != 0) | (np.diff(stages, prepend=-1) != 0)
            since = own.origins - own.origins[is_first][np.cumsum(is_first) - 1]
            present, rows = match(keys_of(windows), keys_of(own))
            found[present] = since[rows]
        return found


def _from_other_data(other: Panel, here: Windows, moment: Moment) -> Windows:
    """The other data's training part, without anything that this run must not see yet."""
    ours, calendar = here.panel.groups[moment.group], here.panel.calendars[moment.group]
    code = _matching_group(other, ours.name, ours.period)
    other = other.take(np.flatnonzero(other.group_codes == code))
    lengths = other.lengths - other.groups[0].horizon
    theirs = other.calendars[0]
    if cutoffs.has_clock(here.panel) and other.has_times and calendar.is_dated == theirs.is_dated:
        ticks = visibility.ticks(here, np.arange(len(here)), by_time=True)
        last = calendar.stamps(np.array([moment.tick if moment.by_time else ticks.min()]))[0]
        if calendar.is_dated:
            is_alike = (theirs.unit, theirs.step) == (calendar.unit, calendar.step)
            last = theirs.tick_by(last if is_alike else cutoffs.before_open_period(last, theirs))
        lengths = np.minimum(lengths, (last - other.starts) // theirs.step + 1)
    # A series that is in both data sets, as NN3's are in M3, stops where it does here.
    visible = np.zeros(len(here.panel), np.int64)
    visible[here.series] = here.origins
    twins = pc.index_in(other.ids, here.panel.ids).fill_null(-1).to_numpy()
    for i in np.flatnonzero(twins >= 0).tolist():
        j = twins[i]
        n = min(other.lengths[i], here.panel.lengths[j], max(visible[j], 1))
        pair = other.values[other.offsets[i] :][:n], here.panel.values[here.panel.offsets[j] :][:n]
        if np.array_equal(*pair, equal_nan=True):
            lengths[i] = min(lengths[i], visible[j])
    series = np.flatnonzero(lengths > 0)
    found = Windows(
        replace(other, groups=(ours,)),
        series,
        lengths[series],
        np.ones_like(series),
        levels=here.levels,
    )
    if not (found := found.only(found.observed[0] > 0)):
        raise HarnessError(
            f"{other.name} has no value before the first origin of {here.panel.name}, and later "
            "ones would give the future away. Give earlier data to --train-on."
        )
    return found


def _matching_group(other: Panel, name: str, period: int) -> int:
    """By name, or else by period. A lone group serves for any."""
    names = [group.name for group in other.groups]
    alike = [code for code, group in enumerate(other.groups) if group.period == period]
    if name in names or len(names) == 1 or len(alike) == 1:
        return names.index(name) if name in names else alike[0] if alike else 0
    raise HarnessError(
        f"It is not clear which group of {other.name} ({some(names)}) should train {name!r}. "
        f"Name one, as in --train-on {other.name}/{names[0]}."
    )
