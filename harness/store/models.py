"""Fitted models, as pickles under models/. They are only bytes here: nothing is unpickled.

Each attempt of a method has a folder, so its old models stay until its new tables are complete.
"""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from harness.files import file_name, replacing
from harness.store.manifest import Record

MODELS = "models"
CODE = "code"  # the name of the pickle that holds the method itself


def path_of(run: Path, record: Record, name: str) -> Path:
    return run / MODELS / file_name(_home(record)) / f"{file_name(name)}.pkl"


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def remove_others(run: Path, records: Iterable[Record]) -> None:
    """Folders that we did not name are left alone."""
    kept = {file_name(_home(record)) for record in records}
    for home in (run / MODELS).glob("*"):
        if re.fullmatch(r"attempt_[0-9a-f]{32}", home.name) and home.name not in kept:
            shutil.rmtree(home, ignore_errors=True)


def _home(record: Record) -> str:
    return f"attempt_{record.attempt}"
