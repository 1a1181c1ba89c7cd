"""The process in which methods run, so that one that hangs or crashes takes nothing with it.

It reads pickled requests from standard input and writes a reply to each. What it is doing right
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

from harness import kernels, loading
from harness.engine.work import SINCE, Chunk, Status, clip, forecast_some

STAGE = 2  # the marker's third number: a position in STAGES
STAGES: tuple[loading.Stage, ...] = get_args(loading.Stage)
MARKER_BYTES = 24

# Replies come at least this often, which bounds what a crash makes us repeat.
_SLICE_SECONDS = 0.25


def main(marker_path: str, parent: int, lifeline: int, preload: bool) -> None:
    # Keep the pipes to ourselves: methods may print, or read their input.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with Path(marker_path).open("r+b") as file:
        marker: Any = memoryview(mmap.mmap(file.fileno(), MARKER_BYTES)).cast("d")
    with contextlib.suppress(OSError):
        Path(marker_path).unlink()
    _follow(parent, lifeline)
    faulthandler.enable(all_threads=False)

    def announce(stage: loading.Stage) -> None:
        marker[SINCE], marker[STAGE] = time.monotonic(), STAGES.index(stage)
        # Importing numba makes objects that live for ever, which are not worth looking over.
        if stage == "loading":
            gc.disable()
        elif stage == "ready":
            gc.freeze()
            gc.enable()

    loading.announce = announce
    if preload:  # while the driver is still starting its cluster
        kernels.jit.start_numba()
    chunk: Chunk
    opened = {}
    while True:
        try:
            label, parcel, new_chunk, positions = pickle.load(requests)
        except EOFError:
            return
        chunk = new_chunk or chunk  # noqa: F821
        if parcel is not None:
            try:
                opened[label] = parcel.open()
            except Exception as error:
                cause = "".join(traceback.format_exception_only(error)).strip()
                opened[label] = clip(f"The worker could not load {label}: {cause}")
        if isinstance(opened[label], str):
            outcome = chunk.blank(len(positions), Status.ERROR, opened[label])
        else:
            method, modules = opened[label]
            if "numba" in sys.modules:
                kernels.jit.discount_all_compiling()
            with modules.active():
                outcome = forecast_some(method, chunk, positions, _SLICE_SECONDS, marker)
        pickle.dump(outcome, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _follow(parent: int, lifeline: int) -> None:
    """Die when the parent does, however it dies; and be the one to go if memory runs out."""
    if sys.platform == "linux":
        import fcntl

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
        import psutil

        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
