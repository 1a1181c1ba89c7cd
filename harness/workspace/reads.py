"""The files that a user's code reads. If one of them changes, its forecasts are out of date."""

import atexit
import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from types import CodeType
from typing import Any

from harness.files import ABSENT, cache_root, file_digest
from harness.workspace.sources import is_local

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/zoneinfo/")
_IGNORED = ""  # in place of a digest

_READERS = re.compile(r"(read|scan|load|open)_\w+|load|dataset|(Parquet\w+|File|Dataset)\.__init__")
_MONITOR = 4  # an id that Python reserves for no other tool

_recordings: list[dict[str, str]] = []


@contextmanager
def recording(earlier: Mapping[str, str] = {}) -> Iterator[dict[str, str]]:
    """Yields a dict that gets the digest of each file read, by its absolute path.

    Python's audit hook does not see what compiled code opens. So we also watch the first argument
    of functions with a reader's name, such as pandas' `read_parquet`.
    """
    _install_hook()
    read = dict(earlier)
    _recordings.append(read)
    try:
        yield read
    finally:
        _recordings.pop()
        for path, digest in list(read.items()):
            if digest == _IGNORED or (digest != ABSENT and not Path(path).exists()):  # temporary
                del read[path]


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_hook)
    if sys.monitoring.get_tool(_MONITOR) is None:
        sys.monitoring.use_tool_id(_MONITOR, "forecast-harness")
        sys.monitoring.register_callback(_MONITOR, sys.monitoring.events.PY_START, _on_call)
        sys.monitoring.set_events(_MONITOR, sys.monitoring.events.PY_START)
        atexit.register(sys.monitoring.set_events, _MONITOR, 0)  # before this module is cleared


def _on_call(code: CodeType, offset: int) -> object:
    """Python calls this once for most functions, and each time for the readers."""
    if not _READERS.fullmatch(code.co_qualname):
        return sys.monitoring.DISABLE
    names = [name for name in code.co_varnames[: code.co_argcount] if name != "self"]
    given = sys._getframe(1).f_locals.get(names[0]) if _recordings and names else None
    for path in given if isinstance(given, list) else [given]:
        if isinstance(path, str | os.PathLike):
            with suppress(ValueError, OSError):
                is_table = "parquet" in code.co_qualname.lower() or code.co_name == "read_table"
                for file in (Path(path), *(Path(path).rglob("*") if is_table else ())):
                    if file.is_file():
                        _note(file)
    return None


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _recordings:
        return
    with suppress(TypeError, ValueError, OSError):  # such as for a file descriptor
        if event == "open":
            _note(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
        elif event == "sqlite3.connect":
            _note(arguments[0])
        elif event == "subprocess.Popen":  # a script, or its input
            for word in filter(os.path.isfile, arguments[1][1:]):
                _note(word)


def _note(name: Any, writes: bool = False) -> None:
    path, read = os.path.abspath(os.fsdecode(name)), _recordings[-1]  # noqa: PTH100
    if path.endswith(".pyc") and not writes:
        path = source_from_cache(path)
    if path in read:
        return
    read[path] = _IGNORED  # at once, because taking the digest opens the file again
    is_cache = "__pycache__" in path or Path(path).is_relative_to(cache_root())
    if not (writes or is_cache or path.startswith(_SYSTEM)) and is_local(path):
        read[path] = file_digest(Path(path))
