"""`harness.run`, `load`, `predict`, `read`, `export` and `fetch`."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import pandas as pd

from harness.contract.method import Method
from harness.data import cutoffs, outside, sources
from harness.data import export as exporting
from harness.engine.progress import Progress
from harness.engine.session import Session
from harness.engine.workers.runners import Resources
from harness.errors import HarnessError, whole_number
from harness.files import replacing, writing
from harness.runs import future, preparing
from harness.runs.preparing import as_list
from harness.runs.results import Names, Run, as_columns
from harness.runs.update import Command, update
from harness.scoring.scorer import Scorer
from harness.store.folder import Folder
from harness.workspace.finding import MethodSpec, Workspace


def load(folder: str | os.PathLike[str]) -> Run:
    """Open a run folder."""
    return Run.load(Path(folder).expanduser())


def run(
    data: Any,
    methods: MethodSpec | Sequence[MethodSpec] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    metrics: Names = None,
    entrants: bool = False,
    forecasts: Any = None,
    drop: Names = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    wait: float = 30.0,
    timeout: float | None = None,
    fit_timeout: float | None = None,
    batch_size: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_failure: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Forecast a data set with each method, and add them to the leaderboard in `out`.

    `data` is a name, a path or a DataFrame. The keywords are the options of `harness run`, and
    `client` takes a Dask client of your own. `options` are those of the protocol (`horizon`,
    `validate`, ...) and of reading a table (`id_column`, ...). A method that fails is recorded in
    `failures`. A request that cannot be met raises HarnessError.
    """
    protocol, reading = preparing.sort_options(options, run.__kwdefaults__ or ())
    resources = Resources(workers, scheduler, client, timeout, wait, fit_timeout)
    if resume and overwrite:
        raise HarnessError("--resume keeps what is stored and --overwrite removes it. Give one.")
    progress = Progress(quiet, live=not resources.in_process)
    workspace = Workspace(protocol.quantiles)
    named = _batched(workspace.entries(None if methods is None else as_list(methods)), batch_size)
    for message in workspace.remarks:
        progress.say(message)

    panel = sources.load(data, reading)
    protocol, elsewhere = preparing.training_data(protocol, reading)
    windows, empty = preparing.cut(panel, protocol, progress)
    folder = Folder(preparing.default_folder(empty) if out is None else Path(out).expanduser())
    old = None if overwrite or protocol.cutoff else folder.read_manifest()
    if old and empty.data.cutoff and not old.data.cutoff:
        progress.say(f"{folder.path} cuts each series at its own end, so this run does too.")
        windows, empty = preparing.cut(
            panel, replace(protocol, cutoff=cutoffs.EACH), Progress(True)
        )
    del panel  # the windows may hold a changed copy
    scoring, scored = preparing.choose_scoring(as_columns(metrics), on_failure, workspace, windows)
    entries = outside.entrants(windows, empty.protocol) if entrants else []
    for source in as_list(forecasts):
        source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
        entries += outside.read(source, windows, sources.reading_of(data, reading))
    scorer = Scorer(windows, scored)
    scorer.rehearse()

    with (
        preparing.stopping_cleanly(folder),
        folder.locked(),
        Session(resources, progress) as session,
    ):
        if methods is None and drop and folder.read_manifest() and not (resume or overwrite):
            named, workspace.broken = [], {}  # only dropping was asked for
        for message in (*workspace.broken.values(), *(workspace.idle() if methods is None else ())):
            progress.say(f"Skipped: {message}")
        empty = replace(empty, scoring=scoring)
        command = Command(empty, named, entries, as_list(drop), resume, overwrite, elsewhere)
        succeeded = update(folder, command, scorer, session)
        result = Run.load(folder.path, named)
    result.ok = succeeded and not workspace.broken
    return result


def predict(
    data: Any,
    method: MethodSpec,
    horizon: int | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    wait: float = 30.0,
    timeout: float | None = None,
    fit_timeout: float | None = None,
    batch_size: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Forecast each series beyond the end of its data, and write the result to `out` if given.

    The columns are unique_id, ds, forecast and, with `quantiles`, q0.1 and so on. A series on which
    the method fails has NaN, and its message is in the frame's `attrs["failures"]`. The keywords
    are those of `run`, where they apply.
    """
    protocol, reading = preparing.sort_options(
        {**options, "horizon": horizon}, predict.__kwdefaults__ or ()
    )
    if odd := [key for key in options if key not in (*reading, *future.OPTIONS)]:
        raise HarnessError(
            f"{odd[0]} is for scoring past values, which predict does not do. Leave it out."
        )
    resources, progress = (
        Resources(workers, scheduler, client, timeout, wait, fit_timeout),
        Progress(quiet),
    )
    path = None if out is None else Path(out).expanduser()
    if path:
        exporting.check_target(path, overwrite)
    if (
        len(methods := _batched(Workspace(protocol.quantiles).entries(as_list(method)), batch_size))
        != 1
    ):
        raise HarnessError(f"predict takes one method, and {method!r} stands for {len(methods)}.")
    panel = sources.load(data, reading)
    if panel.notes:
        progress.say(f"{panel.name}: {'; '.join(panel.notes)}.")
    protocol, elsewhere = preparing.training_data(protocol.effective(panel), reading)
    windows = future.windows_after(panel, protocol)
    with Session(resources, progress) as session:
        forecasts = future.forecast(windows, methods[0], protocol, elsewhere, session)
    table, failures = future.as_table(windows, methods[0].label, forecasts)
    if path:
        exporting.save(table, path)
    frame = table.to_pandas(date_as_object=False)
    frame.attrs["failures"] = failures
    return frame


def _batched(methods: list[Method], size: int | None) -> list[Method]:
    if size is None:
        return methods
    return [replace(method, batch_size=whole_number("batch_size", size)) for method in methods]


def export(
    data: Any,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> tuple[Path, Path]:
    """Write the training part to a CSV or Parquet file, and beside it a template to fill in."""
    protocol, reading = preparing.sort_options(options, ())
    windows, manifest = preparing.cut(sources.load(data, reading), protocol, Progress(quiet))
    protocol = manifest.protocol
    if protocol.origins or protocol.window or protocol.windows:
        raise HarnessError(
            "An export has one origin: a later history would give away test values. "
            "Drop --origins and --window."
        )
    if not protocol.cutoff:
        cutoffs.refuse_leak(windows)
    return exporting.write(windows, Path(out).expanduser(), overwrite)


def read(data: Any, **options: Any) -> pd.DataFrame:
    """A data set as a long table, test part included. `options` are those of reading a file."""
    return exporting.long_table(sources.load(data, options))


def fetch(data: Any, out: str | os.PathLike[str] | None = None) -> list[Path]:
    """Download what `data` needs. With `out`, lay the files out there as a HARNESS_MIRROR."""
    paths = []
    for remote in sources.remotes(data):
        path = remote.fetch()
        target = remote.cached if out is None else Path(out).expanduser() / remote.name
        with writing(target):
            if not (target.exists() and target.samefile(path)):
                with replacing(target) as temporary:
                    shutil.copyfile(path, temporary)
        paths.append(target)
    return paths
