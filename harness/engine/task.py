"""What a Dask worker does with a chunk: run each method on it, in a guarded child process."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from harness.arrays import Ints
from harness.engine.entrants import Parcel
from harness.engine.guard import Guard, Limits, Lost
from harness.engine.work import Chunk, Outcome, Status
from harness.loading import Stage

SLOW_SECONDS = 60.0  # a forecast that has run this long is named in the progress display
# A child with no work for this long is ended: its driver may have died without a word.
_IDLE_SECONDS = 5.0
_NEWS_SECONDS = 2.0


@dataclass(frozen=True)
class Task:
    run: str  # a token: children serve one run, so nothing stale survives in them
    chunk: Chunk
    positions: dict[str, Ints]  # by label: the chunk's windows that the method still owes
    seconds: float  # after this long, hand back what is done
    timeout: float | None


@dataclass
class Report:
    """By label: the outcome at its positions, which may be partly pending, and the time taken."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    output: str = ""


class Cancelled(Exception):
    pass


class Pool:
    """This process's children. Built-ins have their own, which no user's method can spoil."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[tuple[str, bool], list[Guard]] = defaultdict(list)
        self._idle_since: WeakKeyDictionary[Guard, float] = WeakKeyDictionary()
        self._ended: set[str] = set()
        self._reaping = False

    def has_ended(self, run: str) -> bool:
        return run in self._ended

    def warm_up(self, run: str, built_in: bool) -> None:
        self._idle[run, built_in].append(Guard(preload=built_in))

    @contextmanager
    def borrow(self, run: str, built_in: bool, new: bool) -> Iterator[Guard]:
        with self._lock:
            idle = self._idle[run, built_in]
            guard = idle.pop() if idle and not new else None
        guard = guard or Guard()
        try:
            yield guard
        except BaseException:
            guard.close()
            raise
        with self._lock:
            self._idle[run, built_in].append(guard)
            self._idle_since[guard] = time.monotonic()
            if not self._reaping:
                self._reaping = True
                threading.Thread(target=self._reap, daemon=True).start()

    def end(self, run: str) -> None:
        """Close the run's idle children; those at work notice, and are closed by their tasks."""
        self._ended.add(run)
        self._close_stale()

    def _reap(self) -> None:
        while self._close_stale():
            time.sleep(0.5)

    def _close_stale(self) -> bool:
        """Returns whether any children are left idle."""
        stale, now = [], time.monotonic()
        with self._lock:
            for (run, _), idle in self._idle.items():
                for guard in list(idle):
                    if (
                        self.has_ended(run)
                        or now > self._idle_since.get(guard, now) + _IDLE_SECONDS
                    ):
                        idle.remove(guard)
                        stale.append(guard)
            left = any(self._idle.values())
            self._reaping &= left
        for guard in stale:
            guard.close()
        return left


POOL = Pool()


def perform(pickled_task: bytes, pickled_parcels: dict[str, bytes], worker: Any) -> bytes:
    """Runs in a thread of `worker`. Bytes in and out, so that a scheduler needs no harness."""
    task: Task = pickle.loads(pickled_task)
    state = worker.state.tasks[worker.get_current_task()]
    limits = Limits(task.timeout, worker.memory_manager.memory_limit or _most_memory())
    report, began, told = Report(), time.monotonic(), 0.0
    for label, positions in task.positions.items():
        parcel: Parcel = pickle.loads(pickled_parcels[label])

        def watch(stage: Stage, position: int, seconds: float, label: str = label) -> None:
            nonlocal told
            if (
                POOL.has_ended(task.run)
                or state.state == "cancelled"
                or worker.status.name.startswith("clos")
            ):
                raise Cancelled
            slow = stage == "compiling" or seconds > SLOW_SECONDS
            if slow and time.monotonic() > told + _NEWS_SECONDS:
                told = time.monotonic()
                worker.log_event(task.run, [stage, label, task.chunk.ids[position], seconds])

        started = time.monotonic()
        if started > began + task.seconds:
            break
        outcome, output = _forecast(task, parcel, positions, limits, began + task.seconds, watch)
        report.outcomes[label] = outcome
        report.seconds[label] = time.monotonic() - started
        report.output = report.output or output
    return pickle.dumps(report, pickle.HIGHEST_PROTOCOL)


def _most_memory() -> int:
    from distributed.system import MEMORY_LIMIT

    return int(0.9 * MEMORY_LIMIT)


def _forecast(
    task: Task,
    parcel: Parcel,
    positions: Ints,
    limits: Limits,
    deadline: float,
    watch: Callable[[Stage, int, float], None],
) -> tuple[Outcome, str]:
    """One method's outcome, pending where time ran out, and the start of what it printed."""
    outcome, output = task.chunk.blank(len(positions)), b""

    def attempt(rows: Ints, new_child: bool) -> None:
        nonlocal output
        asked = positions[rows]
        with POOL.borrow(task.run, parcel.built_in, new_child) as guard:
            part = guard.request(
                parcel,
                task.chunk,
                asked,
                limits,
                lambda stage, at, spent: watch(stage, asked[at], spent),
            )
            outcome[rows[: len(part)]], output = part, output or guard.first_output

    waiting, singly = np.arange(len(positions)), False
    while len(waiting) and (waiting[0] == 0 or time.monotonic() < deadline or singly):
        try:
            attempt(asked := waiting[:1] if singly else waiting, new_child=False)
        except Lost as lost:
            if parcel.batch and len(asked) > 1:  # to find the series that is to blame
                singly = True
                continue
            suspect = asked if parcel.panel else waiting[lost.position or 0 :][:1]
            try:
                if lost.status == Status.TIMEOUT:
                    raise
                # An earlier forecast, or something outside, may be to blame for a crash. It is
                # pinned on this one only if it happens again, alone in a new child.
                attempt(suspect, new_child=True)
            except Lost as verdict:
                outcome[suspect] = task.chunk.blank(len(suspect), verdict.status, verdict.message)
        waiting = np.flatnonzero(outcome.status == Status.PENDING)
    return outcome, output.decode(errors="replace")
