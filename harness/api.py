"""`harness.run`, `load`, `combine`, `predict`, `read`, `export` and `fetch`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from harness.data import cutoffs, downloads, sources
from harness.data import export as exporting
from harness.engine.progress import Progress, SuiteProgress
from harness.engine.session import Session
from harness.engine.workers.runners import Resources
from harness.errors import HarnessError
from harness.runs import future, ordinary, preparing
from harness.runs.preparing import as_list
from harness.runs.results import Names, Run, as_columns
from harness.runs.update import Mode
from harness.suites import finding
from harness.workspace.finding import MethodSpec, Workspace
lazy from harness.suites import combined, command
lazy from harness.suites.folder import MANIFEST as SUITE_MANIFEST
lazy from harness.suites.results import SuiteRun


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a run folder as a `Run`, or a suite's folder as a `SuiteRun`."""
    path = Path(folder).expanduser()
    return SuiteRun.load(path) if (path / SUITE_MANIFEST).exists() else Run.load(path)


def run(
    data: Any,
    methods: MethodSpec | Sequence[MethodSpec] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    metrics: Names = None,
    tasks: Names = None,
    available: bool = False,
    published: bool | Sequence[str] = False,
    seeds: str | Sequence[int] | None = None,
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
) -> Any:
    """Forecast a data set with each method, and add them to the leaderboard in `out`.

    `data` is a name, a path or a DataFrame, and the result is a `Run`. For a suite, an experiment
    or a list of data sets it is a `SuiteRun`. The keywords are the options of `harness run`, and
    `client` takes a Dask client of your own. `options` are those of the protocol (`horizon`,
    `validate`, ...) and of reading a table (`id_column`, ...). A method that fails is recorded in
    `failures`. A request that cannot be met raises HarnessError.
    """
    resources = Resources(workers, scheduler, client, timeout, wait, fit_timeout)
    if resume and overwrite:
        raise HarnessError("--resume keeps what is stored and --overwrite removes it. Give one.")
    mode, live = Mode(as_list(drop), resume, overwrite), not resources.in_process
    choices = {"out": out, "metrics": metrics, "on_failure": on_failure, "batch_size": batch_size}
    of_suites = {"tasks": tasks, "available": available, "published": published, "seeds": seeds}
    of_suites = {k: v for k, v in of_suites.items() if v is not None and v is not False}
    if not (of_suites or finding.names_a_suite(data)):
        protocol, reading = preparing.sort_options(options, run.__kwdefaults__ or ())
        wish = ordinary.Wish(data, protocol, reading, entrants, forecasts, **choices)
        return ordinary.run(wish, methods, resources, Progress(quiet, live), mode)
    if entrants or forecasts is not None:
        raise HarnessError("--entrants and --forecasts are for one data set. Run it by itself.")
    options |= of_suites | {key: value for key, value in choices.items() if value is not None}
    return command.run(
        command.Wish.of(data, options), methods, resources, SuiteProgress(quiet, live), mode
    )


def combine(
    runs: Sequence[Run],
    methods: Names = None,
    metrics: Names = None,
    format: str = "text",
    by: str | None = None,
) -> str:
    """The table of a suite whose tasks are these runs' groups, in any format of `Run.show`."""
    return combined.as_suite(runs, as_columns(metrics)).show(by, methods, format=format)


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
        len(
            methods := preparing.batched(
                Workspace(protocol.quantiles).entries(as_list(method)), batch_size
            )
        )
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
    parts, manifest = preparing.cut(sources.load(data, reading), protocol, Progress(quiet))
    windows, protocol = parts.windows, manifest.protocol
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


def fetch(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    tasks: Names = None,
    available: bool = False,
) -> list[Path]:
    """Download what `data` needs. With `out`, lay the files out there as a HARNESS_MIRROR."""
    options = {
        key: value for key, value in {"tasks": tasks, "available": available}.items() if value
    }
    if options or finding.names_a_suite(data):
        files = command.fetch(data, options)
    else:
        files = [remote.fetch() for remote in sources.remotes(data)]
    return [downloads.copy_to(out, file) for file in files]
