"""The forecasts that combinations are made from: which are needed, and handing them over.

Every combination and origin that needs the same window shares one forecast, through the store.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.forecast import Forecasts, Status
from harness.contract.inputs import Members
from harness.contract.labels import BUILT_IN
from harness.contract.method import Method
from harness.data import visibility
from harness.data.windows import Windows
from harness.engine.training import Schedule
from harness.store.keys import earlier_keys, keys_of, match, windows_at


class Needs(NamedTuple):
    """The ascending keys at which a combination needs its members."""

    now: Ints
    earlier: Ints

    @classmethod
    def of(cls, method: Method, windows: Windows, rows: Ints, schedule: Schedule) -> Needs:
        now, earlier = [], []
        if method.pools:
            parts = [visibility.seen_from(windows, m[0]) for m in visibility.moments(windows, rows)]
        else:
            codes = windows.group_codes[rows]
            parts = [windows.only(rows[codes == code]) for code in np.unique(codes)]
        if method.trained:
            parts += [schedule.training_set(moment) for moment, _ in schedule.split(windows, rows)]
        for part in parts:
            lags = method.backtest_lags(windows.panel.groups[part.group_codes[0]].horizon)
            now.append(keys_of(part))
            earlier.append(np.unique(earlier_keys(part, slice(None), lags)))
        return cls(np.unique(np.concatenate(now)), np.unique(np.concatenate(earlier)))


class Keyed(NamedTuple):
    """One method's forecasts at some ascending keys."""

    keys: Ints
    forecasts: Forecasts

    def at(self, keys: Ints) -> Forecasts:
        """Pending where there is none."""
        found = Forecasts.blank((keys.size, *self.forecasts.values.shape[1:]))
        present, rows = match(keys.ravel(), self.keys)
        found[present] = self.forecasts[rows]
        return found


@dataclass(frozen=True)
class Supply:
    """For one combination: each member's forecasts, and its backtests."""

    method: Method
    now: list[Keyed]
    earlier: list[Keyed]

    def members(self, windows: Windows, rows: Ints) -> Members:
        horizon = windows.panel.groups[windows.group_codes[rows[0]]].horizon
        lags = self.method.backtest_lags(horizon)
        names = tuple(m.label.removeprefix(BUILT_IN) for m in self.method.members)
        places = windows.panel.values, windows.cuts[rows], windows.lengths[rows]
        found = Members.blank(names, lags, *places, horizon, len(windows.levels))
        keys, before = keys_of(windows, rows), earlier_keys(windows, rows, lags)
        for m, (now, earlier) in enumerate(zip(self.now, self.earlier, strict=True)):
            own = now.at(keys)
            values, backtests = own.values[:, :horizon], earlier.at(before).values[:, :horizon, 0]
            made = own.status == Status.OK
            found.models[made, m] = own.notes[made]
            found.forecasts[:, m], found.quantiles[:, m] = values[..., 0], values[..., 1:]
            found.backtests[:, :, m] = backtests.reshape(*before.shape, horizon)
        return found

    def cpu_seconds(self, needs: Needs, windows: Windows, rows: Ints) -> Floats:
        """By group: what the members cost, for each of the combination's forecasts at `rows`."""
        groups = len(windows.panel.groups)
        seconds = np.zeros(groups)
        # Without quantiles, a backtest from one of the run's origins is made only once.
        before = needs.earlier if windows.levels else np.setdiff1d(needs.earlier, needs.now)
        for parts, keys in ((self.now, needs.now), (self.earlier, before)):
            used = windows_at(keys, windows, ())
            for part in parts:
                costs = part.forecasts.cpu_seconds[match(keys, part.keys)[1]]
                seconds += np.bincount(used.group_codes, costs, groups)
        return seconds / np.bincount(windows.group_codes[rows], minlength=groups).clip(1)

    def faults(self, windows: Windows, rows: Ints) -> Forecasts:
        """For those rows: pending, unless a member has no forecast there, or lost a backtest."""
        found = Forecasts.blank((len(rows), *windows.shape[1:]))
        for member, now, earlier in zip(self.method.members, self.now, self.earlier, strict=True):
            # An error in a backtest would recur; a timeout or a crash is a matter of luck.
            if (lost := earlier.forecasts.status >= Status.TIMEOUT).any():
                spoilt = windows_at(earlier.keys[lost], windows, ())
                hit = np.isin(windows.series[rows], spoilt.series)
                if self.method.panel or (earlier.forecasts.status == Status.PENDING).any():
                    hit = np.isin(windows.group_codes[rows], spoilt.group_codes)
                cause = earlier.forecasts.notes[lost.argmax()]
                found.status[hit] = Status.ERROR
                found.notes[hit] = f"its member {member.label} failed in a backtest: {cause}"
            own = now.at(keys_of(windows, rows))
            for i in np.flatnonzero(own.status != Status.OK).tolist():
                out = own.status[i] == Status.NOT_ENTERED
                found.status[i] = Status.NOT_ENTERED if out else Status.ERROR
                what = "is not entered" if out else "failed"
                found.notes[i] = f"its member {member.label} {what}: {own.notes[i]}"
        return found
