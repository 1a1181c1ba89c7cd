"""The two ways to get a chunk done: in this process, or through a Dask client."""

import contextlib
import pickle
import queue
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

lazy from dask.system import CPU_COUNT  # heeds a batch job's affinity mask and cgroup quota

from harness import __version__, loading
from harness.contract.method import Method
from harness.engine.progress import Progress
from harness.engine.workers import devices
from harness.engine.workers.chunk import Chunk, Reply, forecast_some
from harness.engine.workers.pool import POOL
from harness.errors import HarnessError, plural, whole_number
from harness.workspace.identity import digest, own_code
from harness.workspace.packages import Destination, Package
lazy from harness.engine.workers import cluster

# Methods larger than this are sent to the cluster once, instead of with every chunk.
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
    fit_timeout: float | None = None

    def __post_init__(self) -> None:
        given = [
            key for key in ("workers", "scheduler", "client") if getattr(self, key) is not None
        ]
        if len(given) > 1:
            raise HarnessError(f"Give only one of {' and '.join(given)}: each names a cluster.")
        if self.workers is not None:
            whole_number("workers", self.workers, least=0)
        for name, seconds in (("timeout", self.timeout), ("fit-timeout", self.fit_timeout)):
            if seconds is not None and not seconds > 0:
                raise HarnessError(f"{name} must be above 0 seconds; got {seconds!r}.")
            if seconds and self.in_process:
                raise HarnessError(
                    f"Nothing can stop a method in this process. Drop --{name} or --workers 0."
                )

    @property
    def in_process(self) -> bool:
        return self.workers == 0

    @property
    def is_local(self) -> bool:
        return self.scheduler is None and self.client is None

    @property
    def destination(self) -> Destination:
        if self.in_process:
            return "this process"
        return "this machine" if self.is_local else "other machines"


@dataclass(frozen=True, eq=False)
class Lineup:
    """One run's methods, by label: those that its chunks may name."""

    methods: Mapping[str, Method]
    packages: Mapping[str, Package]
    progress: Progress
    is_small: bool  # few short series, and only built-ins
    most_workers: int  # that it could keep busy
    size: int  # the numbers in its data

    @property
    def is_instant(self) -> bool:
        return all(method.instant for method in self.methods.values())


type Runner = InProcess | OnDask


@contextlib.contextmanager
def start(
    resources: Resources,
    token: str,
    kinds: set[bool],
    most_workers: int | None,
    with_gpus: bool,
    progress: Progress,
) -> Iterator[Runner]:
    """`kinds` holds True if there are built-ins to run, and False if there are other methods."""
    with contextlib.ExitStack() as stack:
        if resources.in_process:
            stack.callback(setattr, loading, "announce", loading.announce)
            loading.announce = progress.kernels
            yield InProcess()
            return
        stack.callback(POOL.end, token)
        client = resources.client
        if resources.is_local:
            workers = resources.workers or CPU_COUNT
            workers = min(workers, most_workers or workers)
            for built_in in kinds:  # started first, the children import while we import Dask
                for _ in range(workers):
                    POOL.warm_up(token, built_in)
            gpus = len(devices.visible_gpus()) if with_gpus else 0
            client = stack.enter_context(cluster.local_client(workers, gpus))
            link = f" Dashboard: {client.dashboard_link}" if cluster.has_dashboard() else ""
            progress.say(f"Local Dask cluster, {plural(workers, 'worker')}.{link}")
        elif client is None:
            client = stack.enter_context(cluster.remote_client(str(resources.scheduler)))
        runner = OnDask(token, client, progress, resources.is_local)
        stack.callback(runner.close, remote=not resources.is_local)
        if not resources.is_local:
            runner.await_workers(resources.wait)
        yield runner


