"""Reading a fitted model back from a run folder."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

from harness.contract.method import Method
from harness.errors import HarnessError, plural, some, unknown
from harness.store import models
from harness.store.manifest import Record
from harness.workspace import pickling


def load(run: Path, record: Record, group: str | None, fit: int, method: Method | None) -> Any:
    """`method` made the model, if this process has it. Otherwise its stored code is used."""
    if not record.fits:
        cause = (
            "no fit of it succeeded" if record.trained else "it is no class with fit and predict"
        )
        raise HarnessError(f"{record.label} has no fitted model: {cause}.")
    groups = list(dict.fromkeys(about["group"] for about in record.fits.values()))
    if group is None and len(groups) > 1:
        raise HarnessError(f"{record.label} has a model for each of {some(groups)}. Give group=.")
    if group not in (None, *groups):
        raise unknown("group", group, groups)
    names = [name for name, about in record.fits.items() if group in (None, about["group"])]
    if not -len(names) <= fit < len(names):
        raise HarnessError(f"{record.label} has {plural(len(names), 'fit')}, so no fit={fit}.")
    name = sorted(names, key=lambda name: record.fits[name]["tick"])[fit]
    try:
        if method is None:
            package = pickle.loads(models.path_of(run, record, models.CODE).read_bytes())
            method = package.open(Path(tempfile.gettempdir()))  # It copies no files.
        return pickling.load_model(models.path_of(run, record, name).read_bytes(), method)
    except Exception as error:
        raise HarnessError(
            f"Cannot load the model of {record.label} from {run}: {error!r}. It needs the "
            "libraries that made it, whose versions are in run.json. Or run the method again."
        ) from error
