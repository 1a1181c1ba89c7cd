"""Read a file or DataFrame as a panel: read the cells, find each column's role, build series."""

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

_READ_ERRORS = (OSError, ValueError, KeyError, csv.Error, zipfile.BadZipFile, pa.ArrowException)


def read(data: Any, reading: Reading) -> Panel:
    """`data` is a Path or a DataFrame."""
    name = data.resolve().stem if isinstance(data, Path) else "dataframe"
    with naming(data):
        if isinstance(data, Path) and data.suffix.lower() in (".tsf", ".zip"):
            return tsf.read(name, data, reading)
        panel = layouts.to_panel(name, cells.read(data, reading.sheet), reading)
    pa.default_memory_pool().release_unused()
    if isinstance(data, Path):
        return panel
    # A DataFrame has no name, so its hash keeps its runs apart from those of other DataFrames.
    return replace(panel, name=f"{name}-{panel.fingerprint[:8]}")


@contextmanager
def naming(data: Any) -> Iterator[None]:
    """Add the file's name to any error that is raised while reading it."""
    where = data if isinstance(data, Path) else "The DataFrame"
    try:
        yield
    except HarnessError as error:
        raise HarnessError(f"{where}: {error}") from None
    except _READ_ERRORS as error:
        raise HarnessError(
            f"{where} cannot be read: {error}. Check that it is whole, "
            "and of the type that its name says."
        ) from error
