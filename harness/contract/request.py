"""What a method is asked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Floats, Ints
from harness.contract import gaps
from harness.contract.inputs import NO_LEVELS, Covariates, Members

_BY_SERIES = ("histories", "has_gaps", "ids", "origins", "times", "later_times", "covariates",
              "steps_cut", "slots", "since_refit", "batches")  # fmt: skip


def periods_beside(period: int) -> list[int]:
    return [period, 7 * period] if period in (24, 48, 96, 144) else [period]


class Fitted(NamedTuple):
    model: Any  # an instance of a method's class, after `fit`
    horizon: int  # that it was fitted for


class Request(NamedTuple):
    """Histories of one group, which of them to forecast, and the inputs that go with them.

    One history may hold the test values of an earlier origin. A method gets copies of only what it
    may see, so one request can serve many methods.
    """

    histories: Sequence[Floats]
    has_gaps: Sequence[bool]
    ids: Sequence[str]
    origins: Sequence[int]  # the number of values before each cut, in the history or before it
    horizon: int
    period: int
    levels: Floats = NO_LEVELS
    seed: int = 0
    targets: Sequence[int] = (0,)  # positions among the histories
    times: Sequence[Any] | None = None  # None stands for positions in the series, from 1
    later_times: Sequence[Any] | None = None  # those of the steps, beside `times`
    covariates: Sequence[Covariates] | None = None
    n_predictors: int = 0  # the first so many covariates are other series of the group
    members: Members | None = None
    steps_cut: Sequence[int] | None = None  # how many missing values `filled` took off each end
    # If some times are closed: the place in the usual cycle of each value, and then of each step.
    slots: Sequence[Ints] | None = None
    fitted: Fitted | None = None  # for a trained method
    since_refit: Sequence[int] | None = None  # the values that are newer than a method's estimates
    unbounded: bool = False  # whether the built-ins may leave their bounds
    periods: Sequence[int] | None = None  # the calendar's, if the data have dates
    batches: Sequence[int] | None = None  # a batch method gets one call for each of these numbers

    @property
    def calendar_periods(self) -> tuple[int, ...]:
        """With the protocol's own. Without dates, a period that looks like a day implies a week."""
        natural = periods_beside(self.period) if self.periods is None else self.periods
        return tuple(sorted({*natural, self.period} - {1}))

    def times_of(self, i: int) -> Any:
        if self.times is not None:
            return self.times[i]
        return np.arange(self.origins[i] - len(self.histories[i]), self.origins[i]) + 1

    def only(self, series: Sequence[int]) -> Request:
        """The request to forecast these series, without the others."""

        def pick(column: Any) -> Any:
            return None if column is None else [column[i] for i in series]

        picked = {name: pick(getattr(self, name)) for name in _BY_SERIES}
        members = None if self.members is None else self.members[list(series)]
        return self._replace(**picked, targets=range(len(series)), members=members)

    def earlier(self, lag: int) -> Request:
        """For one series: the request for point forecasts from so many steps before its origin."""
        length = len(self.histories[0]) - lag
        history = self.histories[0][:length]
        return self._replace(
            histories=[history],
            has_gaps=[self.has_gaps[0] and bool(np.isnan(history).any())],
            origins=[self.origins[0] - lag],
            levels=NO_LEVELS,
            times=self.times and [self.times[0][:length]],
            later_times=None,
            covariates=self.covariates and [self.covariates[0].cut(length, self.horizon)],
            slots=self.slots and [self.slots[0][: length + self.horizon]],
        )

    def within(self, horizon: int) -> Request:
        """The request for so many steps. Beyond those known, covariates repeat their last row."""
        steps = np.arange(horizon).clip(max=self.horizon - 1)
        covariates = self.covariates and [
            replace(c, future=c.future[steps]) for c in self.covariates
        ]
        return self._replace(horizon=horizon, covariates=covariates)

    def after(self, points: Floats) -> Request:
        """The request for the remaining steps, once each history has gone on by its `points`."""
        taken, series = points.shape[1], range(len(self.ids))
        histories = [np.append(y, own) for y, own in zip(self.histories, points, strict=True)]
        times = [self._times_on(i, taken) for i in series]
        return self._replace(
            histories=histories,
            origins=[origin + taken for origin in self.origins],
            horizon=self.horizon - taken,
            times=[times[i][: len(histories[i])] for i in series],
            later_times=[times[i][len(histories[i]) :] for i in series],
            covariates=self.covariates and [given.after(taken) for given in self.covariates],
        )

    def _times_on(self, i: int, steps: int = 0) -> Any:
        """The times of a history and of the steps after it. The last is repeated if need be."""
        past = self.times_of(i)
        if self.later_times is not None:
            times = np.append(past, self.later_times[i])
        elif past.dtype.kind == "i":
            times = np.append(past, past[-1] + 1 + np.arange(self.horizon))
        else:
            times = past
        return times.take(np.arange(max(len(times), len(past) + steps)), mode="clip")

    def filled(self) -> Request:
        """The request for a method that takes no gaps.

        Each history runs from its first observed value to its last, and is filled in between. The
        steps missing at its end are added to the horizon, because values filled in there would
        pass for observations. Members have already forecast across those steps, so a combination
        keeps its horizon, and its history is filled up to their first forecast.
        """
        histories, spans, steps_cut = [], [], []
        for i, y in enumerate(self.histories):
            start, late = (gaps.leading(y), gaps.trailing(y)) if self.has_gaps[i] else (0, 0)
            if late and self.members is not None:
                bridged = np.append(y[start:], self.members.forecasts[i, :, 0].mean())
                history, late = gaps.fill(bridged, self.period)[:-1], 0
            elif np.isnan(history := y[start : len(y) - late]).any():
                history = gaps.fill(history, self.period)
            histories.append(history)
            spans.append(slice(start, len(y) - late))
            steps_cut.append(late)
        horizon = self.horizon + max(steps_cut[i] for i in self.targets)
        covariates = self.covariates and [
            replace(given.cut(span.stop, horizon), past=given.past[span])
            for given, span in zip(self.covariates, spans, strict=True)
        ]
        later_times = None
        if self.fitted:  # Only a trained model is forecast in pieces, which need them.
            later_times = [self._times_on(i)[span.stop :] for i, span in enumerate(spans)]
        return self._replace(
            histories=histories,
            has_gaps=[False] * len(histories),
            horizon=horizon,
            times=[self.times_of(i)[span] for i, span in enumerate(spans)],
            later_times=later_times,
            covariates=covariates,
            steps_cut=steps_cut,
            slots=None,
        )
