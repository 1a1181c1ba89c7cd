"""How kernels are compiled and cached.

No fastmath flag is set. Besides deleting `isnan`, those flags let rounding vary with the
processor and with what was inlined, and an optimiser turns such noise into another forecast.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import filelock
import numba
from numba.core import codegen, compiler, event, registry, types

from harness import loading
from harness.errors import HarnessError
from harness.files import cache_root

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(signature: str) -> Callable[[F], F]:
    """Compile an entry point for one signature, once per machine."""

    def compile_or_load(function: F) -> F:
        folder = _cache_folder()
        # numba's cache writers take no lock; with ours, one process compiles and the rest load.
        with (
            filelock.FileLock(folder / f"{function.__module__}.lock"),
            event.install_listener("numba:compile", _Announcer(function)),
        ):
            usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                return cast(F, numba.njit(signature, cache=True, nogil=True, **_OPTIONS)(function))
            finally:
                numba.config.CACHE_DIR = usual_folder

    return compile_or_load


def start_numba() -> None:
    """Do now the imports that numba leaves until the first kernel, which are most of its cost."""
    registry.cpu_target.target_context.refresh()


@functools.cache
def discount_all_compiling() -> None:
    """Treat the compiling of a user's own numba functions as loading, too."""
    event.register("numba:compile", _Discount())


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call."""
    return _internal(function, counted=True)


def hot[F: Callable[..., Any]](function: F) -> F:
    """Like `helper`, for code that allocates nothing and so can skip reference counting."""
    return _internal(function, counted=False)


def _internal[F: Callable[..., Any]](function: F, counted: bool) -> F:
    options = {"no_cpython_wrapper": True, "pipeline_class": _LinkOnly, "_nrt": counted}
    compiled = numba.njit(**options, **_OPTIONS)(function)
    # Left alone, numba compiles the function again for every constant that it is called with.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve([*map(types.unliteral, args)], kws)
    return cast(F, compiled)


class _LinkOnly(compiler.Compiler):  # type: ignore[misc]
    """Stops at LLVM's intermediate code, which is all that a calling kernel takes.

    numba would optimise a helper and make machine code of it, and again inside each of its
    callers. Should it rename the methods replaced here, it will only go back to doing so.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx = self.state.targetctx.subtarget()
        self.state.library = _Unfinished(context.codegen(), "helper")
        # Its entry point is never called, but is a key, and must be a built-in function.
        context.get_executable = lambda *_: [].copy


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _cache_folder() -> Path:
    """A folder named after all kernel sources: numba misses edits to a callee in another file."""
    digest = hashlib.sha256(numba.__version__.encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    numba_cache = "HARNESS_CACHE" not in os.environ and os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(numba_cache or cache_root()) / "kernels" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "writable").touch()
    except OSError as error:
        raise HarnessError(
            f"Cannot write compiled kernels to {folder} ({error.strerror}). "
            "Set HARNESS_CACHE to a folder that you can write to."
        ) from error
    return folder


class _Discount(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        loading.begin()

    def on_end(self, ended: Any) -> None:
        loading.end()


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            loading.announce("compiling")

    def on_end(self, ended: Any) -> None:
        pass
