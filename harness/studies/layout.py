"""Lay out a study's result as tables."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from harness.report.document import Section
from harness.studies.verdicts import STATUSES


def summary(cells: pd.DataFrame, claims: pd.DataFrame) -> list[Section]:
    parts = list(cells.groupby("table", sort=False))
    if len(parts) > 1:
        parts.append(("all", cells))
    counts = [
        [str(name), *(str((part.status == status).sum()) for status in STATUSES), str(len(part))]
        for name, part in parts
    ]
    sections = [Section("Cells", [["table", *STATUSES, "total"], *counts])]
    if len(claims):
        rows = claims[["status", "claim", "figures"]].to_numpy().tolist()
        sections.append(Section("Claims", [["verdict", "claim", "our figures"], *rows], left=3))
    return sections


def details(cells: pd.DataFrame, notes: Sequence[str]) -> list[Section]:
    """Make a section for each table and group. Cells refer to `notes` by number."""
    sections = []
    for (table, group), part in cells.groupby(["table", "group"], sort=False):
        keys = ["method", *(key for key in ("measure", "steps") if part[key].nunique() > 1)]
        fixed = [] if "measure" in keys else [str(part.measure.iloc[0])]
        if "steps" not in keys and part.steps.iloc[0]:
            fixed.append(f"steps {part.steps.iloc[0]}")
        second = " or ".join(filter(None, part.beside_is.unique()))
        rows = [[*keys, "status", "published", "ours", "difference", *filter(None, [second])]]
        for cell in part.to_dict("records"):
            mark = f" [{notes.index(cell['note']) + 1}]" if cell["note"] else ""
            figures = [_format(cell, "ours"), _format(cell, "difference", "+")]
            if second:
                figures.append(_format(cell, "beside"))
            place = [cell[key] for key in keys]
            rows.append([*place, cell["status"] + mark, cell["printed"], *figures])
        differing = {(i + 1, len(keys)) for i in np.flatnonzero(part.status == "differs").tolist()}
        heading = ", ".join([str(table), str(group), *fixed])
        sections.append(Section(heading, rows, differing, left=len(keys) + 1))
    return sections


def _format(cell: Any, column: str, sign: str = "") -> str:
    """Format a figure with one more digit than the paper prints."""
    if np.isnan(value := cell[column]):
        return "-"
    if "e" in cell["printed"]:
        return f"{value:{sign}.3e}"
    digits = max(-int(Decimal(cell["printed"]).as_tuple().exponent), 0) + 1
    return f"{value:{sign}z.{digits}f}"
