"""Deciding what to send next: long series first, in chunks sized by measured cost."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Ints
from harness.data.panel import Group
from harness.data.windows import Windows
from harness.engine.work import Status

# A method that fails on this many windows of a group, spread over its lengths, is given up there.
# The sample is fixed beforehand, so that the verdict does not depend on timing.
PROBES = 20
# Dask takes some milliseconds a task, and its scheduler warns of one above 10 MB.
_CHUNK_SECONDS = 1.0
_LEAST_SECONDS = 0.05
_CHUNK_VALUES = 900_000
# A few timings say little, so a chunk is at most this many times the windows timed so far.
_GROWTH = 16


@dataclass
class Lane:
    """One group's share of the work."""

    group: Group
    rows: slice
    probes: Ints
    first: deque[Ints]  # the probes, waiting to be sent
    rest: deque[Ints]
    owed: dict[str, int]  # by label, the windows without a status
    per_value: int  # how many numbers a chunk holds for each value of a history
    per_window: int
    proven: set[str] = field(default_factory=set)  # methods that need no more probing
    cost: dict[str, float] = field(default_factory=dict)  # seconds a window, lately
    timed: int = 0


@dataclass(frozen=True)
class Assignment:
    group: Group
    rows: Ints
    positions: dict[str, Ints]  # by label: where in `rows` the method has yet to forecast
    seconds: float  # intended
    seen: Windows | None = None  # a panel method's chunk; `rows` is then -1 for all but its targets


class Planner:
    def __init__(
        self,
        windows: Windows,
        status: dict[str, NDArray[np.int8]],
        extra_values: Callable[[int], tuple[int, int]],
    ) -> None:
        """`status` holds, by label, the state of each window. The caller keeps it up to date."""
        self._lengths, self.status = windows.lengths, status
        self._lanes: dict[Group, Lane] = {}
        for group, rows in windows.by_group() if status else ():
            order = rows.start + np.argsort(-windows.lengths[rows], kind="stable")
            sample = np.unique(np.linspace(0, len(order) - 1, PROBES).round().astype(np.int64))
            owed = {label: int((s[rows] == Status.PENDING).sum()) for label, s in status.items()}
            per_value, per_step = extra_values(windows.group_codes[rows.start])
            per_window = group.horizon * (per_step + windows.shape[2]) + len(status)
            lane = Lane(
                group, rows, order[sample], deque(), deque(), owed, 1 + per_value, per_window
            )
            self._queue(lane.first, order[sample])
            self._queue(lane.rest, np.delete(order, sample))
            for label in status:
                self._judge(lane, label)
            self._lanes[group] = lane
        self.total = self.remaining

    @property
    def remaining(self) -> int:
        return sum(sum(lane.owed.values()) for lane in self._lanes.values())

    def seconds_left(self) -> float | None:
        """For one worker; None until every method has been timed on every group."""
        owing = [
            (lane, label) for lane in self._lanes.values() for label, n in lane.owed.items() if n
        ]
        if any(label not in lane.cost or lane.timed < 3 for lane, label in owing):
            return None
        return sum(lane.owed[label] * lane.cost[label] for lane, label in owing)

    def next(self, slots: int) -> Assignment | None:
        """More work, or None if there is none until some comes back."""
        # Large clusters get longer chunks, to spare the driver; the last ones are short, so that
        # all workers finish together.
        seconds = max(_CHUNK_SECONDS, slots / 25)
        seconds = max(min(seconds, (self.seconds_left() or np.inf) / (4 * slots)), _LEAST_SECONDS)
        while choice := self._choose():
            lane, queue = choice
            rows = self._take(lane, queue, seconds)
            positions = {
                label: owed
                for label, status in self.status.items()
                if lane.owed[label] and len(owed := np.flatnonzero(status[rows] == Status.PENDING))
            }
            if positions:
                return Assignment(lane.group, rows, positions, seconds)
        return None

    def record(self, work: Assignment, label: str, rows: Ints, seconds: float) -> bool:
        """Note one method's results. True if it is hereby given up in this group."""
        lane = self._lanes[work.group]
        lane.owed[label] -= len(rows)
        cost = seconds / len(rows)
        # The first timings include starting up, so a lower one is believed at once.
        lane.cost[label] = min(cost, (cost + lane.cost.get(label, cost)) / 2)
        return self._judge(lane, label)

    def finish(self, work: Assignment) -> None:
        """Take back whatever of the assignment was not recorded."""
        lane = self._lanes[work.group]
        lane.timed += len(work.rows)
        probe = work.rows[0] in lane.probes
        self._queue(lane.first if probe else lane.rest, work.rows)

    def _queue(self, queue: deque[Ints], rows: Ints) -> None:
        owed = np.zeros(len(rows), dtype=bool)
        for status in self.status.values():
            owed |= status[rows] == Status.PENDING
        if owed.any():
            queue.appendleft(rows[owed])

    def _judge(self, lane: Lane, label: str) -> bool:
        probed = self.status[label][lane.probes]
        succeeded = (probed == Status.OK).any()
        if succeeded or (probed != Status.PENDING).all():
            lane.proven.add(label)
            if not succeeded and lane.owed[label]:
                status = self.status[label][lane.rows]
                status[status == Status.PENDING] = Status.ERROR
                lane.owed[label] = 0
                return True
        return False

    def _choose(self) -> tuple[Lane, deque[Ints]] | None:
        """Probes first, evenly among the groups; then the longest series of any group."""
        if probing := [lane for lane in self._lanes.values() if lane.first]:
            lane = max(probing, key=lambda lane: sum(map(len, lane.first)))
            return lane, lane.first
        ready = [
            lane
            for lane in self._lanes.values()
            if lane.rest and len(lane.proven) == len(self.status)
        ]
        if not ready:
            return None
        lane = max(ready, key=lambda lane: self._lengths[lane.rest[0][0]])
        return lane, lane.rest

    def _take(self, lane: Lane, queue: deque[Ints], seconds: float) -> Ints:
        rows = queue.popleft()
        cost = sum(lane.cost.get(label, np.inf) for label, owed in lane.owed.items() if owed)
        width = self._lengths[rows[0]] * lane.per_value + lane.per_window
        size = max(
            int(min(seconds / max(cost, 1e-9), _GROWTH * lane.timed, _CHUNK_VALUES / width)), 1
        )
        if size < len(rows):
            queue.appendleft(rows[size:])
        return rows[:size]
