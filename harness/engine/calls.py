"""Planning for panel methods: one call for all the windows that may see the same."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.arrays import Ints
from harness.contract.method import Method
from harness.data import visibility
from harness.data.windows import Windows
from harness.engine.planner import Assignment
from harness.engine.work import Status

# Fixed, where other chunks are sized by timing: a network's output may vary with its batch.
BATCH = 64


class Calls:
    """It has the interface of a Planner."""

    def __init__(
        self, windows: Windows, methods: Sequence[Method], status: Mapping[str, NDArray[np.int8]]
    ) -> None:
        self._windows, self.status = windows, status
        self._batched = {method.label for method in methods if method.batch}
        self._waiting: deque[tuple[str, Ints]] = deque()
        for method in methods:
            for rows in visibility.moments(windows, np.arange(len(windows))):
                for part in np.split(rows, range(BATCH, len(rows) * method.batch, BATCH)):
                    self._queue(method.label, part)
        self.total = self.remaining = sum(len(rows) for _, rows in self._waiting)
        self._seconds = 0.0

    def seconds_left(self) -> float | None:
        done = self.total - self.remaining
        return self._seconds / done * self.remaining if done else None

    def next(self, slots: int) -> Assignment | None:
        if not self._waiting:
            return None
        label, rows = self._waiting.popleft()
        windows, seen, positions = self._windows, None, np.arange(len(rows))
        group = windows.panel.groups[windows.group_codes[rows[0]]]
        if label not in self._batched:
            seen = visibility.seen_from(windows, rows[0])
            positions = np.searchsorted(seen.series, windows.series[rows])
            rows, wanted = np.full(len(seen), -1), rows
            rows[positions] = wanted
        return Assignment(group, rows, {label: positions}, 1.0, seen)

    def record(self, work: Assignment, label: str, rows: Ints, seconds: float) -> bool:
        self.remaining -= len(rows)
        self._seconds += seconds
        return False

    def finish(self, work: Assignment) -> None:
        """Take back whatever of the assignment was not recorded."""
        for label, positions in work.positions.items():
            self._queue(label, work.rows[positions])

    def _queue(self, label: str, rows: Ints) -> None:
        if len(rows := rows[self.status[label][rows] == Status.PENDING]):
            self._waiting.append((label, rows))
