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
from harness.data.panel import Group
from harness.data.windows import Windows
from harness.engine import cutting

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
        since_refit: Ints,
    ) -> None:
        """`status` holds, by label, the state of each window. The caller keeps it up to date."""
        self._windows, self._status = windows, status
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
            rows = queue.popleft() if lane.is_panel else self._take(lane, queue, seconds)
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
        """One call for all the windows that may see the same."""
        for rows in visibility.moments(self._windows, np.arange(lane.rows.start, lane.rows.stop)):
            size = method.batch_size if method.batch else len(rows)
            for part in np.split(rows, range(size, len(rows), size)):
                self._queue(lane, lane.first, part)
        lane.first.reverse()

    def _plan_series(self, lane: Lane, lengths: Ints) -> None:
        order = lane.rows.start + np.argsort(-lengths, kind="stable")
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
        width = self._windows.lengths[rows[0]] * lane.sizes[0] + lane.sizes[1]
        size = min(seconds / max(cost, 1e-9), _GROWTH * lane.timed, _CHUNK_VALUES / width)
        if (size := max(int(size), 1)) < len(rows):
            queue.appendleft(rows[size:])
        return rows[:size]
