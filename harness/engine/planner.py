"""Deciding what to send next: long series first, in chunks sized by measured cost."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Ints
from harness.contract.forecast import PROBES, Status
from harness.contract.method import Method
from harness.data import visibility
from harness.data.panel import Group, ranges
from harness.data.windows import Windows
from harness.engine import cutting
from harness.engine.training import Schedule

# Dask takes some milliseconds a task, and its scheduler warns of one above 10 MB.
_CHUNK_SECONDS = 1.0
_LEAST_SECONDS = 0.05
_CHUNK_VALUES = 900_000
# A few timings say little, so a chunk is at most this many times the windows timed so far.
_GROWTH = 16


@dataclass
class Lane:
    """The work in one group: of one panel method, or of methods that take one series alike."""

    group: Group
    rows: slice
    pending: dict[str, int]  # by label, the number of windows without a status
    is_panel: bool
    sizes: tuple[int, int]
    gpus: int
    # The windows that are tried first. They are fixed, so giving up does not depend on timing.
    probes: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    first: deque[Ints] = field(default_factory=deque)  # the probes, or a panel method's calls
    rest: deque[Ints] = field(default_factory=deque)
    proven: set[str] = field(default_factory=set)  # methods that need no more probing
    cost: dict[str, float] = field(default_factory=dict)  # seconds a window, lately
    timed: int = 0
    # For a batch method: each window's batch. `first` then holds each fit's batches, end to end.
    batches: Ints | None = None


@dataclass(frozen=True)
class Plan:
    """What one chunk is to hold."""

    lane: Lane
    rows: Ints
    targets: dict[str, Ints]  # by label: where in `rows` the method has yet to forecast
    seconds: float  # intended


class Planner:
    def __init__(
        self,
        windows: Windows,
        methods: Sequence[Method],
        status: dict[str, NDArray[np.int8]],
        schedule: Schedule,
    ) -> None:
        """`status` holds, by label, the state of each window. The caller keeps it up to date."""
        self._windows, self._status = windows, status
        self._schedule, since_refit = schedule, schedule.values_since_refit(windows)
        self._lanes: list[Lane] = []
        single: dict[tuple[int, bool], list[Method]] = {}
        for method in (method for method in methods if not method.panel):
            single.setdefault((method.gpus, method.updates and bool(since_refit.any())), []).append(
                method
            )
        for group, rows in windows.by_group():
            for method in methods:
                if method.panel:
                    self._plan_calls(self._add_lane(group, rows, [method]), method)
            for (_, updates), alike in single.items():
                # Windows that share their estimates go side by side, to be estimated only once.
                lengths = (windows.origins - since_refit if updates else windows.lengths)[rows]
                self._plan_series(self._add_lane(group, rows, alike), lengths)
        self.total = self.remaining

    @property
    def remaining(self) -> int:
        return sum(sum(lane.pending.values()) for lane in self._lanes)

    def seconds_left(self) -> float | None:
        """For one worker; None until every method has been timed on every group."""
        left = [(lane, label, n) for lane in self._lanes for label, n in lane.pending.items() if n]
        if any(label not in lane.cost or lane.timed < 3 for lane, label, _ in left):
            return None
        return sum(n * lane.cost[label] for lane, label, n in left)

    def next(self, slots: int, with_gpus: bool) -> Plan | None:
        """More work, or None if there is none until some comes back."""
        # Large clusters get longer chunks, to spare the driver; the last ones are short, so that
        # all workers finish together.
        seconds = max(_CHUNK_SECONDS, slots / 25)
        seconds = max(min(seconds, (self.seconds_left() or np.inf) / (4 * slots)), _LEAST_SECONDS)
        while choice := self._choose([lane for lane in self._lanes if with_gpus or not lane.gpus]):
            lane, queue = choice
            is_whole = lane.is_panel and lane.batches is None
            rows = queue.popleft() if is_whole else self._take(lane, queue, seconds)
            targets = {
                label: found
                for label, n in lane.pending.items()
                if n and len(found := np.flatnonzero(self._status[label][rows] == Status.PENDING))
            }
            if targets:
                return Plan(lane, rows, targets, seconds)
        return None

    def record(self, lane: Lane, label: str, count: int, seconds: float) -> bool:
        """Note one method's results. True if it is now given up in this group."""
        lane.pending[label] -= count
        cost = seconds / count
        # The first timings include starting up, so a lower one is believed at once.
        lane.cost[label] = min(cost, (cost + lane.cost.get(label, cost)) / 2)
        return not lane.is_panel and self._judge(lane, label)

    def finish(self, plan: Plan) -> None:
        """Take back whatever of the plan was not recorded."""
        lane = plan.lane
        lane.timed += len(plan.rows)
        is_first = lane.is_panel or plan.rows[0] in lane.probes
        self._queue(lane, lane.first if is_first else lane.rest, plan.rows)

    def _add_lane(self, group: Group, rows: slice, methods: Sequence[Method]) -> Lane:
        pending = {
            m.label: int((self._status[m.label][rows] == Status.PENDING).sum()) for m in methods
        }
        sizes = cutting.sizes(self._windows, self._windows.group_codes[rows.start], methods)
        self._lanes.append(Lane(group, rows, pending, methods[0].panel, sizes, methods[0].gpus))
        return self._lanes[-1]

    def _plan_calls(self, lane: Lane, method: Method) -> None:
        """One call for all the windows that may see the same, or for each batch of them."""
        windows, rows = self._windows, np.arange(lane.rows.start, lane.rows.stop)
        calls = list(visibility.moments(windows, rows))
        if method.batch:
            sizes = np.array([*map(len, calls)])
            is_first = ranges(np.zeros_like(sizes), sizes) % method.batch_size == 0
            lane.batches = np.zeros(len(windows), np.int64)
            lane.batches[np.concatenate(calls)] = is_first.cumsum()
            fits = [own for _, own in self._schedule.split(windows, rows)]
            fits = fits if method.trained else [rows]
            calls = [own[np.argsort(lane.batches[own], kind="stable")] for own in fits]
        for own in reversed(calls):
            self._queue(lane, lane.first, own)

    def _plan_series(self, lane: Lane, lengths: Ints) -> None:
        # A series' windows stay together, because they share their values.
        series = self._windows.series[lane.rows]
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        longest = np.maximum.reduceat(lengths, starts).repeat(np.diff(starts, append=len(series)))
        order = lane.rows.start + np.lexsort((-lengths, series, -longest))
        sample = np.unique(np.linspace(0, len(order) - 1, PROBES).round().astype(np.int64))
        lane.probes = order[sample]
        self._queue(lane, lane.first, lane.probes)
        self._queue(lane, lane.rest, np.delete(order, sample))
        for label in lane.pending:
            self._judge(lane, label)

    def _queue(self, lane: Lane, queue: deque[Ints], rows: Ints) -> None:
        pending = np.zeros(len(rows), dtype=bool)
        for label, n in lane.pending.items():
            if n:
                pending |= self._status[label][rows] == Status.PENDING
        if pending.any():
            queue.appendleft(rows[pending])

    def _judge(self, lane: Lane, label: str) -> bool:
        probed = self._status[label][lane.probes]
        succeeded = (probed == Status.OK).any()
        if succeeded or (probed != Status.PENDING).all():
            lane.proven.add(label)
            if not succeeded and lane.pending[label]:
                lane.pending[label] = 0
                return True
        return False

    def _choose(self, lanes: Sequence[Lane]) -> tuple[Lane, deque[Ints]] | None:
        """Panels and probes first, evenly among the groups; then the longest series left."""
        if probing := [lane for lane in lanes if lane.first]:
            lane = max(probing, key=lambda lane: (lane.gpus, len(lane.first[0])))
            return lane, lane.first
        ready = [lane for lane in lanes if lane.rest and len(lane.proven) == len(lane.pending)]
        if not ready:
            return None
        lane = max(ready, key=lambda lane: (lane.gpus, self._windows.lengths[lane.rest[0][0]]))
        return lane, lane.rest

    def _take(self, lane: Lane, queue: deque[Ints], seconds: float) -> Ints:
        rows = queue.popleft()
        cost = sum(lane.cost.get(label, np.inf) for label, n in lane.pending.items() if n)
        most = min(seconds / max(cost, 1e-9), _GROWTH * lane.timed, _CHUNK_VALUES / lane.sizes[1])
        ahead = rows[: max(int(most), 1)]
        lengths = self._windows.lengths[ahead]
        widths = lengths * lane.sizes[0] + lane.sizes[1]
        new = np.unique(self._windows.series[ahead], return_index=True)[1]
        widths[new] += lengths[new]
        # A chunk holds whole batches. The first must go, however large it is.
        batches = np.arange(len(ahead) + 1) if lane.batches is None else lane.batches[rows]
        widths[: (least := int(np.searchsorted(batches, batches[0], "right")))] = 0
        size = max(int(np.searchsorted(widths.cumsum(), _CHUNK_VALUES)), least)
        if size < len(rows):
            size = int(np.searchsorted(batches, batches[size]))
            queue.appendleft(rows[size:])
        return rows[:size]
