"""The forecasts that combinations are made from: which are needed, keeping and finding them.

A window is known here by a key, its place and length in the panel, since a backtest is no row of
the run. Every combination and origin that needs the same window shares one forecast.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract.inputs import Members
from harness.contract.method import Method
from harness.data import visibility
from harness.data.windows import Windows
from harness.engine.entrants import Entrant
from harness.engine.journal import Journal
from harness.engine.work import Outcome, Status

_NOW = np.zeros(1, np.int64)


def keys_of(windows: Windows, rows: Ints | slice, lags: Ints = _NOW) -> Ints:
    """By row and lag, the key of the window cut so much earlier; -1 if nothing is left of it."""
    cuts, lengths = (column[rows, None] - lags for column in (windows.cuts, windows.lengths))
    return np.where(lengths > 0, cuts * _base(windows) + lengths, -1)


def windows_at(keys: Ints, like: Windows, levels: tuple[float, ...]) -> Windows:
    """The windows with these ascending keys, but for those with no observed value."""
    cuts, lengths = np.divmod(keys[keys >= 0], _base(like))
    series = np.searchsorted(like.panel.offsets, cuts) - 1
    origins = cuts - like.panel.offsets[series]
    spans = None if like.spans is None else lengths
    found = replace(
        like, series=series, origins=origins, numbers=origins * 0 + 1, spans=spans, levels=levels
    )
    return found.only(found.observed[0] > 0)


def _base(windows: Windows) -> int:
    return int(windows.panel.lengths.max()) + 1


def needed(windows: Windows, method: Method, rows: Ints) -> tuple[Ints, Ints]:
    """The keys of the forecasts, and of the backtests, that a method's members owe for `rows`."""
    now, earlier = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for moment in visibility.moments(windows, rows) if method.panel else _by_group(windows, rows):
        seen = visibility.seen_from(windows, moment[0]) if method.pools else windows
        own = slice(None) if method.pools else moment
        lags = method.backtest_lags(windows.panel.groups[windows.group_codes[moment[0]]].horizon)
        now.append(keys_of(seen, own).ravel())
        earlier.append(np.unique(keys_of(seen, own, lags)))
    return np.unique(np.concatenate(now)), np.unique(np.concatenate(earlier))


def _by_group(windows: Windows, rows: Ints) -> list[Ints]:
    return np.split(rows, 1 + np.flatnonzero(np.diff(windows.group_codes[rows])))


@dataclass(frozen=True)
class Keyed:
    """One method's outcome at some ascending keys."""

    keys: Ints
    outcome: Outcome

    @classmethod
    def of(cls, windows: Windows, outcome: Outcome) -> Keyed:
        return cls(keys_of(windows, slice(None)).ravel(), outcome)

    def find(self, keys: Ints) -> tuple[Ints, Ints]:
        """Where in the flattened `keys` those stand that are here, and their rows."""
        keys = keys.ravel()
        rows = np.searchsorted(self.keys, keys)
        present = np.flatnonzero(np.append(self.keys, -2)[rows] == keys)
        return present, rows[present]

    def values(self, keys: Ints, horizon: int) -> Floats:
        """By key, step, and point or quantile. NaN where there is no forecast."""
        present, rows = self.find(keys)
        values = np.full((keys.size, horizon, self.outcome.values.shape[2]), np.nan)
        values[present] = self.outcome.values[rows, :horizon]
        return values.reshape(*keys.shape, *values.shape[1:])


