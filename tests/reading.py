"""Reading data, and what it must give or refuse."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import HarnessError
from harness.data import sources


def load(data, **options):
    """`data` may be the text of a CSV file."""
    if isinstance(data, str) and "\n" in data:
        Path("data.csv").write_text(data, encoding="utf-8")
        data = "data.csv"
    return sources.load(data, options)


def series(panel):
    values = np.split(panel.values, panel.offsets[1:-1])
    return {id_: y.tolist() for id_, y in zip(panel.ids.to_pylist(), values, strict=True)}


def refused(message, data, **options):
    with pytest.raises(HarnessError, match=re.escape(message)):
        load(data, **options)
