"""The two ways to get a task done: in this process, or through a Dask client."""

import contextlib
import pickle
import queue
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from harness import __version__, loading
from harness.engine.entrants import Entrant
from harness.engine.local_code import CarriedModules
from harness.engine.progress import Progress
from harness.engine.task import POOL, Report, Task
from harness.engine.work import built_in_code, forecast_some
from harness.errors import HarnessError, whole_number

# Methods larger than this are sent to the cluster once, instead of with every task.
_INLINE_BYTES = 200_000
_MOST_LOSSES = 20


@dataclass(frozen=True)
class Resources:
    """The options that decide where and how the work is done, and not what comes of it."""

    workers: int | None = None
    scheduler: str | None = None
    client: Any = None
    timeout: float | None = None
    wait: float = 30.0

    def __post_init__(self) -> None:
        given = [
            key for key in ("workers", "scheduler", "client") if getattr(self, key) is not None
        ]
        if len(given) > 1:
            raise HarnessError(f"Give only one of {' and '.join(given)}: each names a cluster.")
        if self.workers is not None:
            whole_number("workers", self.workers, least=0)
        if self.timeout is not None and not self.timeout > 0:
            raise HarnessError(f"timeout must be above 0 seconds; got {self.timeout!r}.")
        if self.timeout and self.in_process:
            raise HarnessError(
                "Nothing can stop a method in this process. Drop --timeout or --workers 0."
            )

    @property
    def in_process(self) -> bool:
        return self.workers == 0

    @property
    def is_local(self) -> bool:
        return self.scheduler is None and self.client is None


class Runner(Protocol):
    token: str

    def capacity(self) -> tuple[int, int]:
        """How many tasks can run at once, and how many to keep in flight."""

    def submit(self, ticket: int, task: Task) -> None: ...

    def collect(self) -> Iterator[tuple[int, Report]]:
        """The tasks that have ended, after a short wait. A lost one has an empty report."""


@contextlib.contextmanager
def start(
    resources: Resources, entrants: Sequence[Entrant], windows: int, progress: Progress
) -> Iterator[Runner]:
    token = f"harness-{uuid.uuid4().hex[:12]}"
    with contextlib.ExitStack() as stack:
        if resources.in_process:
            stack.callback(setattr, loading, "announce", loading.announce)
            loading.announce = progress.kernels
            yield InProcess(token, entrants)
            return
        stack.callback(POOL.end, token)
        workers = min(resources.workers or _count_cores(), windows)
        if resources.is_local:
            # Started first, the children do their imports while we do Dask's.
            for kind in {entrant.method.built_in for entrant in entrants}:
                for _ in range(workers):
                    POOL.warm_up(token, kind)
        from harness.engine import cluster

        client = resources.client
        if resources.is_local:
            client = stack.enter_context(cluster.local_client(workers))
            link = f" Dashboard: {client.dashboard_link}" if cluster.has_dashboard() else ""
            progress.say(f"Local Dask cluster, {workers} worker{'s' * (workers > 1)}.{link}")
        elif client is None:
            client = stack.enter_context(cluster.remote_client(str(resources.scheduler)))
        runner = OnDask(token, entrants, client, progress)
        stack.callback(runner.close, remote=not resources.is_local)
        if not resources.is_local:
            runner.await_workers(resources.wait)
        yield runner


def _count_cores() -> int:
    from dask.system import CPU_COUNT  # heeds a batch job's affinity mask and cgroup quota

    return int(CPU_COUNT)


class InProcess:
    def __init__(self, token: str, entrants: Sequence[Entrant]) -> None:
        self.token = token
        self._methods = {
            e.method.label: (e.method, CarriedModules(e.parcel.sources, e.method.modules))
            for e in entrants
        }
        self._waiting: list[tuple[int, Task]] = []

    def capacity(self) -> tuple[int, int]:
        return 1, 1

    def submit(self, ticket: int, task: Task) -> None:
        self._waiting.append((ticket, task))

    def collect(self) -> Iterator[tuple[int, Report]]:
        ticket, task = self._waiting.pop()
        report = Report()
        for label, positions in task.positions.items():
            method, modules = self._methods[label]
            started = time.monotonic()
            with modules.active(), contextlib.redirect_stdout(sys.stderr):  # stdout is for tables
                outcome = forecast_some(method, task.chunk, positions, task.seconds, None)
            report.outcomes[label] = outcome
            report.seconds[label] = time.monotonic() - started
        yield ticket, report


