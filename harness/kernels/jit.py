"""The decorators that compile kernels, and the cache that keeps the machine code.

We set no fastmath flag. Those flags delete `isnan` tests, and they let rounding depend on the
processor and on inlining. An optimiser can turn such a small difference into another forecast.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import filelock
import numba
from numba.core import event
from numba.extending import register_jitable

from harness import loading
from harness.errors import HarnessError
from harness.files import cache_root

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SETTINGS_LOCK = threading.Lock()


def kernel[F: Callable[..., Any]](signature: str) -> Callable[[F], F]:
    """Compile a function that Python calls, for one signature and once per machine."""

    def compile_or_load(function: F) -> F:
        folder = _cache_folder()
        # numba does not lock its cache. With this lock, one process compiles and the others load.
        with (
            filelock.FileLock(folder / f"{function.__module__}.lock"),
            _kernel_settings(folder),
            event.install_listener("numba:compile", _AnnounceCompiling(function)),
        ):
            return cast(F, numba.njit(signature, cache=True, nogil=True, **_OPTIONS)(function))

    return compile_or_load


def helper[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only compiled code calls.

    `njit` would compile it again for every constant argument. `register_jitable` does not.
    """
    return cast(F, register_jitable(**_OPTIONS)(function))


def hot[F: Callable[..., Any]](function: F) -> F:
    """Mark a helper that allocates no arrays, so that it can skip reference counting."""
    # The docstring of `register_jitable` describes `_nrt`. Without it, ARIMA is a third slower.
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))


def start_numba() -> None:
    """Compile an empty function, because numba does most of its own start-up on first use."""
    numba.njit("void()", no_cpython_wrapper=True, **_OPTIONS)(lambda: None)


@functools.cache
def discount_all_compiling() -> None:
    """Count the compiling of a user's own numba functions as loading time too."""
    event.register("numba:compile", _CountAsLoading())


@contextmanager
def _kernel_settings(folder: Path) -> Iterator[None]:
    """Use our numba settings for one kernel, then restore the user's for their own functions.

    The kernels cannot run as plain Python, because `Lanes` values exist only in compiled code.
    They cannot run with bounds checks either, because the solver reads the padding after an array.
    """
    settings = {"CACHE_DIR": str(folder), "DISABLE_JIT": 0, "BOUNDSCHECK": None}
    with _SETTINGS_LOCK:
        # If the environment has changed, numba would reread it while compiling and undo this.
        numba.config.reload_config()
        previous = {name: getattr(numba.config, name) for name in settings}
        vars(numba.config).update(settings)
        try:
            yield
        finally:
            vars(numba.config).update(previous)


@functools.cache
def _cache_folder() -> Path:
    """Return a folder whose name is a hash of all the kernel sources.

    numba checks only a kernel's own file, so it would miss an edit to a helper in another file.
    """
    digest = hashlib.sha256(numba.__version__.encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = cache_root()
    if "HARNESS_CACHE" not in os.environ:
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or root)
    folder = root / "kernels" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "writable").touch()
    except OSError as error:
        raise HarnessError(
            f"Cannot write compiled kernels to {folder} ({error.strerror}). "
            "Set HARNESS_CACHE to a folder that you can write to."
        ) from error
    return folder


class _CountAsLoading(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        loading.begin()

    def on_end(self, ended: Any) -> None:
        loading.end()


class _AnnounceCompiling(event.Listener):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            loading.announce("compiling")

    def on_end(self, ended: Any) -> None:
        pass
