"""One child process, and the watch kept on it. Dask itself can neither time out nor stop a task."""

import contextlib
import json
import mmap
import os
import pickle
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import psutil

from harness.arrays import Ints
from harness.contract.forecast import Status, timeout_message
from harness.engine.workers.child import MARKER_BYTES, STAGE, STAGES, spare_folder
from harness.engine.workers.chunk import IDLE, POSITION, SINCE, Answer, Chunk
from harness.engine.workers.devices import VISIBLE
from harness.loading import Stage
from harness.workspace.packages import Package

_POLL_SECONDS = 0.05
_OUTPUT_KEPT = 4096

# Parallelism comes from the processes; threads within them would only compete.
_THREAD_SETTINGS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
_START = (
    "import sys, json; sys.path[:], *arguments = json.loads(sys.argv[1]);"
    "from harness.engine.workers.child import main; main(*arguments)"
)
# Loading a method may import large libraries, which is no part of any forecast's time.
_LOADING_SECONDS = 120


class Limits(NamedTuple):
    seconds: float | None  # for one forecast
    memory: int | None  # bytes, for the process


class Kind(NamedTuple):
    """Only chunks of one kind share a child."""

    built_in: bool  # built-ins have their own children, which no user's method can spoil
    threads: int = 1
    gpus: tuple[str, ...] | None = None  # the only ones that it sees; None leaves that as it is


class Lost(Exception):
    """The child is gone, while at `position` among the targets, or None if it was at none."""

    def __init__(self, status: Status, message: str, position: int | None) -> None:
        self.status, self.message, self.position = status, message, position


class Guard:
    def __init__(self, kind: Kind, preload: bool = False) -> None:
        handle, self._marker_path = tempfile.mkstemp(prefix="harness-")
        os.write(handle, bytes(MARKER_BYTES))
        self._marker: Any = memoryview(mmap.mmap(handle, MARKER_BYTES)).cast("d")
        os.close(handle)
        self._marker[POSITION], self._marker[STAGE] = IDLE, STAGES.index("ready")
        self._inbox: queue.SimpleQueue[tuple[int, Answer] | None] = queue.SimpleQueue()
        self._methods: set[str] = set()  # the keys of the packages that the child has
        self._models: dict[tuple[str, int], str] = {}  # by method and group, the key of the latest
        self._asked = 0
        self._chunk: Chunk | None = None
        self._tail = self.first_output = b""

        lifeline, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        arguments = [[*map(str, sys.path)], self._marker_path, os.getpid(), lifeline, preload]
        threads = {f"{library}_NUM_THREADS": str(kind.threads) for library in _THREAD_SETTINGS}
        gpus = {} if kind.gpus is None else {VISIBLE: ",".join(kind.gpus)}
        with os.fdopen(lifeline, "rb"):
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _START, json.dumps(arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A fixed hash seed makes the order of a set the same in every worker. It overrides
                # the environment's, as Dask's own worker processes set another.
                env={**threads, **os.environ, **gpus, "PYTHONHASHSEED": "0"},
                start_new_session=True,  # Ctrl-C is for the driver, and is no crash
                pass_fds=[lifeline] if sys.platform == "linux" else [],
            )
        self._usage = psutil.Process(self._process.pid)
        self._drain = threading.Thread(target=self._drain_output, daemon=True)
        self._drain.start()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(
        self,
        package: Package,
        chunk: Chunk,
        targets: Ints,
        limits: Limits,
        watch: Callable[[Stage, int, float], None],
    ) -> Answer:
        """Forecast the first of the `targets`, one at least. Raises Lost if the child dies.

        While waiting, `watch` is told the stage, the position and the seconds spent on it.
        """
        # A method, a model and a chunk are each sent once.
        new_package = None if package.key in self._methods else package
        new_chunk = None if chunk is self._chunk else chunk
        if new_chunk and (model := chunk.model):
            if self._models.get((package.key, model.group)) == model.key:
                new_chunk = replace(chunk, model=model._replace(content=b""))
            self._models[package.key, model.group] = model.key
        self._methods.add(package.key)
        self._asked += 1
        self._chunk, self._marker[SINCE] = chunk, time.monotonic()
        with contextlib.suppress(OSError, ValueError):  # if it is dead, the inbox will say so
            pipe = cast(IO[bytes], self._process.stdin)
            question = self._asked, package.key, new_package, new_chunk, targets
            pickle.dump(question, pipe, pickle.HIGHEST_PROTOCOL)
            pipe.flush()
        while True:
            try:
                reply = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._check(limits, watch)
                continue
            if reply is None or reply[0] != self._asked:
                raise self._death()
            return reply[1]

    def close(self) -> None:
        """End the child, and any processes that a method started."""
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            elif self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._lifeline.close()
        with contextlib.suppress(OSError):
            cast(IO[bytes], self._process.stdin).close()
        with contextlib.suppress(OSError):
            Path(self._marker_path).unlink()
        shutil.rmtree(spare_folder(self._marker_path), ignore_errors=True)

    def _position(self) -> int | None:
        position = self._marker[POSITION]
        return None if position == IDLE else int(position)

    def _check(self, limits: Limits, watch: Callable[[Stage, int, float], None]) -> None:
        # In the reverse of the order written, so that no forecast is given an older one's clock.
        position, stage = self._position(), STAGES[int(self._marker[STAGE])]
        seconds = time.monotonic() - self._marker[SINCE]
        watch(stage, position or 0, 0.0 if position is None else seconds)
        grace = _LOADING_SECONDS if position is None else 0
        if limits.seconds and stage == "ready" and seconds > limits.seconds + grace:
            self.close()
            raise Lost(Status.TIMEOUT, timeout_message(limits.seconds), position)
        try:
            memory = self._usage.memory_info().rss
            dead = not memory and self._usage.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            memory, dead = 0, True
        if dead:  # yet its pipe is open, in a process that it forked
            raise self._death()
        if limits.memory and memory > limits.memory:
            self.close()
            message = f"Out of memory: it used more than the worker's {limits.memory / 1e9:.2g} GB."
            raise Lost(Status.CRASH, message, position)

    def _death(self) -> Lost:
        with contextlib.suppress(subprocess.TimeoutExpired):  # its pipes close before it ends
            self._process.wait(2)
        self.close()
        self._drain.join(1)
        code, output = self._process.returncode, self._tail.decode(errors="replace")
        if code >= 0:
            cause = f"The process exited with status {code}."
        else:
            hint = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
            cause = f"The process was ended by signal {-code} ({signal.strsignal(-code)}){hint}."
        position = self._position()
        if position is None:
            return Lost(
                Status.CRASH, f"{output[-1000:]}\nWhile loading the method: {cause}".strip(), None
            )
        frames = re.findall(r'^  File ".*', output.partition("Fatal Python error")[2], re.MULTILINE)
        return Lost(Status.CRASH, "\n".join([*reversed(frames), cause]), position)

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as replies, contextlib.suppress(Exception):
            while True:
                self._inbox.put(pickle.load(replies))
        self._inbox.put(None)

    def _drain_output(self) -> None:
        with cast(IO[bytes], self._process.stderr) as output:
            while text := os.read(output.fileno(), 1 << 16):
                self.first_output += text[: _OUTPUT_KEPT - len(self.first_output)]
                self._tail = (self._tail + text)[-_OUTPUT_KEPT:]