class OnDask:
    def __init__(
        self, token: str, entrants: Sequence[Entrant], client: Any, progress: Progress
    ) -> None:
        self.token, self._client, self._progress = token, client, progress
        self._mismatch, self._entry, self._end = _worker_functions(token)
        self._parcels: Any = {e.method.label: pickle.dumps(e.parcel) for e in entrants}
        if sum(map(len, self._parcels.values())) > _INLINE_BYTES:
            self._parcels = client.submit(
                pickle.loads, pickle.dumps(self._parcels), key=f"{token}-methods"
            )
        self._futures: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._threads: dict[str, int] = {}
        self._unfit: set[str] = set()
        self._counted, self._losses = -1e9, 0
        client.subscribe_topic(token, lambda event: self._news.put(event[1]))

    def await_workers(self, seconds: float) -> None:
        """Refuse a cluster with no workers, or with any that would not give our numbers."""
        address = self._client.scheduler.address
        if not self._client.nthreads():
            self._progress.say(f"The scheduler at {address} has no workers; waiting {seconds:g} s.")
            # Wakes an adaptive cluster.
            demand = self._client.submit(int, key=f"{self.token}-demand")
            deadline = time.monotonic() + seconds
            while not self._client.nthreads():
                if time.monotonic() > deadline:
                    raise HarnessError(
                        f"The scheduler at {address} has no workers. Start some with "
                        f"`dask worker {address}`, or give queued jobs longer with --wait SECONDS."
                    )
                time.sleep(0.2)
            demand.release()
        answers = self._client.run(self._mismatch, on_error="return")
        # One that has just left gives an OSError, and one that has just joined checks itself.
        unfit = {
            w: answer for w, answer in answers.items() if answer and not isinstance(answer, OSError)
        }
        if unfit:
            worker, cause = next(iter(unfit.items()))
            raise HarnessError(
                f"{len(unfit)} of {len(answers)} workers cannot take part. Worker {worker}: "
                f"{cause}. Install this copy of forecast-harness ({__version__}) "
                "under the same Python on every worker, and restart them."
            )
        self._progress.say(
            f"Dask cluster at {address}, {len(answers)} worker{'s' * (len(answers) != 1)}."
        )

    def capacity(self) -> tuple[int, int]:
        if time.monotonic() > self._counted + 1:
            with self._talking():
                threads = self._client.nthreads()
            self._threads = {w: n for w, n in threads.items() if w not in self._unfit}
            self._counted = time.monotonic()
            self._progress.workers(sum(self._threads.values()))
        slots = max(sum(self._threads.values()), 1)
        return slots, 2 * slots

    def submit(self, ticket: int, task: Task) -> None:
        only = {"workers": list(self._threads), "allow_other_workers": True} if self._unfit else {}
        with self._talking(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a panel cannot be split
            future = self._futures[ticket] = self._client.submit(
                self._entry,
                pickle.dumps(task, pickle.HIGHEST_PROTOCOL),
                self._parcels,
                key=(self.token, ticket),
                priority=-ticket,
                **only,
            )
        future.add_done_callback(lambda _: self._ended.put(ticket))

    def collect(self) -> Iterator[tuple[int, Report]]:
        while not self._news.empty():
            stage, label, series, seconds = self._news.get()
            if stage == "ready":
                self._progress.slow(label, series, seconds)
            else:
                self._progress.kernels(stage)
        with contextlib.suppress(queue.Empty):
            ticket = self._ended.get(timeout=0.25)
            yield ticket, self._report(self._futures.pop(ticket))

    def close(self, remote: bool) -> None:
        """Stop our own tasks and children, and leave the cluster as we found it."""
        POOL.end(self.token)
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # children left behind end themselves
                self._client.unsubscribe_topic(self.token)
                self._client.cancel(list(self._futures.values()))
                if remote:
                    self._client.run(self._end, on_error="ignore", callback_timeout=2)

    def _report(self, future: Any) -> Report:
        try:
            answer = future.result()
        except Exception as error:
            # No method runs in a worker itself, so whatever lost this task was not its fault.
            self._losses += 1
            if self._losses > _MOST_LOSSES or self._client.status != "running":
                raise _lost_cluster(error) from error
            return Report()
        if isinstance(answer, bytes):
            self._losses = 0
            return pickle.loads(answer)
        worker, cause = answer
        if worker not in self._unfit:
            self._progress.say(f"Not using worker {worker}, which joined late: {cause}.")
            self._unfit.add(worker)
            self._counted = -1e9
        return Report()

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise _lost_cluster(error) from error


def _lost_cluster(error: Exception) -> HarnessError:
    return HarnessError(
        f"The Dask cluster stopped doing our tasks ({type(error).__name__}: {error}). "
        "The work done so far is stored: mend the cluster, and run again with --resume."
    )


def _worker_functions(token: str) -> tuple[Callable[..., Any], ...]:
    """Inner functions travel by value. One sent by name kills a worker that cannot import it."""
    ours = (sys.version_info[:2], __version__, built_in_code())

    def mismatch() -> str | None:
        try:
            from harness import __version__ as version
            from harness.engine.work import built_in_code as code
        except ImportError as error:
            return f"it has no working forecast-harness ({error})"
        if (sys.version_info[:2], version, code()) != ours:
            return (
                f"it has other code: forecast-harness {version} on Python {sys.version.split()[0]}"
            )
        return None

    def entry(task: bytes, parcels: dict[str, bytes]) -> bytes | tuple[str, str]:
        from distributed import get_worker

        if cause := mismatch():
            time.sleep(1)  # or it would race through tasks that others can do
            return get_worker().address, cause
        from harness.engine.task import perform

        return perform(task, parcels, get_worker())

    def end() -> None:
        if module := sys.modules.get("harness.engine.task"):
            module.POOL.end(token)

    return mismatch, entry, end
