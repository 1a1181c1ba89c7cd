"""The decorators that compile kernels, and the cache that keeps the machine code.

We set no fastmath flag. Those flags delete `isnan` tests, and they let rounding depend on the
processor and on inlining. An optimiser can turn such a small difference into another forecast.

`setup.py` compiles the kernels into the `prebuilt` folder. We copy from there into the user's
cache and never write back, so a read-only install works.
"""

import functools
import hashlib
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import filelock
import llvmlite
import numba
import numpy as np
from numba.core import caching, event
from numba.extending import register_jitable

from harness import loading
from harness.errors import HarnessError
from harness.files import cache_root, replacing

_SOURCES = Path(__file__).parent
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SETTINGS_LOCK = threading.Lock()


def kernel[F: Callable[..., Any]](signature: str) -> Callable[[F], F]:
    """Compile a function that Python calls, for one signature and once per machine."""

    def compile_or_load(function: F) -> F:
        folder = _cache_folder() / f"{function.__module__}.{function.__name__}"
        # numba does not lock its cache. With this lock, one process compiles and the others load.
        with (
            filelock.FileLock(f"{folder}.lock"),
            _kernel_settings(folder),
            event.install_listener("numba:compile", _AnnounceCompiling(function)),
        ):
            _copy_prebuilt(folder)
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
    settings = {
        "CACHE_DIR": str(folder),
        "CACHE_LOCATOR_CLASSES": f"{__name__}.{_PortableLocator.__name__}",
        "DISABLE_JIT": 0,
        "BOUNDSCHECK": None,
    }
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
    """Return a folder whose name is a hash of all the kernel sources and of what compiles them.

    numba checks only a kernel's own file, so it would miss an edit to a helper in another file.
    """
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(_SOURCES.rglob("*.py")):
        digest.update(source.relative_to(_SOURCES).as_posix().encode())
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


def _copy_prebuilt(folder: Path) -> None:
    """Fill a kernel's empty cache folder with the files that the build made, if they match.

    The hash in the path rules out other sources and versions. numba's index (`.nbi`) records the
    processor of each code file (`.nbc`), so on another processor numba compiles as usual.
    """
    if any(folder.glob("*.nbi")):
        return
    prebuilt = _SOURCES / "prebuilt" / folder.parent.name / folder.name
    with suppress(OSError):  # numba can still compile the kernel
        folder.mkdir(exist_ok=True)
        # Copy the index last, so that an interrupted copy is repeated.
        for file in [*prebuilt.glob("*.nbc"), *prebuilt.glob("*.nbi")]:
            with replacing(folder / file.name, durable=False) as temporary:
                shutil.copyfile(file, temporary)


class _PortableLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Cache directly in `CACHE_DIR`. numba's own subfolder depends on where the source is."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return ""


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
