"""A user's file or DataFrame, as a panel: cells, then columns' roles, then regular series."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from harness.data.panel import Panel
from harness.data.readers import cells, layouts, tsf
from harness.data.readers.options import Reading
from harness.errors import HarnessError


def read(data: Any, reading: Reading) -> Panel:
    """`data` is a Path or a DataFrame."""
    name = data.resolve().stem if isinstance(data, Path) else "dataframe"
    with naming(data):
        if isinstance(data, Path) and data.suffix.lower() in (".tsf", ".zip"):
            return tsf.read(name, data, reading)
        panel = layouts.to_panel(name, cells.read(data, reading.sheet), reading)
    pa.default_memory_pool().release_unused()
    # DataFrames have no name to keep their runs apart by.
    return (
        panel if isinstance(data, Path) else replace(panel, name=f"{name}-{panel.fingerprint[:8]}")
    )


@contextmanager
def naming(data: Any) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong in reading it."""
    where = data if isinstance(data, Path) else "The DataFrame"
    try:
        yield
    except HarnessError as error:
        raise HarnessError(f"{where}: {error}") from None
    except (
        OSError,
        ValueError,
        KeyError,
        csv.Error,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        raise HarnessError(
            f"{where} cannot be read: {error}. Check that it is whole, "
            "and of the type that its name says."
        ) from error
