"""Writing files so that a crash leaves the old one or the new one, and naming them safely."""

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


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