def _share(cores: int, fits: int) -> int:
    """The threads for each of so many fits. That does not depend on which are running, because
    sums over other numbers of threads round differently."""
    return max(cores // fits, 1) if fits else 0


class InProcess:
    def capacity(self) -> tuple[int, int]:
        return 1, 1

    def gpus(self) -> int:
        return len(devices.visible_gpus()[:1])

    def submit(self, ticket: int, chunk: Chunk, lineup: Lineup) -> None:
        self._methods = lineup.methods
        for label in chunk.targets:
            if lineup.methods[label].trained:
                lineup.packages[label].import_libraries()
        self._waiting = ticket, replace(chunk, threads=_share(CPU_COUNT, chunk.fits))

    def collect(self) -> Iterator[tuple[int, Reply]]:
        (ticket, chunk), reply = self._waiting, Reply()
        for label, targets in chunk.targets.items():
            method, started = self._methods[label], time.monotonic()
            with contextlib.redirect_stdout(sys.stderr):  # stdout is for tables
                reply.answers[label] = forecast_some(method, chunk, targets, chunk.seconds, None)
            reply.seconds[label] = time.monotonic() - started
        yield ticket, reply


class OnDask:
    def __init__(self, token: str, client: Any, progress: Progress, is_local: bool) -> None:
        self.token, self._client, self._progress, self._is_local = token, client, progress, is_local
        self._mismatch, self._entry, self._end = _worker_functions(token)
        self._packages: WeakKeyDictionary[Lineup, Any] = WeakKeyDictionary()
        self._futures: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._threads: dict[str, int] = {}
        self._gpus: dict[str, tuple[str, int]] = {}  # by worker: its resource's name, and how many
        self._models: dict[tuple[str, int], Any] = {}  # by label and group, the latest large one
        self._sent_to: dict[int, str] = {}  # by ticket, if we chose the worker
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
        unfit = {w: why for w, why in answers.items() if why and not isinstance(why, OSError)}
        if unfit:
            worker, cause = next(iter(unfit.items()))
            raise HarnessError(
                f"{len(unfit)} of {len(answers)} workers cannot take part. Worker {worker}: "
                f"{cause}. Install this copy of forecast-harness ({__version__}) "
                "under the same Python on every worker, and restart them."
            )
        self._progress.say(f"Dask cluster at {address}, {plural(len(answers), 'worker')}.")

    def capacity(self) -> tuple[int, int]:
        """How many chunks can run at once, and how many to keep in flight."""
        if time.monotonic() > self._counted + 1:
            with self._talking():
                workers = self._client.scheduler_info(n_workers=-1)["workers"]
            workers = {w: about for w, about in workers.items() if w not in self._unfit}
            self._threads = {w: about["nthreads"] for w, about in workers.items()}
            self._gpus = {w: devices.declared(about["resources"]) for w, about in workers.items()}
            self._counted = time.monotonic()
            self._progress.workers(sum(self._threads.values()))
        slots = max(sum(self._threads.values()), 1)
        return slots, 2 * slots

    def gpus(self) -> int:
        return sum(count for _, count in self._gpus.values())

    def submit(self, ticket: int, chunk: Chunk, lineup: Lineup) -> None:
        where: dict[str, Any] = {}
        if chunk.gpus and self.gpus():
            name, most = max(self._gpus.values(), key=lambda declared: declared[1])
            where = {"resources": {name: min(chunk.gpus, most)}}
        elif self._unfit:
            where = {"workers": list(self._threads), "allow_other_workers": True}
        if chunk.fits and self._threads:
            cores = CPU_COUNT if self._is_local else min(self._threads.values())
            chunk = replace(chunk, threads=_share(cores, -(-chunk.fits // len(self._threads))))
        with self._talking():
            model = self._model(chunk)
            if not isinstance(model, bytes) and (worker := self._least_busy(chunk.gpus)):
                # Dask would keep every chunk on the worker that holds the model.
                self._sent_to[ticket] = worker
                where |= {"workers": [worker], "allow_other_workers": True}
            if chunk.model:
                chunk = replace(chunk, model=chunk.model._replace(content=b""))
            arguments = pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL), self._methods(lineup), model
            future = self._futures[ticket] = self._client.submit(
                self._entry, *arguments, key=(self.token, ticket), priority=-ticket, **where
            )
        future.add_done_callback(lambda _: self._ended.put(ticket))

    def collect(self) -> Iterator[tuple[int, Reply]]:
        """The chunks that have ended, after a short wait. A lost one has an empty reply."""
        while not self._news.empty():
            stage, label, series, seconds = self._news.get()
            if stage == "ready":
                self._progress.slow(label, series, seconds)
            else:
                self._progress.kernels(stage)
        with contextlib.suppress(queue.Empty):
            ticket = self._ended.get(timeout=0.25)
            self._sent_to.pop(ticket, None)
            yield ticket, self._reply(self._futures.pop(ticket))

    def close(self, remote: bool) -> None:
        """Stop our own tasks and children, and leave the cluster as we found it."""
        POOL.end(self.token)
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # children left behind end themselves
                self._client.unsubscribe_topic(self.token)
                self._client.cancel(list(self._futures.values()))
                if remote:
                    self._client.run(self._end, on_error="ignore", callback_timeout=2)

    def _methods(self, lineup: Lineup) -> Any:
        if lineup not in self._packages:
            pickled: Any = {label: pickle.dumps(each) for label, each in lineup.packages.items()}
            if sum(map(len, pickled.values())) > _INLINE_BYTES:
                key = f"{self.token}-methods-{digest([p.key for p in lineup.packages.values()])}"
                pickled = self._client.submit(pickle.loads, pickle.dumps(pickled), key=key)
            self._packages[lineup] = pickled
        return self._packages[lineup]

    def _model(self, chunk: Chunk) -> Any:
        """A small model goes with every chunk. A large one is sent to each worker once."""
        if chunk.model is None or len(chunk.model.content) <= _INLINE_BYTES:
            return chunk.model.content if chunk.model else b""
        [label], key = chunk.targets, f"{self.token}-model-{chunk.model.key}"
        if getattr(self._models.get((label, chunk.model.group)), "key", None) != key:
            self._models[label, chunk.model.group] = self._client.submit(
                bytes, chunk.model.content, key=key
            )
        return self._models[label, chunk.model.group]

    def _least_busy(self, gpus: int) -> str | None:
        slots = {
            w: count for w, (_, count) in self._gpus.items() if count and gpus
        } or self._threads
        busy = Counter(self._sent_to.values())
        return min(slots, key=lambda worker: busy[worker] / slots[worker], default=None)

    def _reply(self, future: Any) -> Reply:
        try:
            answer = future.result()
        except Exception as error:
            # No method runs in a worker itself, so whatever lost this task was not its fault.
            self._losses += 1
            if self._losses > _MOST_LOSSES or self._client.status != "running":
                raise _lost_cluster(error) from error
            return Reply()
        if isinstance(answer, bytes):
            self._losses = 0
            return pickle.loads(answer)
        worker, cause = answer
        if worker not in self._unfit:
            self._progress.say(f"Not using worker {worker}, which joined late: {cause}.")
            self._unfit.add(worker)
            self._counted = -1e9
        return Reply()

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # a panel cannot be split
                yield
        except Exception as error:
            raise _lost_cluster(error) from error


def _lost_cluster(error: Exception) -> HarnessError:
    return HarnessError(
        f"The Dask cluster stopped doing our tasks ({type(error).__name__}: {error}). "
        "The work done so far is stored: fix the cluster, and run again with --resume."
    )


def _worker_functions(token: str) -> tuple[Callable[..., Any], ...]:
    """Inner functions travel by value. One sent by name kills a worker that cannot import it."""
    ours = (sys.version_info[:2], __version__, own_code())

    def mismatch() -> str | None:
        try:
            from harness import __version__ as version
            from harness.workspace.identity import own_code as code
        except ImportError as error:
            return f"it has no working forecast-harness ({error})"
        if (sys.version_info[:2], version, code()) != ours:
            python = sys.version.split()[0]
            return f"it has other code: forecast-harness {version} on Python {python}"
        return None

    def entry(chunk: bytes, packages: dict[str, bytes], model: bytes) -> bytes | tuple[str, str]:
        from distributed import get_worker

        if cause := mismatch():
            time.sleep(1)  # or it would race through tasks that others can do
            return get_worker().address, cause
        from harness.engine.workers.pool import perform

        return perform(chunk, packages, model, get_worker())

    def end() -> None:
        if module := sys.modules.get("harness.engine.workers.pool"):
            module.POOL.end(token)

    return mismatch, entry, end
