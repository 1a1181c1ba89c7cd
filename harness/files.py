"""Writing files so that a crash leaves the old one or the new one, and naming them safely."""

import functools
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from harness.errors import HarnessError

ABSENT = "absent"  # the digest of a file that is not there
_LARGE_BYTES = 1 << 20


def cache_root() -> Path:
    """The writable folder for compiled kernels and downloads."""
    return Path(
        os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_dir("forecast-harness")
    ).expanduser()


def file_name(label: str) -> str:
    """A name for a method's file that is safe, and distinct even where case is ignored."""
    if re.fullmatch(r"[a-z][a-z0-9_]{0,59}", label):  # Parquet readers skip names that start with _
        return label
    readable = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")[:60] or "method"
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` once it is whole."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        if durable:
            sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder for a file that the user named, and explain a disk that cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise HarnessError(f"Cannot write {path}: {error}. Choose another --out.") from error


def write_json(path: Path, content: Any, durable: bool = True) -> None:
    with replacing(path, durable) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def file_digest(path: Path) -> str:
    """A hash of a file's contents, or ABSENT."""
    if not path.is_file():
        return ABSENT
    status = path.stat()
    # A small file is always read: it can be written twice within one tick of the clock.
    take = _hash_once if status.st_size > _LARGE_BYTES else _hash
    return take(path.absolute(), status.st_size, status.st_ctime_ns)


def _hash(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


_hash_once = functools.cache(_hash)
