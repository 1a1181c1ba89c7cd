"""What a Dask worker does with a chunk: run each method on it, in a guarded child process."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
lazy from distributed.system import MEMORY_LIMIT

from harness.arrays import Ints
from harness.contract.forecast import Status
from harness.engine.workers import devices
from harness.engine.workers.chunk import Answer, Chunk, Reply
from harness.engine.workers.guard import Guard, Kind, Limits, Lost
from harness.loading import Stage
from harness.workspace.packages import Package

SLOW_SECONDS = 60.0  # a forecast that has run this long is named in the progress display
# A child with no work for this long is ended: its driver may have died without a word.
_IDLE_SECONDS = 5.0
_IDLE_SECONDS_ON_GPU = 300.0  # longer, because it would have to load its network again
_NEWS_SECONDS = 2.0


class Cancelled(Exception):
    pass


class Pool:
    """This process's children."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[tuple[str, Kind], list[Guard]] = defaultdict(list)
        self._idle_since: WeakKeyDictionary[Guard, float] = WeakKeyDictionary()
        self._ended: set[str] = set()
        self._reaping = False

    def has_ended(self, run: str) -> bool:
        return run in self._ended

    def warm_up(self, run: str, built_in: bool) -> None:
        self._idle[run, Kind(built_in)].append(Guard(Kind(built_in), preload=built_in))

    def idle_trainer(self, run: str, kind: Kind) -> Kind:
        """The kind of an idle child that has made a fit, if any: it has imported the libraries."""
        with self._lock:
            idle = (key[1] for key, guards in self._idle.items() if guards and key[0] == run)
            return next((k for k in idle if k.threads > 1 and k._replace(threads=1) == kind), kind)

    @contextmanager
    def borrow(self, run: str, kind: Kind, new: bool) -> Iterator[Guard]:
        with self._lock:
            idle = self._idle[run, kind]
            guard = idle.pop() if idle and not new else None
        guard = guard or Guard(kind)
        try:
            yield guard
        except BaseException:
            guard.close()
            raise
        with self._lock:
            self._idle[run, kind].append(guard)
            self._idle_since[guard] = time.monotonic()
            if not self._reaping:
                self._reaping = True
                threading.Thread(target=self._reap, daemon=True).start()

    def end(self, run: str) -> None:
        """Close the run's idle children; those at work notice, and are closed by their threads."""
        self._ended.add(run)
        self._close_stale()

    def _reap(self) -> None:
        while self._close_stale():
            time.sleep(0.5)

    def _close_stale(self) -> bool:
        """Returns whether any children are left idle."""
        stale, now = [], time.monotonic()
        with self._lock:
            for (run, kind), idle in self._idle.items():
                patience = _IDLE_SECONDS_ON_GPU if kind.gpus else _IDLE_SECONDS
                for guard in list(idle):
                    since = self._idle_since.get(guard, now)
                    if self.has_ended(run) or now > since + patience:
                        idle.remove(guard)
                        stale.append(guard)
            left = any(self._idle.values())
            self._reaping &= left
        for guard in stale:
            guard.close()
        return left


POOL = Pool()


def perform(
    pickled_chunk: bytes, pickled_packages: dict[str, bytes], model: bytes, worker: Any
) -> bytes:
    """Runs in a thread of `worker`. Bytes in and out, so that a scheduler needs no harness."""
    chunk: Chunk = pickle.loads(pickled_chunk)
    if chunk.model:
        chunk = replace(chunk, model=chunk.model._replace(content=model))
    state = worker.state.tasks[worker.get_current_task()]
    limits = Limits(chunk.timeout, worker.memory_manager.memory_limit or int(0.9 * MEMORY_LIMIT))
    reply, deadline, told = Reply(), time.monotonic() + chunk.seconds, 0.0
    for label in chunk.targets:

        def watch(stage: Stage, position: int, seconds: float, label: str = label) -> None:
            nonlocal told
            is_closing = worker.status.name.startswith("clos")
            if POOL.has_ended(chunk.run) or state.state == "cancelled" or is_closing:
                raise Cancelled
            slow = stage == "compiling" or seconds > SLOW_SECONDS
            if slow and time.monotonic() > told + _NEWS_SECONDS:
                told = time.monotonic()
                worker.log_event(chunk.run, [stage, label, chunk.request.ids[position], seconds])

        if (started := time.monotonic()) > deadline:
            break
        package = pickle.loads(pickled_packages[label])
        with _place(chunk, package, worker) as kind:
            reply.answers[label], output = _forecast(chunk, package, kind, limits, deadline, watch)
        reply.seconds[label] = time.monotonic() - started
        reply.output = reply.output or output
    return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)


@contextmanager
def _place(chunk: Chunk, package: Package, worker: Any) -> Iterator[Kind]:
    """Hold the GPUs or the cores that the work needs."""
    if chunk.gpus and (shelf := devices.gpus_of(worker)).size:
        with shelf.lend(chunk.gpus) as ids:  # One process serves all methods on a GPU.
            yield Kind(False, max(worker.state.nthreads // shelf.size, 1), tuple(sorted(ids)))
        return
    # GPUs that the worker has not declared stay hidden, or every process would use the first.
    kind = Kind(
        package.built_in and not chunk.gpus, max(chunk.threads, 1), () if chunk.gpus else None
    )
    cores = devices.cores_of(worker, max(worker.state.nthreads, chunk.threads))
    with cores.lend(chunk.threads if chunk.threads > 1 else 0):
        yield POOL.idle_trainer(chunk.run, kind) if chunk.model else kind


def _forecast(
    chunk: Chunk,
    package: Package,
    kind: Kind,
    limits: Limits,
    deadline: float,
    watch: Callable[[Stage, int, float], None],
) -> tuple[Answer, str]:
    """One method's forecasts, pending where time ran out, and the start of what it printed."""
    targets = chunk.targets[package.label]
    found, output, model = chunk.blank(len(targets)), b"", b""
    files: dict[str, str] = {}

    def attempt(rows: Ints, new_child: bool) -> None:
        nonlocal output, model
        asked = targets[rows]
        with POOL.borrow(chunk.run, kind, new_child) as guard:
            part, read, model = guard.ask(
                package, chunk, asked, limits, lambda stage, i, s: watch(stage, asked[i], s)
            )
            found[rows[: len(part)]], output = part, output or guard.first_output
            files.update(read | files)

    # After a batch method's crash we go by batch, and in the broken batch by series.
    batches = np.array(chunk.request.batches)[targets] if chunk.request.batches else 0 * targets
    waiting, by_batch, broken = np.arange(len(targets)), False, None
    while len(waiting) and (waiting[0] == 0 or time.monotonic() < deadline or by_batch):
        first = waiting[batches[waiting] == batches[waiting[0]]] if by_batch else waiting
        asked = first[:1] if batches[first[0]] == broken else first
        try:
            attempt(asked, new_child=False)
        except Lost as lost:
            if package.batch and len(asked) > 1:
                by_batch, broken = True, None if np.ptp(batches[asked]) else batches[asked[0]]
                continue
            suspect = asked if package.panel else waiting[lost.position or 0 :][:1]
            try:
                if lost.status == Status.TIMEOUT:
                    raise
                # An earlier forecast, or something outside, may be to blame for a crash. It is
                # pinned on this one only if it happens again, alone in a new child.
                attempt(suspect, new_child=True)
            except Lost as verdict:
                found[suspect] = chunk.blank(len(suspect), verdict.status, verdict.message)
        waiting = np.flatnonzero(found.status == Status.PENDING)
    return Answer(found, files, model), output.decode(errors="replace")
