"""The files that a user's code reads. If one of them changes, its forecasts are out of date."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from harness.files import ABSENT, cache_root, file_digest
from harness.workspace.sources import is_local

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/zoneinfo/")
_IGNORED = ""  # in place of a digest

_recordings: list[dict[str, str]] = []


@contextmanager
def recording() -> Iterator[dict[str, str]]:
    """Yields a dict that gets the digest of each file read, by its absolute path.

    Python's audit hook does not see what compiled code or another process opens by itself.
    """
    _install_hook()
    read: dict[str, str] = {}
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
