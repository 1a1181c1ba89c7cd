"""Published results, and the check that lets them stand beside ours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
lazy import pandas as pd

from harness.data import readers
from harness.errors import HarnessError, unknown
from harness.suites.definition import Published, Rules

OURS, PUBLISHED = "ours", "published"


def read(spec: Published, rules: Rules, rivals: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each task and model. Models that only the rules need have `shown` False."""
    with readers.naming(Path(spec.file)):
        kinds = {"task": str, "method": str} | dict.fromkeys(rules.metrics, float)
        rows = pd.read_csv(spec.file, dtype=kinds, keep_default_na=False, na_values=[""])
        if absent := [key for key in ("task", "method", rules.metrics[0]) if key not in rows]:
            raise HarnessError(f"It needs a column {absent[0]}.")
        if len(twice := rows[rows.duplicated(["task", "method"])]):
            raise HarnessError(f"{twice.method.iloc[0]} has two rows for {twice.task.iloc[0]}.")
    names = rows.method.unique().tolist()
    needed = [*filter(None, [spec.check.theirs, spec.baseline, spec.in_place_of_leaked])]
    for name in (*rivals, *needed):
        if name not in names:
            raise unknown("published model", name, names)
    rows = rows.assign(
        source=PUBLISHED,
        leaked=rows.leaked.eq(1) if "leaked" in rows else False,
        shown=rows.method.isin(rivals or names),
    )
    kept = ["task", "method", "source", *(m for m in rules.metrics if m in rows), "leaked", "shown"]
    return rows.loc[rows.shown | rows.method.isin(needed), kept]


def gaps(ours: pd.DataFrame, theirs: pd.DataFrame, spec: Published) -> pd.Series[float]:
    """By task: the largest relative gap between the two checking methods. NaN if one is absent."""
    metrics = theirs.select_dtypes(float).columns.tolist()
    here = ours[ours.method == spec.check.ours].groupby("task")[metrics].mean()
    there = theirs[theirs.method == spec.check.theirs].set_index("task")[metrics]
    relative = (here / there - 1).abs().reindex(ours.task.unique())
    return pd.Series(np.max(relative.to_numpy(), axis=1), relative.index)
