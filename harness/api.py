"""`harness.run`, `load`, `read`, `export` and `fetch`."""

import os
import re
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.data import export as exporting
from harness.data import outside, sources
from harness.data.audit import audit
from harness.data.protocol import Protocol, split
from harness.data.readers.options import Reading
from harness.data.windows import Windows
from harness.engine import manifest
from harness.engine.folder import Folder, Manifest
from harness.engine.progress import Progress
from harness.engine.runners import Resources
from harness.engine.stored import Stored
from harness.errors import HarnessError, Terminated, some, suggestion, unknown
from harness.files import replacing
from harness.results import Names, Run, as_columns
from harness.scoring import leaderboard
from harness.scoring.scorer import Scorer
from harness.update import Request, update
from harness.workspace import LEADERBOARDS, MethodSpec, Workspace

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_METRICS = ["smape", "mase", "owa"]


def load(folder: str | os.PathLike[str]) -> Run:
    """Open a run folder."""
    home = Folder(Path(folder).expanduser())
    home.settle()
    found = home.read_manifest()
    if found is None:
        runs = [str(file.parent) for file in sorted(LEADERBOARDS.glob("*/run.json"))]
        near = home.path if home.path.parent != Path() else LEADERBOARDS / home.path
        advice = (
            f"{suggestion(near, runs)} There are: {some(runs)}."
            if runs
            else " `harness run` makes one."
        )
        cause = "it has no run.json" if home.path.exists() else "there is no such folder"
        raise HarnessError(f"{folder} is not a run folder: {cause}.{advice}")
    if found["revision"] is None:
        raise HarnessError(
            f"The run in {folder} has not finished. If it was interrupted, "
            "run it again with --resume."
        )
    stored = Stored(home, found)
    stored.hold()
    return Run(stored)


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
    protocol, reading = _sort_options(options)
    resources = Resources(workers, scheduler, client, timeout, wait)
    if on_failure not in (None, "naive"):
        raise unknown("on_failure", on_failure, ["naive"])
    if resume and overwrite:
        raise HarnessError("--resume keeps what is stored and --overwrite removes it. Give one.")
    progress = Progress(quiet, live=not resources.in_process)
    workspace = Workspace(protocol.quantiles)
    named = workspace.resolve(None if methods is None else _as_list(methods))
    chosen = as_columns(metrics) or [*DEFAULT_METRICS, *_quantile_columns(workspace)]
    columns = leaderboard.with_ranks(chosen)
    scored = workspace.built_in_metrics | {
        n: workspace.metric(n) for n in leaderboard.metrics_behind(columns)
    }
    best = {name: metric.best for name, metric in scored.items()}
    scoring = {"metrics": chosen, "columns": columns, "best": best, "on_failure": on_failure}

    windows, empty, protocol = _cut(data, protocol, reading, progress)
    entries = outside.entrants(windows, protocol) if entrants else []
    for source in _as_list(forecasts):
        source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
        entries += outside.read(source, windows, Reading.of(reading))
    scorer = Scorer(windows, list(scored.values()))
    scorer.rehearse()

    name = re.sub(r"[^\w.]+", "-", empty["data"]["name"]).strip("-.") or "data"
    folder = Folder(
        LEADERBOARDS / f"{name}{protocol.suffix()}" if out is None else Path(out).expanduser()
    )
    with _stopping_cleanly(folder), folder.locked():
        if methods is None and drop and folder.read_manifest() and not (resume or overwrite):
            named, workspace.broken = [], {}  # only dropping was asked for
        for message in (*workspace.broken.values(), *workspace.idle() * (methods is None)):
            progress.say(f"Skipped: {message}")
        request = Request(empty, named, entries, _as_list(drop), scoring, resume, overwrite)
        succeeded = update(folder, request, scorer, resources, progress)
        result = load(folder.path)
    result.ok = succeeded and not workspace.broken
    return result


def export(
    data: Any,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> tuple[Path, Path]:
    """Write the training part to a CSV or Parquet file, and beside it a template to fill in."""
    windows, _, protocol = _cut(data, *_sort_options(options), Progress(quiet))
    if protocol.origins or protocol.window or protocol.windows:
        raise HarnessError(
            "An export has one origin: a later history would give away test values. "
            "Drop --origins and --window."
        )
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
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if not (target.exists() and target.samefile(path)):
                with replacing(target) as temporary:
                    shutil.copyfile(path, temporary)
        except OSError as error:
            raise HarnessError(f"Cannot write {target}: {error}. Choose another --out.") from error
        paths.append(target)
    return paths


def _quantile_columns(workspace: Workspace) -> list[str]:
    present = workspace.built_in_metrics
    return [*["spl", "wql"] * ("spl" in present), *["msis", "coverage"] * ("msis" in present)]


def _as_list(given: Any) -> list[Any]:
    return (
        []
        if given is None
        else list(given)
        if isinstance(given, list | tuple | set | Iterator)
        else [given]
    )


def _sort_options(options: dict[str, Any]) -> tuple[Protocol, dict[str, Any]]:
    of_protocol = [field.name for field in fields(Protocol)]
    for key in options:
        if key not in (known := [*of_protocol, *(field.name for field in fields(Reading))]):
            raise unknown("option", key, [*known, *run.__kwdefaults__])  # type: ignore[misc]
    protocol = Protocol(**{key: value for key, value in options.items() if key in of_protocol})
    return protocol, {key: value for key, value in options.items() if key not in of_protocol}


def _cut(
    data: Any, protocol: Protocol, reading: dict[str, Any], progress: Progress
) -> tuple[Windows, Manifest, Protocol]:
    """The windows, the manifest of a run on them, and the protocol less its idle options."""
    panel = sources.load(data, reading)
    protocol = protocol.effective(panel)
    windows, left_out = split(panel, protocol)
    if panel.notes:
        cycles = dict.fromkeys(
            f"period {g.period} and MASE lag {g.mase_lag}" for g in windows.panel.groups
        )
        progress.say(f"{panel.name}: {'; '.join(panel.notes)}. Using {', or '.join(cycles)}.")
    if protocol.horizon and any(group.horizon > protocol.horizon for group in panel.groups):
        progress.say(f"Scoring the first {protocol.horizon} steps of the data set's own test part.")
    for finding in audit(windows):
        progress.say(f"{finding}.")
    return windows, manifest.describe_run(panel, protocol, windows, left_out), protocol


@contextmanager
def _stopping_cleanly(folder: Folder) -> Iterator[None]:
    """Treat a batch system's SIGTERM like Ctrl-C, and explain a disk that cannot be written."""

    def stop(number: int, frame: object) -> None:
        raise Terminated(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in numbers if in_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in ours:
        signal.signal(number, stop)
    try:
        yield
    except OSError as error:
        raise HarnessError(
            f"Cannot write the run to {folder.path}: {error}. What was stored is safe: "
            "mend this and run again with --resume, or choose another --out."
        ) from error
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
