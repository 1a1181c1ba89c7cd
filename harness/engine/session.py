"""The workers of one command. They start when first needed, and serve any number of runs."""

import itertools
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack

from harness.contract.method import Method
from harness.data.windows import Windows
from harness.engine.progress import Progress
from harness.engine.workers import runners
from harness.engine.workers.chunk import Chunk, Reply
from harness.engine.workers.runners import Resources, Runner
from harness.workspace.packages import Package

_LIGHT_WINDOWS, _LIGHT_LENGTH = 2000, 50_000
_TRIAL_SECONDS = 1.5  # about what a cluster takes to start, with its imports
_NO_GPU = (
    "No worker has a GPU, so {} runs on the CPU. "
    "On a cluster of yours, declare GPUs with `dask worker --resources GPU=N`."
)


class Session(ExitStack):
    def __init__(self, resources: Resources, progress: Progress) -> None:
        super().__init__()
        self.resources, self.progress = resources, progress
        self.token, self.tickets = f"harness-{uuid.uuid4().hex[:12]}", itertools.count()
        self.cpu_seconds = 0.0  # spent so far
        self._runners: dict[bool, Runner] = {}  # by whether it is the trial in this process

    def expect(
        self, windows: Windows, methods: Mapping[str, Method], packages: Mapping[str, Package]
    ) -> None:
        """Say what the next run holds. Members count among its methods."""
        self._methods, self._packages = methods, packages
        self._registered: Runner | None = None
        self._kinds = {method.built_in for method in methods.values()}
        self._most_workers = len(windows) * sum(100 if m.members else 1 for m in methods.values())
        # Such a run may be done before a cluster is up. Only built-ins can do without a guard.
        is_small = len(windows) <= _LIGHT_WINDOWS and int(windows.lengths.max()) <= _LIGHT_LENGTH
        self._with_gpus = any(method.gpus for method in methods.values())
        is_ours = all(self._kinds) and not self._with_gpus
        self._is_light = is_small and is_ours and self.resources == Resources()

    def pump[T](
        self,
        next_chunk: Callable[[int, bool], tuple[T, Chunk] | None],
        record: Callable[[T, Reply], None],
        report: Callable[[int], None],
    ) -> None:
        """Keep the workers fed until nothing is left, and `report` now and then.

        `next_chunk` is told the number of threads, and whether GPUs have room for more work. It
        returns a chunk, after whatever `record` needs to know about it.
        """
        in_flight: dict[int, tuple[T, int]] = {}
        while True:
            runner = self.runner
            slots, most = runner.capacity()
            while len(in_flight) < most:
                # Work that waits for a GPU must not take all the places, and leave the cores idle.
                on_gpus = sum(gpus for _, gpus in in_flight.values())
                has_room = not on_gpus or on_gpus < min(2 * (runner.gpus() or slots), most - 1)
                if not (found := next_chunk(slots, has_room)):
                    break
                work, chunk = found
                if chunk.gpus and not runner.gpus():
                    self.progress.say(_NO_GPU.format(", ".join(chunk.targets)), once="no gpu")
                in_flight[ticket := next(self.tickets)] = work, chunk.gpus
                runner.submit(ticket, chunk)
            if not in_flight:
                return
            for ticket, reply in runner.collect():
                record(in_flight.pop(ticket)[0], reply)
            report(slots)

    def release(self) -> None:
        """Stop the workers. Any later run starts them again."""
        self._runners.clear()
        self.close()

    @property
    def runner(self) -> Runner:
        """This process while the work is light, and otherwise what the user asked for."""
        stays_here = self._is_light and self.cpu_seconds <= _TRIAL_SECONDS
        where = Resources(workers=0) if stays_here else self.resources
        if stays_here not in self._runners:
            started = runners.start(
                where, self.token, self._kinds, self._most_workers, self._with_gpus, self.progress
            )
            self._runners[stays_here] = self.enter_context(started)
        if self._registered is not self._runners[stays_here]:
            self._registered = self._runners[stays_here]
            self._registered.register(self._methods, self._packages)
        return self._runners[stays_here]
