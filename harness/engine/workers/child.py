"""The process in which methods run, so that one that hangs or crashes takes nothing with it.

It reads pickled questions from standard input and writes an answer to each. What it is doing right
now stands in a small file that its guard has mapped too, and outlives a crash.
"""

import contextlib
import faulthandler
import gc
import mmap
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, get_args
lazy import fcntl

lazy import psutil

from harness import kernels, loading
from harness.contract.forecast import Status
from harness.contract.method import Method
from harness.engine.workers.chunk import SINCE, Answer, Chunk, clip, forecast_some
from harness.workspace.packages import Package

STAGE = 2  # the marker's third number: a position in STAGES
STAGES: tuple[loading.Stage, ...] = get_args(loading.Stage)
MARKER_BYTES = 24

# Answers come at least this often, which bounds what a crash makes us repeat.
_SLICE_SECONDS = 0.25


def main(marker_path: str, parent: int, lifeline: int, preload: bool) -> None:
    # Keep the pipes to ourselves: methods may print, or read their input.
    questions = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with Path(marker_path).open("r+b") as file:
        marker: Any = memoryview(mmap.mmap(file.fileno(), MARKER_BYTES)).cast("d")
    with contextlib.suppress(OSError):
        Path(marker_path).unlink()
    _follow(parent, lifeline)
    faulthandler.enable(all_threads=False, c_stack=False)

    def announce(stage: loading.Stage) -> None:
        marker[SINCE], marker[STAGE] = time.monotonic(), STAGES.index(stage)
        # Importing numba makes objects that live for ever, so the collector can skip them.
        if stage == "loading":
            gc.disable()
        elif stage == "ready":
            gc.freeze()
            gc.enable()

    loading.announce = announce
    if preload:  # while the driver is still starting its cluster
        kernels.jit.start_numba()
    chunk: Chunk
    pid = os.getpid()
    opened: dict[str, Method | str] = {}
    while True:
        try:
            number, key, package, new_chunk, targets = pickle.load(questions)
        except EOFError:
            return
        chunk = new_chunk or chunk  # noqa: F821
        if package is not None:
            gc.disable()  # It would only slow down the imports of large libraries.
            opened[key] = _open(package, spare_folder(marker_path))
            gc.freeze()
            gc.enable()
            if os.getpid() != pid:  # its top level forked, and this is the copy
                os._exit(0)
        if isinstance(method := opened[key], str):
            answer = Answer(chunk.blank(len(targets), Status.ERROR, method), {})
        else:
            if "numba" in sys.modules:
                kernels.jit.discount_all_compiling()
            answer = forecast_some(method, chunk, targets, _SLICE_SECONDS, marker)
        pickle.dump((number, answer), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


def spare_folder(marker_path: str) -> Path:
    """For copies of the user's files. The guard removes it."""
    return Path(f"{marker_path}-files")


def _open(package: Package, folder: Path) -> Method | str:
    """The method, or why it could not be had."""
    try:
        if package.bundle:
            package.bundle.prepare_subprocesses()
        if (method := package.open(folder)).trained:
            package.import_libraries()
        return method
    except (Exception, SystemExit) as error:
        cause = "".join(traceback.format_exception_only(error)).strip()
        if isinstance(error, OSError):
            cause += ". To send a file to the workers, declare it: @harness.method(files=[...])."
        return clip(f"The worker could not load {package.label}: {cause}")


def _follow(parent: int, lifeline: int) -> None:
    """Die when the parent does, however it dies; and be the one to go if memory runs out."""
    if sys.platform == "linux":
        # The kernel kills our whole process group when the parent's end of this pipe closes. That
        # needs no help from us, which matters while native code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        if os.getppid() != parent:
            os._exit(1)
        return

    def watch() -> None:
        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
