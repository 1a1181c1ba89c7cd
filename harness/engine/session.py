"""The workers of one command, and the one queue in which all its runs wait for them."""

import itertools
import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from harness.contract.method import Method
from harness.data.windows import Windows
from harness.engine.progress import Progress
from harness.engine.workers import runners
from harness.engine.workers.chunk import Chunk, Reply
from harness.engine.workers.runners import Lineup, Resources, Runner
from harness.workspace.packages import Package, pack

_LIGHT_WINDOWS, _LIGHT_LENGTH = 2000, 50_000
_TRIAL_SECONDS = 1.5  # about what a cluster takes to start, with its imports
_MOST_OPEN_VALUES = 1 << 27  # with this much data in memory, no further run is started
_NO_GPU = (
    "No worker has a GPU, so {} runs on the CPU. "
    "On a cluster of yours, declare GPUs with `dask worker --resources GPU=N`."
)


class Feed(NamedTuple):
    """Work that a run waits for."""

    lineup: Lineup
    # It is told the number of threads, and whether GPUs have room for more work. It returns a
    # chunk, after whatever `record` needs to know about it.
    next_chunk: Callable[[int, bool], tuple[Any, Chunk] | None]
    record: Callable[[Any, Reply], None]
    report: Callable[[int], None]  # called now and then, with the number of threads


# A run is a generator. It yields a Feed whenever it needs workers, and goes on once that is done.
type Steps[T] = Generator[Feed, None, T]


class _Sent(NamedTuple):
    run: Steps[Any]
    work: Any
    gpus: int


class Session(ExitStack):
    """The workers start when they are first needed."""

    def __init__(self, resources: Resources, progress: Progress) -> None:
        super().__init__()
        self.resources, self.progress = resources, progress
        self.token, self._tickets = f"harness-{uuid.uuid4().hex[:12]}", itertools.count()
        self.cpu_seconds = 0.0  # spent so far
        self._runners: dict[bool, Runner] = {}  # by whether it is the trial in this process
        self._packages: dict[Method, Package] = {}
        self._feeds: dict[Steps[Any], Feed] = {}
        self._sent: dict[int, _Sent] = {}
        self._alone = False  # whether there is only one run

    def pack(self, methods: Mapping[str, Method]) -> dict[str, Package]:
        """Each method is packed once, so all runs get the same code."""
        for method in methods.values():
            if method not in self._packages:
                self._packages[method] = pack(method, self.resources.destination)
        return {label: self._packages[method] for label, method in methods.items()}

    def expect(self, windows: Windows, methods: Mapping[str, Method], progress: Progress) -> Lineup:
        """Say what a run holds. Members count among its methods."""
        # Such a run may be done before a cluster is up. Only built-ins can do without a guard.
        is_small = len(windows) <= _LIGHT_WINDOWS and int(windows.lengths.max()) <= _LIGHT_LENGTH
        is_ours = all(method.built_in and not method.gpus for method in methods.values())
        most = len(windows) * sum(100 if method.members else 1 for method in methods.values())
        size = len(windows.panel.values) * (1 + len(windows.panel.covariates.names))
        return Lineup(methods, self.pack(methods), progress, is_small and is_ours, most, size)

    def complete[T](self, run: Steps[T]) -> T:
        """Do a command's only run."""
        results: list[T] = []

        def keeping_result() -> Steps[None]:
            results.append((yield from run))

        self._alone = True
        self.drive([keeping_result()])
        return results[0]

    def drive(self, runs: Iterable[Steps[None]]) -> None:
        """Keep the workers fed. The next run starts as soon as the others leave them room."""
        waiting = iter(runs)
        try:
            while self._turn(waiting):
                pass
        except BaseException as error:
            for run in self._feeds:  # so that each stores what it has, and lets go of its folder
                with suppress(BaseException):
                    run.throw(error)
            raise

    def runner_for(self, *lineups: Lineup) -> Runner:
        """This process while the work is light, and otherwise what the user asked for."""
        on_trial = self.cpu_seconds <= _TRIAL_SECONDS
        is_light = all(each.is_instant or (each.is_small and on_trial) for each in lineups)
        here = is_light and self.resources == Resources() and False not in self._runners
        if here not in self._runners:
            kinds = {method.built_in for each in lineups for method in each.methods.values()}
            most = lineups[0].most_workers if self._alone else None
            with_gpus = any(method.gpus for method in self._packages)
            where = Resources(workers=0) if here else self.resources
            started = runners.start(where, self.token, kinds, most, with_gpus, self.progress)
            self._runners[here] = self.enter_context(started)
        return self._runners[here]

    def _turn(self, waiting: Iterable[Steps[None]]) -> bool:
        """Take one step. Returns whether anything is left to do."""
        if not self._feeds:
            return self._start_next(waiting)
        runner = self.runner_for(*(feed.lineup for feed in self._feeds.values()))
        slots, most = runner.capacity()
        for run in self._feeds:
            if self._send(run, runner, slots, most):
                self._advance(run)
                return True
        held = sum(feed.lineup.size for feed in self._feeds.values())
        has_room = max(len(self._sent), len(self._feeds)) < most and held < _MOST_OPEN_VALUES
        if not (has_room and self._start_next(waiting)):
            for ticket, reply in runner.collect():
                sent = self._sent.pop(ticket)
                self._feeds[sent.run].record(sent.work, reply)
            for feed in self._feeds.values():
                feed.report(slots)
        return True

    def _send(self, run: Steps[Any], runner: Runner, slots: int, most: int) -> bool:
        """Send as much of a run's work as fits. Returns whether its feed is done."""
        feed = self._feeds[run]
        while len(self._sent) < most:
            # Work that waits for a GPU must not take all the places, and leave the cores idle.
            on_gpus = sum(sent.gpus for sent in self._sent.values())
            has_room = not on_gpus or on_gpus < min(2 * (runner.gpus() or slots), most - 1)
            if not (found := feed.next_chunk(slots, has_room)):
                return has_room and all(sent.run is not run for sent in self._sent.values())
            work, chunk = found
            if chunk.gpus and not runner.gpus():
                self.progress.say(_NO_GPU.format(", ".join(chunk.targets)), once="no gpu")
            self._sent[ticket := next(self._tickets)] = _Sent(run, work, chunk.gpus)
            runner.submit(ticket, chunk, feed.lineup)
        return False

    def _start_next(self, waiting: Iterable[Steps[None]]) -> bool:
        for run in waiting:
            self._advance(run)
            return True
        return False

    def _advance(self, run: Steps[Any]) -> None:
        if feed := next(run, None):
            self._feeds[run] = feed
        else:
            self._feeds.pop(run, None)