@dataclass(frozen=True)
class Found:
    """For one method: each member's forecasts, and its backtests."""

    method: Method
    now: list[Keyed]
    earlier: list[Keyed]
    cpu_seconds: Floats  # by group: what they cost, for each forecast that the method has to make

    def members(self, windows: Windows, rows: Ints) -> Members:
        horizon = windows.panel.groups[windows.group_codes[rows[0]]].horizon
        lags = self.method.backtest_lags(horizon)
        names = tuple(m.label for m in self.method.members)
        places = windows.cuts[rows], windows.lengths[rows]
        found = Members.blank(
            names, lags, windows.panel.values, *places, horizon, len(windows.levels)
        )
        keys, earlier_keys = keys_of(windows, rows)[:, 0], keys_of(windows, rows, lags)
        for m, (now, earlier) in enumerate(zip(self.now, self.earlier, strict=True)):
            values = now.values(keys, horizon)
            present, own = now.find(keys)
            made = now.outcome.status[own] == Status.OK
            found.models[present[made], m] = now.outcome.notes[own[made]]
            found.forecasts[:, m], found.quantiles[:, m] = values[..., 0], values[..., 1:]
            found.backtests[:, :, m] = earlier.values(earlier_keys, horizon)[..., 0]
        return found

    def faults(self, windows: Windows, rows: Ints) -> Outcome:
        """For those rows: pending, unless a member has no forecast there, or lost a backtest."""
        outcome = Outcome.blank((len(rows), *windows.shape[1:]))
        for member, now, earlier in zip(self.method.members, self.now, self.earlier, strict=True):
            # An error in a backtest would recur; a timeout or a crash is a matter of luck.
            if (lost := earlier.outcome.status >= Status.TIMEOUT).any():
                spoilt = windows_at(earlier.keys[lost], windows, ())
                hit = np.isin(windows.series[rows], spoilt.series)
                if self.method.panel or (earlier.outcome.status == Status.PENDING).any():
                    hit = np.isin(windows.group_codes[rows], spoilt.group_codes)
                cause = earlier.outcome.notes[lost.argmax()]
                outcome.status[hit] = Status.ERROR
                outcome.notes[hit] = f"its member {member.label} failed in a backtest: {cause}"
            own = now.outcome[now.find(keys_of(windows, rows))[1]]
            for i in np.flatnonzero(own.status != Status.OK).tolist():
                out = own.status[i] == Status.NOT_ENTERED
                outcome.status[i] = Status.NOT_ENTERED if out else Status.ERROR
                what = "is not entered" if out else "failed"
                outcome.notes[i] = f"its member {member.label} {what}: {own.notes[i] or 'given up'}"
        return outcome


class Store:
    """Members' forecasts, kept in a run's folder by the rules for all forecasts."""

    def __init__(self, folder: Path, entered: Callable[[Entrant], Keyed | None]) -> None:
        """`entered` gives what the run itself has of a method, if that still holds."""
        self._entered = entered
        self._journals = {kind: Journal(folder / kind) for kind in ("points", "quantiles")}

    def discard_stale(self, members: Collection[Entrant], resume: bool) -> None:
        """Before any work, so that no interruption can leave them to be trusted."""
        for journal in self._journals.values():
            records = journal.records()
            for member in members:
                label = member.method.label
                steady = member.code and (member.method.built_in or resume)
                if not (steady and records.get(label, {}).get("code") == member.code):
                    journal.discard(label)

    def journal(self, windows: Windows) -> Journal:
        return self._journals["quantiles" if windows.levels else "points"]

    def recall(self, member: Entrant, windows: Windows) -> Outcome:
        """What is known of those windows, with the rest pending."""
        label, journal = member.method.label, self.journal(windows)
        if label not in journal.records():
            journal.begin({"label": label, "code": member.code})
        keys = keys_of(windows, slice(None)).ravel()
        outcome = journal.read(label, windows.shape, keys)
        if entered := self._entered(member):
            present, rows = entered.find(keys)
            part = entered.outcome[rows]
            outcome[present] = replace(part, values=part.values[:, :, : windows.shape[2]])
        outcome.status[outcome.status != Status.OK] = Status.PENDING
        return outcome

    def keep_only(self, labels: Collection[str]) -> None:
        for journal in self._journals.values():
            for label in journal.records().keys() - set(labels):
                journal.discard(label)
